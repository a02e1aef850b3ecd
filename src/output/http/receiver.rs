//! The other end of an HTTP output: its address, and one request to it.

use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use reqwest::{Response, Url, header};

use super::answer::{DeliveryFailure, FailureKind, HttpAnswer, PostResult, RequestVerdict};
use super::config::{HttpConfig, Protocol, RequestCompression};
use super::credentials::{Credentials, is_loopback};
use super::records::OutgoingRecords;
use super::sigv4::RequestSigner;
use crate::sys::guard::lock;
use crate::untrusted::printable;

/// No more of an answer is read. This is several times a bulk API's answer to the largest batch.
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// A receiver cannot silence an output for longer than this with one answer.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

const MAX_SHOWN_CHARACTERS: usize = 400;

/// A shorter credential is not hidden in messages, since it is too likely to be an ordinary word.
const MIN_SECRET_BYTES: usize = 6;

pub struct Receiver {
    endpoint: Url,
    shown_url: String,
    config: HttpConfig,
    credentials: Mutex<Credentials>,
    signer: Option<RequestSigner>,
}

impl Receiver {
    /// Checks the URL and reads the credentials. It makes no request.
    pub fn open(url: &str, config: &HttpConfig) -> Result<Self> {
        // A URL that cannot be taken apart is not shown, as any part of it may be a secret.
        let url = Url::parse(url).map_err(|error| anyhow!("the output's URL is wrong: {error}"))?;
        ensure!(matches!(url.scheme(), "http" | "https"), "the output's URL must be http or https");
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "the output's URL must not hold a user or password; put `Authorization: Basic ...` \
             in a file for --output-header-file"
        );
        ensure!(
            !config.verbatim || matches!(config.protocol, Protocol::JsonLines | Protocol::Webhook),
            "--verbatim is only for --protocol jsonl and webhook"
        );
        let shown_url = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let credentials = Credentials::load(&url, config)?;
        let has_secret = credentials.headers.contains_key(header::AUTHORIZATION);
        let signer = config.aws_sigv4.map(|it| RequestSigner::new(&url, it)).transpose()?;
        ensure!(
            !has_secret || signer.is_none(),
            "--aws-sigv4 sets Authorization, and so does a token or a header of this output"
        );
        if has_secret && url.scheme() == "http" && !is_loopback(&url) {
            tracing::warn!("credentials go to {shown_url} unencrypted; https:// protects them");
        }
        let endpoint = config.protocol.endpoint(url)?;
        Ok(Self {
            endpoint,
            shown_url,
            config: config.clone(),
            credentials: credentials.into(),
            signer,
        })
    }

    /// The URL without its query, which may hold a secret.
    pub fn shown_url(&self) -> &str {
        &self.shown_url
    }

    pub fn config(&self) -> &HttpConfig {
        &self.config
    }

    /// Makes the body of a request. The same records always give the same bytes, which is how
    /// `serve` recognises a resend.
    pub(super) fn body(&self, records: &OutgoingRecords) -> Bytes {
        let pieces = self.config.protocol.body_pieces(records);
        match self.config.compression {
            RequestCompression::None => pieces.concat().into(),
            RequestCompression::Gzip => {
                gzip(&pieces).expect("writing to memory cannot fail").into()
            }
        }
    }

    /// Sends a body of `count` events once.
    pub(super) async fn post(&self, body: Bytes, count: usize) -> PostResult {
        let mut request = {
            let mut credentials = lock(&self.credentials);
            credentials.refresh(&self.endpoint, &self.config);
            let request = credentials.client.post(self.endpoint.clone());
            let content_type = self.config.protocol.content_type();
            request.header(header::CONTENT_TYPE, content_type).headers(credentials.headers.clone())
        };
        if self.config.compression == RequestCompression::Gzip {
            request = request.header(header::CONTENT_ENCODING, "gzip");
        }
        let response = match request.body(body.clone()).build_split() {
            (client, Ok(mut request)) => {
                if let Some(signer) = &self.signer
                    && let Err(error) = signer.sign(&mut request, body).await
                {
                    let cause = format!("gets no request, as none can be signed: {error:#}");
                    return (RequestVerdict::Failed(FailureKind::Setup.because(cause)), None);
                }
                client.execute(request).await
            }
            (_, Err(error)) => Err(error),
        };
        let response = match response {
            Ok(response) => response,
            Err(error) => return (RequestVerdict::Failed(self.failure(error)), None),
        };
        let retry_after = retry_after(&response);
        match read_answer(response).await {
            Ok(answer) => (self.config.protocol.verdict(&answer, count), retry_after),
            Err(error) => (RequestVerdict::Failed(self.failure(error)), retry_after),
        }
    }

    /// Makes text that quotes the receiver fit for a log: short, printable, and without any
    /// credentials that it echoes.
    pub(super) fn safe_to_show(&self, text: &str) -> String {
        let credentials = lock(&self.credentials);
        let in_headers = credentials.headers.values().filter_map(|value| value.to_str().ok());
        let in_query = self.endpoint.query().unwrap_or_default().split('&');
        let secrets = in_headers
            .filter_map(|value| value.rsplit(' ').next())
            .chain(in_query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)));
        let mut text = text.to_owned();
        for secret in secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
            text = text.replace(secret, "[hidden]");
        }
        // AWS answers a wrong signature with the request as it saw it, the session token included.
        if let Some(start) = text.to_ascii_lowercase().find("x-amz-security-token:") {
            text.replace_range(start.., "[hidden]");
        }
        if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN_CHARACTERS) {
            text.replace_range(end.., "...");
        }
        printable(&text).into_owned()
    }

    fn failure(&self, error: reqwest::Error) -> DeliveryFailure {
        if error.is_timeout() {
            let limit = self.config.timeout;
            return FailureKind::Outage.because(format!("did not answer within {limit:?}"));
        }
        // rustls's error lies inside several layers that hide its type, but keep its text.
        let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
        let alert = cause.strip_prefix("received fatal alert: ").unwrap_or_default();
        if alert.contains("Certificate") || matches!(alert, "UnknownCA" | "DecryptError") {
            let hint = "does not accept our certificate; check --output-cert";
            FailureKind::Credentials.because(format!("{hint}: {cause}"))
        } else if cause.starts_with("invalid peer certificate") {
            FailureKind::Setup.because(format!("is not trusted; check --output-ca: {cause}"))
        } else if cause.starts_with("received corrupt message") {
            FailureKind::Setup.because(format!("does not speak TLS: {cause}"))
        } else {
            FailureKind::Outage.because(format!("cannot be reached: {cause}"))
        }
    }
}

fn gzip(pieces: &[impl AsRef<[u8]>]) -> std::io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    pieces.iter().try_for_each(|piece| encoder.write_all(piece.as_ref()))?;
    encoder.finish()
}

async fn read_answer(mut response: Response) -> reqwest::Result<HttpAnswer> {
    let mut answer = HttpAnswer { status: response.status(), body: Vec::new(), is_cut: false };
    while !answer.is_cut
        && let Some(piece) = response.chunk().await?
    {
        answer.body.extend_from_slice(&piece);
        answer.is_cut = answer.body.len() > MAX_ANSWER_BYTES;
    }
    Ok(answer)
}

/// `Retry-After` is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let pause = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            time.duration_since(jiff::Timestamp::now()).try_into().ok()?
        }
    };
    Some(pause.min(MAX_RETRY_AFTER))
}
