//! Latency percentiles by verb, from histograms whose buckets widen with the value.

use serde::Serialize;

/// The verbs that have a histogram. A client chooses the verb of a non-resource request, so all
/// others share the last one.
const VERBS: [&str; 8] =
    ["get", "list", "create", "update", "patch", "delete", "deletecollection", "other"];

/// Each doubling has 2^7 buckets, so the middle of a bucket is within 0.4% of its values.
const PRECISION_BITS: u32 = 7;

#[derive(Debug, Clone, Copy)]
pub struct LatencySample {
    verb: u8,
    micros: u64,
}

#[inline]
pub fn verb_number(verb: &[u8]) -> u8 {
    VERBS.iter().position(|known| known.as_bytes() == verb).unwrap_or(VERBS.len() - 1) as u8
}

impl LatencySample {
    /// Returns `None` for a negative duration, which means that the clock was set back.
    #[inline]
    pub fn new(verb: u8, micros: i64) -> Option<Self> {
        Some(Self { verb, micros: micros.try_into().ok()? })
    }
}

#[derive(Debug, Serialize)]
pub struct Percentiles {
    pub verb: &'static str,
    pub requests: u64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

#[derive(Default)]
pub struct Latencies {
    all: Histogram,
    by_verb: [Histogram; VERBS.len()],
}

impl Latencies {
    #[inline]
    pub fn add(&mut self, LatencySample { verb, micros }: LatencySample) {
        self.all.add(micros);
        self.by_verb[usize::from(verb)].add(micros);
    }

    /// The percentiles of all requests, followed by those of each verb that was seen.
    pub fn percentiles(&self) -> Vec<Percentiles> {
        let histograms =
            [("all", &self.all)].into_iter().chain(VERBS.into_iter().zip(&self.by_verb));
        let seen = histograms.filter(|(_, histogram)| !histogram.buckets.is_empty());
        seen.map(|(verb, histogram)| histogram.percentiles(verb)).collect()
    }
}

#[derive(Default)]
struct Histogram {
    buckets: Vec<u64>,
    max: u64,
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

    fn percentiles(&self, verb: &'static str) -> Percentiles {
        let requests: u64 = self.buckets.iter().sum();
        let millis = |micros: u64| micros as f64 / 1000.0;
        let [p50_ms, p90_ms, p99_ms] =
            [50, 90, 99].map(|percent| millis(self.at_rank((requests * percent).div_ceil(100))));
        Percentiles { verb, requests, p50_ms, p90_ms, p99_ms, max_ms: millis(self.max) }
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
