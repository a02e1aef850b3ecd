//! Every answer but 200.

use hyper::StatusCode;
use hyper::header::{self, HeaderName};

use crate::sys::plural::counted;

#[derive(Debug, thiserror::Error)]
pub enum RequestRefusal {
    #[error("the bearer token is missing or wrong")]
    BadToken,
    #[error("the client certificate's names ({0}) are not on the --client-name list")]
    NotListed(String),
    #[error("audit events are sent with POST")]
    NotPost,
    #[error("the body must not be compressed")]
    Compressed,
    #[error("the body is larger than --max-body ({}), so its events are lost", counted(*.0, "byte"))]
    TooLarge(u64),
    #[error("the body is no EventList or Event: {0}")]
    Malformed(anyhow::Error),
    #[error("the body broke off: {0}")]
    BrokeOff(hyper::Error),
    #[error("the body came too slowly")]
    TooSlow,
    #[error("{0}")]
    Unavailable(String),
}

impl RequestRefusal {
    pub fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!("{cause:#}"))
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::BadToken => StatusCode::UNAUTHORIZED,
            Self::NotListed(_) => StatusCode::FORBIDDEN,
            Self::NotPost => StatusCode::METHOD_NOT_ALLOWED,
            Self::Compressed => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Malformed(_) | Self::BrokeOff(_) => StatusCode::BAD_REQUEST,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn header(&self) -> Option<(HeaderName, &'static str)> {
        match self {
            Self::BadToken => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Self::NotPost => Some((header::ALLOW, "POST")),
            // The API server resends ten times within an attempt of 30 s. This uses all of it.
            Self::Unavailable(_) => Some((header::RETRY_AFTER, "3")),
            _ => None,
        }
    }
}
