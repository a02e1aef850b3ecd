//! Sums by key in bounded memory.
//!
//! Callers of the API server choose the keys, so there can be any number of them. There are two
//! ways to stay within bounds: [`Aggregator::add_evicting`] keeps the heaviest rows and says how
//! much any row can have lost, and `+=` keeps the first rows, each exact, and sums all others as
//! one.

use std::ops::AddAssign;

use foldhash::HashMap;

/// The limits of an aggregator that evicts.
const MAX_EVICTING_ROWS: usize = if cfg!(test) { 64 } else { 14_000 };
const MAX_EVICTING_KEY_BYTES: usize = 2 << 20;

/// The most exact rows, and the longest key of one: together about 50 MB.
pub const MAX_EXACT_ROWS: usize = 100_000;
pub const MAX_EXACT_KEY_BYTES: usize = 512;

/// Longer text is cut. The server itself cuts a user agent at half of this.
pub const MAX_COLUMN_BYTES: usize = 2048;

/// Appends a row's key. Each column is its length in two bytes and its text, so that no text can
/// pass for two columns.
#[inline]
pub fn write_key(out: &mut Vec<u8>, columns: &[&[u8]]) {
    for column in columns {
        let length = column.len().min(MAX_COLUMN_BYTES + 1);
        out.extend_from_slice(&(length as u16).to_le_bytes());
        out.extend_from_slice(&column[..length]);
    }
}

fn split_key(mut key: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&length, rest) = key.split_first_chunk()?;
        let column;
        (column, key) = rest.split_at(u16::from_le_bytes(length).into());
        Some(column)
    })
}

pub fn read_key(key: &[u8]) -> Vec<String> {
    let text = |column: &[u8]| {
        let mut text = String::from_utf8_lossy(column).into_owned();
        if column.len() > MAX_COLUMN_BYTES {
            text.pop();
            text.push('…');
        }
        text
    };
    split_key(key).map(text).collect()
}

/// The figures by which a row is worth keeping.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct RowWeight {
    pub requests: u64,
    pub bytes: u64,
}

pub trait Weighed {
    fn weight(&self) -> RowWeight;
}

#[derive(Default)]
pub struct Aggregator<V> {
    rows: HashMap<Box<[u8]>, V>,
    key_bytes: usize,
    /// A buffer in which keys are built.
    key: Vec<u8>,
    /// The sum of what was given no exact row.
    pub rest: Option<V>,
    /// The most that any row, listed or not, has lost by eviction. `None` while all are exact.
    pub shortfall: Option<RowWeight>,
}

impl<V: Default + AddAssign> Aggregator<V> {
    /// Adds to an exact row. The number of rows is bounded once it is added to a total with `+=`.
    pub fn add<const N: usize>(&mut self, columns: [&str; N], value: V) {
        self.update(columns, |sum| *sum += value);
    }

    /// Like [`Self::add`], for a sum that is cheaper to change in place.
    pub fn update<const N: usize>(&mut self, columns: [&str; N], change: impl FnOnce(&mut V)) {
        if columns.iter().map(|column| column.len() + 1).sum::<usize>() > MAX_EXACT_KEY_BYTES + 1 {
            return change(self.rest.get_or_insert_default());
        }
        self.key.clear();
        write_key(&mut self.key, &columns.map(str::as_bytes));
        match self.rows.get_mut(&self.key[..]) {
            Some(sum) => change(sum),
            None => change(self.rows.entry(self.key[..].into()).or_default()),
        }
    }

    /// Whether all that was added has an exact row, however it was split into blocks.
    pub fn is_complete(&self) -> bool {
        self.rest.is_none() && self.rows.len() <= MAX_EXACT_ROWS
    }

    /// The columns and the sum of each row, in no order.
    pub fn rows(&self) -> impl Iterator<Item = (Vec<String>, &V)> {
        self.rows.iter().map(|(key, sum)| (read_key(key), sum))
    }

    /// The rows that [`Self::add`] made, in the order of their columns.
    pub fn sorted_rows<const N: usize>(&self) -> Vec<([&str; N], &V)> {
        let mut rows = Vec::from_iter(self.rows.iter().map(|(key, sum)| {
            let mut columns = split_key(key).flat_map(str::from_utf8);
            (std::array::from_fn(|_| columns.next().unwrap_or_default()), sum)
        }));
        rows.sort_unstable_by_key(|&(columns, _)| columns);
        rows
    }
}

/// A key that is turned away once is turned away for good, so each sum is complete.
impl<V: Default + AddAssign> AddAssign for Aggregator<V> {
    fn add_assign(&mut self, more: Self) {
        let is_full = self.rows.len() >= MAX_EXACT_ROWS;
        for (key, value) in more.rows {
            match self.rows.get_mut(&key) {
                Some(sum) => *sum += value,
                None if is_full => *self.rest.get_or_insert_default() += value,
                None => drop(self.rows.insert(key, value)),
            }
        }
        if let Some(rest) = more.rest {
            *self.rest.get_or_insert_default() += rest;
        }
    }
}

impl<V: AddAssign + Weighed> Aggregator<V> {
    /// `key` is from [`write_key`]. A full aggregator first forgets its lightest rows.
    pub fn add_evicting(&mut self, key: &[u8], value: V) {
        if let Some(sum) = self.rows.get_mut(key) {
            *sum += value;
            return;
        }
        if self.rows.len() >= MAX_EVICTING_ROWS || self.key_bytes >= MAX_EVICTING_KEY_BYTES {
            self.evict_lightest();
            while self.key_bytes > MAX_EVICTING_KEY_BYTES / 2 {
                self.evict_lightest();
            }
        }
        self.key_bytes += key.len();
        self.rows.insert(key.into(), value);
    }

    /// Keeps the top quarter by requests and that by bytes. Rows that tie go together, so the
    /// order of the map has no say.
    fn evict_lightest(&mut self) {
        let bar = |figure: fn(RowWeight) -> u64| {
            let mut figures: Vec<_> = self.rows.values().map(|row| figure(row.weight())).collect();
            *figures.select_nth_unstable(self.rows.len() * 3 / 4).1
        };
        let (requests, bytes) = (bar(|row| row.requests), bar(|row| row.bytes));
        let is_heavy = |row: RowWeight| row.requests > requests || row.bytes > bytes;
        // The rows go into a new map, as one with many deleted slots would grow.
        let rows = std::mem::take(&mut self.rows).into_iter();
        self.rows = rows.filter(|(_, row)| is_heavy(row.weight())).collect();
        self.key_bytes = self.rows.keys().map(|key| key.len()).sum();
        let shortfall = self.shortfall.get_or_insert_default();
        shortfall.requests += requests;
        shortfall.bytes += bytes;
    }
}

impl AddAssign for RowWeight {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.bytes += more.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weighed for RowWeight {
        fn weight(&self) -> RowWeight {
            *self
        }
    }

    fn key(columns: &[&[u8]]) -> Vec<u8> {
        let mut key = Vec::new();
        write_key(&mut key, columns);
        key
    }

    #[test]
    fn no_row_is_short_by_more_than_the_table_says() {
        let (mut table, mut truth) =
            (Aggregator::default(), HashMap::<String, RowWeight>::default());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let spread = random.u32(1..16);
            let name = random.u32(..1 << spread).to_string();
            let counts = RowWeight { requests: 1, bytes: random.u64(..999) };
            table.add_evicting(&key(&[name.as_bytes()]), counts);
            *truth.entry(name).or_default() += counts;
            assert!(table.rows.len() <= MAX_EVICTING_ROWS);
        }
        let shortfall = table.shortfall.unwrap();
        let rows: HashMap<_, _> = table.rows().map(|(key, row)| (key.concat(), *row)).collect();
        for (name, exact) in &truth {
            let row = rows.get(name).copied().unwrap_or_default();
            assert!(exact.requests - row.requests <= shortfall.requests);
            assert!(exact.bytes - row.bytes <= shortfall.bytes);
        }
        assert_eq!(rows["0"], truth["0"]);
    }

    #[test]
    fn columns_come_back_as_they_went_in_unless_they_are_huge() {
        let columns = read_key(&key(&[b"", b"a\0\x01b", &[b'x'; 70_000]]));
        assert_eq!(columns, ["", "a\0\x01b", &("x".repeat(MAX_COLUMN_BYTES) + "…")]);
    }

    #[test]
    fn what_does_not_fit_an_exact_row_is_still_counted() {
        let mut total = Aggregator::<u64>::default();
        (0..MAX_EXACT_ROWS).for_each(|key| total.add([&key.to_string(), ""], 1));
        let mut more = Aggregator::default();
        more.add(["0", ""], 10);
        more.add(["", "new"], 100);
        more.add(["0", &"long".repeat(200)], 1000);
        total += more;
        let rows = total.sorted_rows();
        assert_eq!(
            (rows.len(), rows[0], total.rest),
            (MAX_EXACT_ROWS, (["0", ""], &11), Some(1100))
        );
    }
}
