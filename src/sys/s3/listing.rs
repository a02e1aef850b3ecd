//! Listings in which any key may occur.
//!
//! object_store fails a whole listing for one key that is no tidy path, such as `logs//a.log`. So
//! it only signs, sends and retries the request, and [`KeepListings`] hands the answer past it.

use std::pin::Pin;
use std::time::SystemTime;

use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{ClientOptions, Error};
use serde::Deserialize;

#[derive(Debug, Clone)]
pub struct Object {
    /// Below the prefix.
    pub key: String,
    pub size: u64,
    pub modified: SystemTime,
    pub(super) e_tag: Option<String>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub objects: Vec<Object>,
    /// Each ends in a slash. Only a listing with a delimiter has any.
    pub folders: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<ListedObject>,
    #[serde(default)]
    common_prefixes: Vec<ListedFolder>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedObject {
    key: String,
    size: u64,
    last_modified: jiff::Timestamp,
    e_tag: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedFolder {
    prefix: String,
}

/// Fetches every page, with keys from the bucket's root. The client must have been built with [`KeepListings`].
pub async fn list(
    client: &AmazonS3,
    prefix: &str,
    mut options: PaginatedListOptions,
) -> Result<Listing, Error> {
    options.extensions.insert(ListingXml::default());
    let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
    let mut listing = Listing::default();
    loop {
        let mut answer = client.list_paginated(prefix, options.clone()).await?.result;
        let ListingXml(xml) = answer.extensions.remove().unwrap_or_default();
        let page: Page = quick_xml::de::from_reader(&xml[..]).map_err(|error| Error::Generic {
            store: "S3",
            source: format!("the answer is no listing of a bucket: {error}").into(),
        })?;
        listing.folders.extend(page.common_prefixes.into_iter().map(|folder| folder.prefix));
        listing.objects.extend(page.contents.into_iter().map(|listed| Object {
            key: listed.key,
            size: listed.size,
            modified: SystemTime::UNIX_EPOCH + listed.last_modified.as_duration().unsigned_abs(),
            e_tag: listed.e_tag,
        }));
        options.page_token = page.next_continuation_token.filter(|token| !token.is_empty());
        if options.page_token.is_none() {
            return Ok(listing);
        }
    }
}

/// Marks a request as a listing, and carries the body of its answer.
#[derive(Clone, Default)]
struct ListingXml(Bytes);

/// Makes HTTP clients that move a listing's body into a [`ListingXml`].
#[derive(Debug)]
pub struct KeepListings;

impl HttpConnector for KeepListings {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient, Error> {
        Ok(HttpClient::new(ListingClient(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct ListingClient(HttpClient);

impl HttpService for ListingClient {
    fn call<'client: 'call, 'call>(
        &'client self,
        request: HttpRequest,
    ) -> Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'call>> {
        Box::pin(async move {
            let is_listing = request.extensions().get::<ListingXml>().is_some();
            let response = self.0.execute(request).await?;
            if !is_listing || !response.status().is_success() {
                return Ok(response);
            }
            let (mut head, body) = response.into_parts();
            head.extensions.insert(ListingXml(body.bytes().await?));
            Ok(HttpResponse::from_parts(head, Bytes::from_static(b"<ListBucketResult/>").into()))
        })
    }
}
