//! The columns, and the part of an event that each one holds.

use std::sync::LazyLock;

use crate::event::{EventKey, Keys, RefKey, UserKey};
use crate::field::Parts;
use crate::json::Value;

pub const FORMAT_KEY: &str = "audit-proc.format";
pub const FORMAT: &str = "1";

/// How every event starts that the ordinary columns hold. No column has it.
pub const HEADER: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#;

/// What a column is made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnOrigin {
    Whole(EventKey),
    Member(EventKey, &'static str),
    /// The top-level keys that are no [`EventKey`], as one object.
    UnknownKeys,
    /// The whole event, if the other columns cannot give it back.
    RawEvent,
    Cluster,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnShape {
    Text,
    TextList,
    TextMap,
    ListMap,
    Json,
    Int,
    Time,
    Bytes,
}

impl ColumnShape {
    /// How many of Parquet's leaf columns it takes. A map has one for its keys and one for its
    /// values.
    pub fn leaf_count(self) -> usize {
        if matches!(self, Self::TextMap | Self::ListMap) { 2 } else { 1 }
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::TextList | Self::TextMap | Self::ListMap)
    }
}

/// Where an entry stands in its row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Levels {
    /// The depth of the list or map to which it adds an item, or 0 if it starts a row.
    pub repetition: u8,
    /// How many of the optional and repeated things on its path are there.
    pub definition: u8,
}

impl Levels {
    pub fn deeper(self, by: u8) -> Self {
        Self { definition: self.definition + by, ..self }
    }

    /// The levels of item `index` of a list or a map that is `depth` deep.
    pub fn of_item(self, index: usize, depth: u8) -> Self {
        Self { repetition: if index == 0 { self.repetition } else { depth }, ..self.deeper(2) }
    }
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub origin: ColumnOrigin,
    pub shape: ColumnShape,
}

const fn whole(name: &'static str, field: EventKey, shape: ColumnShape) -> Column {
    Column { name, origin: ColumnOrigin::Whole(field), shape }
}

const fn member(
    name: &'static str,
    field: EventKey,
    key: &'static str,
    shape: ColumnShape,
) -> Column {
    Column { name, origin: ColumnOrigin::Member(field, key), shape }
}

/// The columns in file order. Those that come from the same key of an event stand together.
pub static COLUMNS: [Column; 34] = {
    use ColumnShape::*;
    use EventKey::*;
    [
        whole("audit_id", AuditId, Text),
        whole("stage", Stage, Text),
        whole("level", Level, Text),
        whole("verb", Verb, Text),
        whole("request_uri", RequestUri, Text),
        whole("user_agent", UserAgent, Text),
        whole("request_received_timestamp", RequestReceivedTimestamp, Time),
        whole("stage_timestamp", StageTimestamp, Time),
        member("user_name", User, "username", Text),
        member("user_uid", User, "uid", Text),
        member("user_groups", User, "groups", TextList),
        member("user_extra", User, "extra", ListMap),
        member("impersonated_user_name", ImpersonatedUser, "username", Text),
        member("impersonated_user_uid", ImpersonatedUser, "uid", Text),
        member("impersonated_user_groups", ImpersonatedUser, "groups", TextList),
        member("impersonated_user_extra", ImpersonatedUser, "extra", ListMap),
        member("impersonation_constraint", AuthenticationMetadata, "impersonationConstraint", Text),
        whole("source_ips", SourceIps, TextList),
        member("api_group", ObjectRef, API_GROUP, Text),
        member("api_version", ObjectRef, "apiVersion", Text),
        member("resource", ObjectRef, "resource", Text),
        member("subresource", ObjectRef, "subresource", Text),
        member("namespace", ObjectRef, "namespace", Text),
        member("name", ObjectRef, "name", Text),
        member("object_uid", ObjectRef, "uid", Text),
        member("resource_version", ObjectRef, "resourceVersion", Text),
        member("response_code", ResponseStatus, "code", Int),
        whole("response_status", ResponseStatus, Json),
        whole("request_object", RequestObject, Json),
        whole("response_object", ResponseObject, Json),
        whole("annotations", Annotations, TextMap),
        Column { name: "extra_fields", origin: ColumnOrigin::UnknownKeys, shape: Json },
        Column { name: "raw_event", origin: ColumnOrigin::RawEvent, shape: Bytes },
        Column { name: "cluster", origin: ColumnOrigin::Cluster, shape: Text },
    ]
};

pub const AUDIT_ID: usize = index_of("audit_id");
pub const RECEIVED_TIME: usize = index_of("request_received_timestamp");
pub const STAGE_TIME: usize = index_of("stage_timestamp");
pub const CODE: usize = index_of("response_code");
pub const STATUS: usize = index_of("response_status");
pub const UNKNOWN_KEYS: usize = index_of("extra_fields");
pub const RAW_EVENT: usize = index_of("raw_event");

/// The server leaves this key out for the core group, which the column holds as `""`.
pub const API_GROUP: &str = "apiGroup";

impl Column {
    pub fn field(&self) -> Option<EventKey> {
        match self.origin {
            ColumnOrigin::Whole(field) | ColumnOrigin::Member(field, _) => Some(field),
            _ => None,
        }
    }

    /// The parts of a regular event for which this column must be read.
    pub fn parts(&self) -> Parts {
        use ColumnOrigin::{Cluster, Member, RawEvent, UnknownKeys, Whole};
        use EventKey::{ImpersonatedUser, ObjectRef, ResponseStatus, User};
        match self.origin {
            Whole(key) if self.shape == ColumnShape::Time => Parts::of(key).and(Parts::MINUTE),
            Whole(EventKey::RequestUri) => Parts::URI.and(Parts::URI_OF_WRITES),
            Member(ObjectRef, key) => {
                RefKey::from_name(key.as_bytes()).map(Parts::object_ref).unwrap_or_default()
            }
            Member(User, key) => {
                UserKey::from_name(key.as_bytes()).map(Parts::user).unwrap_or_default()
            }
            Member(ImpersonatedUser, "username") => Parts::IMPERSONATED_NAME,
            Member(ResponseStatus, _) => Parts::CODE,
            UnknownKeys | RawEvent => Parts::NONE,
            Whole(key) | Member(key, _) => Parts::of(key).without(Parts::IMPERSONATED_NAME),
            Cluster => Parts::CLUSTER,
        }
    }

    /// Whether few values fill most rows. The others are stored without a dictionary.
    pub fn repeats(&self) -> bool {
        self.field().map_or(self.origin == ColumnOrigin::Cluster, repeats)
    }
}

pub fn repeats(field: EventKey) -> bool {
    !matches!(field, EventKey::AuditId | EventKey::RequestObject | EventKey::ResponseObject)
}

/// The index of a column. It is meant for constants, where a name that no column has fails the
/// build.
pub const fn index_of(name: &str) -> usize {
    let mut index = 0;
    while !COLUMNS[index].name.eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}

/// The columns that come from one field.
pub fn columns_of(field: EventKey) -> &'static [Column] {
    static BY_FIELD: LazyLock<[&[Column]; EventKey::ALL.len()]> = LazyLock::new(|| {
        let mut by_field = [&COLUMNS[..0]; EventKey::ALL.len()];
        for columns in column_groups() {
            if let Some(field) = columns[0].field() {
                by_field[field.index()] = columns;
            }
        }
        by_field
    });
    BY_FIELD[field.index()]
}

/// All columns, in file order, grouped by the value they are made from.
pub fn column_groups() -> impl Iterator<Item = &'static [Column]> {
    COLUMNS.chunk_by(|a, b| a.field().is_some() && a.field() == b.field())
}

/// Which of one field's columns holds the member with this key.
pub fn column_for(key: Value, columns: &[Column]) -> Option<usize> {
    let key = key.as_bytes()?;
    columns.iter().position(
        |column| matches!(column.origin, ColumnOrigin::Member(_, own) if *own.as_bytes() == *key),
    )
}
