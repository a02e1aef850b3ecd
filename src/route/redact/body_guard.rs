//! A quick test that rules out credentials in a body. It may say yes in vain, but never no by mistake.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::rewrite::Rewrite;
use super::{env, names};
use crate::json::{Kind, Member, Value, value_end};

struct Needles {
    /// The end of both `env` and `Env`.
    env: Finder<'static>,
    secret: Finder<'static>,
    escape: Finder<'static>,
}

static NEEDLES: LazyLock<Needles> = LazyLock::new(|| Needles {
    env: Finder::new("nv"),
    secret: Finder::new("Secret"),
    escape: Finder::new(r"\u00"),
});

/// Whether `anywhere::plan` may find something in this JSON text.
pub fn may_hold_credentials(text: &[u8]) -> bool {
    has_suspect_env(text) || names_secret_kind(text) || has_escaped_letter(text)
}

/// No encoder escapes a letter, but a client may, and then no search for a word would find it.
pub fn has_escaped_letter(text: &[u8]) -> bool {
    NEEDLES.escape.find_iter(text).any(|at| matches!(text.get(at + 4), Some(b'4'..=b'7')))
}

fn names_secret_kind(text: &[u8]) -> bool {
    NEEDLES.secret.find_iter(text).any(|at| {
        let is_word = !text[..at].last().is_some_and(u8::is_ascii_alphabetic);
        let is_escaped = text[..at].ends_with(b"u0022");
        (is_word || is_escaped) && matches!(text.get(at + 6), Some(b'"' | b'\\' | b'L'))
    })
}

/// Every Pod has an `env`, so the usual spellings are settled here, without a walk.
fn has_suspect_env(text: &[u8]) -> bool {
    let mut checked = 0;
    NEEDLES.env.find_iter(text).any(|at| match (&text[..at], &text[at + 2..]) {
        // Entries within entries: to check each list again would take quadratic time.
        ([.., b'"', b'e'], [b'"', b':', b'[', ..]) if at < checked => true,
        ([.., b'"', b'e'], [b'"', b':', b'[', ..]) => {
            let Ok(end) = value_end(text, at + 4, 0) else { return true };
            checked = end;
            Value::scanned(&text[at + 4..end]).items().any(is_suspect_entry)
        }
        // This is nearly always a label.
        ([.., b'"', b'e'], [b'"', b':', b'"', ..]) => value_end(text, at + 4, 0)
            .map_or(true, |end| is_suspect_assignment(Value::scanned(&text[at + 4..end]))),
        // This is the name of a managed field.
        ([.., b'"', b'f', b':', b'e'], _) => false,
        ([.., b'e' | b'E'], [b'"' | b'\'' | b'\\' | b'/' | b':' | b'[', ..]) => true,
        _ => false,
    })
}

/// Whether `anywhere::plan` may change this item of an `env` list.
fn is_suspect_entry(entry: Value) -> bool {
    let (mut is_credential, mut has_value) = (false, false);
    for Member { key, value } in entry.members() {
        match key.raw() {
            br#""name""# => is_credential |= names::is_credential(value),
            br#""value""# if !names::holds_credential(value) => has_value = true,
            br#""valueFrom""# => {}
            _ => return true,
        }
    }
    is_credential && has_value || entry.kind() == Kind::Array || is_suspect_assignment(entry)
}

fn is_suspect_assignment(value: Value) -> bool {
    !matches!(env::rewrite_assignment(value), Rewrite::Keep)
}
