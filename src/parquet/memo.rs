//! Remembers a result for each combination of dictionary keys in a row group, so that it is worked
//! out once for each distinct value and not for each row.

use foldhash::HashMap;

use super::decode::{Cells, Entries, Table};
use crate::event::time::MICROS_PER_MINUTE;

/// The result for a row whose columns make no regular event. It is not remembered.
pub const UNDECIDED: u32 = u32::MAX;

/// Combinations with lower numbers have a place in a table, which saves a hash for each row.
const MAX_PLACES: u64 = 1 << 16;

/// Spelled combinations are forgotten when they take this much.
const MAX_SPELLED_BYTES: usize = 4 << 20;

/// No row group has more rows, and so none has more minutes.
const MAX_MINUTES: u64 = u32::MAX as u64;

/// Times count to the minute only.
#[derive(Default)]
pub struct Memo {
    /// A combination of flat columns has a number, in which each column is a digit. This is what a
    /// key of each column counts for, or 0 for a column of nulls.
    weights: Vec<u64>,
    /// One more than the result for each low number, or 0 if it is not known.
    placed: Vec<u32>,
    numbered: HashMap<u64, u32>,
    /// The results for lists, maps and values that are in no dictionary.
    spelled: HashMap<Box<[u8]>, u32>,
    spelled_bytes: usize,
    /// Like `placed`, by column, for a row whose only value is one item, as most addresses are.
    of_only_item: Vec<Vec<u32>>,
    minutes: HashMap<Option<i64>, u64>,
    /// A buffer for the number of each row.
    numbers: Vec<u64>,
}

impl Memo {
    /// Appends to `out` the result for each of `rows`. `work_out` is asked about new combinations.
    pub fn map(
        &mut self,
        table: &Table,
        rows: &[u32],
        work_out: &mut dyn FnMut(usize) -> u32,
        out: &mut Vec<u32>,
    ) {
        let (mut leaves, mut times) = (Vec::new(), Vec::new());
        for (column, cells) in table.columns.iter().enumerate() {
            match cells {
                Cells::Absent => {}
                Cells::Strings(strings) => leaves.push((column, strings)),
                Cells::Map(keys, values) => leaves.extend([(column, keys), (column, values)]),
                Cells::Numbers(numbers) => times.push(&numbers[..]),
            }
        }

        let (mut weights, mut combinations) = (vec![0; table.columns.len()], Some(1_u64));
        for &(column, leaf) in &leaves {
            weights[column] = combinations.unwrap_or(0);
            let keys =
                (!leaf.is_nested() && !leaf.has_own_values()).then(|| leaf.dictionary_keys());
            combinations =
                combinations.zip(keys).and_then(|(all, keys)| all.checked_mul(keys as u64));
        }
        let Some(combinations) = combinations.filter(|all| all.checked_mul(MAX_MINUTES).is_some())
        else {
            self.number_by_minute(&times, rows);
            return self.map_spelled(&leaves, times.is_empty(), rows, work_out, out);
        };
        if weights != self.weights {
            (self.placed, self.weights) = (Vec::new(), weights);
            self.numbered.clear();
        }
        if let ([(_, leaf)], []) = (&leaves[..], &times[..]) {
            return self.map_keys(leaf, rows, work_out, out);
        }
        self.number_by_minute(&times, rows);
        let places = (combinations * self.minutes.len().max(1) as u64).min(MAX_PLACES);
        self.placed.resize(places as usize, 0);
        if !times.is_empty() {
            self.numbers.iter_mut().for_each(|minute| *minute *= combinations);
        }
        for &(column, leaf) in &leaves {
            let (keys, weight) = (&leaf.keys[..], self.weights[column]);
            if keys.len() == rows.len() {
                (self.numbers.iter_mut().zip(keys))
                    .for_each(|(sum, &key)| *sum += u64::from(key) * weight);
            } else {
                let keys = rows.iter().map(|&row| keys[row as usize]);
                (self.numbers.iter_mut().zip(keys))
                    .for_each(|(sum, key)| *sum += u64::from(key) * weight);
            }
        }
        let Self { placed, numbered, numbers, .. } = self;
        let placed = &mut placed[..];
        out.extend(numbers.iter().zip(rows).map(|(&number, &row)| {
            let known = match placed.get_mut(number as usize) {
                Some(known) => known,
                None => numbered.entry(number).or_insert(0),
            };
            if *known == 0 {
                *known = work_out(row as usize).wrapping_add(1);
            }
            known.wrapping_sub(1)
        }));
    }

    /// With one flat column, its key is the number. This is the most common case.
    fn map_keys(
        &mut self,
        leaf: &Entries,
        rows: &[u32],
        work_out: &mut dyn FnMut(usize) -> u32,
        out: &mut Vec<u32>,
    ) {
        self.placed.resize(leaf.dictionary_keys(), 0);
        let (placed, keys) = (&mut self.placed[..], &leaf.keys[..]);
        out.extend(rows.iter().map(|&row| {
            let known = &mut placed[keys[row as usize] as usize];
            if *known == 0 {
                *known = work_out(row as usize).wrapping_add(1);
            }
            known.wrapping_sub(1)
        }));
    }

    /// Starts each row's number as that of its minute, going by the first of `times` that it has.
    fn number_by_minute(&mut self, times: &[&[Option<i64>]], rows: &[u32]) {
        self.numbers.clear();
        if times.is_empty() {
            return self.numbers.resize(rows.len(), 0);
        }
        // Neighbours in a log share their minute.
        let (mut span, mut number) = (0..0, 0);
        self.numbers.extend(rows.iter().map(|&row| {
            let time = times.iter().find_map(|times| times[row as usize]);
            if !time.is_some_and(|time| span.contains(&time)) {
                let minute = time.map(|time| time.div_euclid(MICROS_PER_MINUTE));
                let start_of = |minute: i64| minute.saturating_mul(MICROS_PER_MINUTE);
                span = minute.map_or(0..0, |minute| start_of(minute)..start_of(minute + 1));
                let next = self.minutes.len() as u64;
                number = *self.minutes.entry(minute).or_insert(next);
            }
            number
        }));
    }

    fn map_spelled(
        &mut self,
        leaves: &[(usize, &Entries)],
        is_timeless: bool,
        rows: &[u32],
        work_out: &mut dyn FnMut(usize) -> u32,
        out: &mut Vec<u32>,
    ) {
        let (mut combination, mut of_only_item) = (Vec::new(), None);
        if let (&[(column, list)], true) = (leaves, is_timeless) {
            self.of_only_item.resize(self.of_only_item.len().max(column + 1), Vec::new());
            self.of_only_item[column].resize(list.dictionary_keys(), 0);
            of_only_item = Some((list, &mut self.of_only_item[column]));
        }
        for (&row, &minute) in rows.iter().zip(&self.numbers) {
            if let Some((list, of_only_item)) = &mut of_only_item
                && let [key @ 1..=u32::MAX] = list.keys[list.of_row(row as usize)]
                && let Some(known) = of_only_item.get_mut(key as usize)
            {
                if *known == 0 {
                    *known = work_out(row as usize).wrapping_add(1);
                }
                out.push(known.wrapping_sub(1));
                continue;
            }
            combination.clear();
            combination.extend((minute as u32).to_le_bytes());
            leaves.iter().for_each(|&(column, leaf)| spell(&mut combination, column, leaf, row));
            if let Some(&known) = self.spelled.get(&combination[..]) {
                out.push(known);
                continue;
            }
            self.spelled_bytes += combination.len() + size_of::<(Box<[u8]>, u32)>();
            if self.spelled_bytes > MAX_SPELLED_BYTES {
                (self.spelled, self.spelled_bytes) = Default::default();
            }
            let result = work_out(row as usize);
            self.spelled.insert(combination[..].into(), result);
            out.push(result);
        }
    }
}

/// Appends what a row has in one leaf, so that no other cells give the same bytes.
#[inline]
fn spell(out: &mut Vec<u8>, column: usize, leaf: &Entries, row: u32) {
    const OWN_VALUE: u32 = u32::MAX;
    for entry in leaf.of_row(row as usize) {
        // The levels say to which key of a map an item belongs, and tell an empty list from none.
        let level = |levels: &[u8]| levels.get(entry).copied().unwrap_or(0);
        let (key, levels) =
            (leaf.keys[entry], [&leaf.repetitions, &leaf.definitions].map(|it| level(it)));
        let is_own = key as usize >= leaf.dictionary_keys();
        let [a, b, c, d] = if is_own { OWN_VALUE } else { key }.to_le_bytes();
        out.extend_from_slice(&[a, b, c, d, column as u8, levels[0], levels[1], 0]);
        if is_own {
            let value = leaf.value(entry).unwrap_or_default();
            out.extend((value.len() as u32).to_le_bytes());
            out.extend_from_slice(value);
        }
    }
}
