//! Tells an outage, which waiting may end, from a refusal, which only an operator can end.

use std::sync::LazyLock;

use object_store::Error;
use object_store::client::HttpError;
use regex::Regex;

use super::answers::ErrorInsideSuccess;
use crate::untrusted::printable;

const WRONG_REGION: &str = "the bucket is in another region; set AWS_REGION to the bucket's region";

/// object_store's messages already hold their causes, so this one has no chain to repeat them.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BucketFailure {
    message: String,
    pub is_outage: bool,
    pub is_gone: bool,
    pub is_archived: bool,
}

impl BucketFailure {
    /// `permission` is the one that the failed request needs.
    pub fn new(error: Error, permission: &str) -> Self {
        let mut message = error.to_string();
        let root = causes(&error).last().unwrap_or(&error);
        let network_failed =
            causes(&error).any(|cause| cause.is::<HttpError>()) && !is_error_inside_success(&error);
        if !message.contains(&root.to_string()) {
            message = format!("{message}: {root}");
        }
        let answer = ServerAnswer::within(&message);
        let is_outage = match network_failed {
            true => !message.contains("invalid peer certificate"),
            false => answer.may_change(),
        };
        let is_archived = matches!(answer.code, Some("InvalidObjectState" | "BlobArchived"));
        if let Some(cause) = answer.cause().or_else(|| cause_without_answer(&message)) {
            message = format!("{cause}: {message}");
        } else if answer.code == Some("AccessDenied") || matches!(answer.status, Some(401 | 403)) {
            message = format!(
                "access denied; this needs {permission}, so check the credentials and the \
                 bucket's policy: {message}"
            );
        }
        let is_gone = is_missing_object(&error) || matches!(error, Error::Precondition { .. });
        Self { message: printable(&message).into_owned(), is_outage, is_gone, is_archived }
    }
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(std::error::Error::source(error), |cause| cause.source())
}

pub fn is_error_inside_success(error: &Error) -> bool {
    causes(error).any(|cause| cause.is::<ErrorInsideSuccess>())
}

/// Whether a write has met another that may yet fail. object_store gives that 409 the same type as
/// a key that is taken, and Azure even the same status.
pub fn is_conflict(error: &Error) -> bool {
    let message = error.to_string();
    let answer = ServerAnswer::within(&message);
    answer.status == Some(409) && answer.code != Some("BlobAlreadyExists")
}

/// Whether the server said that there is no such object. A missing bucket is a refusal.
pub fn is_missing_object(error: &Error) -> bool {
    matches!(error, Error::NotFound { .. })
        && !matches!(
            ServerAnswer::within(&error.to_string()).code,
            Some("NoSuchBucket" | "ContainerNotFound")
        )
}

/// What the server said. object_store gives it out only as part of a message.
struct ServerAnswer<'a> {
    status: Option<u16>,
    /// The server's name for the error. The answer to a HEAD request has none.
    code: Option<&'a str>,
}

impl<'a> ServerAnswer<'a> {
    fn within(message: &'a str) -> Self {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                r"(?:non-2xx status code: |\(code: )([0-9]{3})",
                r"(?:<Code>|\(code: )([A-Za-z0-9.]+)[<)]",
            ]
            .map(|pattern| Regex::new(pattern).expect("it is valid"))
        });
        let find = |pattern: &Regex| Some(pattern.captures(message)?.get(1)?.as_str());
        let [status, code] = &*PATTERNS;
        Self { status: find(status).and_then(|status| status.parse().ok()), code: find(code) }
    }

    /// Whether the same request may get another answer later.
    fn may_change(&self) -> bool {
        const PASSING: [&str; 12] = [
            "BadDigest",
            "ConditionalRequestConflict",
            "IDPCommunicationError",
            "IncompleteBody",
            "InternalError",
            "KMS.ThrottlingException",
            // An upload in parts is started anew by the next try.
            "NoSuchUpload",
            "OperationAborted",
            "RequestTimeout",
            "ServiceUnavailable",
            "SlowDown",
            "Throttling",
        ];
        match self.status {
            Some(501 | 505 | 507) => false,
            Some(408 | 429 | 500..) => true,
            _ => self.code.is_some_and(|code| PASSING.contains(&code)),
        }
    }

    fn cause(&self) -> Option<&'static str> {
        Some(match (self.code.unwrap_or_default(), self.status.unwrap_or_default()) {
            ("ExpiredToken" | "ExpiredTokenException" | "TokenRefreshRequired", _) => {
                "the AWS credentials have expired; renew them"
            }
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken", _) => {
                "access denied, because the AWS credentials are wrong"
            }
            ("RequestTimeTooSkewed", _) => "this machine's clock is too far from S3's",
            ("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException", _)
            | ("InvalidRegion" | "PermanentRedirect", _)
            | (_, 301 | 307) => WRONG_REGION,
            ("InvalidObjectState" | "BlobArchived", _) => {
                "the object is archived; restore it first"
            }
            ("NoSuchBucket", _) => "no such bucket",
            ("ContainerNotFound", _) => "no such container",
            (
                "AuthenticationFailed" | "InvalidAuthenticationInfo" | "AuthenticationRequired",
                _,
            ) => "access denied, because the credentials are wrong or have expired",
            ("QuotaExceeded" | "XMinioAdminBucketQuotaExceeded", _) | (_, 507) => {
                "the bucket is full"
            }
            ("", 400) => {
                "the server gave no reason; the credentials may have expired, or the region be wrong"
            }
            (_, 404) => "no such bucket or object",
            (_, 412) => "the object has been replaced",
            (_, 501) => "the server lacks a feature of S3, such as If-None-Match or checksums",
            _ => return None,
        })
    }
}

fn cause_without_answer(message: &str) -> Option<&'static str> {
    if message.contains("redirect without LOCATION") {
        Some(WRONG_REGION)
    } else if message.contains("invalid peer certificate") {
        Some("the server's TLS certificate is not trusted")
    } else {
        None
    }
}
