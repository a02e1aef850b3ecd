//! The rows of `count` in their order, for any number of them.

use anyhow::Result;

use super::key;
use super::measures::RowTotals;
use super::query::{CountQuery, Measure, SortColumn};
use super::sums::{MAX_TABLE_BYTES, Sums};
use crate::field::table::{self, ValueType};
use crate::query::sort::{Sorter, split_last_figure};

/// Stands for a missing figure. No count, duration or time is so low.
const NO_FIGURE: i64 = i64::MIN;

#[derive(Clone, Copy)]
pub struct CountRow<'a> {
    key: &'a [u8],
    figures: &'a [[u8; size_of::<i64>()]],
}

impl<'a> CountRow<'a> {
    /// The value of each field, which is empty where the requests have none.
    pub fn values(self) -> impl Iterator<Item = String> {
        key::values(self.key)
    }

    /// The figure of each measure, in the measure's unit.
    pub fn figures(self) -> impl Iterator<Item = Option<i64>> {
        let figures = self.figures.iter().map(|&bytes| i64::from_be_bytes(bytes));
        figures.map(|figure| (figure != NO_FIGURE).then_some(figure))
    }

    /// Reads what [`write_sortable`] has written for a query with so many measures.
    fn read(bytes: &'a [u8], measures: usize) -> Self {
        let (rest, key_start) = split_last_figure(bytes);
        let (rest, figures) = rest.split_at(rest.len() - measures * size_of::<i64>());
        Self { key: &rest[key_start as usize..], figures: figures.as_chunks().0 }
    }
}

pub struct SortedRows {
    sorter: Sorter<0>,
    measures: usize,
    /// The number of rows that the query's `top` has left out.
    pub left_out: u64,
}

impl SortedRows {
    /// `preview` sees each row that is kept, in no order. That is enough to lay out a table.
    pub(super) fn new(
        query: &CountQuery,
        sums: Sums,
        mut preview: impl FnMut(CountRow),
    ) -> Result<Self> {
        // With this much memory, rows that fitted in the table need no disk here either.
        let (mut sorter, measures) = (Sorter::by_bytes(MAX_TABLE_BYTES), query.measures.len());
        let (mut row, mut count) = (Vec::new(), 0_u64);
        if let Some(top) = query.top {
            sorter.keep_first(top);
        }
        sums.finish(|key, totals| {
            write_sortable(&mut row, query, key, totals);
            if query.top.is_none() {
                preview(CountRow::read(&row, measures));
            }
            count += 1;
            sorter.push([], None, &row)
        })?;
        let Some(top) = query.top else { return Ok(Self { sorter, measures, left_out: 0 }) };

        let mut kept = Sorter::new(MAX_TABLE_BYTES, None);
        sorter.finish(&mut |row| {
            preview(CountRow::read(row.bytes, measures));
            kept.push([], None, row.bytes)
        })?;
        Ok(Self { sorter: kept, measures, left_out: count.saturating_sub(top) })
    }

    pub fn for_each(self, mut take: impl FnMut(CountRow) -> Result<()>) -> Result<()> {
        self.sorter.finish(&mut |row| take(CountRow::read(row.bytes, self.measures)))
    }
}

/// Lays a row out so that its bytes sort it: by the query's column, then by its periods, then with
/// the most requests first, and then by its key. Its figures follow, and where the key starts.
fn write_sortable(row: &mut Vec<u8>, query: &CountQuery, key: &[u8], totals: &RowTotals) {
    row.clear();
    match query.sort {
        Some(SortColumn::Measure(index)) => {
            let figure = totals.figures(&query.measures).nth(index).flatten();
            let rises = matches!(query.measures[index], Measure::First);
            push_rank(row, figure.map(|figure| if rises { figure } else { !figure }));
        }
        Some(SortColumn::Field(index)) => {
            let value = key::parts(key).nth(index).unwrap_or_default();
            let definition = table::find(query.fields[index].name());
            if definition.is_some_and(|it| it.value_type == ValueType::Number) {
                let number = key::values(value).next().and_then(|it| it.parse::<f64>().ok());
                push_rank(row, number.map(|number| !((number * 1e6).round() as i64)));
            } else {
                row.push(u8::from(value.len() <= 1));
                row.extend_from_slice(value);
            }
        }
        None => {}
    }
    let values = query.fields.iter().zip(key::parts(key));
    for (_, period) in values.filter(|(field, _)| field.is_period()) {
        row.extend_from_slice(period);
    }
    key::push_words(row, &[!totals.weight.requests]);
    let key_start = row.len() as u64;
    row.extend_from_slice(key);
    for figure in totals.figures(&query.measures) {
        row.extend_from_slice(&figure.unwrap_or(NO_FIGURE).to_be_bytes());
    }
    key::push_words(row, &[key_start]);
}

/// Appends bytes that sort the lowest `rank` first, and a missing one last.
fn push_rank(row: &mut Vec<u8>, rank: Option<i64>) {
    key::push_words(row, &[rank.map_or(u64::MAX, |rank| rank.abs_diff(i64::MIN))]);
}
