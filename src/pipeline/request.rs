//! Which events belong to one request, and in which order they were written.

use std::borrow::Cow;

use crate::event::{Event, Field, Stage, UserField};
use crate::json::Value;

/// What all stages of a request have in common. Its ID alone is not enough: a client can choose
/// that, but not the microsecond at which the server receives the request.
#[derive(Hash)]
pub struct RequestIdentity<'a> {
    id: Cow<'a, [u8]>,
    pub received: Option<i64>,
    user: Cow<'a, [u8]>,
    verb: Cow<'a, [u8]>,
}

impl<'a> RequestIdentity<'a> {
    #[inline]
    pub fn of(event: &Event<'a>) -> Self {
        Self::received_at(event, event.micros(Field::RequestReceivedTimestamp))
    }

    /// For a caller that has read the event's receive time already.
    #[inline]
    pub fn received_at(event: &Event<'a>, received: Option<i64>) -> Self {
        let id = event.text(Field::AuditId).filter(|id| !id.is_empty());
        Self {
            // Nothing ties an event without an ID to another.
            id: id.unwrap_or(Cow::Borrowed(event.as_bytes())),
            received,
            user: event.user(UserField::Username).and_then(Value::as_bytes).unwrap_or_default(),
            verb: event.text(Field::Verb).unwrap_or_default(),
        }
    }
}

/// How far a request has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Received,
    Started,
    /// ResponseComplete, Panic, or a stage that we do not know.
    Ended,
}

impl Phase {
    #[inline]
    pub fn of(event: &Event) -> Self {
        match event.stage() {
            Some(Stage::RequestReceived) => Self::Received,
            Some(Stage::ResponseStarted) => Self::Started,
            _ => Self::Ended,
        }
    }
}
