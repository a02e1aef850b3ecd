//! Remembers a selector's verdict for each combination of dictionary keys in a row group, so that
//! it is tested once for each value and not for each row.

use super::decode::{Cells, Entries};

/// With up to this many combinations of keys, each gets a byte, which saves a hash for each row.
const MAX_NUMBERED: usize = 1 << 22;

/// Hashed combinations are forgotten when their keys take this much.
const MAX_HASHED_BYTES: usize = 4 << 20;

const UNKNOWN: u8 = 0;
const FAILS: u8 = 1;
const PASSES: u8 = 2;

#[derive(Default)]
pub struct Verdicts {
    /// The verdict for each combination, by its number, in which each column is a digit.
    numbered: Vec<u8>,
    /// What a key of each column counts for in that number. It is 0 for a column of nulls.
    weights: Vec<usize>,
    hashed: foldhash::HashMap<Box<[u32]>, bool>,
    hashed_bytes: usize,
}

impl Verdicts {
    /// Keeps the rows that pass. `test` returns whether a row does, and whether that may be
    /// remembered for all rows with the same cells in `columns`.
    pub fn retain(
        &mut self,
        rows: &mut Vec<u32>,
        columns: &[&Cells],
        mut test: impl FnMut(usize) -> (bool, bool),
    ) {
        let mut leaves = Vec::new();
        for (place, cells) in columns.iter().enumerate() {
            match cells {
                Cells::Absent => {}
                Cells::Strings(strings) => leaves.push((place, strings)),
                Cells::Map(keys, values) => leaves.extend([(place, keys), (place, values)]),
                Cells::Numbers(_) => return rows.retain(|&row| test(row as usize).0),
            }
        }
        let is_flat_and_keyed = |leaf: &Entries| !leaf.is_nested() && !leaf.has_own_values();
        let (mut weights, mut combinations) = (vec![0; columns.len()], 1_usize);
        for &(place, leaf) in &leaves {
            weights[place] = combinations;
            combinations = combinations.saturating_mul(leaf.dictionary_keys());
        }
        if combinations > MAX_NUMBERED || !leaves.iter().all(|(_, leaf)| is_flat_and_keyed(leaf)) {
            return self.retain_by_hash(rows, &leaves, test);
        }
        if weights != self.weights {
            (self.numbered, self.weights) = (vec![UNKNOWN; combinations], weights);
        }
        let mut numbers = vec![0; rows.len()];
        for &(place, leaf) in &leaves {
            let (keys, weight) = (&leaf.keys[..], self.weights[place] as u32);
            for (number, &row) in numbers.iter_mut().zip(&*rows) {
                *number += keys[row as usize] * weight;
            }
        }
        let mut kept = 0;
        for (index, number) in numbers.into_iter().enumerate() {
            let (row, known) = (rows[index], &mut self.numbered[number as usize]);
            let mut passes = *known == PASSES;
            if *known == UNKNOWN {
                let lasts;
                (passes, lasts) = test(row as usize);
                if lasts {
                    *known = if passes { PASSES } else { FAILS };
                }
            }
            rows[kept] = row;
            kept += usize::from(passes);
        }
        rows.truncate(kept);
    }

    fn retain_by_hash(
        &mut self,
        rows: &mut Vec<u32>,
        leaves: &[(usize, &Entries)],
        mut test: impl FnMut(usize) -> (bool, bool),
    ) {
        let mut combination = Vec::new();
        rows.retain(|&row| {
            if !write_combination(&mut combination, leaves, row as usize) {
                return test(row as usize).0;
            }
            if let Some(&passes) = self.hashed.get(&combination[..]) {
                return passes;
            }
            let (passes, lasts) = test(row as usize);
            if lasts {
                self.hashed_bytes += size_of_val(&combination[..]);
                if self.hashed_bytes > MAX_HASHED_BYTES {
                    (self.hashed, self.hashed_bytes) = Default::default();
                }
                self.hashed.insert(combination[..].into(), passes);
            }
            passes
        });
    }
}

/// Returns `false` if one of the row's values is in no dictionary.
fn write_combination(out: &mut Vec<u32>, leaves: &[(usize, &Entries)], row: usize) -> bool {
    out.clear();
    for &(place, leaf) in leaves {
        let own = leaf.of_row(row);
        if leaf.keys[own.clone()].iter().any(|&key| key as usize >= leaf.dictionary_keys()) {
            return false;
        }
        out.extend([place as u32, own.len() as u32]);
        for entry in own {
            // The level says to which key of a map an item belongs.
            let level = leaf.repetitions.get(entry).copied().unwrap_or(0);
            out.extend([leaf.keys[entry], level.into()]);
        }
    }
    true
}
