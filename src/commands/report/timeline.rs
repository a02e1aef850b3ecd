//! Figures over time, in intervals that widen as the log's period grows.

use std::ops::AddAssign;

use super::counts::RequestCounts;
use crate::event::time::MICROS_PER_SECOND;

const MAX_INTERVALS: i64 = 160;

/// The widths of an interval in seconds. Each divides the next, so that widening is exact. Past a
/// day they double.
pub const WIDTHS: [i64; 13] =
    [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400];

pub struct Timeline<T> {
    /// The width of each interval.
    pub seconds: i64,
    /// The number of the first interval, counted from 1970.
    first: i64,
    intervals: Vec<T>,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self { seconds: WIDTHS[0], first: 0, intervals: Vec::new() }
    }
}

impl<T> Timeline<T> {
    /// The intervals with their starts in microseconds, in order and without gaps.
    pub fn intervals(&self) -> impl Iterator<Item = (i64, &T)> {
        (self.first..).map(|number| number * self.seconds * MICROS_PER_SECOND).zip(&self.intervals)
    }
}

impl Timeline<RequestCounts> {
    #[inline]
    pub fn add(&mut self, micros: i64, counts: &RequestCounts) {
        self.at(micros).add(counts);
    }

    /// A request counts at the time of its first event, if that has one.
    #[inline]
    pub fn add_request(&mut self, first_time: Option<i64>) {
        if let Some(micros) = first_time {
            self.add(micros, &RequestCounts::ONE_REQUEST);
        }
    }
}

impl<T: Default + Clone + AddAssign> Timeline<T> {
    /// The interval that has this time.
    #[inline]
    pub fn at(&mut self, micros: i64) -> &mut T {
        let index = |line: &Self| {
            (micros.div_euclid(line.seconds * MICROS_PER_SECOND) - line.first) as usize
        };
        if index(self) >= self.intervals.len() {
            self.extend_to(micros);
        }
        let index = index(self);
        &mut self.intervals[index]
    }

    /// The intervals, added up so that there are at most `limit` of them, which is 24 or more.
    pub fn coarse(&self, limit: usize) -> Vec<(i64, T)> {
        let intervals = Vec::from_iter(self.intervals());
        // Merging this many intervals gives a round length, whatever their width.
        let size =
            [1, 2, 3, 6].into_iter().find(|size| intervals.len() <= size * limit).unwrap_or(10);
        let sum = |chunk: &[(i64, &T)]| {
            let mut sum = T::default();
            chunk.iter().for_each(|&(_, more)| sum += more.clone());
            (chunk[0].0, sum)
        };
        intervals.chunks(size).map(sum).collect()
    }

    #[cold]
    fn extend_to(&mut self, micros: i64) {
        let starts = || self.intervals().map(|(start, _)| start);
        let (from, to) = (starts().fold(micros, i64::min), starts().fold(micros, i64::max));
        let number = |time: i64, seconds: i64| time.div_euclid(seconds * MICROS_PER_SECOND);
        let mut seconds = self.seconds;
        while number(to, seconds) - number(from, seconds) >= MAX_INTERVALS {
            seconds = WIDTHS.into_iter().find(|&wider| wider > seconds).unwrap_or(seconds * 2);
        }
        let first = number(from, seconds);
        let mut intervals = vec![T::default(); (number(to, seconds) - first + 1) as usize];
        let starts = Vec::from_iter(starts());
        for (start, sum) in starts.into_iter().zip(self.intervals.drain(..)) {
            intervals[(number(start, seconds) - first) as usize] += sum;
        }
        *self = Self { seconds, first, intervals };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_lies_in_its_interval_whatever_the_period() {
        let mut random = fastrand::Rng::with_seed(1);
        for reach in [1, 1 << 24, 1 << 36, 1 << 48, 1 << 57] {
            let mut timeline = Timeline::<RequestCounts>::default();
            for _ in 0..500 {
                let time = random.i64(-reach..reach);
                timeline.add(time, &RequestCounts { requests: 1, ..RequestCounts::at(Some(time)) });
            }
            assert!(timeline.intervals().count() <= MAX_INTERVALS as usize);
            assert_eq!(timeline.intervals().map(|(_, sum)| sum.requests).sum::<u64>(), 500);
            for (start, sum) in timeline.intervals().filter(|(_, sum)| sum.requests > 0) {
                assert!(
                    start <= sum.first && sum.last < start + timeline.seconds * MICROS_PER_SECOND
                );
            }
        }
    }
}
