//! Makes an event acceptable to strict JSON readers, so that no caller can hide behind a body that
//! only kube-apiserver takes. Messages and the manual call this mending.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::json::{self, Edits, Member, ObjectScan, SyntaxError, Value};

/// Before August 2025, Fluent Bit drops a record of over 32 levels and the rest of its request, and
/// answers with success. It adds one level itself, and a protocol's envelope up to two.
const MAX_DEPTH: usize = 29;

/// Jackson refuses numbers of over 1,000 characters. No double needs more than this.
const MAX_NUMBER_BYTES: usize = 400;

#[derive(Default)]
pub struct StrictJsonRewriter {
    /// The members of the objects that are open, the outermost first.
    members: Vec<MemberSpan>,
    hasher: RandomState,
    edits: Edits,
}

/// Where an object's member lies in the event. An event is shorter than 4 GiB, so `u32` is enough.
struct MemberSpan {
    key_hash: u64,
    key_start: u32,
    key_end: u32,
    value_start: u32,
    value_end: u32,
}

impl MemberSpan {
    fn member<'a>(&self, text: &'a [u8]) -> Member<'a> {
        Member {
            key: Value::scanned(&text[self.key_start as usize..self.key_end as usize]),
            value: Value::scanned(&text[self.value_start as usize..self.value_end as usize]),
        }
    }
}

impl StrictJsonRewriter {
    /// Takes valid JSON with no white space around it, and borrows it if nothing has to change.
    ///
    /// Invalid UTF-8 and lone surrogates become U+FFFD. Of a repeated key the last one stays, as in
    /// Go. A number beyond a double, and whatever is nested too deep, becomes a string of its text.
    pub fn rewrite<'a>(&mut self, event: &'a [u8]) -> Cow<'a, [u8]> {
        // Unicode is repaired first, because that can make two keys the same.
        let text = if json::is_unicode(event) {
            Cow::Borrowed(event)
        } else {
            Cow::Owned(json::repair(event).into_bytes())
        };
        let walked = self.value(&text, 0, 0);
        debug_assert_eq!(walked, Ok(text.len()), "the event has been scanned before");
        self.members.clear();
        self.members.shrink_to(1024);
        if self.edits.is_empty() {
            return text;
        }
        let mut mended = Vec::with_capacity(text.len());
        std::mem::take(&mut self.edits).apply(&text, &mut mended);
        Cow::Owned(mended)
    }

    /// Plans the edits of the value that starts at `start`, and returns its end.
    #[inline]
    fn value(&mut self, text: &[u8], start: usize, depth: usize) -> Result<usize, SyntaxError> {
        match text.get(start) {
            Some(b'"') => json::string_end(text, start),
            Some(b'{') if depth < MAX_DEPTH => self.object(text, start, depth + 1),
            Some(b'[') if depth < MAX_DEPTH => self.array(text, start, depth + 1),
            _ => {
                let end = json::value_end(text, start, 0)?;
                let raw = &text[start..end];
                if matches!(raw[0], b'{' | b'[') || is_beyond_a_double(raw) {
                    let mut quoted = Vec::new();
                    json::write_string(&mut quoted, raw);
                    self.edits.replace(Value::scanned(raw), &quoted);
                }
                Ok(end)
            }
        }
    }

    fn array(&mut self, text: &[u8], start: usize, depth: usize) -> Result<usize, SyntaxError> {
        let mut at = json::skip_space(text, start + 1);
        while text.get(at) != Some(&b']') {
            at = json::skip_space(text, self.value(text, at, depth)?);
            if text.get(at) == Some(&b',') {
                at = json::skip_space(text, at + 1);
            }
        }
        Ok(at + 1)
    }

    fn object(&mut self, text: &[u8], start: usize, depth: usize) -> Result<usize, SyntaxError> {
        let first_member = self.members.len();
        let mut object = ObjectScan::open(text, start);
        while let Some(key) = object.next_key()? {
            let value_start = object.value_start();
            let value_end = self.value(text, value_start, depth)?;
            object.value_ended(value_end)?;
            let name = json::unescape(&text[key.start + 1..key.end - 1]);
            self.members.push(MemberSpan {
                key_hash: self.hasher.hash_one(&*name),
                key_start: key.start as u32,
                key_end: key.end as u32,
                value_start: value_start as u32,
                value_end: value_end as u32,
            });
        }
        self.remove_repeats(text, first_member);
        self.members.truncate(first_member);
        Ok(object.end())
    }

    fn remove_repeats(&mut self, text: &[u8], first_member: usize) {
        let members = &mut self.members[first_member..];
        members.sort_unstable_by_key(|span| (span.key_hash, span.key_start));
        for (index, span) in members.iter().enumerate() {
            let same_hash = |later: &&MemberSpan| later.key_hash == span.key_hash;
            let same_key = |later: &MemberSpan| {
                later.member(text).key.as_bytes() == span.member(text).key.as_bytes()
            };
            if members[index + 1..].iter().take_while(same_hash).any(same_key) {
                self.edits.remove(span.member(text));
            }
        }
    }
}

fn is_beyond_a_double(scalar: &[u8]) -> bool {
    let is_short_integer = scalar.len() < 20 && scalar.iter().all(u8::is_ascii_digit);
    if is_short_integer || matches!(scalar[0], b't' | b'f' | b'n') {
        return false;
    }
    let number = str::from_utf8(scalar).ok().and_then(|text| text.parse::<f64>().ok());
    scalar.len() > MAX_NUMBER_BYTES || !number.is_some_and(f64::is_finite)
}
