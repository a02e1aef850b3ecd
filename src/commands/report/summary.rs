//! Adds up the digests of all frames, in input order.

use std::sync::Arc;

use anyhow::Result;

use super::alerts::Alerts;
use super::counts::RequestCounts;
use super::digest::{Digest, Digester, read_row};
use super::facets::{self, list_row};
use super::latency::Latencies;
use super::lists::ReportList;
use super::scope::ReportScope;
use super::timeline::Timeline;
use super::tokens::Tokens;
use super::webhooks::Webhooks;
use crate::commands::detect::TimeOrder;
use crate::output::alerts::Detection;
use crate::pipeline::Facet;
use crate::query::aggregator::Aggregator;
use crate::query::engine::Question;
use crate::query::pairing::{Pairing, StageSums};
use crate::select::RowFilter;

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

/// Holds all figures once the input has been read.
pub struct Report {
    detection: Arc<Detection>,
    /// What the rules have matched, until the end of the input.
    matched: TimeOrder,
    pub(super) alerts: Alerts,
    pub(super) scope: ReportScope,
    pub(super) tokens: Tokens,
    pub(super) events: u64,
    pub(super) total: RequestCounts,
    pub(super) timeline: Timeline<RequestCounts>,
    pub(super) latencies: Latencies,
    pub(super) webhooks: Webhooks,
    tables: [ListSums; ReportList::ALL.len()],
}

impl Report {
    /// `learned` has the events that only teach the baseline.
    pub fn new(scope: ReportScope, detection: Arc<Detection>, learned: TimeOrder) -> Self {
        Self {
            detection,
            matched: learned,
            webhooks: Webhooks::default(),
            alerts: Alerts::default(),
            scope,
            tokens: Tokens::default(),
            events: 0,
            total: RequestCounts::default(),
            timeline: Timeline::default(),
            latencies: Latencies::default(),
            tables: Default::default(),
        }
    }

    pub(super) fn table(&self, list: ReportList) -> &ListSums {
        &self.tables[list as usize]
    }

    /// `value` is that of a list's facet.
    fn add_to_list(&mut self, value: &[u8], counts: &RequestCounts) {
        match list_row(value) {
            Some((ReportList::Credentials, key)) => self.tokens.add_uses(key, counts),
            Some((list, key)) => self.tables[list as usize].add(key, counts),
            None => {}
        }
    }

    /// Counts a request that never ended, given its last stage, whose bytes have been counted.
    fn add_unfinished(&mut self, row: &[u8]) {
        let Some((time, answer, values)) = read_row(row) else { return };
        let counts = RequestCounts::of(time, Some(answer));
        self.total.add(&counts);
        time.inspect(|&time| self.timeline.add(time, &counts));
        values.for_each(|value| self.add_to_list(value, &counts));
    }
}

impl Question for Report {
    type Reader = Digester;

    const FOLDS_STAGES: bool = false;

    fn needs_times(&self) -> bool {
        true
    }

    fn facets(&self) -> Vec<Facet> {
        facets::facets()
    }

    fn whole_events(&self) -> Vec<RowFilter> {
        let for_lists = facets::whole_events().map(RowFilter::Test);
        for_lists.into_iter().chain(self.detection.rules().row_filters()).collect()
    }

    fn reader(&self) -> Digester {
        Digester::new(self.detection.matcher(None))
    }

    fn add(&mut self, digest: Digest) -> Result<()> {
        self.matched.add(digest.matched)?;
        self.events += digest.events;
        self.total.add(&digest.total);
        digest.mints.into_iter().for_each(|mint| self.tokens.add_mint(mint));
        for (time, counts) in digest.volume.0.iter().chain(&digest.starts.0) {
            self.timeline.add(*time, counts);
        }
        digest.webhook_calls.into_iter().for_each(|call| self.webhooks.add(call));
        let resources =
            digest.sums[digest.resources].iter().map(|(value, _)| &digest.values[value.clone()]);
        let keys = resources.map(|value| list_row(value).map_or(&b""[..], |(_, key)| key));
        self.latencies.add(&digest.latencies, &Vec::from_iter([&b""[..]].into_iter().chain(keys)));
        for (value, sum) in digest.sums {
            self.add_to_list(&digest.values[value], &sum);
        }
        Ok(())
    }

    fn add_request(&mut self, _: &[u8], sums: StageSums) -> Result<()> {
        self.timeline.add_request(Some(sums.first_time).filter(|&time| time < i64::MAX));
        Ok(())
    }

    fn finish(&mut self, leftovers: Pairing) -> Result<()> {
        self.alerts = Alerts::of(&mut self.matched)?;
        leftovers.finish_unfinished(|row| self.add_unfinished(row))
    }
}
