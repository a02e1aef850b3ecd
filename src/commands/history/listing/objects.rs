//! Replays one object after another, as `history RESOURCE/NAME` does, and sorts the entries of all
//! by time.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::stored::{ReplayedChange, actor_of};
use super::{ChangeQuery, ChangedObject, SORT_MEMORY, bookkeeping};
use crate::commands::history::body::{ObjectMetadata, Owner, at, text_at};
use crate::commands::history::collect::{ObjectRequest, list_of};
use crate::commands::history::entry::{HistoryEntry, ObjectEffect};
use crate::commands::history::order::in_order;
use crate::commands::history::record::{
    ObjectEvent, ObjectMention, ObjectPlace, ObjectRecord, is_of_resource,
};
use crate::commands::history::replay::{FIRST_STATE, HistoryReplay};
use crate::commands::history::request::{HistoryRequest, is_selective};
use crate::event::{Event, EventKey, RefKey, resources};
use crate::query::sort::{SortedRow, Sorter};
use crate::query::survey::text;
use crate::request::object::containing_namespace;

/// Once so many bytes of one object's events wait, the older half is replayed. The newer half stays,
/// as a request that came in later may have been stored earlier.
const MAX_WAITING_BYTES: usize = 4 << 20;

/// The most writers of one object's status that are remembered.
const MAX_CONTROLLERS: usize = 8;

/// The object of an event that is about one, or whose list has one item.
pub fn object_of(event: &Event, cluster: Option<&Arc<str>>) -> ChangedObject {
    let Some(request) = ObjectRequest::of(event) else { return ChangedObject::default() };
    let mut object = ChangedObject {
        cluster: cluster.map(|name| name.to_string()).unwrap_or_default(),
        namespace: containing_namespace(event),
        group: request.group.to_string(),
        plural: request.own_resource().to_owned(),
        name: text(event.object_ref(RefKey::Name)).into_owned(),
    };
    match &*request.verb {
        b"list" | b"deletecollection" => {
            let item = list_of(event).and_then(|list| list.items().next());
            object.name = text(item.and_then(|it| at(it, &["metadata", "name"]))).into_owned();
            if let Some(item) = item {
                object.namespace = text_at(item, &["metadata", "namespace"]);
            }
        }
        // Only the answer has a name that the server has generated.
        b"create" if object.name.is_empty() => {
            let answer = event.get(EventKey::ResponseObject);
            object.name = text(answer.and_then(|it| at(it, &["metadata", "name"]))).into_owned();
        }
        _ => {}
    }
    object
}

pub struct ObjectReplays<'a> {
    query: &'a ChangeQuery,
    current: Option<CurrentObject>,
    /// The key is the time at which the request came in, which is always later for a follow-up
    /// than for its cause. The times of their answers can be in either order.
    entries: Sorter<1>,
}

#[derive(Default)]
struct CurrentObject {
    identity: [i64; 2],
    cluster: Option<Arc<str>>,
    /// The events that have not been made records yet.
    events: Vec<Vec<u8>>,
    waiting_bytes: usize,
    last_received: i64,
    records: Vec<ObjectRecord>,
    /// The object as it may be shown, and its replay, once there is a record.
    replay: Option<(ChangedObject, HistoryReplay<'static>)>,
    /// Those who write the object's status, which makes them its controllers.
    controllers: BTreeSet<String>,
    /// Whether the object stands for those that a `deletecollection` with a selector has deleted.
    is_selection: bool,
}

impl<'a> ObjectReplays<'a> {
    pub fn new(query: &'a ChangeQuery) -> Self {
        Self { query, current: None, entries: Sorter::new(SORT_MEMORY, None) }
    }

    /// Takes the rows of one object after another, each in the order in which they came in.
    pub fn add(&mut self, row: SortedRow<3>) -> Result<()> {
        let [identity @ .., received] = row.key;
        if let Some(done) = self.current.take_if(|current| current.identity != identity) {
            done.finish(self.query, &mut self.entries)?;
        }
        let cluster = row.cluster.cloned();
        let current = self.current.get_or_insert_with(|| CurrentObject {
            identity,
            cluster,
            ..Default::default()
        });
        // All stages and copies of a request came in at one time, so this never parts them.
        if current.waiting_bytes > MAX_WAITING_BYTES && received != current.last_received {
            current.replay(self.query, &mut self.entries, |records| records.div_ceil(2))?;
        }
        current.events.push(row.bytes.to_vec());
        current.waiting_bytes += row.bytes.len();
        current.last_received = received;
        Ok(())
    }

    pub fn finish(mut self, mut take: impl FnMut(ReplayedChange) -> Result<()>) -> Result<()> {
        if let Some(last) = self.current.take() {
            last.finish(self.query, &mut self.entries)?;
        }
        self.entries.finish(&mut |row| take(ReplayedChange::from_bytes(row.bytes)?))
    }
}

impl CurrentObject {
    /// An object that was left alone in the period needs no replay.
    fn finish(mut self, query: &ChangeQuery, entries: &mut Sorter<1>) -> Result<()> {
        if self.last_received < query.earliest_cause() {
            return Ok(());
        }
        self.replay(query, entries, |records| records)
    }

    /// `due` takes the number of records that wait, and says how many of them to replay.
    fn replay(
        &mut self,
        query: &ChangeQuery,
        entries: &mut Sorter<1>,
        due: impl Fn(usize) -> usize,
    ) -> Result<()> {
        for json in std::mem::take(&mut self.events) {
            self.add_record(query, &Event::parse_edited(&json));
        }
        self.waiting_bytes = 0;
        self.records = in_order(std::mem::take(&mut self.records));
        let Some((object, replay)) = &mut self.replay else { return Ok(()) };
        let is_asked_for =
            query.resource.as_ref().is_none_or(|it| it.has_resource(&object.group, &object.plural));
        for record in self.records.drain(..due(self.records.len())) {
            let mut owners = owners_in(&record).unwrap_or_else(|| replay.owners().to_vec());
            if owners.is_empty() && record.metadata.resource_version.is_none() {
                owners = owners_by_name(object);
            }
            for mut entry in replay.entries_of(&record) {
                let is_routine = bookkeeping::is_routine_entry(&entry);
                let is_old = entry.request.received < query.earliest_cause();
                if is_old || is_no_change(&entry) || is_routine && !query.with_bookkeeping {
                    continue;
                }
                if self.is_selection && entry.effect == ObjectEffect::Deleting {
                    entry
                        .notes
                        .push("it chose among the objects, and the log does not show which".into());
                }
                let (key, controllers) = ([entry.request.received], self.controllers.clone());
                let (object, owners) = (object.clone(), owners.clone());
                let change =
                    ReplayedChange { object, entry, owners, controllers, is_routine, is_asked_for };
                entries.push(key, None, &change.into_bytes())?;
            }
        }
        Ok(())
    }

    fn add_record(&mut self, query: &ChangeQuery, event: &Event) {
        let redacted = query.redactor.as_ref().and_then(|redactor| redactor.redacted(event));
        let redacted = redacted.as_deref().map(Event::parse_edited);
        let (shown, cluster) = (redacted.as_ref().unwrap_or(event), self.cluster.as_ref());
        let (object, _) = self.replay.get_or_insert_with(|| {
            let object = object_of(shown, cluster);
            let is_built_in =
                resources::all().any(|it| it.group == object.group && it.plural == object.plural);
            (object, HistoryReplay::of_lone_object(is_built_in, query.with_bookkeeping))
        });
        let is_selected = query.selectors.matches(event, self.cluster.as_deref());
        let mut request = HistoryRequest::of(event, shown, event.time().unwrap_or(0), is_selected);
        request.name.clone_from(&object.name);

        let is_for_many = request.verb == "list" || request.verb == "deletecollection";
        self.is_selection = is_for_many && object.name.is_empty() && is_selective(event);
        let answer = event.get(EventKey::ResponseObject).filter(|_| is_for_many);
        let item = answer.is_some_and(|list| is_of_resource(event, list)).then_some(0);
        let source = ObjectEvent { event, shown, item };
        let record =
            ObjectRecord::new(&source, request, ObjectPlace::default(), ObjectMention::Named);
        if record.is_stored_write()
            && record.request.subresource == "status"
            && self.controllers.len() < MAX_CONTROLLERS
        {
            self.controllers.insert(actor_of(&record.request));
        }
        self.records.extend(record.tells_of_object().then_some(record));
    }
}

/// The owners in the answer, or else in the body of a creation.
fn owners_in(record: &ObjectRecord) -> Option<Vec<Owner>> {
    let sent = record.sent.as_ref().filter(|_| record.is_creation());
    let sent = || Some(ObjectMetadata::of(sent?.logged()).owners);
    Some(record.metadata.owners.clone()).filter(|owners| !owners.is_empty()).or_else(sent)
}

/// Kubernetes' controllers name an object after its owner, and add one word. Without a body, that is
/// all that tells whose it may be.
fn owners_by_name(object: &ChangedObject) -> Vec<Owner> {
    let kinds: &[&str] = match (&*object.group, &*object.plural) {
        ("", "pods") => &["ReplicaSet", "StatefulSet", "DaemonSet", "Job"],
        ("apps", "replicasets") => &["Deployment"],
        _ => &[],
    };
    let Some((name, _)) = object.name.rsplit_once('-') else { return Vec::new() };
    let owner = |&kind: &&str| Owner { kind: kind.into(), name: name.into(), uid: String::new() };
    kinds.iter().map(owner).collect()
}

/// A read may show an object for the first time, or show that it has gone. A `deletecollection`
/// without a list explains the latter, but is no part of the object's replay.
fn is_no_change(entry: &HistoryEntry) -> bool {
    entry.effect == ObjectEffect::Seen
        && (entry.changes.is_empty() || entry.notes.iter().any(|note| note == FIRST_STATE))
}
