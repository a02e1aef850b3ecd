//! The sink's half of the report: adds up the digests of all blocks, in input order.

use std::sync::Arc;

use anyhow::Result;
use foldhash::quality::RandomState;

use super::alerts::Alerts;
use super::counts::RequestCounts;
use super::digest::{Digest, DigestBuilder};
use super::digester::{Digester, add_unfinished};
use super::latency::Latencies;
use super::lists::ReportList;
use super::scope::ReportScope;
use super::timeline::VolumeTimeline;
use super::tokens::Tokens;
use crate::detect::{MatchedEvents, RuleConfig, RuleMatcher, RuleSet, load_rules};
use crate::pipeline::{BodyUse, DeferredWork, Position, Sink};
use crate::query::aggregator::Aggregator;
use crate::query::pairing::{Pairing, StageBatch};
use crate::redact::Redactor;

/// The rows of one list.
#[derive(Default)]
pub struct ListSums {
    pub rows: Aggregator<RequestCounts>,
    /// The sum of all rows, which is exact even if some were evicted.
    pub total: RequestCounts,
}

impl ListSums {
    fn add(&mut self, key: &[u8], counts: &RequestCounts) {
        self.total.add(counts);
        self.rows.add_evicting(key, *counts);
    }
}

/// The sink of `report`, which holds all figures once the input has been read.
pub struct Report {
    rules: Arc<RuleSet>,
    /// Redacts what alerts show of an event.
    redactor: Arc<Redactor>,
    pub(super) alerts: Alerts,
    hasher: RandomState,
    pub(super) scope: ReportScope,
    pub(super) tokens: Tokens,
    pairing: Pairing,
    pub(super) events: u64,
    pub(super) total: RequestCounts,
    pub(super) timeline: VolumeTimeline,
    pub(super) latencies: Latencies,
    tables: [ListSums; ReportList::ALL.len()],
}

impl Report {
    pub fn new(scope: ReportScope, redact_patterns: &[String]) -> Result<Self> {
        Ok(Self {
            rules: load_rules(&RuleConfig::default())?,
            redactor: Arc::new(Redactor::new(redact_patterns)?),
            alerts: Alerts::default(),
            hasher: RandomState::default(),
            scope,
            tokens: Tokens::default(),
            pairing: Pairing::default(),
            events: 0,
            total: RequestCounts::default(),
            timeline: VolumeTimeline::default(),
            latencies: Latencies::default(),
            tables: Default::default(),
        })
    }

    pub(super) fn table(&self, list: ReportList) -> &ListSums {
        &self.tables[list as usize]
    }

    /// Adds the rows of a digest to all figures but the timeline's requests.
    fn add_digest(&mut self, mut digest: Digest) {
        digest.mints.drain(..).for_each(|mint| self.tokens.add_mint(mint));
        let mut sums = vec![RequestCounts::default(); digest.key_count()];
        for (row, key_indexes) in digest.rows() {
            let counts = RequestCounts::of(row);
            self.total.add(&counts);
            if let Some(time) = row.time {
                self.timeline.add(time, &RequestCounts { requests: 0, ..counts });
            }
            if let Some(sample) = row.latency {
                self.latencies.add(sample);
            }
            key_indexes.iter().for_each(|&index| sums[index as usize].add(&counts));
        }
        for (index, sum) in (0..).zip(&sums) {
            match digest.key(index) {
                (ReportList::Credentials, key) => self.tokens.add_uses(key, sum),
                (list, key) => self.tables[list as usize].add(key, sum),
            }
        }
    }
}

impl Sink for Report {
    type Encoder = Digester;

    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn encoder(&self) -> Digester {
        let matcher = RuleMatcher::new(self.rules.clone(), self.redactor.clone());
        Digester::new(self.hasher.clone(), matcher)
    }

    fn write(
        &mut self,
        (digest, stages, matched): (Digest, StageBatch, MatchedEvents),
        _: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        self.alerts.add(matched);
        self.events += digest.rows().len() as u64;
        self.add_digest(digest);
        self.pairing.add(&stages, |_, sums| {
            self.timeline.add_request(Some(sums.first_time).filter(|&time| time < i64::MAX));
            Ok(())
        })?;
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        let mut digest = DigestBuilder::default();
        std::mem::take(&mut self.pairing).finish_with_events(|event| {
            add_unfinished(event, &mut digest);
            self.add_digest(digest.take().0);
            self.timeline.add_request(event.time());
        })
    }
}
