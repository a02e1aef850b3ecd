//! Ties an event to its request, so that `count` and `report` agree on what one request is.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use crate::event::{Event, Field, RefField};
use crate::pipeline::{Phase, RequestIdentity};

/// One event of a request.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    /// A hash of what all stages of the request have in common.
    pub request: u64,
    pub received: i64,
    pub phase: Phase,
    /// Such a request has a ResponseStarted stage, and lasts as long as the client likes.
    pub is_long_running: bool,
}

impl Sighting {
    /// `hasher` is random, so that no client can make its request pass for another one.
    #[inline]
    pub fn of(event: &Event, identity: &RequestIdentity, hasher: &RandomState) -> Self {
        Self {
            request: hasher.hash_one(identity),
            received: identity.received.unwrap_or(0),
            phase: Phase::of(event),
            is_long_running: is_long_running(event),
        }
    }
}

/// As kube-apiserver defines it.
#[inline]
fn is_long_running(event: &Event) -> bool {
    let is_stream =
        |name: &[u8]| matches!(name, b"attach" | b"exec" | b"proxy" | b"log" | b"portforward");
    let subresource = event.object_ref(RefField::Subresource).and_then(|name| name.as_bytes());
    event.get(Field::Verb).is_some_and(|verb| verb.is("watch") || verb.is("proxy"))
        || subresource.is_some_and(|name| is_stream(&name))
        || !event.is_resource_request() && event.path().starts_with(b"/debug/pprof/")
}
