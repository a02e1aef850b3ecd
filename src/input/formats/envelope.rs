//! A JSON object that is no event, but may hold one.

use std::borrow::Cow;

use super::object::ObjectWriter;
use super::piece::LinePiece;
use super::table::CsvColumns;
use crate::json::Value;

/// The splitter enters a list under one of these keys however small it is, since its items are a
/// log's records, and the positions that `convert` has stored count each of them: `EventList`,
/// Event Hubs, the AWS command line, CloudWatch subscriptions, Cloud Logging's API, and OTLP's
/// three levels.
pub const LIST_KEYS: [&str; 8] = [
    "items",
    "records",
    "events",
    "logEvents",
    "entries",
    "resourceLogs",
    "scopeLogs",
    "logRecords",
];

/// The key that wraps a part of a larger record. It says that the part's neighbours may be other
/// programs' lines.
pub const ITEM_KEY: &str = "audit-proc/item";

/// Wraps a part of a larger record as a record of its own.
pub fn as_item(json: &[u8]) -> Vec<u8> {
    let mut item = ObjectWriter::default();
    item.json(ITEM_KEY, json);
    item.finish()
}

/// The most members that are looked at, which is far more than any envelope has.
const MAX_MEMBERS: usize = 512;

pub struct Envelope<'a> {
    pub json: Value<'a>,
    members: Vec<(Cow<'a, [u8]>, Value<'a>)>,
}

/// What an envelope holds.
pub enum Inside<'a> {
    /// A value that is to be unwrapped in turn.
    Payload(Value<'a>, Option<Provider>),
    /// Members that may each hold an event, or a copy of the same one.
    Several(Vec<Value<'a>>),
    /// The columns of a table, and the list of its rows.
    Table(CsvColumns, Value<'a>),
    /// A record of another program that has the marks of an event, and may be quoting a caller.
    Quotation,
    Piece(LinePiece<'a>),
    /// JSON that was put together from the envelope's own fields, or why it could not be.
    Converted(Result<Vec<u8>, String>, Option<Provider>),
    /// A record of another program, which is skipped.
    Foreign,
    /// An envelope without records, such as an empty list.
    Nothing,
}

/// A provider that does more to an event than wrap it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// Cuts long events.
    Aks,
    /// Leaves out the user's groups.
    Gke,
}

impl<'a> Envelope<'a> {
    pub fn new(json: Value<'a>) -> Self {
        let members = json.members().take(MAX_MEMBERS);
        let members = members.filter_map(|member| Some((member.key.as_bytes()?, member.value)));
        Self { json, members: members.collect() }
    }

    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        let found = self.members.iter().rfind(|(name, _)| **name == *key.as_bytes());
        found.map(|&(_, value)| value)
    }
}
