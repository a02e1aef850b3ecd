//! The one pass over the log. It keeps what is about the object, and a little about its neighbours.

mod collection;
mod facts;
mod records;

pub use collection::HistorySink;

use super::record::ObjectRecord;
use super::relatives::Fact;
use super::subject::HistorySubject;
use crate::event::{Event, EventKey, RefKey, Stage};
use crate::json::Value;
use crate::pipeline::{Encoder, Kept};
use crate::query::survey::text;
use crate::redact::Redactor;
use crate::select::Selectors;

pub struct HistoryQuery {
    pub subject: HistorySubject,
    /// The selectors choose which entries are listed. Every event still counts for the object's
    /// state.
    pub selectors: Selectors,

    /// The redactor is `None` if credentials are to be shown.
    pub redactor: Option<Redactor>,
}

#[derive(Default)]
pub struct Findings {
    records: Vec<ObjectRecord>,
    facts: Vec<Fact>,
    /// The number of events about the object that have no time, and so no place in its history.
    undated: u64,
}

/// The encoder of `history`. It picks the records and facts out of one block.
pub struct Collector<'a> {
    query: &'a HistoryQuery,
    findings: Findings,
    /// The size of the events that the findings come from.
    bytes: usize,
}

impl Encoder for Collector<'_> {
    type Batch = Findings;

    #[inline]
    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let verb = event.text(EventKey::Verb).unwrap_or_default();
        let is_read = match &*verb {
            b"create" | b"update" | b"patch" | b"delete" | b"deletecollection" => false,
            b"get" | b"list" if event.get(EventKey::ResponseStatus).is_some() => true,
            _ => return,
        };
        let [group, resource] =
            [RefKey::ApiGroup, RefKey::Resource].map(|field| text(event.object_ref(field)));
        let is_binding = resource == "bindings" && *verb == *b"create";
        let own_resource = if is_binding { "pods" } else { &resource };
        let found = (self.findings.records.len(), self.findings.facts.len());
        if self.query.subject.has_resource(&group, own_resource) {
            self.note_record(event, kept.cluster, own_resource, is_read);
        }
        if !is_read && event.stage() != Some(Stage::RequestReceived) {
            self.note_facts(event, kept.cluster, &resource, &verb);
        }
        if found != (self.findings.records.len(), self.findings.facts.len()) {
            self.bytes += kept.json.len();
        }
    }

    fn take(&mut self) -> (Findings, usize) {
        (std::mem::take(&mut self.findings), std::mem::take(&mut self.bytes))
    }
}

/// The list in the answer to a `list` or a `deletecollection`, if the log has it.
fn listed<'a>(event: &Event<'a>) -> Option<impl Iterator<Item = Value<'a>> + use<'a>> {
    let items = event.get(EventKey::ResponseObject)?.members().find(|it| it.key.is("items"))?;
    Some(items.value.items())
}

impl Collector<'_> {
    fn redacted(&self, event: &Event) -> Option<Vec<u8>> {
        self.query.redactor.as_ref()?.redacted(event)
    }
}
