//! `--grep`. It searches an event as the server spells it, which is also how a dataset gives it
//! back. So the result does not depend on the order, the spaces or the escapes of a shipper.

use std::borrow::Cow;

use regex::bytes::Regex;

use crate::event::{Event, EventKey, Keys, RefKey, UserKey};
use crate::json::{self, Kind, Member, Value};

/// The characters that the server escapes although JSON does not ask for it.
const MARKUP: [(u8, &[u8; 6]); 3] = [(b'&', br"\u0026"), (b'<', br"\u003c"), (b'>', br"\u003e")];

/// The members that a dataset stores as JSON, and so with the escapes that they came with.
const KEPT_AS_JSON: [EventKey; 3] =
    [EventKey::ResponseStatus, EventKey::RequestObject, EventKey::ResponseObject];

#[derive(Debug, Clone)]
pub struct GrepPattern {
    regex: Regex,
    has_markup: bool,
}

impl GrepPattern {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
        Ok(Self { regex, has_markup: pattern.contains(['&', '<', '>']) })
    }

    /// `text` is from [`searched_text`]. A `&`, `<` or `>` in the pattern also finds its escape.
    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        self.regex.is_match(text)
            || self.has_markup && with_plain_markup(text).is_some_and(|it| self.regex.is_match(&it))
    }
}

/// `None` if `text` has no escaped markup.
fn with_plain_markup(text: &[u8]) -> Option<Vec<u8>> {
    let (mut plain, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        let start = at + found;
        at = start + 2;
        if let Some((character, escape)) = MARKUP.iter().find(|it| text[start..].starts_with(it.1))
        {
            plain.extend_from_slice(&text[copied..start]);
            plain.push(*character);
            copied = start + escape.len();
        }
    }
    (copied > 0).then(|| [&plain, &text[copied..]].concat())
}

/// The event as the server would have written it.
#[inline]
pub fn searched_text<'a>(event: &Event<'a>) -> Cow<'a, [u8]> {
    // A dataset keeps an event with a repeated key as it is.
    if is_as_server_writes(event) || event.has_repeated_keys() {
        return event.as_bytes().into();
    }
    let mut text = Vec::with_capacity(event.as_bytes().len());
    write_in_order::<EventKey>(&mut text, event.root(), |out, key, value| match key {
        Some(EventKey::User | EventKey::ImpersonatedUser) => {
            write_in_order::<UserKey>(out, value, |out, _, value| write_respelled(out, value));
        }
        Some(EventKey::ObjectRef) => {
            write_in_order::<RefKey>(out, value, |out, _, value| write_respelled(out, value));
        }
        Some(key) if !KEPT_AS_JSON.contains(&key) => write_respelled(out, value),
        _ if is_spaced(value) => json::write_compact(out, value.raw()),
        _ => out.extend_from_slice(value.raw()),
    });
    text.into()
}

/// A quick test that may fail for an event that needs no change.
#[inline]
fn is_as_server_writes(event: &Event) -> bool {
    let is_in_order = |key, is_packed: &dyn Fn(Value) -> bool| event.get(key).is_none_or(is_packed);
    let text = event.as_bytes();
    let offset = |value: Value| value.raw().as_ptr().addr() - text.as_ptr().addr();
    let kept = || KEPT_AS_JSON.into_iter().filter_map(|key| event.get(key));
    let head = kept().next().map_or(text.len(), offset);
    let tail = kept().next_back().map_or(text.len(), |last| offset(last) + last.raw().len());
    is_packed(text, |key| event.get(key))
        && is_in_order(EventKey::User, &|user| is_packed(user.raw(), |key| event.user(key)))
        && is_in_order(EventKey::ObjectRef, &|it| is_packed(it.raw(), |key| event.object_ref(key)))
        && event.get(EventKey::ImpersonatedUser).is_none()
        && !kept().chain(event.get(EventKey::Annotations)).any(is_spaced)
        && has_usual_escapes(&text[..head])
        && has_usual_escapes(&text[tail..])
}

/// Whether `object` has nothing but the members that `get` finds, in their order and without spaces.
#[inline]
fn is_packed<'a, K: Keys>(object: &[u8], get: impl Fn(K) -> Option<Value<'a>>) -> bool {
    let mut end = object.as_ptr().addr();
    let follow_each_other = K::ALL.iter().all(|&key| {
        let Some(value) = get(key) else { return true };
        let start = end + r#","":"#.len() + key.name().len();
        end = start + value.raw().len();
        start == value.raw().as_ptr().addr()
    });
    follow_each_other && end + 1 == object.as_ptr_range().end.addr()
}

/// A writer that puts no space behind its first key writes none at all.
#[inline]
fn is_spaced(value: Value) -> bool {
    let raw = value.raw();
    let after_colon = memchr::memchr(b':', raw).and_then(|colon| raw.get(colon + 1));
    after_colon == Some(&b' ') || raw.get(1).is_some_and(u8::is_ascii_whitespace)
}

/// Whether all that is escaped, or should be, is a URL's `&` or a quote. The byte 0xe2 starts the
/// line and paragraph separators.
#[inline]
fn has_usual_escapes(text: &[u8]) -> bool {
    let is_usual =
        |at: usize| text[at..].starts_with(br#"\""#) || text[at..].starts_with(MARKUP[0].1);
    memchr::memchr3(b'&', b'<', b'>', text).is_none()
        && memchr::memchr2_iter(b'\\', 0xe2, text).all(is_usual)
}

/// Writes an object's known members in their order, and then the others as they came.
fn write_in_order<K: Keys>(
    out: &mut Vec<u8>,
    object: Value,
    write: impl Fn(&mut Vec<u8>, Option<K>, Value),
) {
    let with_key = |it: Member<'_>| it.key.as_bytes().and_then(|name| K::from_name(&name));
    let mut members = Vec::from_iter(object.members().map(|member| (with_key(member), member)));
    if members.is_empty() {
        return write_respelled(out, object);
    }
    members.sort_by_key(|(key, _)| key.map_or(usize::MAX, K::index));
    for (index, (key, member)) in members.into_iter().enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        write_respelled(out, member.key);
        out.push(b':');
        write(out, key, member.value);
    }
    out.push(b'}');
}

/// Writes `value` without spaces, and with the server's escapes in its strings.
fn write_respelled(out: &mut Vec<u8>, value: Value) {
    let mut rest = value.raw();
    while let Some(&byte) = rest.first() {
        let length = if byte == b'"' { json::string_end(rest, 0).unwrap_or(rest.len()) } else { 1 };
        let (token, after) = rest.split_at(length);
        let string = (byte == b'"' && json::is_unicode(token)).then(|| Value::scanned(token));
        match string.filter(|it| it.kind() == Kind::String).and_then(Value::as_str) {
            Some(text) => json::write_string_as_go(out, &text),
            None if byte.is_ascii_whitespace() => {}
            None => out.extend_from_slice(token),
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_own_events_are_searched_as_they_are_and_mostly_without_a_copy() {
        let (lines, mut copies) =
            (Vec::from_iter(include_str!("../../samples/audit.log").lines()), 0);
        for line in &lines {
            let text = searched_text(&Event::parse(line.as_bytes()).unwrap());
            assert_eq!(String::from_utf8_lossy(&text), *line);
            copies += usize::from(matches!(text, Cow::Owned(_)));
        }
        assert!(copies * 20 < lines.len(), "{copies}");
    }
}
