//! What a receiver answered, and what that means for the events of the request.

use reqwest::StatusCode;

pub struct HttpAnswer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// Whether the body was longer than what has been read of it.
    pub is_cut: bool,
}

/// Why events were not taken, although nothing is wrong with them. They are sent again.
#[derive(Debug, Clone)]
pub struct DeliveryFailure {
    pub kind: FailureKind,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The failure is likely to end by itself.
    Outage,
    Credentials,
    /// The URL or a setting of either side is wrong, so somebody must act.
    Setup,
}

impl FailureKind {
    pub fn because(self, cause: String) -> DeliveryFailure {
        DeliveryFailure { kind: self, cause }
    }
}

/// The verdict on a request, and the pause that the receiver asks for in `Retry-After`.
pub type PostResult = (RequestVerdict, Option<std::time::Duration>);

#[derive(Debug)]
pub enum RequestVerdict {
    Accepted,
    Failed(DeliveryFailure),
    /// The request was refused for good, because of events that the receiver does not name.
    Refused(String),
    TooLarge(String),
    /// The receiver refused `count` events and took the others, of which there is at least one. It
    /// does not say which, and forbids a resend.
    PartlyRefused {
        count: u64,
        cause: String,
    },
    /// The receiver gave a result for each event of the request, in order.
    Each(Vec<RecordFate>),
}

#[derive(Debug)]
pub enum RecordFate {
    Accepted,
    Failed(DeliveryFailure),
    Refused(String),
    /// The event does not fit the index's mapping, but might as text.
    Unmappable(String),
    /// The receiver stopped at an earlier event.
    Unread,
}

impl HttpAnswer {
    /// Quotes the status and the body. [`super::receiver::Receiver`] makes such text safe to show.
    pub fn describe(&self) -> String {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(16 << 10)]);
        match start.trim() {
            "" => format!("answered {}", self.status),
            text => format!("answered {}: {text}", self.status),
        }
    }

    pub fn failure(&self, kind: FailureKind) -> RequestVerdict {
        RequestVerdict::Failed(kind.because(self.describe()))
    }

    /// The verdict on a 2xx whose body does not follow the protocol, such as a proxy's login page.
    pub fn not_from(&self, expected: &str) -> RequestVerdict {
        self.wrong_setup(&format!("is no {expected}; check the URL and --protocol"))
    }

    fn wrong_setup(&self, hint: &str) -> RequestVerdict {
        RequestVerdict::Failed(
            FailureKind::Setup.because(format!("{hint}. It {}", self.describe())),
        )
    }

    /// Judges by the status alone. Only a status that blames the body can get an event rejected.
    pub fn verdict_by_status(&self) -> RequestVerdict {
        match self.status.as_u16() {
            200..=299 => RequestVerdict::Accepted,
            300..=399 => self.wrong_setup("redirects, which is never followed; give the final URL"),
            400 if self.asks_for_https() => self.wrong_setup("expects https://"),
            400 | 422 => RequestVerdict::Refused(self.describe()),
            413 => RequestVerdict::TooLarge(self.describe()),
            415 => {
                self.wrong_setup("does not take such a body; check --protocol and --compression")
            }
            401 | 403 | 407 => self.failure(FailureKind::Credentials),
            408 | 409 | 423 | 425 | 429 | 500..=599 => self.failure(FailureKind::Outage),
            _ => self.failure(FailureKind::Setup),
        }
    }

    /// Go's servers and nginx answer plain HTTP on a TLS port with a 400 in these words.
    fn asks_for_https(&self) -> bool {
        let phrases = ["HTTP request to an HTTPS server", "HTTP request was sent to HTTPS port"];
        phrases.iter().any(|phrase| memchr::memmem::find(&self.body, phrase.as_bytes()).is_some())
    }
}
