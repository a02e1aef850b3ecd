//! The sink's half of the report: adds up the digests of all blocks, in input order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use foldhash::quality::RandomState;

use super::alerts::Alerts;
use super::counts::Counts;
use super::digest::{Digest, Row};
use super::digester::Digester;
use super::latency::Latencies;
use super::ledger::{Firsts, Ledger};
use super::lists::{CountedAt, List};
use super::scope::Scope;
use super::timeline::Timeline;
use super::tokens::Tokens;
use crate::detect::{RuleConfig, RuleSet, Sightings, Spotter, load_rules};
use crate::pipeline::{BodyUse, DeferredWork, Position, Sink};
use crate::query::aggregator::Aggregator;
use crate::redact::Redactor;

/// More requests than this do not wait for an answer at once, unless the log has no answers.
const MAX_UNNAMED: usize = 1024;

/// The rows of one list.
#[derive(Default)]
pub struct ListSums {
    pub rows: Aggregator<Counts>,
    /// Is exact even if rows were evicted.
    pub total: Counts,
}

impl ListSums {
    fn add(&mut self, key: &[u8], counts: &Counts) {
        self.total.add(counts);
        self.rows.add_evicting(key, *counts);
    }
}

pub struct Report {
    rules: Arc<RuleSet>,
    /// For what alerts show of an event.
    redactor: Arc<Redactor>,
    pub(super) alerts: Alerts,
    hasher: RandomState,
    pub(super) scope: Scope,
    pub(super) tokens: Tokens,
    pub(super) ledger: Ledger,
    pub(super) events: u64,
    pub(super) total: Counts,
    pub(super) timeline: Timeline,
    pub(super) latencies: Latencies,
    tables: [ListSums; List::ALL.len()],
    /// RBAC changes that wait for their answer, by request. Only that names a created object.
    unnamed: BTreeMap<u64, (Box<[u8]>, Counts)>,
}

impl Report {
    pub fn new(scope: Scope, redact_patterns: &[String]) -> Result<Self> {
        Ok(Self {
            rules: load_rules(&RuleConfig::default())?,
            redactor: Arc::new(Redactor::new(redact_patterns)?),
            alerts: Alerts::default(),
            hasher: RandomState::default(),
            scope,
            tokens: Tokens::default(),
            ledger: Ledger::default(),
            events: 0,
            total: Counts::default(),
            timeline: Timeline::default(),
            latencies: Latencies::default(),
            tables: Default::default(),
            unnamed: BTreeMap::new(),
        })
    }

    pub(super) fn table(&self, list: List) -> &ListSums {
        &self.tables[list as usize]
    }

    /// Whether an event with `key` is the one that counts for its request in the RBAC list.
    fn counts_once_named(&mut self, row: &Row, firsts: Firsts, key: &[u8]) -> bool {
        if firsts.answer && self.unnamed.remove(&row.sighting.request).is_some() {
            return true;
        }
        let may_wait = firsts.event && !firsts.answer && self.unnamed.len() < MAX_UNNAMED;
        match self.unnamed.entry(row.sighting.request) {
            Entry::Vacant(place) if may_wait => {
                place.insert((key.into(), Counts { requests: 1, ..Counts::at(row.time) }));
                false
            }
            _ => firsts.event,
        }
    }
}

impl Sink for Report {
    type Encoder = Digester;

    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn encoder(&self) -> Digester {
        Digester::new(self.hasher.clone(), Spotter::new(self.rules.clone(), self.redactor.clone()))
    }

    fn write(
        &mut self,
        (mut digest, sightings): (Digest, Sightings),
        _: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        self.alerts.add(sightings);
        digest.mints.drain(..).for_each(|mint| self.tokens.add_mint(mint));
        let mut sums = vec![Counts::default(); digest.key_count()];
        for (row, key_indexes) in digest.rows() {
            let firsts = self.ledger.record(&row.sighting);
            let mut counts = Counts::of(row, firsts);
            self.events += 1;
            self.total.add(&counts);
            if let Some(time) = row.time {
                self.timeline.add(time, &counts);
            }
            if let Some(sample) = row.latency {
                self.latencies.add(sample);
            }
            for &index in key_indexes {
                let (list, key) = digest.key(index);
                counts.requests = u64::from(match list.spec().counted_at {
                    CountedAt::FirstEvent => firsts.event,
                    CountedAt::FirstAnswer => firsts.answer,
                    CountedAt::End => counts.ended > 0,
                    CountedAt::AnswerIfAny => self.counts_once_named(row, firsts, key),
                });
                sums[index as usize].add(&counts);
            }
        }
        for (index, sum) in (0..).zip(&sums) {
            match digest.key(index) {
                (List::Credentials, key) => self.tokens.add_uses(key, sum),
                (list, key) => self.tables[list as usize].add(key, sum),
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        // Sorted, because the order of requests is that of a random hash.
        let mut unanswered: Vec<_> = std::mem::take(&mut self.unnamed).into_values().collect();
        unanswered.sort_by(|a, b| (&a.0, a.1.last).cmp(&(&b.0, b.1.last)));
        for (key, counts) in unanswered {
            self.tables[List::RbacChanges as usize].add(&key, &counts);
        }
        Ok(())
    }
}
