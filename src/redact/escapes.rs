//! Credentials are sought in decoded text and removed from the text as it was written, so that all
//! other bytes keep their spelling.

use std::borrow::Cow;

use super::ranges::Ranges;

/// Stands for an escaped character outside of ASCII. No rule tells these apart.
const NOT_ASCII: u8 = 0xff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escapes {
    /// The escapes of one JSON string.
    Json,
    /// The escapes of a value in a URL's query.
    Query,
    /// Backslashes and percent signs to any depth, as in JSON within JSON within a URL.
    Nested,
}

impl Escapes {
    /// Decodes each escape to exactly one byte. Anything that is not a valid escape stays as it is.
    pub fn decode(self, written: &[u8]) -> Cow<'_, [u8]> {
        let (mut decoded, mut rest) = (Vec::new(), written);
        while let Some(at) = self.next_escape(rest) {
            let (byte, length) = self.first_byte(&rest[at..]);
            decoded.extend_from_slice(&rest[..at]);
            decoded.push(byte);
            rest = &rest[at + length..];
        }
        if decoded.is_empty() {
            return Cow::Borrowed(written);
        }
        decoded.extend_from_slice(rest);
        Cow::Owned(decoded)
    }

    /// Lets `find` search the decoded text, and returns where its results lie in `written`.
    /// They must be in order, and must not overlap.
    pub fn find(self, written: &[u8], find: impl FnOnce(&[u8]) -> Ranges) -> Ranges {
        self.locate(written, find(&self.decode(written)))
    }

    /// Turns ordered ranges of the decoded text into those of `written`.
    pub fn locate(self, written: &[u8], mut ranges: Ranges) -> Ranges {
        let (mut decoded, mut at) = (0, 0);
        for offset in ranges.iter_mut().flat_map(|range| [&mut range.start, &mut range.end]) {
            while decoded < *offset && at < written.len() {
                at += self.first_byte(&written[at..]).1;
                decoded += 1;
            }
            *offset = at;
        }
        ranges
    }

    fn next_escape(self, written: &[u8]) -> Option<usize> {
        match self {
            Self::Json => memchr::memchr(b'\\', written),
            Self::Query => memchr::memchr2(b'%', b'+', written),
            Self::Nested => memchr::memchr2(b'%', b'\\', written),
        }
    }

    /// The byte that `written` starts with, and the length of its spelling.
    fn first_byte(self, written: &[u8]) -> (u8, usize) {
        let (mut byte, mut length) = (written[0], 1);
        loop {
            let rest = &written[length..];
            let escaped = match (byte, self) {
                (b'\\', Self::Json | Self::Nested) => after_backslash(rest),
                (b'%', Self::Query | Self::Nested) => hex(rest, 2).map(|code| (code as u8, 2)),
                (b'+', Self::Query) => Some((b' ', 0)),
                _ => None,
            };
            let Some((meant, more)) = escaped else { return (byte, length) };
            (byte, length) = (meant, length + more);
            if self != Self::Nested {
                return (byte, length);
            }
        }
    }
}

fn after_backslash(rest: &[u8]) -> Option<(u8, usize)> {
    Some(match *rest.first()? {
        b'n' => (b'\n', 1),
        b'r' => (b'\r', 1),
        b't' => (b'\t', 1),
        b'b' => (0x08, 1),
        b'f' => (0x0c, 1),
        b'u' if let Some(code) = hex(&rest[1..], 4) => {
            (if code < 0x80 { code as u8 } else { NOT_ASCII }, 5)
        }
        itself => (itself, 1),
    })
}

fn hex(text: &[u8], digits: usize) -> Option<u32> {
    let add = |sum: u32, &digit: &u8| Some(sum * 16 + char::from(digit).to_digit(16)?);
    text.get(..digits)?.iter().try_fold(0, add)
}
