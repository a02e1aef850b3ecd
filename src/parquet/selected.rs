//! Some rows of one row group, decoded a few at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::assemble::ClusterRows;
use super::decode::{Table, TableReader};
use super::foreign::ForeignTables;
use super::row_list::RowList;

/// Rows that are to become events.
#[derive(Default)]
pub struct SelectedRows {
    tables: Option<(Tables, RowList)>,
    /// What has been decoded and not yet taken.
    decoded: VecDeque<ClusterRows>,
}

impl SelectedRows {
    pub(super) fn new(tables: Tables, rows: RowList) -> Self {
        Self { tables: Some((tables, rows)), decoded: VecDeque::new() }
    }

    /// Gives up to about two blocks' worth of rows.
    pub fn next_rows(&mut self) -> Result<Option<ClusterRows>> {
        if self.decoded.is_empty()
            && let Some((tables, rows)) = &mut self.tables
            && let Some((table, places)) = tables.next_table(rows)?
        {
            let (table, mut rest) = (Arc::new(table), &places[..]);
            while !rest.is_empty() {
                self.decoded.push_back(ClusterRows::take_from(&table, &mut rest)?);
            }
        }
        Ok(self.decoded.pop_front())
    }
}

pub(super) enum Tables {
    Own(OwnTables),
    Foreign(Box<ForeignTables>),
}

impl Tables {
    /// The next table of `rows`, and where in it they are. `rows` must be the same in each call.
    pub fn next_table(&mut self, rows: &RowList) -> Result<Option<(Table, Vec<u32>)>> {
        Ok(match self {
            Self::Own(own) if own.done == rows.len() => None,
            Self::Own(own) => {
                let (runs, places) = own.plan_table(rows);
                Some((own.reader.read(&runs)?, places))
            }
            Self::Foreign(foreign) => {
                foreign.next_table()?.map(|(table, rows)| (table, Vec::from_iter(0..rows as u32)))
            }
        })
    }
}

pub(super) struct OwnTables {
    pub reader: TableReader,
    /// How many of the wanted rows have been decoded.
    pub done: usize,
    /// The most wanted rows that a table may have.
    pub table_rows: usize,
    /// How far apart in the row group they may lie.
    pub table_span: usize,
    /// Rows in shorter gaps between the wanted ones are decoded too.
    pub shortest_skip: usize,
}

impl OwnTables {
    /// Which rows of the row group to decode next, and which rows of that table are wanted.
    fn plan_table(&mut self, rows: &RowList) -> (Vec<Range<usize>>, Vec<u32>) {
        let next = self.done..rows.len().min(self.done + self.table_rows);
        let RowList::Listed(rows) = rows else {
            self.done = next.end;
            return (vec![next.clone()], Vec::from_iter(0..next.len() as u32));
        };
        let (first, next) = (rows[next.start] as usize, &rows[next]);
        let next = &next[..next.partition_point(|&row| (row as usize) < first + self.table_span)];
        self.done += next.len();
        let (mut decoded, mut places, mut length) = (Vec::new(), Vec::with_capacity(next.len()), 0);
        for run in next.chunk_by(|row, next| ((next - row) as usize) <= self.shortest_skip) {
            let (start, end) = (run[0], run[run.len() - 1] + 1);
            places.extend(run.iter().map(|row| length + row - start));
            length += end - start;
            decoded.push(start as usize..end as usize);
        }
        (decoded, places)
    }
}
