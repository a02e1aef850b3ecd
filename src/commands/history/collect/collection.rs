//! Gathers what the workers have found, and settles which object is meant.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::{Collector, Findings, HistoryQuery};
use crate::commands::history::body::ObjectMetadata;
use crate::commands::history::family::{Birth, Family};
use crate::commands::history::record::{ObjectMention, ObjectPlace, ObjectRecord};
use crate::commands::history::relatives::{Relatives, generated_prefix};
use crate::commands::history::subject::HistorySubject;
use crate::commands::history::text::describe;
use crate::pipeline::{DeferredWork, Needs, Position, Sink};
use crate::request::Outcome;
use crate::select::RowFilter;
use crate::untrusted::printable;

/// Of the reads that find no object, only the first and last in each interval of this many
/// microseconds are kept.
const NOT_FOUND_INTERVAL: i64 = 60_000_000;

/// Until the object's namespace is known, the `deletecollection`s of all namespaces must be kept.
const MAX_UNPLACED_WRITES: usize = 50_000;

/// The sink of `history`. It collects the records and facts from which the history is worked out.
pub struct HistorySink<'a> {
    pub(in crate::commands::history) query: &'a HistoryQuery,
    /// Where the object is, once an event has shown that it exists or was written to.
    pub(in crate::commands::history) place: Option<ObjectPlace>,
    writes: Vec<ObjectRecord>,
    /// The first and the last read that found each state.
    reads: BTreeMap<(ObjectPlace, String, Option<u64>, i64), [ObjectRecord; 2]>,
    pub(in crate::commands::history) relatives: Relatives,
    pub undated: u64,
}

impl<'a> HistorySink<'a> {
    pub fn new(query: &'a HistoryQuery) -> Self {
        let mut relatives = Relatives::default();
        relatives.keep_facts_about(query.subject.namespace.as_deref().unwrap_or_default());
        relatives.keep_facts_about(generated_prefix(&query.subject.name).unwrap_or_default());
        let (writes, reads) = (Vec::new(), BTreeMap::new());
        Self { query, place: None, writes, reads, relatives, undated: 0 }
    }

    /// The namespace in which the object was found, if it has one.
    pub fn namespace(&self) -> Option<&str> {
        self.place.as_ref().map(|place| &*place.namespace).filter(|name| !name.is_empty())
    }

    /// The records of the object, in no order. There are none unless some event names it.
    pub(in crate::commands::history) fn take_records(&mut self) -> Vec<ObjectRecord> {
        let reads = std::mem::take(&mut self.reads).into_values().flatten();
        let mut records = Vec::from_iter(std::mem::take(&mut self.writes).into_iter().chain(reads));
        records.retain(|record| Some(&record.place) == self.place.as_ref());
        records
    }

    /// Describes the request behind the latest `deletecollection` that would have deleted the
    /// object. This is a hint for an object that no event names.
    pub fn sweeping_deletion(&self) -> Option<String> {
        self.query.subject.namespace.as_ref()?;
        let sweeps = self.writes.iter().filter(|it| it.mention == ObjectMention::AmongAll);
        let sweep = sweeps.filter(|it| it.is_stored_write()).max_by_key(|it| &it.request)?;
        let family = Family::around(&self.relatives, &sweep.place.cluster, &sweep.place.namespace);
        let birth = Birth { not_before: i64::MIN, not_after: sweep.request.time };
        let start = family.causes(&sweep.request, &[], birth).pop().unwrap_or(&sweep.request);
        Some(describe(start))
    }

    fn add(&mut self, record: ObjectRecord) -> Result<()> {
        let shows_object =
            record.mention == ObjectMention::Named && record.request.outcome == Outcome::Succeeded;
        match &self.place {
            Some(place) if shows_object && *place != record.place => {
                bail!(ambiguity(&self.query.subject, place, &record.place));
            }
            Some(place) if *place != record.place => return Ok(()),
            None if shows_object => {
                self.relatives.keep_facts_about(&record.place.namespace);
                self.relatives.keep_facts_about(&record.place.resource);
                self.place = Some(record.place.clone());
            }
            _ => {}
        }
        let sent = record.sent.as_ref().map(|sent| ObjectMetadata::of(sent.logged()).owners);
        for owner in record.metadata.owners.iter().chain(sent.iter().flatten()) {
            self.relatives.keep_facts_about(&owner.name);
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

fn ambiguity(subject: &HistorySubject, one: &ObjectPlace, other: &ObjectPlace) -> String {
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

impl<'a> Sink for HistorySink<'a> {
    type Encoder = Collector<'a>;

    const JUDGES_EVENTS: bool = true;

    fn needs(&self) -> Needs {
        Needs::events_that_pass(RowFilter::Test(self.query.row_test()))
    }

    fn encoder(&self) -> Collector<'a> {
        Collector { query: self.query, findings: Findings::default(), bytes: 0 }
    }

    fn write(&mut self, findings: Findings, _: Option<Position>) -> Result<Option<DeferredWork>> {
        findings.records.into_iter().try_for_each(|record| self.add(record))?;
        findings.facts.into_iter().for_each(|fact| self.relatives.add(fact));
        self.undated += findings.undated;
        Ok(None)
    }

    /// If every request failed, the place is that of the failures.
    fn finish(&mut self) -> Result<()> {
        if self.place.is_none() {
            let named = self.writes.iter().filter(|it| it.mention == ObjectMention::Named);
            let mut places = named.map(|it| &it.place);
            let Some(first) = places.next() else { return Ok(()) };
            if let Some(other) = places.find(|&place| place != first) {
                bail!(ambiguity(&self.query.subject, first, other));
            }
            self.place = Some(first.clone());
        }
        Ok(())
    }
}
