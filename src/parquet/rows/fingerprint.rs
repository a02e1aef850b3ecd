//! What tells one event from another, whatever its export form, its level and its redaction.
//!
//! A caller can choose an audit ID, but not the microseconds at which the server receives and
//! answers the request. The other fields guard against coarse or made-up times. No fingerprint is
//! ever stored in a dataset.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Times;
use crate::event::{Event, EventKey, Keys, RefKey, UserKey};
use crate::json::Value;
use crate::policy::is_body_annotation;
use crate::redact::MARK;

/// The digest of a field that the event does not have, and a detail that fits any other.
const UNKNOWN: u32 = 0;
/// The digest of a field from which something was removed.
const REDACTED: u32 = 1;

/// The digest of each field of one event, by its index.
pub(super) type Digests = [u32; EventKey::ALL.len()];

/// Sorts by time first, so that the events of one period stay together.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint {
    /// The event's time in microseconds, or 0 if it belongs to no day.
    pub time: i64,
    /// A hash of the audit ID and both times, which are cheap to read from a file.
    pub key: u64,
    /// A hash of the stage and the verb. It is 0 only in the result of [`Self::of_key`].
    pub kind: u32,
    /// A hash of the cluster's name, or 0 without one.
    pub cluster: u32,
    /// Hashes of the user, the URI, the object, the client with the status code, the annotations,
    /// and the two bodies.
    pub details: [u32; 7],
}

impl Fingerprint {
    pub const BYTES: usize = 52;

    /// Sorts before all whole fingerprints with this time and key.
    pub fn of_key(time: i64, key: u64) -> Self {
        Self { time, key, ..Self::default() }
    }

    pub(in crate::parquet) fn of_id_and_times(audit_id: &[u8], times: Times) -> Self {
        let seed = (times.received as u64).rotate_left(32) ^ times.staged as u64;
        Self::of_key(times.dated_time().unwrap_or(0), xxh3_64_with_seed(audit_id, seed))
    }

    /// `cluster` is a [`digest_of_bytes`].
    #[inline]
    pub(super) fn new(
        event: &Event,
        audit_id: &[u8],
        times: Times,
        digests: &Digests,
        cluster: u32,
    ) -> Self {
        use EventKey::*;
        let digest = |field: EventKey| digests[field.index()];
        let known = |digest: u32| if digest == REDACTED { UNKNOWN } else { digest };
        let client = [SourceIps, UserAgent, ImpersonatedUser, ResponseStatus].map(digest);
        // Redaction leaves its mark in the annotations, so the bodies need not be searched for one.
        let is_whole = digest(Annotations) != REDACTED;
        let body = |field| {
            event
                .get(field)
                .filter(|_| is_whole)
                .map_or(UNKNOWN, |body| digest_of_bytes(body.raw()))
        };
        let is_anonymous = audit_id.is_empty()
            || [RequestReceivedTimestamp, StageTimestamp].iter().any(|&it| times.get(it).is_none());
        // The pieces of one entry of GKE differ in nothing but their annotations.
        let annotations = if is_anonymous { digest_of_annotations(event) } else { UNKNOWN };
        let [user, uri, object] = [User, RequestUri, ObjectRef].map(digest);
        let [request, response] = [RequestObject, ResponseObject].map(body);
        Self {
            kind: mix([digest(Stage), digest(Verb), annotations]),
            cluster,
            details: [user, uri, object, combine(client), digest(Annotations), request, response]
                .map(known),
            ..Self::of_id_and_times(audit_id, times)
        }
    }

    /// Whether both can be of one event, whatever their clusters. One may lack a detail or have it
    /// redacted.
    pub fn fits(&self, other: &Self) -> bool {
        let agree =
            |(&one, &other): (&u32, &u32)| one == other || one == UNKNOWN || other == UNKNOWN;
        (self.time, self.key, self.kind) == (other.time, other.key, other.kind)
            && self.details.iter().zip(&other.details).all(agree)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&self.time.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.key.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.kind.to_le_bytes());
        bytes[20..24].copy_from_slice(&self.cluster.to_le_bytes());
        bytes[24..].copy_from_slice(self.details.map(u32::to_le_bytes).as_flattened());
        out.extend_from_slice(&bytes);
    }

    pub fn read(bytes: &[u8; Self::BYTES]) -> Self {
        let (wide, narrow) = (bytes.as_chunks::<8>().0, bytes.as_chunks::<4>().0);
        Self {
            time: i64::from_le_bytes(wide[0]),
            key: u64::from_le_bytes(wide[1]),
            kind: u32::from_le_bytes(narrow[4]),
            cluster: u32::from_le_bytes(narrow[5]),
            details: std::array::from_fn(|index| u32::from_le_bytes(narrow[6 + index])),
        }
    }
}

/// The digest of `value`, which is that field of `event`. It depends on the value alone, so it can
/// be cached.
pub(super) fn digest_of(event: &Event, field: EventKey, value: Value) -> u32 {
    use RefKey::{Name, Namespace, Resource, Subresource};
    let text = |value: Option<Value>| match value.and_then(Value::as_bytes) {
        Some(text) => digest_of_text(&text),
        None => UNKNOWN,
    };
    match field {
        EventKey::Stage | EventKey::Verb | EventKey::RequestUri | EventKey::UserAgent => {
            text(Some(value))
        }
        EventKey::User => text(event.user(UserKey::Username)),
        EventKey::ImpersonatedUser => text(value.get("username")),
        EventKey::SourceIps => {
            value.items().fold(UNKNOWN, |all, ip| combine([all, text(Some(ip))]))
        }
        EventKey::ObjectRef => {
            combine([Resource, Subresource, Namespace, Name].map(|key| text(event.object_ref(key))))
        }
        EventKey::ResponseStatus => {
            value.get("code").and_then(Value::as_i64).map_or(UNKNOWN, |code| mix([code as u32]))
        }
        EventKey::Annotations if value.get(MARK).is_some() => REDACTED,
        EventKey::Annotations => digest_of_annotations(event),
        _ => UNKNOWN,
    }
}

fn digest_of_text(text: &[u8]) -> u32 {
    // Without its brackets, the placeholder is found in a URI too.
    static PLACEHOLDER: LazyLock<Finder> = LazyLock::new(|| Finder::new("REDACTED"));
    match text {
        [] => UNKNOWN,
        _ if PLACEHOLDER.find(text).is_some() => REDACTED,
        _ => digest_of_bytes(text),
    }
}

#[inline]
pub(super) fn digest_of_bytes(bytes: &[u8]) -> u32 {
    (xxh3_64(bytes) as u32).max(REDACTED + 1)
}

/// The digest is a sum over the annotations, because a shipper may put them in another order.
#[cold]
fn digest_of_annotations(event: &Event) -> u32 {
    let members = event.get(EventKey::Annotations).into_iter().flat_map(Value::members);
    let text = |value: Value| digest_of_text(&value.as_bytes().unwrap_or(value.raw().into()));
    let is_at_every_level = |key: Value| !key.is(MARK) && !is_body_annotation(key);
    let digests =
        members.filter(|it| is_at_every_level(it.key)).map(|it| mix([it.key, it.value].map(text)));
    digests.reduce(u32::wrapping_add).map_or(UNKNOWN, |sum| mix([sum]))
}

#[inline]
fn combine<const N: usize>(digests: [u32; N]) -> u32 {
    if digests.contains(&REDACTED) { REDACTED } else { mix(digests) }
}

/// The result is neither [`UNKNOWN`] nor [`REDACTED`].
#[inline]
fn mix<const N: usize>(digests: [u32; N]) -> u32 {
    let step = |sum: u64, &digest: &u32| {
        (sum.rotate_left(29) ^ u64::from(digest)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    ((digests.iter().fold(1, step) >> 32) as u32).max(REDACTED + 1)
}
