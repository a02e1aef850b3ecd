//! The one pass over the log. It keeps what is about the object, and a little about its neighbours.

mod collection;
mod facts;
mod records;

use std::borrow::Cow;

pub use collection::HistorySink;

use super::record::ObjectRecord;
use super::relatives::Fact;
use super::request::parameter;
use super::subject::HistorySubject;
use crate::event::{Event, EventKey, RefKey, Stage};
use crate::field::Parts;
use crate::json::Value;
use crate::pipeline::{Encoder, Kept};
use crate::query::survey::text;
use crate::redact::Redactor;
use crate::select::{RowTest, Selectors};

pub struct HistoryQuery {
    pub subject: HistorySubject,
    /// The selectors choose which entries are listed. Every event still counts for the object's
    /// state.
    pub selectors: Selectors,

    /// The redactor is `None` if credentials are to be shown.
    pub redactor: Option<Redactor>,
}

impl HistoryQuery {
    /// A test that an event passes if it may tell of the object or of those around it.
    fn row_test(&self) -> RowTest {
        let subject = self.subject.clone();
        RowTest::new(ObjectRequest::PARTS, move |event, _| {
            ObjectRequest::of(event).is_some_and(|it| it.may_tell_of_others || it.is_for(&subject))
        })
    }
}

/// A write, or a read that has been answered.
pub struct ObjectRequest<'a> {
    pub verb: Cow<'a, [u8]>,
    pub group: Cow<'a, str>,
    resource: Cow<'a, str>,
    pub is_read: bool,
    may_tell_of_others: bool,
}

impl<'a> ObjectRequest<'a> {
    pub const PARTS: Parts = Parts::VERB.and(Parts::STAGE).and(Parts::RESOURCE).and(Parts::STATUS);

    #[inline]
    pub fn of(event: &Event<'a>) -> Option<Self> {
        let verb = event.text(EventKey::Verb)?;
        let is_read = match &*verb {
            b"create" | b"update" | b"patch" | b"delete" | b"deletecollection" => false,
            b"get" | b"list" if event.get(EventKey::ResponseStatus).is_some() => true,
            _ => return None,
        };
        let [group, resource] =
            [RefKey::ApiGroup, RefKey::Resource].map(|field| text(event.object_ref(field)));
        let is_answered_write = !is_read && event.stage() != Some(Stage::RequestReceived);
        // Of the resources that most writes are to, only deletions and generated names are noted.
        let may_tell_of_others =
            is_answered_write && !(is_busy(&resource) && matches!(&*verb, b"update" | b"patch"));
        Some(Self { verb, group, resource, is_read, may_tell_of_others })
    }

    pub fn own_resource(&self) -> &str {
        if self.resource == "bindings" && *self.verb == *b"create" {
            "pods"
        } else {
            &self.resource
        }
    }

    fn is_for(&self, subject: &HistorySubject) -> bool {
        subject.resource.has_resource(&self.group, self.own_resource())
    }
}

/// Most writes in a log are to these resources.
pub fn is_busy(resource: &str) -> bool {
    matches!(resource, "pods" | "events" | "leases" | "endpointslices")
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
        let Some(request) = ObjectRequest::of(event) else { return };
        let found = (self.findings.records.len(), self.findings.facts.len());
        if request.is_for(&self.query.subject) {
            self.note_record(event, kept.cluster, request.own_resource(), request.is_read);
        }
        if request.may_tell_of_others {
            self.note_facts(event, kept.cluster, &request.resource, &request.verb);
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
pub fn list_of<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    Some(event.get(EventKey::ResponseObject)?.members().find(|it| it.key.is("items"))?.value)
}

/// Whether a request neither changes the object that it names, nor shows its present state.
pub fn leaves_object_alone(event: &Event, is_read: bool) -> bool {
    // These subresources reach the process behind the object, or create something else.
    let subresource = text(event.object_ref(RefKey::Subresource));
    // A read that names a version may be answered from a cache, with an older state.
    let may_be_stale = |name| parameter(event, name).is_some();
    matches!(&*subresource, "exec" | "attach" | "portforward" | "proxy" | "log" | "token")
        || is_read && ["resourceVersion", "continue"].into_iter().any(may_be_stale)
}

impl Collector<'_> {
    fn redacted(&self, event: &Event) -> Option<Vec<u8>> {
        self.query.redactor.as_ref()?.redacted(event)
    }
}
