//! Finds the end of a broken record. A late end would swallow whole events, and an early one would
//! let an object in the record's body pass for a record.

#[derive(Debug, Clone, Copy)]
pub enum Reach {
    /// The record ends at this offset, with its first line.
    Line(usize),
    /// The record ends at this offset, before or after the end of its first line.
    Item(usize),
}

/// Finds the end of the broken record at the start of `text`, or `None` if more text is needed.
/// `indent` is that of its first line, and the line at the offset `at_least` is always part of it.
pub fn reach(
    text: &[u8],
    ended: bool,
    in_list: bool,
    indent: usize,
    at_least: usize,
) -> Option<Reach> {
    if let Some(end) = balanced_end(text) {
        match text.get(end) {
            None if !ended => return None,
            Some(b',' | b']') if in_list => return Some(Reach::Item(end)),
            Some(b'{') => return Some(Reach::Item(end)),
            _ => {}
        }
    }
    let line_end = |from: usize| match memchr::memchr(b'\n', &text[from..]) {
        Some(newline) => Some(from + newline + 1),
        None => ended.then_some(text.len()),
    };
    let first = line_end(0)?;
    let mut end = line_end(at_least)?;
    if opens_block(&text[..first]) {
        let mut is_indented = false;
        while end < text.len() || !ended {
            let next = line_end(end)?;
            let line = text[end..next].trim_ascii_start();
            let depth = next - end - line.len();
            match line.first() {
                None => {}
                Some(_) if depth > indent => is_indented = true,
                Some(b'}' | b']') if depth == indent && is_indented => {
                    return Some(Reach::Item(end + indent + 1));
                }
                Some(b'"' | b'}' | b']') if !is_indented => {}
                Some(_) => break,
            }
            end = next;
        }
    }
    Some(if end == first { Reach::Line(end) } else { Reach::Item(end) })
}

/// Whether a line is the first of something pretty-printed, and not a whole line that was torn.
fn opens_block(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [b'{' | b'['] | [b'{', b' ', .., b','] | [b'"', .., b'{' | b'['])
}

/// The end of an object whose brackets close on its first line. `None` also if a quote is out of
/// place: brackets in strings would then be counted, and a caller chooses those.
fn balanced_end(text: &[u8]) -> Option<usize> {
    if !text.starts_with(b"{") {
        return None;
    }
    let (mut depth, mut in_string, mut previous) = (0usize, false, b'{');
    let mut bytes = text.iter().enumerate();
    while let Some((at, &byte)) = bytes.next() {
        match byte {
            b'\n' => return None,
            b'\\' if in_string => _ = bytes.next().filter(|&(_, &escaped)| escaped != b'\n')?,
            b'"' if in_string => (in_string, previous) = (false, byte),
            _ if in_string => {}
            b' ' | b'\t' => {}
            _ if previous == b'"' && !b":,}]".contains(&byte) => return None,
            b'"' if b"{[,:".contains(&previous) => in_string = true,
            b'"' | b'\\' => return None,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => (depth, previous) = (depth - 1, byte),
            _ => (depth, previous) = (depth + usize::from(b"{[".contains(&byte)), byte),
        }
    }
    None
}
