//! The durations of a row's requests, in microseconds. All are kept, so that percentiles are exact.

use super::query::PERCENTILES;

#[derive(Default)]
pub struct Durations {
    /// Nearly all are under 71 minutes, and take half the memory here.
    short: Vec<u32>,
    long: Vec<u64>,
}

impl Durations {
    #[inline]
    pub fn push(&mut self, duration: u64) {
        match duration.try_into() {
            Ok(short) => self.short.push(short),
            Err(_) => self.long.push(duration),
        }
    }

    pub fn absorb(&mut self, more: &Self) {
        self.short.extend_from_slice(&more.short);
        self.long.extend_from_slice(&more.long);
    }

    pub fn count(&self) -> u64 {
        (self.short.len() + self.long.len()) as u64
    }

    pub fn memory(&self) -> usize {
        self.short.capacity() * size_of::<u32>() + self.long.capacity() * size_of::<u64>()
    }

    /// Each duration with the number of requests that took so long, the shortest first.
    pub fn in_order(&mut self) -> impl Iterator<Item = [u64; 2]> {
        self.short.sort_unstable();
        self.long.sort_unstable();
        let short = self.short.chunk_by(u32::eq).map(|run| [run[0].into(), run.len() as u64]);
        short.chain(self.long.chunk_by(u64::eq).map(|run| [run[0], run.len() as u64]))
    }

    pub fn percentiles(&mut self) -> [Option<u64>; PERCENTILES.len()] {
        // The ranks rise, so each is looked for only among what is no shorter than the last.
        let mut from = 0;
        percentile_ranks(self.count()).map(|rank| {
            let place = (rank as usize).checked_sub(1)?;
            if let Some(place) = place.checked_sub(self.short.len()) {
                return Some(*self.long.select_nth_unstable(place).1);
            }
            let found = *self.short[from..].select_nth_unstable(place - from).1;
            from = place;
            Some(found.into())
        })
    }
}

/// The rank of each percentile among so many durations, counted from 1. It is the nearest rank, so
/// a percentile is always the duration of some request.
pub fn percentile_ranks(durations: u64) -> [u64; PERCENTILES.len()] {
    PERCENTILES.map(|(_, percent)| (durations * percent).div_ceil(100))
}
