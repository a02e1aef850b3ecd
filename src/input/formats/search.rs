//! The one rule for a JSON record that is no event: its events are wherever their marks are, except
//! in text that a caller may have chosen.

use std::borrow::Cow;

use memchr::memmem;

use super::envelope::{Envelope, ITEM_KEY, Inside};
use super::field_names::is_caller_text;
use super::marks::{has_audit_marks, may_hold_events};
use super::object::ObjectWriter;
use super::reshaped::restore;
use super::table::CsvColumns;
use crate::event::{Event, EventKey, Stage};
use crate::json::{Kind, Value, strings};

/// Where shippers keep a line. This matters only for a line without the marks of an event, which is
/// another program's, or a piece of one, or what is left of one.
#[rustfmt::skip]
const LINE_KEYS: [&str; 15] = [
    "log", "message", "@message", "MESSAGE", "line", "_raw", "_msg", "content", "event", "result",
    "_source", "attributes", "textPayload", "jsonPayload", "original",
];

/// An object with more events than this is a collection of them, and not one record's copies.
pub const MAX_COPIES: usize = 16;

/// Opens a part that the splitter or a table has taken out of a larger record.
pub fn open_item<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    envelope.get(ITEM_KEY).map(|item| Inside::Payload(item, None))
}

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    if !may_be_searched(envelope) {
        return None;
    }
    if !may_hold_events(envelope.json.raw()) {
        let of_kind = |kind| {
            LINE_KEYS.iter().filter_map(|key| envelope.get(key)).find(|line| line.kind() == kind)
        };
        return Some(Inside::Payload(of_kind(Kind::String).or(of_kind(Kind::Object))?, None));
    }
    if let Some((columns, rows)) = CsvColumns::find_table(envelope.json) {
        return Some(Inside::Table(columns, rows));
    }
    match marked_members(envelope.json)[..] {
        [] => None,
        [only] => Some(Inside::Payload(only, None)),
        ref several => Some(Inside::Several(several.to_vec())),
    }
}

/// A Kubernetes object, such as an `AdmissionReview` or a ConfigMap, is a caller's text throughout.
/// So is the value of a pair such as `{"field": "userAgent", "value": …}`.
fn may_be_searched(envelope: &Envelope) -> bool {
    let is_kubernetes = envelope.get("kind").is_some() && envelope.get("apiVersion").is_some();
    let mut names =
        ["field", "key", "name"].into_iter().filter_map(|key| envelope.get(key)?.as_bytes());
    let is_callers_pair =
        envelope.get("value").is_some() && names.any(|name| is_caller_text(&name));
    !is_kubernetes && !is_callers_pair
}

pub fn marked_members(object: Value<'_>) -> Vec<Value<'_>> {
    let marked = object.members().filter(|member| may_hold_events(member.value.raw()));
    let searched =
        marked.filter(|member| !is_caller_text(&member.key.as_bytes().unwrap_or_default()));
    searched.map(|member| member.value).collect()
}

/// Makes an object of a list of `field` and `value` pairs, which is how Logs Insights gives a
/// record.
pub fn object_of_pairs(list: Value) -> Option<Vec<u8>> {
    let mut object = ObjectWriter::default();
    list.items().next()?;
    for pair in list.items() {
        object.json(&pair.get("field")?.as_str()?, pair.get("value").map_or(b"null", Value::raw));
    }
    Some(object.finish())
}

/// Whether a list holds an event's fields without their names, so that any cell may be a caller's.
pub fn is_nameless_row(list: Value) -> bool {
    list.items().take(64).any(|cell| {
        let mut members = cell.members().take(2);
        let only = members.next().filter(|_| members.next().is_none());
        Stage::from_json(only.map_or(cell, |member| member.value)).is_some()
    })
}

/// An event that was found in one member of a record, which has others.
pub struct EventCandidate<'a> {
    pub member: Value<'a>,
    pub json: Vec<u8>,
}

impl EventCandidate<'_> {
    /// Ranks copies of one event. The server's own line, which is kept as text, is best, and then
    /// the longest copy.
    fn rank(&self) -> (bool, usize) {
        (memmem::find(self.member.raw(), br#"auditID\""#).is_some(), self.json.len())
    }

    pub fn is_same_event_as(&self, event: &Event) -> bool {
        let own = Event::parse_edited(&self.json);
        let agrees = |field| event.get(field).is_none() || own.text(field) == event.text(field);
        agrees(EventKey::AuditId) && agrees(EventKey::Stage)
    }
}

/// Leaves each event once, and none that is only a copy of a caller's text in another.
pub fn without_copies(candidates: Vec<EventCandidate>) -> Vec<Vec<u8>> {
    let is_quoted =
        |it: &EventCandidate| candidates.iter().any(|other| quotes(&other.json, it.member));
    let quoted: Vec<bool> = candidates.iter().map(is_quoted).collect();
    let mut kept: Vec<EventCandidate> = Vec::new();
    for (candidate, _) in candidates.into_iter().zip(quoted).filter(|(_, quoted)| !quoted) {
        let event = Event::parse_edited(&candidate.json);
        match kept.iter_mut().find(|other| other.is_same_event_as(&event)) {
            Some(other) if other.rank() < candidate.rank() => *other = candidate,
            Some(_) => {}
            None => kept.push(candidate),
        }
    }
    kept.into_iter().map(|candidate| candidate.json).collect()
}

/// Whether the marks in `member` are those of text that stands in the own fields of `event`.
pub fn quotes(event: &[u8], member: Value) -> bool {
    let Some(own) = restore(Value::scanned(event)).map(|restored| restored.json) else {
        return false;
    };
    let marked = |value| -> Vec<Cow<[u8]>> {
        let texts = strings(value).filter_map(Value::as_bytes);
        texts.filter(|text| has_audit_marks(text)).take(MAX_COPIES).collect()
    };
    let own_texts = marked(Value::scanned(&own));
    let is_in_own = |text: &[u8]| {
        own_texts.iter().any(|own| memmem::find(own, text).is_some())
            || text.len() < own.len() && memmem::find(&own, text).is_some()
    };
    // A copy of the event itself has such text too, but its own audit ID beside it.
    match member.kind() {
        Kind::String => member.as_bytes().is_some_and(|text| is_in_own(&text)),
        _ => {
            is_in_own(member.raw())
                || !has_own_marks(member) && marked(member).iter().all(|text| is_in_own(text))
        }
    }
}

/// Whether a value has the key of an event outside its strings.
fn has_own_marks(value: Value) -> bool {
    let mut rest = value.raw();
    for string in strings(value) {
        let start = string.raw().as_ptr().addr() - rest.as_ptr().addr();
        if has_audit_marks(&rest[..start]) {
            return true;
        }
        rest = &rest[start + string.raw().len()..];
    }
    has_audit_marks(rest)
}
