//! The names that exporters give to an event's fields: `auditID`, `AuditId`, `audit_id`,
//! `user.groups{}`, `objectRef_name` or `StageReceivedTime [UTC]`.

use crate::event::{EventKey, Keys};

/// The names that AKS has for the two times.
const ALIASES: [(&str, EventKey); 2] = [
    ("requestReceivedTime", EventKey::RequestReceivedTimestamp),
    ("stageReceivedTime", EventKey::StageTimestamp),
];

/// Other programs keep a caller's text under these names, or a copy of an event's own fields.
#[rustfmt::skip]
const CALLERS_TEXT: [&str; 12] = [
    "object", "oldObject", "spec", "requestBody", "responseBody", "headers", "http", "url", "uri",
    "query", "usr", "highlight",
];

/// What follows `name` at the start of `key`, whatever its case and its `_` or `-`.
fn strip_name<'k>(mut key: &'k [u8], name: &str) -> Option<&'k [u8]> {
    for (index, letter) in name.bytes().enumerate() {
        if index > 0 && matches!(key.first(), Some(b'_' | b'-')) {
            key = &key[1..];
        }
        key = key.split_first().filter(|(first, _)| first.eq_ignore_ascii_case(&letter))?.1;
    }
    key.first().is_none_or(|next| b"._{[ ".contains(next)).then_some(key)
}

/// The field that `key` starts with, and the rest of the key.
pub fn split_field(key: &[u8]) -> Option<(EventKey, &[u8])> {
    let names = EventKey::ALL.iter().map(|&field| (field.name(), field)).chain(ALIASES);
    let matches = names.filter_map(|(name, field)| Some((field, strip_name(key, name)?)));
    matches.min_by_key(|(_, rest)| rest.len())
}

/// For `a.b.c`, gives `a.b.c`, `b.c` and `c`.
fn suffixes(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    [key].into_iter().chain(memchr::memchr_iter(b'.', key).map(|dot| &key[dot + 1..]))
}

/// Whether a *caller*, a client of the API server, may have chosen the text under this key. No
/// event is ever looked for there, as it could be forged.
pub fn is_caller_text(key: &[u8]) -> bool {
    suffixes(key).any(|key| match split_field(key) {
        Some((EventKey::Kind | EventKey::ApiVersion | EventKey::Level | EventKey::Stage, _)) => {
            false
        }
        Some(_) => true,
        None => CALLERS_TEXT.iter().any(|name| strip_name(key, name).is_some()),
    })
}

/// If `key` names an audit ID: what stands before that name, such as `kubernetes.audit.`.
pub fn prefix_of_audit_id(key: &[u8]) -> Option<&[u8]> {
    let is_audit_id = |name: &&[u8]| strip_name(name, "auditID").is_some_and(<[u8]>::is_empty);
    let prefix = &key[..key.len() - suffixes(key).find(is_audit_id)?.len()];
    (!is_caller_text(prefix)).then_some(prefix)
}
