//! Looks into a bucket's successful answers before object_store does.
//!
//! S3 may send its status before it has done the work, and then reports a failure in the body of a
//! 200. object_store notices only two of the codes, so [`CheckedAnswers`] makes errors of them all.

use std::pin::Pin;

use bytes::Bytes;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, Error};
use quick_xml::events::Event;

/// Marks a request as a listing, and carries the body of its answer past object_store.
#[derive(Clone, Default)]
pub struct ListingXml(pub Bytes);

/// Marks the answer about one of Azure's append blobs, and holds the time of its creation.
#[derive(Clone)]
pub struct AppendBlobCreated(pub String);

/// The error of a 200 whose body reports a failure. It holds the start of that body.
#[derive(Debug, thiserror::Error)]
#[error("the server answered with success, but sent an error: {0}")]
pub struct ErrorInsideSuccess(String);

/// Makes HTTP clients that fail on an error inside a success, and fill in a [`ListingXml`].
#[derive(Debug, Clone, Copy)]
pub struct CheckedAnswers {
    /// What object_store is given in the place of a listing.
    empty_listing: &'static [u8],
    has_errors_inside_success: bool,
}

impl CheckedAnswers {
    pub const S3_OR_GCS: Self =
        Self { empty_listing: b"<ListBucketResult/>", has_errors_inside_success: true };

    /// Azure answers a delete with a batch of results, whose errors object_store reads itself.
    pub const AZURE: Self = Self {
        empty_listing: b"<EnumerationResults><Blobs/></EnumerationResults>",
        has_errors_inside_success: false,
    };
}

impl HttpConnector for CheckedAnswers {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient, Error> {
        Ok(HttpClient::new(CheckingClient(ReqwestConnector::default().connect(options)?, *self)))
    }
}

#[derive(Debug)]
struct CheckingClient(HttpClient, CheckedAnswers);

impl HttpService for CheckingClient {
    fn call<'client: 'call, 'call>(
        &'client self,
        request: HttpRequest,
    ) -> Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'call>> {
        Box::pin(async move {
            let is_listing = request.extensions().get::<ListingXml>().is_some();
            // The body of such an answer is an object's content, which may be any text.
            let is_read = request.method().is_safe() && !is_listing;
            let mut response = self.0.execute(request).await?;
            let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok());
            if header("x-ms-blob-type") == Some("AppendBlob") {
                let created = header("x-ms-creation-time").unwrap_or_default().to_owned();
                response.extensions_mut().insert(AppendBlobCreated(created));
            }
            if is_read || !response.status().is_success() {
                return Ok(response);
            }
            let (mut head, body) = response.into_parts();
            let mut body = body.bytes().await?;
            if self.1.has_errors_inside_success && has_root(&body, "Error") {
                let start = String::from_utf8_lossy(&body[..body.len().min(1024)]);
                let error = ErrorInsideSuccess(start.trim().to_owned());
                return Err(HttpError::new(HttpErrorKind::Interrupted, error));
            }
            if is_listing {
                head.extensions.insert(ListingXml(body));
                body = Bytes::from_static(self.1.empty_listing);
            }
            Ok(HttpResponse::from_parts(head, body.into()))
        })
    }
}

/// Whether the outermost element of `xml` has this name.
pub fn has_root(xml: &[u8], name: &str) -> bool {
    let mut reader = quick_xml::Reader::from_reader(xml);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root) | Event::Empty(root)) => {
                return root.local_name().as_ref() == name.as_bytes();
            }
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}
