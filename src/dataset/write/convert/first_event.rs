//! An input is known by the audit ID and stage of its first event. A banner or any other line
//! before that says nothing about it, since many logs can share one.
//!
//! Datasets store this identity, so it must not change when a later release unwraps an export
//! differently. That is why it holds no other bytes of the event, and why a record that cannot be
//! read today counts as an event if it has both fields.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::prefix::lines;
use crate::dataset::converted::hash;
use crate::event::EventKey;
use crate::input::formats::{Unwrapped, Unwrapper};

pub struct FirstEvent {
    /// A hash of its audit ID and stage.
    pub id: String,
    /// Where its first line starts.
    pub offset: usize,
}

impl FirstEvent {
    /// The first event in a block's bytes.
    pub fn find(bytes: &[u8]) -> Option<Self> {
        let mut unwrapper = Unwrapper::default();
        let mut id = None;
        let (mut offset, mut end) = (0, 0);
        for line in lines(bytes) {
            // Nothing is found in a piece of a record until its last piece comes.
            let mut ends_a_record = false;
            unwrapper.line(line, &mut |found| {
                ends_a_record = true;
                id = id.take().or_else(|| identity(found));
            });
            if let Some(id) = id {
                return Some(Self { id, offset });
            }
            end += line.len();
            if ends_a_record {
                offset = end;
            }
        }
        unwrapper.end_block(&mut |found| id = id.take().or_else(|| identity(found)));
        id.map(|id| Self { id, offset })
    }
}

fn identity(found: Unwrapped) -> Option<String> {
    match found {
        Unwrapped::Event(event) => Some(match event.text(EventKey::AuditId) {
            Some(audit_id) => hash(&[&audit_id, &event.text(EventKey::Stage).unwrap_or_default()]),
            None => hash(&[event.as_bytes()]),
        }),
        Unwrapped::Broken { record, .. } => {
            static STAGE: LazyLock<Regex> = LazyLock::new(|| string_member("stage"));
            Some(hash(&[audit_id_in(record)?, &STAGE.captures(record)?[1]]))
        }
        Unwrapped::Foreign => None,
    }
}

/// The first whole audit ID in text that may be cut short.
pub fn audit_id_in(text: &[u8]) -> Option<&[u8]> {
    static AUDIT_ID: LazyLock<Regex> = LazyLock::new(|| string_member("auditID"));
    Some(AUDIT_ID.captures(text)?.get(1)?.as_bytes())
}

/// Captures the value of `key`, at any depth of escaping.
fn string_member(key: &str) -> Regex {
    Regex::new(&format!(r#"(?-u)"{key}\\*" ?: ?\\*"([^"\\]+)\\*""#)).expect("it is valid")
}
