//! One pass over an object that notes where the members with known keys lie.

use super::keys::Keys;
use crate::json::{Member, ObjectScan, SyntaxError, Value, string_end};

/// Offsets into the event's text, which is shorter than 4 GiB. `end` is 0 for an absent member.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Span {
    key: u32,
    start: u32,
    end: u32,
}

/// The members of one object, by the index of their key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Spans<const N: usize> {
    spans: [Span; N],
    /// The object has a key that is none of the known ones.
    pub has_unknown: bool,
    /// A known key occurs twice. The last one is noted, which is the one Go would use.
    pub has_repeat: bool,
}

impl<const N: usize> Spans<N> {
    pub const EMPTY: Self = Self {
        spans: [Span { key: 0, start: 0, end: 0 }; N],
        has_unknown: false,
        has_repeat: false,
    };

    /// Scans the object whose brace is at `at`, and returns its end. `value_end` scans each value.
    #[inline(always)]
    pub fn scan<K: Keys>(
        &mut self,
        text: &[u8],
        at: usize,
        mut value_end: impl FnMut(Option<K>, usize) -> Result<usize, SyntaxError>,
    ) -> Result<usize, SyntaxError> {
        let mut object = ObjectScan::open(text, at);

        // A server's own line is done after this first round.
        K::each_in_order(
            #[inline(always)]
            |known, spelling| {
                let Some(key) = object.take_key(spelling) else { return Ok(()) };
                let start = object.value_start();
                let end = value_end(Some(known), start)?;
                self.spans[known.index()] = Span::new(key, start, end);
                object.value_ended(end)
            },
        )?;

        while let Some(key) = object.next_key()? {
            let name = Value::scanned(&text[key.clone()]).as_bytes();
            let known = name.and_then(|name| K::from_name(&name));
            let start = object.value_start();
            let end = value_end(known, start)?;
            match known {
                Some(known) => {
                    self.has_repeat |= self.spans[known.index()].end != 0;
                    self.spans[known.index()] = Span::new(key.start, start, end);
                }
                None => self.has_unknown = true,
            }
            object.value_ended(end)?;
        }
        Ok(object.end())
    }

    /// The same members, once `bytes` have been put in ahead of them.
    #[inline]
    pub fn shifted(&self, bytes: usize) -> Self {
        let shift = |Span { key, start, end }| {
            let by = if end == 0 { 0 } else { bytes as u32 };
            Span { key: key + by, start: start + by, end: end + by }
        };
        Self { spans: self.spans.map(shift), ..*self }
    }

    /// Takes the first `N` spans, for an object with no key twice and none that is unknown.
    #[inline(always)]
    pub fn of_first(spans: &[Span]) -> Self {
        Self { spans: *spans.first_chunk().expect("there are enough"), ..Self::EMPTY }
    }

    #[inline]
    pub fn copy_member(&mut self, other: &Self, key: impl Keys) {
        self.spans[key.index()] = other.spans[key.index()];
    }

    #[inline]
    pub fn value<'a>(&self, text: &'a [u8], key: impl Keys) -> Option<Value<'a>> {
        let Span { start, end, .. } = self.spans[key.index()];
        (end != 0).then(|| Value::scanned(&text[start as usize..end as usize]))
    }

    pub fn member<'a>(&self, text: &'a [u8], key: impl Keys) -> Option<Member<'a>> {
        let value = self.value(text, key)?;
        let start = self.spans[key.index()].key as usize;
        Some(Member { key: Value::scanned(&text[start..string_end(text, start).ok()?]), value })
    }
}

impl Span {
    #[inline(always)]
    pub fn new(key: usize, start: usize, end: usize) -> Self {
        Self { key: key as u32, start: start as u32, end: end as u32 }
    }
}
