//! Rows whose cells are named once, in a header or in a list beside them.

use super::marks::may_hold_events;
use super::object::ObjectWriter;
use crate::json::{Kind, Member, Value};

/// The most columns that are read, which is far more than any table has.
const MAX_COLUMNS: usize = 16_384;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CsvColumns(Vec<String>);

impl CsvColumns {
    /// Reads the columns from a list of names, or of objects that have a `name`.
    pub fn of(list: Value) -> Option<Self> {
        let name = |column: Value| {
            let name = column.get("name").unwrap_or(column).as_str()?;
            // A list of lines, or of objects that hold more than a description, is no header.
            let describes = |it: Member| it.key.is("name") || !may_hold_events(it.value.raw());
            (!name.contains('"') && column.members().all(describes)).then(|| name.into_owned())
        };
        let names: Vec<_> = list.items().take(MAX_COLUMNS).map(name).collect::<Option<_>>()?;
        (!names.is_empty()).then_some(Self(names))
    }

    /// The columns and the rows, if two members of `object` fit together as those.
    pub fn find_table(object: Value<'_>) -> Option<(Self, Value<'_>)> {
        let lists =
            object.members().map(|member| member.value).filter(|it| it.kind() == Kind::Array);
        let lists: Vec<_> = lists.take(16).collect();
        lists.iter().find_map(|&rows| {
            let first = rows.items().next().filter(|row| row.kind() == Kind::Array)?;
            let mut headers = lists.iter().filter_map(|&list| Self::of(list));
            Some((headers.find(|columns| columns.0.len() == first.items().count())?, rows))
        })
    }

    /// The row as an object. `None` if it has another number of cells.
    pub fn name_cells(&self, row: Value) -> Option<Vec<u8>> {
        let (mut object, mut cells) = (ObjectWriter::default(), row.items());
        for name in &self.0 {
            object.json(name, cells.next()?.raw());
        }
        cells.next().is_none().then(|| object.finish())
    }
}
