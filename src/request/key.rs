//! Which events belong to one request, and how far each says that the request has got.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::event::{Event, EventKey, RefKey, Stage, UserKey};
use crate::json::Value;
use crate::sys::hash::key_of;

/// What all stages of a request have in common. The audit ID alone is not enough: a client can
/// choose that, but not the microsecond at which the server receives the request.
#[derive(Hash)]
pub struct RequestKey<'a> {
    id: Cow<'a, [u8]>,
    received: Option<i64>,
    user: Cow<'a, [u8]>,
    verb: Cow<'a, [u8]>,
}

impl<'a> RequestKey<'a> {
    #[inline]
    pub fn of(event: &Event<'a>) -> Self {
        Self::received_at(event, event.micros(EventKey::RequestReceivedTimestamp))
    }

    /// Like [`Self::of`], for a caller that has parsed the event's receive time already.
    #[inline]
    pub fn received_at(event: &Event<'a>, received: Option<i64>) -> Self {
        let id = event.text(EventKey::AuditId).filter(|id| !id.is_empty());
        Self {
            // Nothing ties an event without an ID to another, so it is a request of its own.
            id: id.unwrap_or(Cow::Borrowed(event.as_bytes())),
            received,
            user: event.user(UserKey::Username).and_then(Value::as_bytes).unwrap_or_default(),
            verb: event.text(EventKey::Verb).unwrap_or_default(),
        }
    }

    /// For a caller that has the unescaped parts, and an audit ID that is not empty.
    pub fn of_parts(
        id: &'a [u8],
        received: Option<i64>,
        user: Cow<'a, [u8]>,
        verb: Cow<'a, [u8]>,
    ) -> Self {
        Self { id: id.into(), received, user, verb }
    }

    /// The key as a number by which stages are paired. Files store it, so it must never change.
    ///
    /// A client could choose an ID that gives its request another one's hash. The numbers would
    /// still differ, unless the server had received both in the same microsecond.
    #[inline]
    pub fn number(&self) -> u64 {
        let hash = xxh3_64_with_seed(&self.verb, xxh3_64_with_seed(&self.user, xxh3_64(&self.id)));
        hash ^ Self::spread(self.received)
    }

    /// A receive time over all 64 bits. No two times give the same.
    #[inline]
    pub fn spread(received: Option<i64>) -> u64 {
        received.unwrap_or(i64::MIN).cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// The key of `event` as a number that is the same in every run. It is for code that drops a
    /// repeated stage, so it covers the URI too: in an export with coarse times, a client could
    /// otherwise hide one request behind another. Alert IDs and saved windows are made of it.
    pub fn digest(event: &Event) -> u128 {
        let RequestKey { id, received, user, verb } = RequestKey::of(event);
        let uri = event.text(EventKey::RequestUri).unwrap_or_default();
        let received = received.unwrap_or_default().to_string();
        let texts = [&*id, &verb, &uri, &user, received.as_bytes()].map(String::from_utf8_lossy);
        key_of(texts.iter().map(|text| text.as_bytes()))
    }
}

/// How far a request has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Received,
    Started,
    /// The stage is ResponseComplete, Panic, or one that we do not know.
    Ended,
}

impl Phase {
    /// The phases that an end can lack. Arrays and bits that stand for them go by their numbers.
    pub const EARLY: [Self; 2] = [Self::Received, Self::Started];

    #[inline]
    pub fn of_number(number: u32) -> Self {
        match number {
            0 => Self::Received,
            1 => Self::Started,
            _ => Self::Ended,
        }
    }

    #[inline]
    pub fn bit(self) -> u32 {
        1 << self as u32
    }

    #[inline]
    pub fn of(event: &Event) -> Self {
        match event.stage() {
            Some(Stage::RequestReceived) => Self::Received,
            Some(Stage::ResponseStarted) => Self::Started,
            _ => Self::Ended,
        }
    }
}

/// All that is needed of an event to pair it with the other stages of its request.
#[derive(Debug, Clone, Copy)]
pub struct RequestStage {
    /// The [`RequestKey::number`].
    pub request: u64,
    pub phase: Phase,
    pub is_long_running: bool,
}

impl RequestStage {
    #[inline]
    pub fn of(event: &Event, key: &RequestKey) -> Self {
        Self {
            request: key.number(),
            phase: Phase::of(event),
            is_long_running: is_long_running(event),
        }
    }
}

/// Whether kube-apiserver lets the request last as long as the client likes. Only such a request
/// has both a ResponseStarted stage and a later one.
#[inline]
pub fn is_long_running(event: &Event) -> bool {
    let is_stream =
        |name: &[u8]| matches!(name, b"attach" | b"exec" | b"proxy" | b"log" | b"portforward");
    let subresource = event.object_ref(RefKey::Subresource).and_then(|name| name.as_bytes());
    event.get(EventKey::Verb).is_some_and(|verb| verb.is("watch") || verb.is("proxy"))
        || subresource.is_some_and(|name| is_stream(&name))
        || !event.is_resource_request() && event.path().starts_with(b"/debug/pprof/")
}

/// How long the request had taken by this event. At its first stage it has no duration yet.
pub fn duration_micros(event: &Event) -> Option<i64> {
    if event.stage() == Some(Stage::RequestReceived) {
        return None;
    }
    Some(
        event.micros(EventKey::StageTimestamp)?
            - event.micros(EventKey::RequestReceivedTimestamp)?,
    )
}
