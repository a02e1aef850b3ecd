//! Latency percentiles by verb, by resource and over time, from histograms whose buckets widen with the value.

use foldhash::HashMap;
use serde::Serialize;

use super::timeline::Timeline;

/// The verbs that have a histogram. A client chooses the verb of a non-resource request, so all
/// others share the last one.
const VERBS: [&str; 8] =
    ["get", "list", "create", "update", "patch", "delete", "deletecollection", "other"];

/// Each doubling has 2^7 buckets, so the middle of a bucket is within 0.4% of its values.
const PRECISION_BITS: u32 = 7;

/// Only so many resources have a histogram, which takes up to 30 kB.
const MAX_RESOURCES: usize = 500;

#[derive(Debug, Clone, Copy)]
pub struct LatencySample {
    pub verb: u8,
    /// The ID of the resource among those of its frame, or 0 if it does not count for one.
    pub resource: u32,
    /// When the request came in.
    pub received: i64,
    pub micros: u64,
}

#[inline]
pub fn verb_number(verb: &[u8]) -> u8 {
    VERBS.iter().position(|known| known.as_bytes() == verb).unwrap_or(VERBS.len() - 1) as u8
}

#[derive(Debug, Serialize)]
pub struct Percentiles {
    pub requests: u64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

#[derive(Default)]
pub struct Latencies {
    by_verb: [Histogram; VERBS.len()],
    by_resource: Vec<Histogram>,
    /// The place of each resource's key in `by_resource`.
    resources: HashMap<Box<[u8]>, usize>,
    pub over_time: Timeline<Histogram>,
    /// The number of requests whose resource came when there were too many.
    pub without_resource: u64,
}

impl Latencies {
    /// `resources` gives the key of each resource that the samples name by its ID.
    pub fn add(&mut self, samples: &[LatencySample], resources: &[&[u8]]) {
        let mut places = vec![None; resources.len()];
        for &LatencySample { verb, resource, received, micros } in samples {
            self.by_verb[usize::from(verb)].add(micros);
            self.over_time.at(received).add(micros);
            if resource != 0 {
                let key = resources[resource as usize];
                match *places[resource as usize].get_or_insert_with(|| self.place_of(key)) {
                    Some(place) => self.by_resource[place].add(micros),
                    None => self.without_resource += 1,
                }
            }
        }
    }

    fn place_of(&mut self, resource: &[u8]) -> Option<usize> {
        if !self.resources.contains_key(resource) && self.resources.len() < MAX_RESOURCES {
            self.resources.insert(resource.into(), self.by_resource.len());
            self.by_resource.push(Histogram::default());
        }
        self.resources.get(resource).copied()
    }

    /// The percentiles of all requests, followed by those of each verb that was seen.
    pub fn of_verbs(&self) -> Vec<(&'static str, Percentiles)> {
        let mut all = Histogram::default();
        self.by_verb.iter().for_each(|own| all += own.clone());
        let histograms = [("all", &all)].into_iter().chain(VERBS.into_iter().zip(&self.by_verb));
        histograms.filter_map(|(verb, histogram)| Some((verb, histogram.percentiles()?))).collect()
    }

    /// The key and the percentiles of each resource, the highest p99 first.
    pub fn of_resources(&self) -> Vec<(&[u8], Percentiles)> {
        let own = |(key, &place): (_, &usize)| {
            Some((Box::as_ref(key), self.by_resource[place].percentiles()?))
        };
        let mut rows = Vec::from_iter(self.resources.iter().filter_map(own));
        rows.sort_by(|a, b| b.1.p99_ms.total_cmp(&a.1.p99_ms).then(a.0.cmp(b.0)));
        rows
    }
}

#[derive(Default, Clone)]
pub struct Histogram {
    buckets: Vec<u64>,
    max: u64,
}

impl std::ops::AddAssign for Histogram {
    fn add_assign(&mut self, more: Self) {
        self.buckets.resize(self.buckets.len().max(more.buckets.len()), 0);
        self.buckets.iter_mut().zip(more.buckets).for_each(|(sum, count)| *sum += count);
        self.max = self.max.max(more.max);
    }
}

impl Histogram {
    #[inline]
    fn add(&mut self, micros: u64) {
        let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
        let bucket = ((shift as usize) << PRECISION_BITS) + (micros >> shift) as usize;
        if bucket >= self.buckets.len() {
            self.buckets.resize(bucket + 1, 0);
        }
        self.buckets[bucket] += 1;
        self.max = self.max.max(micros);
    }

    /// The value that has this rank, counted from 1.
    fn at_rank(&self, rank: u64) -> u64 {
        let mut below = 0;
        let reaches = |count: &u64| {
            below += count;
            below >= rank
        };
        let bucket = self.buckets.iter().position(reaches).unwrap_or_default() as u64;
        let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
        let lowest = (bucket - (shift << PRECISION_BITS)) << shift;
        self.max.min(lowest + (1 << shift) / 2)
    }

    /// Is `None` if there were no requests.
    pub fn percentiles(&self) -> Option<Percentiles> {
        let requests = Some(self.buckets.iter().sum::<u64>()).filter(|&count| count > 0)?;
        let millis = |micros: u64| micros as f64 / 1000.0;
        let [p50_ms, p90_ms, p99_ms] =
            [50, 90, 99].map(|percent| millis(self.at_rank((requests * percent).div_ceil(100))));
        Some(Percentiles { requests, p50_ms, p90_ms, p99_ms, max_ms: millis(self.max) })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rank_is_within_the_stated_error() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut values: Vec<_> = (0..600).map(|n| random.u64(..1 << (n / 10))).collect();
        values.sort_unstable();
        let mut histogram = super::Histogram::default();
        values.iter().for_each(|&value| histogram.add(value));
        for (rank, &value) in (1..).zip(&values) {
            assert!(histogram.at_rank(rank).abs_diff(value) <= value / 250, "{value}");
        }
    }
}
