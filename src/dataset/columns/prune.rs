//! Rules out row groups and rows from a few columns, before the rest is read. The selectors still
//! judge every event that is left, so this may let too much through but never too little.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, TimestampMicrosecondType};
use arrow_array::{Array, BooleanArray};
use arrow_buffer::BooleanBuffer;
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::assemble::Table;
use super::schema::{COLUMNS, index_of};
use crate::route::select::{Facts, List, Selectors, Text};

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
const STAGE_TIME: usize = index_of("stage_timestamp");
const RECEIVED_TIME: usize = index_of("request_received_timestamp");

/// The names of the columns that [`rows_that_may_match`] needs.
pub fn selector_columns(selectors: &Selectors) -> Vec<&'static str> {
    let needs: [(bool, &[usize]); 11] = [
        (selectors.user.is_given(), &[USER, IMPERSONATED]),
        (selectors.user_group.is_given(), &[GROUPS]),
        (selectors.verb.is_given(), &[VERB]),
        (selectors.namespace.is_given(), &[API_GROUP, NAMESPACE, VERB]),
        (selectors.resource.is_given(), &[API_GROUP, RESOURCE, SUBRESOURCE]),
        (selectors.name.is_given(), &[API_GROUP, NAME]),
        (selectors.stage.is_given(), &[STAGE]),
        (selectors.code.is_given(), &[CODE]),
        (selectors.source_ip.is_given(), &[SOURCE_IPS]),
        (selectors.audit_id.is_given(), &[AUDIT_ID]),
        (selectors.time.is_some(), &[STAGE_TIME, RECEIVED_TIME]),
    ];
    let needed =
        needs.into_iter().filter(|(is_given, _)| *is_given).flat_map(|(_, columns)| columns);
    needed.map(|&column| COLUMNS[column].name).collect()
}

pub fn group_may_match(group: &RowGroupMetaData, selectors: &Selectors) -> bool {
    let in_micros = |kind: &LogicalType| matches!(kind, LogicalType::Timestamp(time) if time.unit == TimeUnit::MICROS);
    let times = group.columns().iter().find(|chunk| {
        let column = chunk.column_descr();
        column.name() == COLUMNS[STAGE_TIME].name
            && column.logical_type_ref().is_some_and(in_micros)
    });
    match times.and_then(|chunk| chunk.statistics()) {
        // An event with no stage time goes by its receive time.
        Some(Statistics::Int64(times)) if times.null_count_opt() == Some(0) => times
            .min_opt()
            .zip(times.max_opt())
            .is_none_or(|(&min, &max)| selectors.may_match_times(min, max)),
        _ => true,
    }
}

pub fn rows_that_may_match(table: &Table, selectors: &Selectors) -> BooleanArray {
    BooleanBuffer::collect_bool(table.rows, |row| selectors.may_match(&Row { table, row })).into()
}

struct Row<'a> {
    table: &'a Table,
    row: usize,
}

impl Facts for Row<'_> {
    fn text(&self, text: Text) -> Option<Cow<'_, str>> {
        let column = match text {
            Text::User => USER,
            Text::ImpersonatedUser => IMPERSONATED,
            Text::Verb => VERB,
            Text::Stage => STAGE,
            Text::Group => API_GROUP,
            Text::Resource => RESOURCE,
            Text::Subresource => SUBRESOURCE,
            Text::Namespace => NAMESPACE,
            Text::Name => NAME,
            Text::AuditId => AUDIT_ID,
        };
        self.table.text(column, self.row).map(Cow::Borrowed)
    }

    fn any(&self, list: List, test: impl FnMut(&str) -> bool) -> bool {
        let column = if list == List::Groups { GROUPS } else { SOURCE_IPS };
        let Some(lists) = self.table.cell(column, self.row).map(AsArray::as_list::<i32>) else {
            return false;
        };
        let (items, offsets) = (lists.values().as_string::<i32>(), lists.value_offsets());
        let own = offsets[self.row] as usize..offsets[self.row + 1] as usize;
        own.filter(|&item| items.is_valid(item)).map(|item| items.value(item)).any(test)
    }

    fn is_resource_request(&self) -> bool {
        self.table.cell(API_GROUP, self.row).is_some()
    }

    fn code(&self) -> Option<i64> {
        Some(self.table.cell(CODE, self.row)?.as_primitive::<Int32Type>().value(self.row).into())
    }

    fn time(&self) -> Option<i64> {
        let times = self
            .table
            .cell(STAGE_TIME, self.row)
            .or_else(|| self.table.cell(RECEIVED_TIME, self.row))?;
        Some(times.as_primitive::<TimestampMicrosecondType>().value(self.row))
    }

    /// For these verbs the column may hold what the caller put in the body.
    fn namespace_is_unknown(&self) -> bool {
        matches!(self.table.text(VERB, self.row), Some("create" | "update"))
    }
}
