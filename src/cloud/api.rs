//! One call to a JSON API of AWS or Google, and why it failed.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use jiff::Timestamp;
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, ReqwestConnector};

use super::install_tls;
use crate::json::Value;
use crate::untrusted::printable;

/// The names of errors that end by themselves, although their status blames the caller.
const PASSING_CODES: [&str; 6] = [
    "ExpiredTokenException",
    "LimitExceededException",
    "RequestLimitExceeded",
    "RequestTimeout",
    "ServiceUnavailableException",
    "ThrottlingException",
];

const MAX_SHOWN_CHARACTERS: usize = 600;

#[derive(Debug, Clone)]
pub struct ApiClient(HttpClient);

pub struct ApiAnswer {
    pub body: Bytes,
    /// The server's clock, to the second.
    pub date: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiFailure {
    message: String,
    /// `None` if there was no answer.
    pub status: Option<u16>,
    /// The API's name for the error, or nothing.
    pub code: String,
}

impl ApiFailure {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    /// A success whose body is not what the API promises, as from a proxy.
    pub fn garbled() -> Self {
        let message = "the answer is not the JSON that the API promises".into();
        Self { message, status: None, code: String::new() }
    }

    /// Whether the same request may get another answer later.
    pub fn may_pass(&self) -> bool {
        matches!(self.status, None | Some(408 | 429 | 499..))
            || PASSING_CODES.contains(&&*self.code)
    }

    pub fn is_from_busy_server(&self) -> bool {
        self.status.is_some() && self.may_pass()
    }

    pub fn is_denial(&self) -> bool {
        matches!(&*self.code, "AccessDeniedException" | "AccessDenied" | "PERMISSION_DENIED")
    }

    fn of_network(error: HttpError) -> Self {
        let cause = anyhow::Error::new(error).root_cause().to_string();
        Self { message: format!("no answer: {cause}"), status: None, code: String::new() }
    }

    /// AWS answers `{"__type", "message"}`, and Google `{"error": {"status", "message"}}`.
    fn of_answer(status: u16, body: &[u8]) -> Self {
        let error = Value::parse(body).ok().map(|it| it.get("error").unwrap_or(it));
        let text = |keys: [&str; 2]| keys.into_iter().find_map(|key| error?.get(key)?.as_str());
        let code = text(["__type", "status"]).unwrap_or_default();
        let code = code.rsplit('#').next().unwrap_or_default().to_owned();
        let said = text(["message", "Message"]).unwrap_or_else(|| String::from_utf8_lossy(body));
        // AWS answers a wrong signature with the request as it saw it, the session token included.
        let said = said.split("x-amz-security-token:").next().unwrap_or_default();
        let message = format!("{}: {said}", format!("answered {status} {code}").trim_end());
        let message = String::from_iter(message.chars().take(MAX_SHOWN_CHARACTERS));
        Self { message: printable(&message).into_owned(), status: Some(status), code }
    }
}

impl ApiClient {
    /// `timeout` limits a whole request.
    pub fn new(timeout: Duration) -> Result<Self> {
        install_tls();
        let options = ClientOptions::new().with_allow_http(true).with_timeout(timeout);
        Ok(Self(ReqwestConnector::default().connect(&options).context("cannot set up HTTP")?))
    }

    pub async fn send(&self, request: HttpRequest) -> Result<ApiAnswer, ApiFailure> {
        let response = self.0.execute(request).await.map_err(ApiFailure::of_network)?;
        let (head, body) = response.into_parts();
        let body = body.bytes().await.map_err(ApiFailure::of_network)?;
        if !head.status.is_success() {
            return Err(ApiFailure::of_answer(head.status.as_u16(), &body));
        }
        let date = head.headers.get("date").and_then(|date| {
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date.as_bytes()).ok()
        });
        Ok(ApiAnswer { body, date })
    }
}

/// The values of these keys in an object, found in one pass over it. Answers are read with the span
/// scanner, since an event in one may hold what a strict JSON reader refuses.
pub fn values_of<'a, const N: usize>(object: Value<'a>, keys: [&str; N]) -> [Option<Value<'a>>; N] {
    let mut values = [None; N];
    for member in object.members() {
        if let Some(place) = keys.iter().position(|key| member.key.is(key)) {
            values[place] = Some(member.value);
        }
    }
    values
}
