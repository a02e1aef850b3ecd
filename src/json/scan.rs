//! The grammar. Each function takes the offset where something starts and returns the offset just
//! past its end.

use std::ops::Range;

use wide::u8x32;

/// The limit on nesting. It is above the 10,000 levels that Go accepts in a request body.
pub const MAX_DEPTH: usize = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at byte {}", at + 1)]
pub struct SyntaxError {
    /// The offset of the fault, counted from 0.
    pub at: usize,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the JSON is cut short")]
    CutShort,
    #[error("expected a value")]
    Value,
    #[error("expected a key in double quotes")]
    Key,
    #[error("expected ':' after a key")]
    Colon,
    #[error("expected ',' or a closing bracket")]
    Separator,
    #[error("malformed number")]
    Number,
    #[error("invalid escape in a string")]
    Escape,
    #[error("control character in a string")]
    Control,
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("text after the end of the JSON value")]
    Trailing,
}

type ScanResult<T = usize> = Result<T, SyntaxError>;

#[cold]
fn error(text: &[u8], at: usize, cause: Cause) -> SyntaxError {
    if at < text.len() {
        SyntaxError { at, cause }
    } else {
        SyntaxError { at: text.len(), cause: Cause::CutShort }
    }
}

/// The byte at `at`, or NUL past the end. NUL is valid nowhere in JSON, so it can stand for that.
#[inline(always)]
pub(super) fn peek(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub fn skip_space(text: &[u8], mut at: usize) -> usize {
    while matches!(peek(text, at), b' ' | b'\t' | b'\n' | b'\r') {
        at += 1;
    }
    at
}

/// The next byte that is no white space, and its offset. Servers write no white space, so the usual
/// case takes one test.
#[inline(always)]
fn token(text: &[u8], at: usize) -> (u8, usize) {
    let byte = peek(text, at);
    if byte > b' ' {
        return (byte, at);
    }
    std::hint::cold_path();
    let at = skip_space(text, at);
    (peek(text, at), at)
}

const LANES: usize = 32;

/// One bit for each quote, backslash or control character: SSE2 on x86-64, NEON on Arm.
#[inline(always)]
fn special_mask(chunk: &[u8; LANES]) -> u32 {
    let bytes = u8x32::from(*chunk);
    // Flipping this bit turns the quote into 0x20, right above the control characters.
    let flipped = bytes ^ u8x32::splat(0x02);
    let quote_or_control = flipped.min(u8x32::splat(0x20)).simd_eq(flipped);
    (quote_or_control | bytes.simd_eq(u8x32::splat(b'\\'))).to_bitmask()
}

/// The offset of the next quote, backslash or control character, or the length of the text.
#[inline(always)]
pub(super) fn find_special(text: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        match special_mask(chunk) {
            0 => at += LANES,
            mask => return at + mask.trailing_zeros() as usize,
        }
    }
    find_special_near_end(text, at)
}

fn find_special_near_end(text: &[u8], at: usize) -> usize {
    let left = text.len().saturating_sub(at);
    match text.last_chunk() {
        Some(chunk) if left > 0 => match special_mask(chunk) >> (LANES - left) {
            0 => text.len(),
            mask => at + mask.trailing_zeros() as usize,
        },
        _ => find_special_bytewise(text, at),
    }
}

pub(super) fn find_special_bytewise(text: &[u8], at: usize) -> usize {
    (at..text.len()).find(|&i| matches!(text[i], b'"' | b'\\' | ..0x20)).unwrap_or(text.len())
}

/// The offset past the string whose opening quote is at `at`.
#[inline(always)]
pub fn string_end(text: &[u8], at: usize) -> ScanResult {
    let special = find_special(text, at + 1);
    if peek(text, special) == b'"' { Ok(special + 1) } else { escaped_string_end(text, special) }
}

#[inline(never)]
fn escaped_string_end(text: &[u8], mut at: usize) -> ScanResult {
    loop {
        let length = match (peek(text, at), peek(text, at + 1)) {
            (b'"', _) => return Ok(at + 1),
            (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
            (b'\\', b'u') => match (at + 2..at + 6).find(|&i| !peek(text, i).is_ascii_hexdigit()) {
                Some(bad) => return Err(error(text, bad, Cause::Escape)),
                None => 6,
            },
            (b'\\', _) => return Err(error(text, at + 1, Cause::Escape)),
            _ => return Err(error(text, at, Cause::Control)),
        };
        at = find_special(text, at + length);
    }
}

fn digits_end(text: &[u8], start: usize) -> ScanResult {
    let mut at = start;
    while peek(text, at).is_ascii_digit() {
        at += 1;
    }
    if at > start { Ok(at) } else { Err(error(text, at, Cause::Number)) }
}

fn number_end(text: &[u8], mut at: usize) -> ScanResult {
    at += usize::from(peek(text, at) == b'-');
    at = if peek(text, at) == b'0' { at + 1 } else { digits_end(text, at)? };
    if peek(text, at) == b'.' {
        at = digits_end(text, at + 1)?;
    }
    if matches!(peek(text, at), b'e' | b'E') {
        let sign = usize::from(matches!(peek(text, at + 1), b'+' | b'-'));
        at = digits_end(text, at + 1 + sign)?;
    }
    Ok(at)
}

#[inline(always)]
fn word_end(text: &[u8], at: usize, word: &[u8]) -> ScanResult {
    let rest = &text[at..];
    if rest.starts_with(word) {
        return Ok(at + word.len());
    }
    Err(error(text, if word.starts_with(rest) { text.len() } else { at }, Cause::Value))
}

fn scalar_end(text: &[u8], at: usize) -> ScanResult {
    match peek(text, at) {
        b'-' | b'0'..=b'9' => number_end(text, at),
        b't' => word_end(text, at, b"true"),
        b'f' => word_end(text, at, b"false"),
        b'n' => word_end(text, at, b"null"),
        _ => Err(error(text, at, Cause::Value)),
    }
}

/// A key with its quotes, and the offset past its colon.
#[inline(always)]
fn key(text: &[u8], at: usize) -> ScanResult<(Range<usize>, usize)> {
    let (byte, start) = token(text, at);
    if byte != b'"' {
        return Err(error(text, start, Cause::Key));
    }
    let end = string_end(text, start)?;
    match token(text, end) {
        (b':', colon) => Ok((start..end, colon + 1)),
        (_, other) => Err(error(text, other, Cause::Colon)),
    }
}

/// The offset past the value that starts at `at`. `depth` is the number of containers around it.
#[inline(always)]
pub fn value_end(text: &[u8], at: usize, depth: usize) -> ScanResult {
    if peek(text, at) == b'"' { string_end(text, at) } else { nested_end(text, at, depth) }
}

/// Scans with a small stack first, so that shallow values do not pay for clearing a large one.
#[inline(never)]
fn nested_end(text: &[u8], at: usize, depth: usize) -> ScanResult {
    let room = MAX_DEPTH.saturating_sub(depth);
    match walk(text, at, &mut [0; 32][..room.min(32)]) {
        Err(SyntaxError { cause: Cause::TooDeep, .. }) => walk_deep(text, at, room),
        shallow => shallow,
    }
}

#[cold]
#[inline(never)]
fn walk_deep(text: &[u8], at: usize, room: usize) -> ScanResult {
    walk(text, at, &mut vec![0; room])
}

/// Walks one value without recursion. `outer` keeps the closing brackets that are still owed.
#[inline(always)]
fn walk(text: &[u8], mut at: usize, outer: &mut [u8]) -> ScanResult {
    let (mut depth, mut closer) = (0, 0);
    loop {
        let (first, start) = token(text, at);
        if first == b'"' {
            at = string_end(text, start)?;
        } else if first == b'{' || first == b'[' {
            let Some(slot) = outer.get_mut(depth) else {
                return Err(error(text, start, Cause::TooDeep));
            };
            let (next, inside) = token(text, start + 1);
            let own_closer = first + 2;
            if next != own_closer {
                (*slot, closer, depth) = (closer, own_closer, depth + 1);
                at = if first == b'{' { key(text, inside)?.1 } else { inside };
                continue;
            }
            at = inside + 1;
        } else {
            at = scalar_end(text, start)?;
        }

        // A value has ended: close containers until a comma announces the next one.
        loop {
            if depth == 0 {
                return Ok(at);
            }
            let (byte, found) = token(text, at);
            at = found + 1;
            if byte == b',' {
                break;
            }
            if byte != closer {
                return Err(error(text, found, Cause::Separator));
            }
            depth -= 1;
            closer = outer[depth];
        }
        if closer == b'}' {
            at = key(text, at)?.1;
        }
    }
}

/// Steps through an object's members, leaving each value to the caller: take a key, scan the value
/// that starts at [`Self::value_start`], and report its end to [`Self::value_ended`].
pub struct ObjectScan<'a> {
    text: &'a [u8],
    at: usize,
    closed: bool,
}

impl<'a> ObjectScan<'a> {
    /// Starts on the object whose opening brace is at `at`.
    #[inline(always)]
    pub fn open(text: &'a [u8], at: usize) -> Self {
        let (byte, at) = token(text, at + 1);
        let closed = byte == b'}';
        Self { text, at: at + usize::from(closed), closed }
    }

    /// Takes the next key if it is spelled exactly `"key":`, and returns where it starts. For a
    /// constant this is a comparison or two, far cheaper than scanning the key and looking it up.
    #[inline(always)]
    pub fn take_key(&mut self, quoted_with_colon: &[u8]) -> Option<usize> {
        let start = self.at;
        let found = !self.closed && self.text.get(start..)?.starts_with(quoted_with_colon);
        found.then(|| {
            self.at += quoted_with_colon.len();
            start
        })
    }

    /// The next key with its quotes, or `None` at the end of the object.
    #[inline(always)]
    pub fn next_key(&mut self) -> ScanResult<Option<Range<usize>>> {
        if self.closed {
            return Ok(None);
        }
        let (key, after) = key(self.text, self.at)?;
        self.at = after;
        Ok(Some(key))
    }

    #[inline(always)]
    pub fn value_start(&self) -> usize {
        token(self.text, self.at).1
    }

    #[inline(always)]
    pub fn value_ended(&mut self, end: usize) -> ScanResult<()> {
        let (byte, at) = token(self.text, end);
        match byte {
            b',' => {}
            b'}' => self.closed = true,
            _ => return Err(error(self.text, at, Cause::Separator)),
        }
        self.at = at + 1;
        Ok(())
    }

    /// The offset past the closing brace, once [`Self::next_key`] has returned `None`.
    #[inline(always)]
    pub fn end(&self) -> usize {
        self.at
    }
}
