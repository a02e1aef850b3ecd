//! Brings an event to the shape of `audit.k8s.io/v1`: a webhook's item, `v1beta1`, `v1alpha1`,
//! OpenShift's ViaQ, and whatever an exporter has reshaped.

use super::reshaped::{UnreadablePart, has_mangled_annotations, has_server_shape, restore};
use super::times;
use crate::event::{API_VERSION, Event, EventKey, Keys, RefKey, time};
use crate::json::{Edits, Member, Value, write_compact, write_string};

/// A buffer that one huge event has grown past this size is not kept for the next.
const MAX_KEPT_BUFFER: usize = 2 << 20;

/// Whether a line that parsed as `event` can go on as it is. It may give `false` for one that needs
/// no change.
#[inline]
pub fn is_plain(event: &Event) -> bool {
    event.has_v1_header() && !event.as_bytes().ends_with(b"\r") && has_server_shape(event)
}

/// Whether reading `event` as a line would give it again, unchanged and without a remark. It gives
/// `false` for any event with a shipper's keys.
#[inline]
pub fn reads_as_itself(event: &Event) -> bool {
    let is_unchanged = || {
        let mut is_same = false;
        with_restored(event, |restored| is_same = restored.as_bytes() == event.as_bytes());
        is_same && UnreadablePart::find(event).next().is_none()
    };
    is_plain(event) || !event.has_unknown_keys() && is_current(event) && is_unchanged()
}

/// Whether the event has the `v1` header and none of an older version's members.
pub fn is_current(event: &Event) -> bool {
    let is_outdated = || event.has_unknown_keys() && Outdated::find(event).is_some();
    event.has_v1_header() && !event.as_bytes().ends_with(b"\r") && !is_outdated()
}

/// Gives `take` the event as it was before an exporter reshaped it, if one has.
pub fn with_restored(event: &Event, take: impl FnOnce(&Event)) {
    let may_be_reshaped = !has_server_shape(event) || has_mangled_annotations(event);
    match may_be_reshaped.then(|| restore(event.root())).flatten() {
        // An event's own keys have no prefix, so `labels.auditID` must not stand in for them.
        Some(restored) if restored.has_changed && !restored.had_prefix => {
            take(&Event::parse_edited(&restored.json));
        }
        _ => take(event),
    }
}

/// Holds the text of one upgraded event at a time.
#[derive(Default)]
pub struct Upgrader(Vec<u8>);

impl Upgrader {
    /// Gives `take` the event in its present shape, on one line, with `kind` and `apiVersion`.
    pub fn upgrade(&mut self, event: &Event, take: impl FnOnce(&Event)) {
        let take = |event: &Event| with_restored(event, take);
        let json = event.as_bytes();
        let is_compact = json.ends_with(b"}") && looks_compact(json);
        if is_compact && is_current(event) {
            take(event);
        } else if is_compact
            && !event.has_unknown_keys()
            && let Some(completed) = &event.with_header(&mut self.0)
        {
            take(completed);
        } else {
            self.0.clear();
            write(event, &mut self.0);
            take(&Event::parse_edited(&self.0));
        }
        if self.0.capacity() > MAX_KEPT_BUFFER {
            self.0 = Vec::new();
        }
    }
}

fn write(event: &Event, out: &mut Vec<u8>) {
    out.push(b'{');
    if event.get(EventKey::Kind).is_none() {
        out.extend_from_slice(br#""kind":"Event","#);
    }
    if event.get(EventKey::ApiVersion).is_none() {
        out.extend_from_slice(br#""apiVersion":"audit.k8s.io/v1","#);
    }
    let json = event.root().raw();
    match Outdated::find(event) {
        None if looks_compact(json) => out.extend_from_slice(&json[1..]),
        None => write_compact(out, &json[1..]),
        Some(outdated) => {
            let mut edited = Vec::new();
            outdated.edits(event).apply(json, &mut edited);
            write_compact(out, &edited[1..]);
        }
    }
}

/// Guesses whether `json` is compact. A writer that puts no space around the first key writes none
/// at all, which saves a scan.
pub fn looks_compact(json: &[u8]) -> bool {
    let after_colon = memchr::memchr(b':', json).and_then(|colon| json.get(colon + 1));
    json.starts_with(b"{\"") && after_colon != Some(&b' ') && memchr::memchr(b'\n', json).is_none()
}

/// The members that today's events do not have.
#[derive(Default)]
struct Outdated<'a> {
    /// Whether the event is of an old version, whatever its `apiVersion` says.
    is_old: bool,
    metadata: Option<Member<'a>>,
    timestamp: Option<Member<'a>>,
    /// ViaQ puts a log severity in `level`.
    true_level: Option<Member<'a>>,
}

impl<'a> Outdated<'a> {
    fn find(event: &Event<'a>) -> Option<Self> {
        let mut found = Self::default();
        if event.has_unknown_keys() {
            for member in event.root().members() {
                match member.key.as_bytes().as_deref() {
                    Some(b"metadata") => found.metadata = Some(member),
                    Some(b"timestamp") => found.timestamp = Some(member),
                    Some(b"k8s_audit_level") => found.true_level = Some(member),
                    _ => {}
                }
            }
        }
        found.is_old = match event.get(EventKey::ApiVersion) {
            Some(version) if version.is(API_VERSION) => {
                found.timestamp.is_some()
                    && event.get(EventKey::StageTimestamp).is_none()
                    && event.get(EventKey::RequestReceivedTimestamp).is_none()
            }
            Some(version) => {
                version.is("audit.k8s.io/v1beta1") || version.is("audit.k8s.io/v1alpha1")
            }
            None => {
                found.creation_time().is_some()
                    || found.timestamp.is_some() && event.get(EventKey::StageTimestamp).is_none()
            }
        };
        (found.is_old || found.true_level.is_some()).then_some(found)
    }

    fn creation_time(&self) -> Option<Value<'a>> {
        self.metadata?.value.get("creationTimestamp")
    }

    fn edits(&self, event: &Event) -> Edits {
        let mut edits = Edits::default();
        if let Some(level) = self.true_level {
            set(&mut edits, event, EventKey::Level, level.value.raw());
            edits.remove(level);
        }
        if self.is_old {
            if let Some(version) = event.get(EventKey::ApiVersion) {
                edits.replace(version, format!("\"{API_VERSION}\"").as_bytes());
            }
            let received = self.timestamp.map(|member| member.value);
            move_time(&mut edits, event, received, EventKey::RequestReceivedTimestamp);
            move_time(&mut edits, event, self.creation_time(), EventKey::StageTimestamp);
            self.metadata.into_iter().chain(self.timestamp).for_each(|old| edits.remove(old));
            split_group(&mut edits, event);
        }
        edits
    }
}

fn set(edits: &mut Edits, event: &Event, field: EventKey, json: &[u8]) {
    match event.get(field) {
        Some(value) => edits.replace(value, json),
        None => {
            edits.append(event.root(), &[b"\"", field.name().as_bytes(), b"\":", json].concat())
        }
    }
}

/// The old times have whole seconds, so they only stand in for a missing one.
fn move_time(edits: &mut Edits, event: &Event, old: Option<Value>, field: EventKey) {
    let Some(old) = old.filter(|_| event.micros(field).is_none()) else { return };
    let Some(text) = old.as_bytes() else { return };
    let json = time::parse(&text).map(times::to_json);
    set(edits, event, field, json.as_deref().unwrap_or(old.raw()));
}

/// `v1alpha1` has `GROUP/VERSION` in `objectRef.apiVersion`.
fn split_group(edits: &mut Edits, event: &Event) {
    if event.object_ref(RefKey::ApiGroup).is_none()
        && let Some(object_ref) = event.get(EventKey::ObjectRef)
        && let Some(value) = event.object_ref(RefKey::ApiVersion)
        && let Some(both) = value.as_bytes()
        && let Some(slash) = memchr::memrchr(b'/', &both)
    {
        let (mut group, mut version) = (br#""apiGroup":"#.to_vec(), Vec::new());
        write_string(&mut group, &both[..slash]);
        write_string(&mut version, &both[slash + 1..]);
        edits.replace(value, &version);
        if slash > 0 {
            edits.append(object_ref, &group);
        }
    }
}
