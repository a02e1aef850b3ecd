//! The one pass over the log. It sorts the events by the objects that they are about.

use std::sync::Arc;

use anyhow::Result;

use super::causes::CauseFinder;
use super::objects::{ObjectReplays, object_of};
use super::{ChangeQuery, ChangedObject, ListedChange, ListingSummary, SORT_MEMORY, bookkeeping};
use crate::commands::history::collect::{ObjectRequest, is_busy, leaves_object_alone, list_of};
use crate::commands::history::subject::SubjectResource;
use crate::event::{Event, EventKey, Level, UserKey, resources};
use crate::field::Parts;
use crate::json::Edits;
use crate::pipeline::{DeferredWork, Encoder, Kept, Needs, Position, Sink};
use crate::query::sort::Sorter;
use crate::query::survey::text;
use crate::request::{Phase, RequestKey};
use crate::select::{RowFilter, RowTest};
use crate::sys::hash::key_of;

/// Which requests are worth sorting, as far as a few columns can tell.
#[derive(Clone)]
struct RequestFilter {
    resource: Option<SubjectResource>,
    with_bookkeeping: bool,
}

impl RequestFilter {
    const PARTS: Parts = ObjectRequest::PARTS.and(Parts::USER_NAME).and(Parts::of(EventKey::Level));

    /// A read is wanted for the state in its answer. The writes to other resources are wanted as
    /// they may lead to those that are asked for.
    fn wants(&self, event: &Event, request: &ObjectRequest) -> bool {
        let (group, plural) = (&*request.group, request.own_resource());
        if plural.is_empty() || bookkeeping::is_review(group) {
            return false;
        }
        let is_asked_for = self.resource.as_ref().map(|it| it.has_resource(group, plural));
        if request.is_read {
            return event.level() == Some(Level::RequestResponse)
                && is_asked_for.unwrap_or(plural == "pods" || !is_busy(plural));
        }
        let user = text(event.user(UserKey::Username));
        match is_asked_for {
            Some(is_asked_for) => is_asked_for || !is_busy(plural),
            None if self.with_bookkeeping => true,
            None => !bookkeeping::is_routine_write(group, plural, &request.verb, &user),
        }
    }
}

/// An event that is about one object.
pub struct ObjectRow {
    /// Two words that stand for the object, and the time at which the request came in.
    key: [i64; 3],
    cluster: Option<Arc<str>>,
    json: Vec<u8>,
}

#[derive(Default)]
pub struct CollectedRows {
    of_objects: Vec<ObjectRow>,
    /// The stages of requests whose first stage does not name their objects. A key is two words
    /// that stand for the request, and then 0 for a later stage, whose JSON is left out, or else 1.
    of_requests: Vec<ObjectRow>,
    writes: u64,
    undated: u64,
}

/// The sink of `history all`.
pub struct ChangeSink<'a> {
    query: &'a ChangeQuery,
    by_object: Sorter<3>,
    by_request: Sorter<3>,
    summary: ListingSummary,
}

impl<'a> ChangeSink<'a> {
    pub fn new(query: &'a ChangeQuery) -> Self {
        let [by_object, by_request] = [(); 2].map(|()| Sorter::new(SORT_MEMORY, None));
        Self { query, by_object, by_request, summary: ListingSummary::default() }
    }

    /// Hands over each change in the order of time, and its follow-ups right after it.
    pub fn list(
        mut self,
        mut take: impl FnMut(ListedChange) -> Result<()>,
    ) -> Result<ListingSummary> {
        let (mut collector, mut answered) = (self.encoder(), None);
        self.by_request.finish(&mut |row| {
            let [request @ .., is_first_stage] = row.key;
            if answered.replace(request) != Some(request) && is_first_stage == 1 {
                collector.add_object(&Event::parse_edited(row.bytes), row.cluster);
            }
            let rows = std::mem::take(&mut collector.rows);
            self.summary.writes += rows.writes;
            self.summary.undated += rows.undated;
            push_all(&mut self.by_object, rows.of_objects)
        })?;
        let mut replays = ObjectReplays::new(self.query);
        self.by_object.finish(&mut |row| replays.add(row))?;
        let mut causes = CauseFinder::default();
        replays.finish(|change| causes.add(change))?;
        causes.finish(|change| {
            self.summary.listed += 1;
            take(change)
        })?;
        Ok(self.summary)
    }

    fn filter(&self) -> RequestFilter {
        let ChangeQuery { resource, with_bookkeeping, .. } = self.query;
        RequestFilter { resource: resource.clone(), with_bookkeeping: *with_bookkeeping }
    }
}

fn push_all(sorter: &mut Sorter<3>, rows: Vec<ObjectRow>) -> Result<()> {
    rows.iter().try_for_each(|row| sorter.push(row.key, row.cluster.as_deref(), &row.json))
}

impl<'a> Sink for ChangeSink<'a> {
    type Encoder = ChangeCollector<'a>;

    const JUDGES_EVENTS: bool = true;

    fn needs(&self) -> Needs {
        let filter = self.filter();
        Needs::events_that_pass(RowFilter::Test(RowTest::new(
            RequestFilter::PARTS,
            move |event, _| {
                ObjectRequest::of(event).is_some_and(|request| filter.wants(event, &request))
            },
        )))
    }

    fn encoder(&self) -> ChangeCollector<'a> {
        ChangeCollector { query: self.query, filter: self.filter(), rows: CollectedRows::default() }
    }

    fn write(&mut self, rows: CollectedRows, _: Option<Position>) -> Result<Option<DeferredWork>> {
        self.summary.writes += rows.writes;
        self.summary.undated += rows.undated;
        push_all(&mut self.by_object, rows.of_objects)?;
        push_all(&mut self.by_request, rows.of_requests).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct ChangeCollector<'a> {
    query: &'a ChangeQuery,
    filter: RequestFilter,
    rows: CollectedRows,
}

impl Encoder for ChangeCollector<'_> {
    type Batch = CollectedRows;

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let Some(request) = ObjectRequest::of(event) else { return };
        if !self.filter.wants(event, &request) || leaves_object_alone(event, request.is_read) {
            return;
        }
        if matches!(&*request.verb, b"create" | b"deletecollection") {
            let is_first_stage = Phase::of(event) == Phase::Received;
            let [high, low] = words(RequestKey::digest(event));
            let json = if is_first_stage { kept.json.to_vec() } else { Vec::new() };
            let (key, cluster) = ([high, low, is_first_stage.into()], kept.cluster.cloned());
            self.rows.of_requests.push(ObjectRow { key, cluster, json });
            if is_first_stage {
                return;
            }
        }
        let is_for_many = matches!(&*request.verb, b"list" | b"deletecollection");
        match list_of(event).filter(|_| is_for_many) {
            // Each item gets a copy of the event whose list has only that item.
            Some(list) => list.items().for_each(|item| {
                let (mut edits, mut json) = (Edits::default(), Vec::new());
                edits.replace(list, &[b"[", item.raw(), b"]"].concat());
                edits.apply(event.as_bytes(), &mut json);
                self.add_object(&Event::parse_edited(&json), kept.cluster);
            }),
            None if is_for_many && request.is_read => {}
            None => self.add_object(event, kept.cluster),
        }
    }

    fn take(&mut self) -> (CollectedRows, usize) {
        let rows = std::mem::take(&mut self.rows);
        let all = rows.of_objects.iter().chain(&rows.of_requests);
        let memory = all.map(|row| size_of::<ObjectRow>() + row.json.len()).sum();
        (rows, memory)
    }
}

impl ChangeCollector<'_> {
    fn add_object(&mut self, event: &Event, cluster: Option<&Arc<str>>) {
        let object = object_of(event, cluster);
        let ChangedObject { namespace, group, plural, name, .. } = &object;
        let scope = if group.is_empty() && plural == "namespaces" { name } else { namespace };
        if !self.query.namespaces.namespace.allows(|glob| glob.matches(scope)) {
            return;
        }
        let is_write = ObjectRequest::of(event).is_some_and(|request| !request.is_read);
        let resource = self.query.resource.as_ref();
        let counts = is_write && resource.is_none_or(|it| it.has_resource(group, plural));
        self.rows.writes += u64::from(counts);
        let Some(time) = event.time() else {
            self.rows.undated += u64::from(counts);
            return;
        };
        // Events, and some workloads in old clusters, are the same objects in two groups.
        let is_built_in = resources::all().any(|it| it.group == group && it.plural == plural);
        let identity = match name.is_empty() {
            true => RequestKey::digest(event),
            false => key_of([
                &*object.cluster,
                namespace,
                if is_built_in { "" } else { group },
                plural,
                name,
            ]),
        };
        let [high, low] = words(identity);
        let received = event.micros(EventKey::RequestReceivedTimestamp).unwrap_or(time);
        let (cluster, json) = (cluster.cloned(), event.as_bytes().to_vec());
        self.rows.of_objects.push(ObjectRow { key: [high, low, received], cluster, json });
    }
}

fn words(number: u128) -> [i64; 2] {
    [(number >> 64) as i64, number as i64]
}
