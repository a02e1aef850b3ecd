//! The exact sums for any number of keys, in bounded memory.

use anyhow::Result;
use foldhash::HashMap;

use crate::query::aggregator::RowWeight;
use crate::query::sort::{Sorter, split_last_figure};

/// The table spills to the sorter once its keys and the overhead of its rows exceed this.
pub const MAX_TABLE_BYTES: usize = if cfg!(test) { 4000 } else { 32 << 20 };
const ROW_OVERHEAD_BYTES: usize = 96;

#[derive(Default)]
pub struct Sums {
    table: HashMap<Box<[u8]>, RowWeight>,
    table_bytes: usize,
    /// What the table held whenever it was full. A row is a key, its requests and its bytes.
    partial_sums: Option<Sorter<0>>,
}

impl Sums {
    #[inline]
    pub fn add(&mut self, key: &[u8], more: RowWeight) -> Result<()> {
        if let Some(sum) = self.table.get_mut(key) {
            *sum += more;
            return Ok(());
        }
        self.table.insert(key.into(), more);
        self.table_bytes += key.len() + ROW_OVERHEAD_BYTES;
        if self.table_bytes > MAX_TABLE_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let sorter = self.partial_sums.get_or_insert_with(|| Sorter::by_bytes(MAX_TABLE_BYTES / 2));
        self.table_bytes = 0;
        self.table.drain().try_for_each(|(key, RowWeight { requests, bytes })| {
            let row = [&key[..], &requests.to_be_bytes(), &bytes.to_be_bytes()].concat();
            sorter.push([], None, &row)
        })
    }

    /// Hands each key to `take` once, in no order.
    pub fn finish(mut self, mut take: impl FnMut(&[u8], RowWeight) -> Result<()>) -> Result<()> {
        if self.partial_sums.is_some() {
            self.spill()?;
        }
        self.table.into_iter().try_for_each(|(key, sum)| take(&key, sum))?;
        let Some(sorter) = self.partial_sums else { return Ok(()) };

        // Every key has the same number of values, so none is a prefix of another, and sorting puts
        // the rows of one key next to each other.
        let mut current = None::<(Vec<u8>, RowWeight)>;
        sorter.finish(&mut |row| {
            let (rest, bytes) = split_last_figure(row.bytes);
            let (key, requests) = split_last_figure(rest);
            if let Some((key, sum)) = current.take_if(|(current, _)| current != key) {
                take(&key, sum)?;
            }
            let (_, sum) = current.get_or_insert_with(|| (key.to_vec(), RowWeight::default()));
            *sum += RowWeight { requests, bytes };
            Ok(())
        })?;
        current.map_or(Ok(()), |(key, sum)| take(&key, sum))
    }
}
