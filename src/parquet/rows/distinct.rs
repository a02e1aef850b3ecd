//! Numbers the values of a row group anew, in the order in which its rows have them. So nothing
//! in a file depends on which worker had which block.

use std::collections::HashMap;
use std::sync::Arc;

use hashbrown::HashTable;

use super::dictionary::{ABSENT, HashedValue, Segment, widen};
use super::{BatchRows, Rows};
use crate::json::Value;

const UNNUMBERED: u32 = u32::MAX;

/// The generations that some batches refer to.
pub struct Generations {
    segments: Vec<Vec<Arc<Segment>>>,
    /// For each batch, an index into `segments`.
    of_batch: Vec<usize>,
}

impl Generations {
    pub fn of(batches: &[Rows]) -> Self {
        let (mut segments, mut indices) = (Vec::new(), HashMap::new());
        let index_of = |batch: &Rows| {
            *indices.entry(Arc::as_ptr(&batch.generation)).or_insert_with(|| {
                segments.push(batch.generation.segments());
                segments.len() - 1
            })
        };
        let of_batch = batches.iter().map(index_of).collect();
        Self { segments, of_batch }
    }
}

/// The values that one slot has in a row group.
#[derive(Default)]
pub struct DistinctValues<'a> {
    pub values: Vec<HashedValue<'a>>,
    /// For each row, 0 if it has no value, and otherwise 1 more than its index in `values`.
    pub rows: Vec<u32>,
}

impl<'a> DistinctValues<'a> {
    pub fn value_of(&self, row: usize) -> Option<Value<'a>> {
        Some(Value::scanned(self.values[self.rows[row].checked_sub(1)? as usize].json))
    }
}

pub struct Renumbering<'a> {
    generation_of_batch: &'a [usize],
    /// Each value, by its generation and then by its `ValueId`.
    values: Vec<Vec<HashedValue<'a>>>,
    /// The new number of each of `values`. Between calls, only the absent value has one.
    numbers: Vec<Vec<u32>>,
}

impl<'a> Renumbering<'a> {
    pub fn new(generations: &'a Generations) -> Self {
        let (mut all_values, mut all_numbers) = (Vec::new(), Vec::new());
        for segments in &generations.segments {
            let mut values = vec![HashedValue::default()];
            segments.iter().for_each(|segment| values.extend(segment.values()));
            let mut numbers = vec![UNNUMBERED; values.len()];
            numbers[ABSENT as usize] = 0;
            all_values.push(values);
            all_numbers.push(numbers);
        }
        Self {
            generation_of_batch: &generations.of_batch,
            values: all_values,
            numbers: all_numbers,
        }
    }

    pub fn distinct_values(&mut self, slot: usize, runs: &[BatchRows]) -> DistinctValues<'a> {
        let mut rows = Vec::with_capacity(runs.iter().map(|run| run.rows.len()).sum());
        let (mut values, mut by_hash) = (Vec::new(), HashTable::new());
        let mut numbered = Vec::new();
        for run in runs {
            let Some(ids) = run.batch.ids[slot].get(run.rows.clone()) else {
                rows.resize(rows.len() + run.rows.len(), 0);
                continue;
            };
            let generation = self.generation_of_batch[run.batch_index];
            let (known, numbers) = (&self.values[generation], &mut self.numbers[generation][..]);
            rows.extend(ids.iter().map(|&id| {
                let number = &mut numbers[id as usize];
                if *number == UNNUMBERED {
                    *number = number_of(known[id as usize], &mut values, &mut by_hash);
                    numbered.push((generation, id));
                }
                *number
            }));
        }
        for (generation, id) in numbered {
            self.numbers[generation][id as usize] = UNNUMBERED;
        }
        DistinctValues { values, rows }
    }
}

/// Another generation may have had the same value.
#[inline(never)]
fn number_of<'a>(
    value: HashedValue<'a>,
    values: &mut Vec<HashedValue<'a>>,
    by_hash: &mut HashTable<(u32, u32)>,
) -> u32 {
    let is_it = |&(hash, number): &(u32, u32)| {
        hash == value.hash && values[number as usize - 1].json == value.json
    };
    let entry = by_hash.entry(widen(value.hash), is_it, |&(hash, _)| widen(hash));
    let entry = entry.or_insert_with(|| {
        values.push(value);
        (value.hash, values.len() as u32)
    });
    entry.get().1
}
