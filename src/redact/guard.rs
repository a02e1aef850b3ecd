//! Quick tests that rule credentials out. They may say yes in vain, but never no by mistake.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::sensitive::Sensitive;
use super::{WEBHOOK_PATCH_PREFIX, anywhere, keeps, messages};
use crate::event::{Event, Field, Level};
use crate::json::{Value, value_end};

struct Needles {
    /// The end of both `env` and `Env`.
    env: Finder<'static>,
    secret: Finder<'static>,
    escape: Finder<'static>,
    webhook_patch: Finder<'static>,
}

static NEEDLES: LazyLock<Needles> = LazyLock::new(|| Needles {
    env: Finder::new("nv"),
    secret: Finder::new("Secret"),
    escape: Finder::new(r"\u00"),
    webhook_patch: Finder::new(WEBHOOK_PATCH_PREFIX),
});

/// All that is left of the event at `level`, but for its annotations.
#[inline]
pub fn event(event: &Event, level: Option<Level>) -> bool {
    let request = event.get(Field::RequestObject).filter(|_| keeps(level, Level::Request));
    let response =
        event.get(Field::ResponseObject).filter(|_| keeps(level, Level::RequestResponse));
    let in_bodies = match Sensitive::of(event) {
        Some(Sensitive::OAuthToken) => true,
        Some(_) => request.or(response).is_some(),
        None => {
            request.is_some_and(|request| body(request.raw()))
                || response.is_some_and(|response| body(response.raw()) || failure(event, response))
        }
    };
    in_bodies || event.has_repeated_keys() || detailed_status(event).is_some_and(quotes)
}

pub fn annotations(event: &Event) -> bool {
    event.get(Field::Annotations).is_some_and(|map| {
        NEEDLES.webhook_patch.find(map.raw()).is_some() || has_escaped_letter(map.raw())
    })
}

/// Whether the response may be a Status that quotes something. Servers before 1.24 have the
/// message only there.
pub fn failure(event: &Event, response: Value) -> bool {
    (detailed_status(event).is_some() || response.raw().starts_with(br#"{"kind":"Status""#))
        && quotes(response)
}

#[inline]
fn detailed_status<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    const BARE: &str = r#"{"metadata":{},"code":200}"#;
    event.get(Field::ResponseStatus).filter(|status| status.raw().len() > BARE.len())
}

fn quotes(status: Value) -> bool {
    messages::may_quote(status.raw()) || has_escaped_letter(status.raw())
}

/// Whether [`anywhere::plan`] may find something in this JSON text.
pub fn body(text: &[u8]) -> bool {
    has_suspect_env(text) || names_secret_kind(text) || has_escaped_letter(text)
}

/// No encoder escapes a letter, but a client may, and then no search for a word would find it.
fn has_escaped_letter(text: &[u8]) -> bool {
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
            Value::scanned(&text[at + 4..end]).items().any(anywhere::is_suspect_entry)
        }
        // A label, and the name of a managed field.
        ([.., b'"', b'e'], [b'"', b':', b'"', ..]) | ([.., b'"', b'f', b':', b'e'], _) => false,
        ([.., b'e' | b'E'], [b'"' | b'\'' | b'\\' | b'/' | b':' | b'[', ..]) => true,
        _ => false,
    })
}
