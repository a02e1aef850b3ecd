//! The exact totals for any number of keys and requests, in bounded memory.

use anyhow::Result;
use foldhash::HashMap;

use super::durations::percentile_ranks;
use super::key;
use super::measures::{GatheredMeasures, RowTotals, SimpleMeasures};
use crate::query::aggregator::RowWeight;
use crate::query::sort::Sorter;

/// The table spills to the sorter once its keys, its measures and the overhead of its rows exceed
/// this.
pub const MAX_TABLE_BYTES: usize = if cfg!(test) { 4000 } else { 32 << 20 };
const ROW_OVERHEAD_BYTES: usize = 96;

/// A spilled piece of a row is its key, one of these bytes, and big-endian numbers. So the pieces
/// of a row sort into this order, with its durations rising and equal values side by side.
///
/// This one has the requests, the bytes, the number of durations and the [`SimpleMeasures`].
const SUMS_PIECE: u8 = 0;
/// A duration, and how many requests took that long.
const DURATION_PIECE: u8 = 1;
/// The index of a `distinct:` measure, and then a value.
const VALUE_PIECE: u8 = 2;

#[derive(Default)]
struct RowSums {
    weight: RowWeight,
    measures: Option<Box<GatheredMeasures>>,
}

pub struct Sums {
    /// The number of values in a key.
    fields: usize,
    table: HashMap<Box<[u8]>, RowSums>,
    table_bytes: usize,
    /// The pieces of what the table held whenever it was full.
    spilled: Option<Sorter<0>>,
}

impl Sums {
    pub fn new(fields: usize) -> Self {
        Self { fields, table: HashMap::default(), table_bytes: 0, spilled: None }
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], more: RowWeight) -> Result<()> {
        if let Some(sums) = self.table.get_mut(key) {
            sums.weight += more;
            return Ok(());
        }
        self.insert(key, RowSums { weight: more, measures: None })
    }

    /// Like [`Self::add`], and lets `gather` add to the row's measures.
    pub fn add_measured(
        &mut self,
        key: &[u8],
        more: RowWeight,
        gather: impl FnOnce(&mut GatheredMeasures),
    ) -> Result<()> {
        let Some(sums) = self.table.get_mut(key) else {
            let mut measures = Box::<GatheredMeasures>::default();
            gather(&mut measures);
            self.table_bytes += measures.memory();
            return self.insert(key, RowSums { weight: more, measures: Some(measures) });
        };
        sums.weight += more;
        let before = sums.measures.as_ref().map_or(0, |measures| measures.memory());
        let measures = sums.measures.get_or_insert_default();
        gather(measures);
        self.table_bytes += measures.memory() - before;
        self.spill_if_full()
    }

    fn insert(&mut self, key: &[u8], sums: RowSums) -> Result<()> {
        self.table.insert(key.into(), sums);
        self.table_bytes += key.len() + ROW_OVERHEAD_BYTES;
        self.spill_if_full()
    }

    fn spill_if_full(&mut self) -> Result<()> {
        if self.table_bytes > MAX_TABLE_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let sorter = self.spilled.get_or_insert_with(|| Sorter::by_bytes(MAX_TABLE_BYTES / 2));
        self.table_bytes = 0;
        let mut piece = Vec::new();
        for (key, RowSums { weight, measures }) in self.table.drain() {
            let mut push = |kind: u8, words: &[u64], value: &[u8]| {
                piece.clear();
                piece.extend_from_slice(&key);
                piece.push(kind);
                key::push_words(&mut piece, words);
                piece.extend_from_slice(value);
                sorter.push([], None, &piece)
            };
            let Some(mut measures) = measures else {
                push(SUMS_PIECE, &[weight.requests, weight.bytes], &[])?;
                continue;
            };
            let counts = [weight.requests, weight.bytes, measures.durations.count()];
            push(SUMS_PIECE, [counts, measures.simple.to_words()].as_flattened(), &[])?;
            measures.durations.in_order().try_for_each(|it| push(DURATION_PIECE, &it, &[]))?;
            for (index, values) in (0..).zip(&measures.distinct) {
                values.iter().try_for_each(|value| push(VALUE_PIECE, &[index], value))?;
            }
        }
        Ok(())
    }

    /// Hands each key to `take` once, in no order.
    pub fn finish(mut self, mut take: impl FnMut(&[u8], &RowTotals) -> Result<()>) -> Result<()> {
        if self.spilled.is_some() {
            self.spill()?;
        }
        for (key, RowSums { weight, measures }) in self.table {
            let plain = || RowTotals { weight, ..RowTotals::default() };
            take(&key, &measures.map_or_else(plain, |it| it.into_totals(weight)))?;
        }
        let Some(sorter) = self.spilled else { return Ok(()) };

        // Every key has the same number of values, so none is a prefix of another, and sorting puts
        // the pieces of one key next to each other.
        let mut current = None::<MergedRow>;
        sorter.finish(&mut |row| {
            let (key, piece) = key::split_after(row.bytes, self.fields);
            if let Some(done) = current.take_if(|current| current.key != key) {
                take(&done.key, &done.totals)?;
            }
            let new = || MergedRow { key: key.to_vec(), ..MergedRow::default() };
            current.get_or_insert_with(new).add(piece);
            Ok(())
        })?;
        current.map_or(Ok(()), |last| take(&last.key, &last.totals))
    }
}

/// A row that is being put together from its sorted pieces.
#[derive(Default)]
struct MergedRow {
    key: Vec<u8>,
    totals: RowTotals,
    durations: u64,
    durations_passed: u64,
    last_value_piece: Vec<u8>,
}

impl MergedRow {
    fn add(&mut self, piece: &[u8]) {
        let (kind, rest, totals) = (piece[0], &piece[1..], &mut self.totals);
        match kind {
            SUMS_PIECE => {
                let ([requests, bytes], measures) = key::split_words(rest);
                totals.weight += RowWeight { requests, bytes };
                if !measures.is_empty() {
                    let ([durations, simple @ ..], _) = key::split_words::<4>(measures);
                    self.durations += durations;
                    totals.simple.add(SimpleMeasures::from_words(simple));
                }
            }
            DURATION_PIECE => {
                let ([duration, count], _) = key::split_words(rest);
                self.durations_passed += count;
                let ranks = percentile_ranks(self.durations);
                for (percentile, rank) in totals.percentiles.iter_mut().zip(ranks) {
                    *percentile =
                        percentile.or((self.durations_passed >= rank).then_some(duration));
                }
            }
            _ if rest == self.last_value_piece => {}
            _ => {
                let index = key::split_words::<1>(rest).0[0] as usize;
                totals.distinct.resize(index + 1, 0);
                totals.distinct[index] += 1;
                rest.clone_into(&mut self.last_value_piece);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn measures_are_exact_whether_or_not_they_spill() {
        for requests in [1, 20, 3000] {
            let mut random = fastrand::Rng::with_seed(requests);
            let (mut sums, mut expected) = (Sums::new(1), BTreeMap::<_, Vec<_>>::new());
            for _ in 0..requests {
                let key = vec![random.u8(1..6), 0];
                // Some durations take more than 32 bits.
                let (duration, value) = (random.u64(..400) << 24, random.u8(1..200));
                let gather = |measures: &mut GatheredMeasures| {
                    let time = i64::from(value) - 100;
                    measures.simple.add(SimpleMeasures { errors: 1, first: time, last: time });
                    measures.durations.push(duration);
                    measures.add_distinct(1, &[value, 0]);
                };
                sums.add_measured(&key, RowWeight { requests: 1, bytes: 2 }, gather).unwrap();
                sums.add(&key, RowWeight { requests: 0, bytes: 1 }).unwrap();
                expected.entry(key).or_default().push((duration, i64::from(value) - 100));
            }
            assert_eq!(sums.spilled.is_some(), requests == 3000);
            let check = |key: &[u8], totals: &RowTotals| {
                let mut all = expected.remove(key).unwrap();
                all.sort_unstable();
                let (count, times) =
                    (all.len() as u64, BTreeSet::from_iter(all.iter().map(|it| it.1)));
                let at = |share: f64| Some(all[(count as f64 * share).ceil() as usize - 1].0);
                assert_eq!(totals.percentiles, [0.5, 0.9, 0.99, 1.0].map(at));
                assert_eq!(totals.weight, RowWeight { requests: count, bytes: 3 * count });
                assert_eq!(totals.distinct, [0, times.len() as u64]);
                let SimpleMeasures { errors, first, last } = totals.simple;
                assert_eq!(
                    (errors, Some(&first), Some(&last)),
                    (count, times.first(), times.last())
                );
                Ok(())
            };
            sums.finish(check).unwrap();
            assert!(expected.is_empty());
        }
    }
}
