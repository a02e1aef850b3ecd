//! Rules out row groups and rows from a few columns, before the rest is read. The selectors still
//! judge every event that is left, so this may let too much through but never too little.

use std::borrow::Cow;
use std::cell::Cell;

use anyhow::{Result, ensure};
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::decode::{Cells, Table};
use super::schema::{COLUMNS, index_of};
use super::verdicts::Verdicts;
use crate::request::{ISSUED_CREDENTIAL, USED_CREDENTIAL};
use crate::select::{Facts, ListFact, Selector, Selectors, TextFact};

const VERB: usize = index_of("verb");
const AUDIT_ID: usize = index_of("audit_id");
const STAGE: usize = index_of("stage");
const USER: usize = index_of("user_name");
const IMPERSONATED: usize = index_of("impersonated_user_name");
const GROUPS: usize = index_of("user_groups");
const SOURCE_IPS: usize = index_of("source_ips");
const API_GROUP: usize = index_of("api_group");
const RESOURCE: usize = index_of("resource");
const SUBRESOURCE: usize = index_of("subresource");
const NAMESPACE: usize = index_of("namespace");
const NAME: usize = index_of("name");
const CODE: usize = index_of("response_code");
pub const STAGE_TIME: usize = index_of("stage_timestamp");
pub const RECEIVED_TIME: usize = index_of("request_received_timestamp");
const USER_EXTRA: usize = index_of("user_extra");
const ANNOTATIONS: usize = index_of("annotations");
const RAW_EVENT: usize = index_of("raw_event");

/// All columns that a selector's verdict on a [`TableRow`] depends on.
fn columns_of(selector: Selector) -> &'static [usize] {
    match selector {
        Selector::Verb => &[VERB],
        Selector::Stage => &[STAGE],
        Selector::Resource => &[API_GROUP, RESOURCE, SUBRESOURCE],
        Selector::Name => &[API_GROUP, NAME],
        Selector::Namespace => &[API_GROUP, NAMESPACE, VERB],
        Selector::User => &[USER, IMPERSONATED],
        Selector::UserGroup => &[GROUPS],
        Selector::Code => &[CODE],
        Selector::SourceIp => &[SOURCE_IPS],
        Selector::AuditId => &[AUDIT_ID],
        Selector::Time => &[STAGE_TIME, RECEIVED_TIME],
        Selector::Credential => &[USER_EXTRA, ANNOTATIONS, RAW_EVENT],
        Selector::Grep | Selector::Where => &[],
    }
}

pub fn group_may_match(group: &RowGroupMetaData, selectors: &Selectors) -> bool {
    times_of(group).is_none_or(|(first, last)| selectors.may_match_times(first, last))
}

/// The earliest and the latest event time, if the footer tells them.
pub fn times_of(group: &RowGroupMetaData) -> Option<(i64, i64)> {
    let in_micros = |kind: &LogicalType| matches!(kind, LogicalType::Timestamp(time) if time.unit == TimeUnit::MICROS);
    let times = group.columns().iter().find(|chunk| {
        let column = chunk.column_descr();
        column.path().parts() == [COLUMNS[STAGE_TIME].name]
            && column.logical_type_ref().is_some_and(in_micros)
    });
    match times.and_then(|chunk| chunk.statistics()) {
        // An event with no stage time goes by its receive time.
        Some(Statistics::Int64(times)) if times.null_count_opt() == Some(0) => {
            Some((*times.min_opt()?, *times.max_opt()?))
        }
        _ => None,
    }
}

/// Tests the rows of one row group.
pub struct RowFilter<'a> {
    selectors: &'a Selectors,
    tests: Vec<(Selector, Verdicts)>,
}

impl<'a> RowFilter<'a> {
    pub fn new(selectors: &'a Selectors) -> Self {
        let tests = selectors.of_facts().into_iter();
        Self { selectors, tests: tests.map(|test| (test, Verdicts::default())).collect() }
    }

    /// The columns that its tables must have.
    pub fn columns(&self) -> Vec<usize> {
        let is_needed =
            |column: &usize| self.tests.iter().any(|(test, _)| columns_of(*test).contains(column));
        (0..COLUMNS.len()).filter(is_needed).collect()
    }

    /// `table` has `length` rows.
    pub fn rows_that_may_match(&mut self, table: &Table, length: usize) -> Result<Vec<u32>> {
        let (mut rows, is_damaged) = (Vec::from_iter(0..length as u32), Cell::new(false));
        for (selector, verdicts) in &mut self.tests {
            let cells = columns_of(*selector).iter().map(|&column| &table.columns[column]);
            verdicts.retain(&mut rows, &Vec::from_iter(cells), |row| {
                let facts = TableRow { table, row, is_damaged: &is_damaged };
                // The maps of an event that needed `raw_event` may lack some of its keys.
                let is_unknown =
                    *selector == Selector::Credential && table.string(RAW_EVENT, row).is_some();
                let passes = is_unknown || self.selectors.passes(*selector, &facts);
                (passes, passes || self.selectors.note_miss(*selector, &facts))
            });
        }
        ensure!(!is_damaged.get(), "a string is not UTF-8");
        Ok(rows)
    }
}

struct TableRow<'a> {
    table: &'a Table,
    row: usize,
    is_damaged: &'a Cell<bool>,
}

impl TableRow<'_> {
    fn as_text<'t>(&self, value: Option<&'t [u8]>) -> Option<&'t str> {
        str::from_utf8(value?).inspect_err(|_| self.is_damaged.set(true)).ok()
    }

    /// Tests the value under `key` in a map, or each item if the values are lists.
    fn any_in_map(&self, column: usize, key: &str, mut test: impl FnMut(&str) -> bool) -> bool {
        let Cells::Map(keys, values) = &self.table.columns[column] else { return false };
        let (mut own_keys, mut is_wanted) = (keys.of_row(self.row), false);
        values.of_row(self.row).any(|entry| {
            // Repetition level 2 adds an item to the list of the same key.
            if values.repetitions[entry] < 2 {
                is_wanted = own_keys.next().and_then(|at| keys.value(at)) == Some(key.as_bytes());
            }
            is_wanted && self.as_text(values.value(entry)).is_some_and(&mut test)
        })
    }

    fn any_in_list(&self, column: usize, test: impl FnMut(&str) -> bool) -> bool {
        let Cells::Strings(items) = &self.table.columns[column] else { return false };
        items.of_row(self.row).filter_map(|item| self.as_text(items.value(item))).any(test)
    }
}

impl Facts for TableRow<'_> {
    fn text(&self, text: TextFact) -> Option<Cow<'_, str>> {
        let column = match text {
            TextFact::User => USER,
            TextFact::ImpersonatedUser => IMPERSONATED,
            TextFact::Verb => VERB,
            TextFact::Stage => STAGE,
            TextFact::Group => API_GROUP,
            TextFact::Resource => RESOURCE,
            TextFact::Subresource => SUBRESOURCE,
            TextFact::Namespace => NAMESPACE,
            TextFact::Name => NAME,
            TextFact::AuditId => AUDIT_ID,
        };
        self.as_text(self.table.string(column, self.row)).map(Cow::Borrowed)
    }

    fn any(&self, list: ListFact, test: impl FnMut(&str) -> bool) -> bool {
        match list {
            ListFact::Groups => self.any_in_list(GROUPS, test),
            ListFact::SourceIps => self.any_in_list(SOURCE_IPS, test),
            ListFact::UsedCredentials => self.any_in_map(USER_EXTRA, USED_CREDENTIAL, test),
            ListFact::IssuedCredentials => self.any_in_map(ANNOTATIONS, ISSUED_CREDENTIAL, test),
        }
    }

    fn is_resource_request(&self) -> bool {
        self.table.string(API_GROUP, self.row).is_some()
    }

    fn code(&self) -> Option<i64> {
        self.table.number(CODE, self.row)
    }

    fn time(&self) -> Option<i64> {
        let time = |column| self.table.number(column, self.row);
        time(STAGE_TIME).or_else(|| time(RECEIVED_TIME))
    }

    /// On a create or an update, the column may hold what the caller put in the body.
    fn namespace_is_unknown(&self) -> bool {
        matches!(self.table.string(VERB, self.row), Some(b"create" | b"update"))
    }
}
