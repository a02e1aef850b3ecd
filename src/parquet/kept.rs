//! Columns of whole row groups that a program keeps from one query to the next, so that a second
//! question on the same fields decodes nothing.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::row_list::RowList;
use crate::pipeline::FacetValues;
use crate::sys::guard::lock;

/// A column gives way to another only when so many queries have not used it. Otherwise a query on
/// more than fits would evict each column just before the next query needs it.
const QUERIES_TO_KEEP: u64 = 20;

/// The number of a file's footer, a row group of it, and the name of a column.
pub type ColumnPlace = (u64, usize, &'static str);

/// One number for each row, in the fewest bytes that hold them all.
pub enum PackedNumbers {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
}

/// The ID of each row's value, and those values. A column of durations has no values.
pub struct KeptColumn {
    pub numbers: PackedNumbers,
    pub values: FacetValues,
}

pub struct KeptColumns {
    limit: usize,
    kept: Mutex<ColumnsByPlace>,
}

#[derive(Default)]
struct ColumnsByPlace {
    /// Each with the number of the last query that used it.
    columns: HashMap<ColumnPlace, (Arc<KeptColumn>, u64)>,
    memory: usize,
    query: u64,
}

impl PackedNumbers {
    pub fn new(numbers: Vec<u32>) -> Self {
        match numbers.iter().fold(0, |bits, number| bits | number) {
            ..=0xff => Self::Bytes(numbers.iter().map(|&it| it as u8).collect()),
            0x100..=0xffff => Self::Halves(numbers.iter().map(|&it| it as u16).collect()),
            _ => Self::Words(numbers),
        }
    }

    /// What `convert` makes of the number of each of `rows`.
    pub fn of_rows<T>(&self, rows: &RowList, convert: impl Fn(u32) -> T) -> Vec<T> {
        match self {
            Self::Bytes(numbers) => rows.gather(numbers, |it| convert(it.into())),
            Self::Halves(numbers) => rows.gather(numbers, |it| convert(it.into())),
            Self::Words(numbers) => rows.gather(numbers, convert),
        }
    }

    /// Those of `rows` whose number is the place of a `true` in `wanted`.
    pub fn rows_with(&self, wanted: &[bool], rows: &RowList) -> Vec<u32> {
        match self {
            Self::Bytes(all) => rows.pick_where(|row| wanted[all[row as usize] as usize]),
            Self::Halves(all) => rows.pick_where(|row| wanted[all[row as usize] as usize]),
            Self::Words(all) => rows.pick_where(|row| wanted[all[row as usize] as usize]),
        }
    }
}

impl KeptColumn {
    fn memory(&self) -> usize {
        let of_numbers = match &self.numbers {
            PackedNumbers::Bytes(numbers) => size_of_val(&**numbers),
            PackedNumbers::Halves(numbers) => size_of_val(&**numbers),
            PackedNumbers::Words(numbers) => size_of_val(&**numbers),
        };
        size_of::<(Self, ColumnPlace)>() + of_numbers + self.values.memory()
    }
}

impl KeptColumns {
    /// Once they take `limit` bytes, no more are kept.
    pub fn within(limit: usize) -> Self {
        Self { limit, kept: Mutex::default() }
    }

    pub fn begin_query(&self) {
        let ColumnsByPlace { columns, memory, query } = &mut *lock(&self.kept);
        *query += 1;
        if *memory >= self.limit {
            columns.retain(|_, (_, used)| *query - *used <= QUERIES_TO_KEEP);
            *memory = columns.values().map(|(column, _)| column.memory()).sum();
        }
    }

    pub(super) fn get(&self, place: ColumnPlace) -> Option<Arc<KeptColumn>> {
        let ColumnsByPlace { columns, query, .. } = &mut *lock(&self.kept);
        let (column, used) = columns.get_mut(&place)?;
        *used = *query;
        Some(column.clone())
    }

    pub(super) fn has_room(&self) -> bool {
        lock(&self.kept).memory < self.limit
    }

    pub(super) fn keep(&self, place: ColumnPlace, column: KeptColumn) -> Arc<KeptColumn> {
        let (column, kept) = (Arc::new(column), &mut *lock(&self.kept));
        if kept.columns.insert(place, (column.clone(), kept.query)).is_none() {
            kept.memory += column.memory();
        }
        column
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_store_gives_up_only_what_recent_queries_have_not_used() {
        let (kept, places) = (KeptColumns::within(6000), [(0, 0, "used"), (0, 0, "unused")]);
        for (place, number) in places.into_iter().zip([0x100, 0x10000]) {
            assert!(kept.has_room());
            let numbers = PackedNumbers::new(vec![number; 1000]);
            let column = kept.keep(place, KeptColumn { numbers, values: FacetValues::default() });
            assert_eq!(column.numbers.of_rows(&RowList::Listed(vec![7]), |it| it), [number]);
        }
        for _ in 0..=QUERIES_TO_KEEP {
            assert!(!kept.has_room());
            kept.begin_query();
            assert!(kept.get(places[0]).is_some());
        }
        assert!(kept.has_room() && kept.get(places[1]).is_none());
    }
}
