//! The one pass over the log. It keeps what is about the object, and a little about its neighbours.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail, ensure};
use memchr::memmem::{self, Finder};

use super::body::{Metadata, at, first, text_at};
use super::record::{Answer, Naming, Place, Record, Source, is_of_resource};
use super::relatives::{Fact, Relatives, What, generated_prefix};
use super::request::{self, Outcome, Request, parameter, status_text};
use super::subject::Subject;
use crate::analysis::survey::text;
use crate::event::{Event, Field, RefField, Stage};
use crate::json::{Edits, Value};
use crate::pipeline::{DeferredWork, Encoder, Kept, Position, Sink};
use crate::route::redact::Redactor;
use crate::route::select::Selectors;
use crate::sys::untrusted::printable;

/// These reach what runs behind an object, or make something else, and leave the object as it is.
const PASSING_SUBRESOURCES: [&str; 6] = ["exec", "attach", "portforward", "proxy", "log", "token"];

/// Repeated reads that find nothing are kept once for this long, in microseconds.
const NOT_FOUND_INTERVAL: i64 = 60_000_000;

/// Until the object's namespace is known, the `deletecollection`s of all namespaces must be kept.
const MAX_UNPLACED_WRITES: usize = 50_000;

pub struct Query {
    pub subject: Subject,
    /// They choose the entries that are listed. Every event still counts for the object's state.
    pub selectors: Selectors,

    /// `None` if credentials are to be shown.
    pub redactor: Option<Redactor>,
}

#[derive(Default)]
pub struct Findings {
    records: Vec<Record>,
    facts: Vec<Fact>,
    /// Events about the object that have no time, and so no place in its history.
    undated: u64,
}

pub struct Collector<'a> {
    query: &'a Query,
    findings: Findings,
    /// The size of the events that the findings come from.
    bytes: usize,
}

impl Encoder for Collector<'_> {
    type Batch = Findings;

    #[inline]
    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let verb = event.text(Field::Verb).unwrap_or_default();
        let is_read = match &*verb {
            b"create" | b"update" | b"patch" | b"delete" | b"deletecollection" => false,
            b"get" | b"list" if event.get(Field::ResponseStatus).is_some() => true,
            _ => return,
        };
        let [group, resource] =
            [RefField::ApiGroup, RefField::Resource].map(|field| text(event.object_ref(field)));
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

/// The namespace in the URL, which a caller cannot forge. A Namespace itself has none.
fn namespace_of(event: &Event) -> String {
    let is_namespace = event.object_ref(RefField::Resource).is_some_and(|it| it.is("namespaces"))
        && text(event.object_ref(RefField::ApiGroup)).is_empty();
    let namespace = if is_namespace { Cow::default() } else { event.target().namespace };
    String::from_utf8_lossy(&namespace).into_owned()
}

fn is_success(event: &Event) -> bool {
    matches!(event.response_code(), Some(..400))
}

/// The list in the answer to a `list` or a `deletecollection`, if the log has it.
fn listed<'a>(event: &Event<'a>) -> Option<impl Iterator<Item = Value<'a>> + use<'a>> {
    let items = event.get(Field::ResponseObject)?.members().find(|it| it.key.is("items"))?;
    Some(items.value.items())
}

impl Collector<'_> {
    fn note_record(
        &mut self,
        event: &Event,
        cluster: Option<&Arc<str>>,
        plural: &str,
        is_read: bool,
    ) {
        let subject = &self.query.subject;
        let verb = text(event.get(Field::Verb));
        let is_for_many = verb == "list" || verb == "deletecollection";
        let answer = event.get(Field::ResponseObject);
        // Only the answer has a name that the server has generated.
        let is_named = match (text(event.object_ref(RefField::Name)), answer) {
            (name, Some(answer)) if name.is_empty() && verb == "create" => {
                at(answer, &["metadata", "name"]).is_some_and(|name| name.is(&subject.name))
            }
            (name, _) => name == subject.name,
        };
        let subresource = text(event.object_ref(RefField::Subresource));
        if !(is_named || is_for_many) || PASSING_SUBRESOURCES.contains(&&*subresource) {
            return;
        }
        // A read that names a version may be answered from a cache, with an older state.
        let may_be_stale = |name| parameter(event, name).is_some();
        if is_read && ["resourceVersion", "continue"].into_iter().any(may_be_stale) {
            return;
        }

        let namespace = namespace_of(event);
        let mut found = Vec::new();
        if !is_for_many {
            found.push((namespace, None, Naming::Named));
        } else if let Some(items) = self.find_in_list(event) {
            let is_whole = answer.is_some_and(|list| is_of_resource(event, list));
            for (index, namespace) in items {
                found.push((namespace, is_whole.then_some(index), Naming::Named));
            }
        } else if !is_read && !was_turned_away(event) {
            let is_of_all = is_success(event) && !request::is_selective(event);
            found.push((
                namespace,
                None,
                if is_of_all { Naming::AmongAll } else { Naming::Perhaps },
            ));
        }
        if found.is_empty() && !is_read {
            found.push((namespace_of(event), None, Naming::NotAmong));
        }
        found.retain(|(namespace, ..)| subject.may_be_in(namespace));
        if found.is_empty() {
            return;
        }
        let Some(time) = event.time() else {
            self.findings.undated += u64::from(!is_read);
            return;
        };

        let redacted = self.redacted(event);
        let shown = redacted.as_deref().map(Event::parse_edited);
        let resource = match subject.is_built_in() {
            true => plural.to_owned(),
            false => format!("{plural}.{}", text(event.object_ref(RefField::ApiGroup))),
        };
        for (namespace, item, naming) in found {
            let source = Source { event, shown: shown.as_ref().unwrap_or(event), item };
            let place = Place { cluster: cluster.cloned(), namespace, resource: resource.clone() };
            let request = Request::of(event, source.shown, time, &self.query.selectors);
            let record = Record::new(&source, request, place, naming);
            if !is_read || matches!(record.answer, Answer::Object(_) | Answer::NotFound) {
                self.findings.records.push(record);
            }
        }
    }

    /// The places and namespaces of the items with the object's name. `None` without a list.
    fn find_in_list(&self, event: &Event) -> Option<Vec<(usize, String)>> {
        let name = &self.query.subject.name;
        let list = event.get(Field::ResponseObject)?;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte));
        let is_read = event.get(Field::Verb).is_some_and(|verb| verb.is("list"));
        if is_read
            && is_plain
            && memmem::find(list.raw(), format!("\"{name}\"").as_bytes()).is_none()
        {
            return Some(Vec::new());
        }
        let has_name = |item| text(at(item, &["metadata", "name"])) == **name;
        let items = listed(event)?.enumerate().filter(|&(_, item)| has_name(item));
        Some(
            items.map(|(index, item)| (index, text_at(item, &["metadata", "namespace"]))).collect(),
        )
    }

    fn redacted(&self, event: &Event) -> Option<Vec<u8>> {
        let redactor = self.query.redactor.as_ref().filter(|it| it.may_change(event, None))?;
        let (mut edits, mut redacted) = (Edits::default(), Vec::new());
        redactor.plan_edits(event, &mut edits);
        edits.apply(event.as_bytes(), &mut redacted);
        Some(redacted)
    }

    fn note_facts(
        &mut self,
        event: &Event,
        cluster: Option<&Arc<str>>,
        resource: &str,
        verb: &[u8],
    ) {
        static OWNERS: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"ownerReferences\""));
        let subject = &self.query.subject;
        let is_deletion = verb.starts_with(b"delete");
        let sent = event.get(Field::RequestObject).filter(|_| verb != b"patch" && !is_deletion);
        let object = event.get(Field::ResponseObject).or(sent);
        let prefix = generated_prefix(&subject.name).filter(|_| {
            verb == b"create"
                && event.get(Field::ResponseObject).is_none()
                && event.object_ref(RefField::Name).is_none()
                && subject.has_resource(&text(event.object_ref(RefField::ApiGroup)), resource)
        });
        // Most writes are to these. The answer to a Pod's deletion still names its owners.
        let is_busy = matches!(resource, "pods" | "events" | "leases" | "endpointslices");
        let has_owners = || !is_busy && object.is_some_and(|it| OWNERS.find(it.raw()).is_some());
        if !(is_deletion || prefix.is_some() || has_owners()) {
            return;
        }
        let namespace = namespace_of(event);
        let is_near = namespace.is_empty() || subject.may_be_in(&namespace);
        if !is_near || request::outcome(event) != Outcome::Done {
            return;
        }

        let deletion = event.time().filter(|_| is_deletion && !request::leaves_orphans(event));
        let deletion = deletion.map(|time| {
            let redacted = self.redacted(event);
            let shown = redacted.as_deref().map(Event::parse_edited);
            Arc::new(Request::of(
                event,
                shown.as_ref().unwrap_or(event),
                time,
                &self.query.selectors,
            ))
        });
        let mut add = |name: &str, uid: &str, what| {
            self.findings.facts.push(Fact {
                cluster: cluster.cloned(),
                namespace: namespace.clone(),
                resource: resource.to_owned(),
                name: name.to_owned(),
                uid: uid.to_owned(),
                what,
            });
        };
        let mut objects = Vec::new();
        if verb != b"deletecollection" {
            let mut metadata = object.map(Metadata::of).unwrap_or_default();
            if let (Some(prefix), Some(sent)) = (prefix, sent)
                && first(sent, "metadata").is_some()
                && text_at(sent, &["metadata", "generateName"]).starts_with(prefix)
            {
                add(prefix, "", What::Generated(metadata.owners.clone()));
            }
            if metadata.name.is_empty() {
                metadata.name = text(event.object_ref(RefField::Name)).into_owned();
                metadata.uid = status_text(event, &["details", "uid"]);
            }
            objects.extend(Some(metadata).filter(|it| !it.name.is_empty()));
        } else if let Some(items) = listed(event) {
            objects.extend(items.map(Metadata::of));
        } else if !request::is_selective(event) {
            objects.push(Metadata::default());
        }
        for Metadata { name, uid, owners, .. } in objects {
            if !owners.is_empty() {
                add(&name, &uid, What::OwnedBy(owners));
            }
            if let Some(deletion) = &deletion {
                add(&name, &uid, What::Deleted(deletion.clone()));
            }
        }
    }
}

/// A `deletecollection` that fails later than this may have deleted some of the objects.
fn was_turned_away(event: &Event) -> bool {
    let decision =
        event.get(Field::Annotations).and_then(|it| it.get("authorization.k8s.io/decision"));
    matches!(event.response_code(), Some(401 | 404 | 405 | 429))
        || decision.is_some_and(|decision| decision.is("forbid"))
}

/// The sink. What it has collected becomes a [`super::History`].
pub struct Collection<'a> {
    pub(super) query: &'a Query,
    /// Where the object is, once an event has shown that it exists or was written to.
    pub(super) place: Option<Place>,
    writes: Vec<Record>,
    /// The first and the last read that found each state.
    reads: BTreeMap<(Place, String, Option<u64>, i64), [Record; 2]>,
    pub(super) relatives: Relatives,
    pub undated: u64,
}

impl<'a> Collection<'a> {
    pub fn new(query: &'a Query) -> Self {
        let mut relatives = Relatives::default();
        relatives.want(generated_prefix(&query.subject.name).unwrap_or_default());
        Self {
            query,
            place: None,
            writes: Vec::new(),
            reads: BTreeMap::new(),
            relatives,
            undated: 0,
        }
    }

    /// The records of the object, in no order. Without a sign of the object there are none, but for
    /// requests that failed.
    pub(super) fn take_records(&mut self) -> Vec<Record> {
        let reads = std::mem::take(&mut self.reads).into_values().flatten();
        let mut records = Vec::from_iter(std::mem::take(&mut self.writes).into_iter().chain(reads));
        match &self.place {
            Some(place) => records.retain(|record| record.place == *place),
            None => records.retain(|it| it.naming == Naming::Named && !it.request.is_read()),
        }
        records
    }

    /// For an object that no event names: the latest deletion that would have taken it along.
    pub fn sweeping_deletion(&self) -> Option<String> {
        let sweeps =
            self.writes.iter().filter(|it| it.naming == Naming::AmongAll && it.is_stored_write());
        let sweep = sweeps
            .filter(|_| self.query.subject.namespace.is_some())
            .max_by_key(|it| &it.request)?;
        let family = self.relatives.around(&sweep.place.cluster, &sweep.place.namespace);
        let start = family.causes(&sweep.request, &[], i64::MIN).pop().unwrap_or(&sweep.request);
        Some(super::text::describe(start))
    }

    fn add(&mut self, record: Record) -> Result<()> {
        let is_sign = record.naming == Naming::Named && record.request.outcome == Outcome::Done;
        match &self.place {
            Some(place) if is_sign && *place != record.place => {
                bail!(ambiguity(&self.query.subject, place, &record.place));
            }
            Some(place) if *place != record.place => return Ok(()),
            None if is_sign => {
                self.relatives.want(&record.place.namespace);
                self.relatives.want(&record.place.resource);
                self.place = Some(record.place.clone());
            }
            _ => {}
        }
        let sent = record.sent.as_ref().map(|sent| Metadata::of(sent.logged()).owners);
        for owner in record.metadata.owners.iter().chain(sent.iter().flatten()) {
            self.relatives.want(&owner.name);
        }
        if !record.request.is_read() {
            self.writes.push(record);
            let subject = &self.query.subject;
            ensure!(
                self.place.is_some()
                    || subject.namespace.is_some()
                    || self.writes.len() <= MAX_UNPLACED_WRITES,
                "too many requests in too many namespaces may be about {subject}; choose one with -n"
            );
            return Ok(());
        }
        let version = record.metadata.resource_version;
        let interval = if version.is_some() { 0 } else { record.request.time / NOT_FOUND_INTERVAL };
        let key = (record.place.clone(), record.api_version.clone(), version, interval);
        let [earliest, latest] =
            self.reads.entry(key).or_insert_with(|| [record.clone(), record.clone()]);
        if record.request < earliest.request {
            *earliest = record;
        } else if record.request > latest.request {
            *latest = record;
        }
        Ok(())
    }
}

fn ambiguity(subject: &Subject, one: &Place, other: &Place) -> String {
    let (among, names, advice) = if one.cluster != other.cluster {
        let names = [one, other].map(|place| place.cluster.as_deref().unwrap_or("(no name)"));
        ("clusters", names, "give the events of one cluster as input")
    } else if one.resource != other.resource {
        ("resources", [&*one.resource, &other.resource], "write one of these before the slash")
    } else {
        ("namespaces", [&*one.namespace, &other.namespace], "choose one with -n")
    };
    let names = Vec::from_iter(BTreeSet::from(names).into_iter().map(printable)).join(" and ");
    format!("{subject} is in several {among}, among them {names}; {advice}")
}

impl<'a> Sink for Collection<'a> {
    type Encoder = Collector<'a>;

    const JUDGES_EVENTS: bool = true;

    fn encoder(&self) -> Collector<'a> {
        Collector { query: self.query, findings: Findings::default(), bytes: 0 }
    }

    fn write(&mut self, findings: Findings, _: Option<Position>) -> Result<Option<DeferredWork>> {
        findings.records.into_iter().try_for_each(|record| self.add(record))?;
        findings.facts.into_iter().for_each(|fact| self.relatives.add(fact));
        self.undated += findings.undated;
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
