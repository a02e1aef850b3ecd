//! Rows back to events, with the keys in the server's order and the server's escapes.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};

use super::decode::{Cells, Entries, JsonFormat, JsonPrefix, JsonWriter, Table};
use super::schema::{
    API_GROUP, COLUMNS, ColumnOrigin, ColumnShape, HEADER, RAW_EVENT, UNKNOWN_KEYS, index_of,
};
use super::time_text::TimeWriter;
use crate::event::{Event, EventKey, EventLayout, Keys, LayoutSlot, MAX_EVENT_BYTES, RefKey};
use crate::input::formats::{UnreadablePart, is_plain};
use crate::pipeline::{RowAsLine, StoredRows};

const CLUSTER: usize = index_of("cluster");

const DAMAGED_ROW: &str = "the Parquet file is damaged, and this row is left out";

/// A member of an event, or of an object in it.
struct EventMember {
    prefix: JsonPrefix,
    slot: LayoutSlot,
    content: MemberContent,
}

enum MemberContent {
    Column(usize),
    Members(Vec<EventMember>),
}

/// An event's members after its header, in the order they are written.
static MEMBERS: LazyLock<Vec<EventMember>> = LazyLock::new(|| {
    let find = |origin| COLUMNS.iter().position(|column| column.origin == origin);
    let member = |field: EventKey| {
        let inner = |column: usize| match COLUMNS[column].origin {
            ColumnOrigin::Member(own, key) if own == field => Some(EventMember {
                prefix: prefix(key),
                slot: LayoutSlot::within(field, key),
                content: MemberContent::Column(column),
            }),
            _ => None,
        };
        let content = match find(ColumnOrigin::Whole(field)) {
            Some(column) => MemberContent::Column(column),
            None if field == EventKey::ObjectRef => {
                let keys = RefKey::ALL.iter().map(|key| ColumnOrigin::Member(field, key.name()));
                MemberContent::Members(keys.filter_map(find).filter_map(inner).collect())
            }
            None => MemberContent::Members((0..COLUMNS.len()).filter_map(inner).collect()),
        };
        EventMember { prefix: prefix(field.name()), slot: LayoutSlot::of(field), content }
    };
    EventKey::ALL.iter().copied().map(member).collect()
});

fn prefix(key: &str) -> JsonPrefix {
    JsonPrefix::new(&format!(",\"{key}\":"))
}

/// How the values in one leaf of a column are written. Everything gets a comma before it, and the
/// first one of an object or a list is then overwritten with the opening bracket.
pub fn json_format(column: usize, leaf: usize) -> JsonFormat {
    let (origin, shape) = (COLUMNS[column].origin, COLUMNS[column].shape);
    let is_nested = shape.is_nested();
    let prefix = match origin {
        _ if shape == ColumnShape::TextMap && leaf == 1 => JsonPrefix::new(":"),
        _ if is_nested => JsonPrefix::new(","),
        ColumnOrigin::Whole(field) => prefix(field.name()),
        ColumnOrigin::Member(_, key) => prefix(key),
        ColumnOrigin::UnknownKeys | ColumnOrigin::RawEvent | ColumnOrigin::Cluster => {
            JsonPrefix::default()
        }
    };
    JsonFormat {
        prefix,
        is_json: matches!(shape, ColumnShape::Json | ColumnShape::Bytes),
        is_binary: shape == ColumnShape::Bytes,
        writes_null: is_nested,
        omits_empty: matches!(origin, ColumnOrigin::Member(_, API_GROUP)),
        trusts_objects: false,
    }
}

/// Rows that follow each other among the selected ones, and have the same cluster.
pub struct ClusterRows {
    table: Arc<Table>,
    rows: Vec<u32>,
    pub cluster: Option<Arc<str>>,
}

impl fmt::Debug for ClusterRows {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} rows", self.rows.len())
    }
}

impl ClusterRows {
    /// Takes the first of `rows` out, up to where their cluster changes. There must be one.
    pub fn take_from(table: &Arc<Table>, rows: &mut &[u32]) -> Result<Self> {
        let cluster = |row: &u32| table.string(CLUSTER, *row as usize);
        let first = cluster(&rows[0]);
        let own;
        (own, *rows) = rows.split_at(rows.iter().take_while(|row| cluster(row) == first).count());
        let name = first.map(str::from_utf8).transpose().context("a cluster is not UTF-8")?;
        Ok(Self { table: table.clone(), rows: own.into(), cluster: name.map(Into::into) })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }
}

impl StoredRows for ClusterRows {
    fn for_each(&self, take: &mut dyn FnMut(RowAsLine)) {
        let (table, mut line) = (&*self.table, Line::new());
        let steps = plan(&MEMBERS, table);
        for &row in &self.rows {
            let written = line.write_event(table, &steps, row as usize).context(DAMAGED_ROW);
            let is_known = line.is_regular && line.text.len() <= MAX_EVENT_BYTES;
            debug_assert!(
                written.is_err()
                    || !is_known
                    || line.layout.is_that_of(&Event::parse_edited(&line.text))
            );
            take(written.map(|()| (&line.text[..], is_known.then_some(&line.layout))));
        }
    }
}

/// Makes events of a table that has only some of the columns.
pub struct Projection<'t> {
    table: &'t Table,
    /// Most tables have no new value, so this is made for the first row that is shown.
    writer: Option<(Vec<MemberStep<'t>>, Line)>,
}

impl<'t> Projection<'t> {
    pub fn new(table: &'t Table) -> Self {
        Self { table, writer: None }
    }

    /// Shows `look` the event of a row and its cluster. `None` if the row is damaged or irregular.
    pub fn show<T>(
        &mut self,
        row: usize,
        look: &mut dyn FnMut(&Event, Option<&str>) -> T,
    ) -> Option<T> {
        let (steps, line) =
            self.writer.get_or_insert_with(|| (plan(&MEMBERS, self.table), Line::new()));
        line.write_event(self.table, steps, row).ok()?;
        let cluster = self.table.string(CLUSTER, row).map(str::from_utf8).transpose().ok()?;
        let text = &line.text[..line.text.len() - 1];
        let event =
            (line.is_regular && text.len() < MAX_EVENT_BYTES).then(|| line.layout.event(text))?;
        // An earlier release may have stored a code as a string, which reading the event now mends.
        (is_plain(&event) || UnreadablePart::find(&event).next().is_none())
            .then(|| look(&event, cluster))
    }
}

/// A [`EventMember`] that some row of a table has, with its cells.
struct MemberStep<'t> {
    prefix: JsonPrefix,
    slot: LayoutSlot,
    source: MemberCells<'t>,
}

/// The cells of one member. `repr(u8)` gives it a tag of its own, which makes a match quicker.
#[repr(u8)]
enum MemberCells<'t> {
    String(JsonWriter<'t>),
    Time(&'t [Option<i64>]),
    List(JsonWriter<'t>),
    Map(JsonWriter<'t>, JsonWriter<'t>),
    MapOfLists(JsonWriter<'t>, JsonWriter<'t>),
    Object(Vec<MemberStep<'t>>),
}

fn plan<'t>(members: &'static [EventMember], table: &'t Table) -> Vec<MemberStep<'t>> {
    let step = |EventMember { prefix, slot, content }: &'static EventMember| {
        let source = match content {
            MemberContent::Members(inner) => {
                let steps = plan(inner, table);
                (is_user(*slot) || !steps.is_empty()).then_some(MemberCells::Object(steps))?
            }
            MemberContent::Column(column) => {
                match (&table.columns[*column], COLUMNS[*column].shape) {
                    (Cells::Absent, _) => return None,
                    (Cells::Strings(items), ColumnShape::TextList) => {
                        MemberCells::List(items.json_writer())
                    }
                    (Cells::Strings(strings), _) => MemberCells::String(strings.json_writer()),
                    (Cells::Map(keys, lists), ColumnShape::ListMap) => {
                        MemberCells::MapOfLists(keys.json_writer(), lists.json_writer())
                    }
                    (Cells::Map(keys, values), _) => {
                        MemberCells::Map(keys.json_writer(), values.json_writer())
                    }
                    (Cells::Numbers(times), _) => MemberCells::Time(times),
                }
            }
        };
        Some(MemberStep { prefix: *prefix, slot: *slot, source })
    };
    members.iter().filter_map(step).collect()
}

/// An object whose columns are all null is left out, except that every event gets a `user`.
fn is_user(slot: LayoutSlot) -> bool {
    slot == LayoutSlot::of(EventKey::User)
}

/// The buffer in which one event at a time is written.
struct Line {
    text: Vec<u8>,
    layout: EventLayout,
    /// Whether `text` is valid JSON, of which `layout` tells all that a scan would.
    is_regular: bool,
    times: TimeWriter,
}

const UNEVEN_MAP: &str = "the keys and the values of a map do not pair up";

impl Line {
    fn new() -> Self {
        let (mut layout, mut key) = (EventLayout::default(), 1);
        for (field, value) in [(EventKey::Kind, "Event"), (EventKey::ApiVersion, "audit.k8s.io/v1")]
        {
            let start = key + field.name().len() + r#""":"#.len();
            let end = start + value.len() + r#""""#.len();
            layout.set(LayoutSlot::of(field), key, start, end);
            key = end + 1;
        }
        let text = Vec::with_capacity(16 << 10);
        Self { text, layout, is_regular: true, times: TimeWriter::default() }
    }

    /// Every step sets its slot for every row, so the layout keeps nothing of the row before.
    fn write_event(&mut self, table: &Table, steps: &[MemberStep], row: usize) -> Result<()> {
        self.text.clear();
        if let Cells::Strings(raw) = &table.columns[RAW_EVENT]
            && raw.keys[row] != 0
        {
            self.is_regular = false;
            raw.json_writer().write(&mut self.text, row, &mut self.is_regular)?;
            self.text.push(b'\n');
            return Ok(());
        }
        self.is_regular = true;
        self.text.extend_from_slice(HEADER);
        self.write_members(steps, row)?;
        if let Some(object) = table.string(UNKNOWN_KEYS, row) {
            self.write_unknown_keys(object)?;
        }
        self.text.extend_from_slice(b"}\n");
        Ok(())
    }

    /// Returns whether any of them is not null.
    fn write_members(&mut self, steps: &[MemberStep], row: usize) -> Result<bool> {
        let mut has_any = false;
        for step in steps {
            let before = self.text.len();
            match &step.source {
                MemberCells::String(strings) => {
                    // The core group is there, although nothing is written for it.
                    has_any |= strings.keys[row] != 0;
                    strings.write(&mut self.text, row, &mut self.is_regular)?;
                }
                MemberCells::Time(times) => {
                    if let Some(time) = times[row] {
                        step.prefix.write(&mut self.text);
                        self.times.write(&mut self.text, time);
                    }
                }
                MemberCells::List(items) => self.write_list(&step.prefix, items, row)?,
                MemberCells::Map(keys, values) => {
                    self.write_map(&step.prefix, keys, values, row)?
                }
                MemberCells::MapOfLists(keys, lists) => {
                    self.write_map_of_lists(&step.prefix, keys, lists, row)?;
                }
                MemberCells::Object(inner) => {
                    let start = self.open(&step.prefix);
                    if self.write_members(inner, row)? || is_user(step.slot) {
                        self.close(start, *b"{}");
                    } else {
                        self.text.truncate(before);
                    }
                }
            }
            has_any |= self.text.len() > before;
            self.layout.set(step.slot, before + 1, before + step.prefix.length, self.text.len());
        }
        Ok(has_any)
    }

    /// Returns the offset at which the container starts.
    #[inline(always)]
    fn open(&mut self, prefix: &JsonPrefix) -> usize {
        prefix.write(&mut self.text);
        self.text.len()
    }

    /// Puts brackets around the items from `start` on, each of which stands behind a comma.
    #[inline(always)]
    fn close(&mut self, start: usize, [opening, closing]: [u8; 2]) {
        match self.text.get_mut(start) {
            Some(comma) => *comma = opening,
            None => self.text.push(opening),
        }
        self.text.push(closing);
    }

    #[inline(always)]
    fn write_list(&mut self, prefix: &JsonPrefix, items: &JsonWriter, row: usize) -> Result<()> {
        let Some(own) = items_of_row(items.entries, row) else { return Ok(()) };
        let start = self.open(prefix);
        for item in own {
            items.write(&mut self.text, item, &mut self.is_regular)?;
        }
        self.close(start, *b"[]");
        Ok(())
    }

    #[inline(always)]
    fn write_map(
        &mut self,
        prefix: &JsonPrefix,
        keys: &JsonWriter,
        values: &JsonWriter,
        row: usize,
    ) -> Result<()> {
        let Some(own) = items_of_row(keys.entries, row) else { return Ok(()) };
        let (start, own_values) = (self.open(prefix), values.entries.of_row(row));
        ensure!(own_values.len() == own.len().max(1), UNEVEN_MAP);
        for (key, value) in own.zip(own_values) {
            ensure!(keys.keys[key] != 0, UNEVEN_MAP);
            keys.write(&mut self.text, key, &mut self.is_regular)?;
            values.write(&mut self.text, value, &mut self.is_regular)?;
        }
        self.close(start, *b"{}");
        Ok(())
    }

    fn write_map_of_lists(
        &mut self,
        prefix: &JsonPrefix,
        keys: &JsonWriter,
        lists: &JsonWriter,
        row: usize,
    ) -> Result<()> {
        let Some(own) = items_of_row(keys.entries, row) else { return Ok(()) };
        let (start, mut left, is_empty) =
            (self.open(prefix), lists.entries.of_row(row), own.is_empty());
        for key in own {
            ensure!(keys.keys[key] != 0 && !left.is_empty(), UNEVEN_MAP);
            keys.write(&mut self.text, key, &mut self.is_regular)?;
            // Repetition level 2 adds an item to the same list.
            let further = lists.entries.repetitions[left.start + 1..left.end].iter();
            let end = left.start + 1 + further.take_while(|&&level| level == 2).count();
            match items_among(lists.entries, left.start..end, 1) {
                Some(items) => {
                    self.text.push(b':');
                    let list = self.text.len();
                    for item in items {
                        lists.write(&mut self.text, item, &mut self.is_regular)?;
                    }
                    self.close(list, *b"[]");
                }
                None => self.text.extend_from_slice(b":null"),
            }
            left.start = end;
        }
        ensure!(left.len() == usize::from(is_empty), UNEVEN_MAP);
        self.close(start, *b"{}");
        Ok(())
    }

    #[cold]
    fn write_unknown_keys(&mut self, object: &[u8]) -> Result<()> {
        let object = str::from_utf8(object).context("a string is not UTF-8")?.trim();
        let members = object.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if let Some(members) = members.filter(|members| !members.trim().is_empty()) {
            self.is_regular = false;
            self.text.push(b',');
            self.text.extend_from_slice(members.replace('\n', "\t").as_bytes());
        }
        Ok(())
    }
}

/// The entries that are items of a row's list or map. `None` if that is null.
#[inline(always)]
fn items_of_row(entries: &Entries, row: usize) -> Option<Range<usize>> {
    if !entries.is_nested() {
        return (entries.keys[row] != 0).then_some(row..row + 1);
    }
    items_among(entries, entries.of_row(row), 0)
}

/// A container that is null or empty still has one entry.
#[inline(always)]
fn items_among(entries: &Entries, own: Range<usize>, depth: u8) -> Option<Range<usize>> {
    // Each container adds two levels: one for being there, and one for having an item.
    let (level, of_items) = (entries.definitions[own.start], 2 + 2 * depth);
    if level >= of_items { Some(own) } else { (level + 1 == of_items).then_some(0..0) }
}
