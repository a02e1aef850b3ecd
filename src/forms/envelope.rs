//! A JSON object that is no event, but may hold one.

use std::borrow::Cow;

use super::piece::Piece;
use crate::json::Value;

/// The keys under which envelopes list their records: `EventList`, Event Hubs, the AWS command
/// line, CloudWatch subscriptions, Cloud Logging's API, and the three levels of OTLP.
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

/// Far more than any envelope has.
const MAX_MEMBERS: usize = 512;

pub struct Envelope<'a> {
    pub json: Value<'a>,
    members: Vec<(Cow<'a, [u8]>, Value<'a>)>,
}

pub enum Inside<'a> {
    /// A string or an object, to be unwrapped in turn.
    Payload(Value<'a>, Option<Provider>),
    Piece(Piece<'a>),
    /// JSON that was put together from the envelope's own fields, or why it could not be.
    Converted(Result<Vec<u8>, String>, Option<Provider>),
    Foreign,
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
