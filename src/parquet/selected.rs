//! The rows of one row group that may match, decoded a few at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::assemble::ClusterRows;
use super::decode::{Table, TableReader};
use super::foreign::ForeignTables;

/// To decode fewer rows than this is quicker than to pass over them.
const SHORTEST_SKIP: usize = 24;

#[derive(Default)]
pub struct SelectedRows {
    tables: Option<Tables>,
    /// What has been decoded and not yet taken.
    decoded: VecDeque<ClusterRows>,
}

impl SelectedRows {
    pub(super) fn new(tables: Tables) -> Self {
        Self { tables: Some(tables), decoded: VecDeque::new() }
    }

    /// Gives up to about two blocks' worth of rows.
    pub fn next_rows(&mut self) -> Result<Option<ClusterRows>> {
        if self.decoded.is_empty()
            && let Some(tables) = &mut self.tables
            && let Some((table, rows)) = tables.next_table()?
        {
            let (table, mut rest) = (Arc::new(table), &rows[..]);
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
    /// The next table, and which of its rows are selected.
    pub fn next_table(&mut self) -> Result<Option<(Table, Vec<u32>)>> {
        Ok(match self {
            Self::Own(own) if own.runs.is_empty() => None,
            Self::Own(own) => {
                let (runs, rows) = own.plan_table();
                Some((own.reader.read(&runs)?, rows))
            }
            Self::Foreign(foreign) => {
                foreign.next_table()?.map(|(table, rows)| (table, Vec::from_iter(0..rows as u32)))
            }
        })
    }
}

pub(super) struct OwnTables {
    pub reader: TableReader,
    /// The rows that are still to be decoded, in order.
    pub runs: VecDeque<Range<usize>>,
    /// The most selected rows that a table may have.
    pub table_rows: usize,
    /// How far apart in the row group they may lie.
    pub table_span: usize,
}

impl OwnTables {
    /// Which rows of the row group to decode next, and which rows of that table are selected.
    fn plan_table(&mut self) -> (Vec<Range<usize>>, Vec<u32>) {
        let (mut decoded, mut selected) = (Vec::<Range<usize>>::new(), Vec::new());
        let (span_end, mut table_length) = (self.runs[0].start + self.table_span, 0);
        while selected.len() < self.table_rows
            && let Some(left) = self.runs.front_mut().filter(|run| run.start < span_end)
        {
            let run = left.start..left.end.min(left.start + self.table_rows - selected.len());
            left.start = run.end;
            self.runs.pop_front_if(|left| left.start == left.end);
            match decoded.last_mut().filter(|last| run.start - last.end < SHORTEST_SKIP) {
                Some(last) => {
                    table_length += run.start - last.end;
                    last.end = run.end;
                }
                None => decoded.push(run.clone()),
            }
            selected.extend(table_length as u32..(table_length + run.len()) as u32);
            table_length += run.len();
        }
        (decoded, selected)
    }
}
