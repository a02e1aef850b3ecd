//! Parts JSON documents into records, whatever their layout: pretty-printed, run together, or items
//! of an array or of an envelope's list. A list is entered, not held, so it may be of any size. So
//! is any other record that is large or cut short because of a list somewhere in it.
//!
//! No step depends on how much of the text has arrived, so the records are always the same.

use super::broken::{self, Reach};
use super::envelope::{LIST_KEYS, as_item};
use super::field_names::is_caller_text;
use super::large::{holds_containers, leads_to_list};
use super::marks::may_hold_events;
use super::table::CsvColumns;
use super::text::{BOM, opens_list};
use crate::event::Event;
use crate::json::{Cause, ObjectScan, SyntaxError, Value, skip_space, string_end, value_end};
use crate::sys::plural::counted;

/// How much of a list or an envelope is looked at before it is entered.
const LOOKAHEAD_BYTES: usize = 4 << 20;

const MAX_OPEN: usize = 32;

/// How many bytes failed scans may run over, beyond a multiple of what has been taken.
const WASTE_ALLOWANCE: u64 = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum SplitRecord<'a> {
    /// Valid JSON. With `is_line`, nothing else is on its one line.
    Value { json: &'a [u8], is_line: bool },
    /// A part of a large record, as a record of its own on one line.
    Item(Vec<u8>),
    /// The rest of a line, with its newline if it has one, that is no valid JSON.
    Rest(&'a [u8]),
    /// A record that is no valid JSON, and is shorter or longer than one line.
    Broken { record: &'a [u8], cause: String },
}

/// How many bytes were taken, and the record among them.
pub type SplitStep<'a> = (usize, Option<SplitRecord<'a>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum OpenContainer {
    List,
    /// The object around a list.
    Envelope,
    /// A list within a large record. Its items are given whole, unless they are large themselves.
    LargeList,
    /// The object around such a list.
    LargeEnvelope,
}

impl OpenContainer {
    fn is_list(self) -> bool {
        matches!(self, Self::List | Self::LargeList)
    }
}

#[derive(Debug, Default)]
pub struct RecordSplitter {
    open: Vec<OpenContainer>,
    /// The last list of names in the open envelope, which may be those of its rows.
    columns: Option<CsvColumns>,
    /// The white space that the current line starts with.
    indent: usize,
    past_indent: bool,
    /// The last thing in the open list was its bracket, a comma or something broken.
    expects_item: bool,
    /// Whether an open container has had a reject, which explains why it may never close.
    is_damaged: bool,
    taken: u64,
    wasted: u64,
}

/// Whether the line, given without its newline, may be more or less than one record.
#[inline]
pub fn starts_document(line: &[u8]) -> bool {
    match line.trim_ascii() {
        [b'{', .., b'}'] => false,
        [b'{' | 0, ..] | [b'['] | [b'"', .., b'{' | b'['] => true,
        line @ [b'[', ..] => opens_list(line) != Some(false),
        line => line.starts_with(BOM),
    }
}

/// The offset of the bracket of the list in an envelope, of which `text` may be only the start.
pub fn list_start(text: &[u8]) -> Option<usize> {
    let mut object = ObjectScan::open(text, 0);
    loop {
        let key = Value::scanned(&text[object.next_key().ok()??]);
        let start = object.value_start();
        if holds_list(key, &text[start..]) {
            return Some(start);
        }
        let end = value_end(text, start, 0).ok()?;
        let is_event =
            key.is("auditID") || key.is("kind") && Value::scanned(&text[start..end]).is("Event");
        // What comes before the list is passed over, so it must hold no event.
        if is_event || may_hold_events(&text[start..end]) {
            return None;
        }
        object.value_ended(end).ok()?;
    }
}

fn holds_list(key: Value, value: &[u8]) -> bool {
    value.starts_with(b"[") && LIST_KEYS.iter().any(|name| key.is(name))
}

fn is_cut_short<T>(scanned: &Result<T, SyntaxError>) -> bool {
    matches!(scanned, Err(SyntaxError { cause: Cause::CutShort, .. }))
}

impl RecordSplitter {
    /// Whether a line is about to start, outside any document.
    pub fn is_between_lines(&self) -> bool {
        self.open.is_empty() && !self.past_indent && self.indent == 0
    }

    /// Takes the next thing from `text`, which starts where the last step ended. `None` asks for
    /// more text or, if it has `ended`, says that all is done.
    pub fn step<'a>(&mut self, text: &'a [u8], ended: bool) -> Option<SplitStep<'a>> {
        let Some(&first) = text.first() else {
            return (ended && !self.open.is_empty()).then(|| self.abandon());
        };
        let (taken, record) = match first {
            b' ' | b'\t' | b'\r' | b'\n' => return Some((self.skip_blank(text), None)),
            0 => return Some((text.iter().take_while(|&&byte| byte == 0).count(), None)),
            _ if text.starts_with(BOM) => return Some((BOM.len(), None)),
            _ if !ended && BOM.starts_with(text) => return None,
            _ => self.token(first, text, ended)?,
        };
        self.pass(&text[..taken]);
        Some((taken, record))
    }

    /// Goes on behind a record that the caller has refused.
    pub fn resume_after_refusal(&mut self) {
        self.note_damage();
        self.is_damaged = !self.open.is_empty();
        self.past_indent = true;
    }

    /// Skips white space, but stops behind a newline, where the caller may take over.
    fn skip_blank(&mut self, text: &[u8]) -> usize {
        let blank = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count();
        if text.get(blank) == Some(&b'\n') {
            (self.indent, self.past_indent) = (0, false);
            return blank + 1;
        }
        self.indent += if self.past_indent { 0 } else { blank };
        blank
    }

    fn pass(&mut self, taken: &[u8]) {
        self.taken += taken.len() as u64;
        self.is_damaged &= !self.open.is_empty();
        match taken.last() {
            Some(b'\n') => (self.indent, self.past_indent) = (0, false),
            Some(_) => self.past_indent = true,
            None => {}
        }
    }

    fn token<'a>(&mut self, first: u8, text: &'a [u8], ended: bool) -> Option<SplitStep<'a>> {
        let has_room = self.open.len() < MAX_OPEN;
        let starts_line = !self.past_indent && self.indent == 0;
        let innermost = self.open.last().copied();
        let in_envelope = innermost.is_some_and(|open| !open.is_list());
        match (innermost, first) {
            (Some(_), b']' | b'}') if in_envelope == (first == b'}') => {
                self.open.pop();
                self.columns.take_if(|_| in_envelope);
                self.expects_item = false;
                Some((1, None))
            }
            (Some(_), b',') => {
                self.expects_item = true;
                Some((1, None))
            }
            (_, b'"') if in_envelope => self.member(text, ended),
            _ if in_envelope => Some(self.abandon()),
            (Some(_), _) if starts_line && !self.expects_item => Some(self.abandon()),
            (Some(OpenContainer::LargeList), _) => self.item(text, ended),
            (_, b'{') if has_room => self.container(text, ended),
            (_, b'[') if has_room => match opens_list(text) {
                None if !ended => None,
                Some(false) => self.value(text, value_end(text, 0, 0), ended),
                _ => self.container(text, ended),
            },
            _ => self.value(text, value_end(text, 0, 0), ended),
        }
    }

    /// Goes past the opening bracket or brace at this offset.
    fn enter<'a>(&mut self, container: OpenContainer, bracket: usize) -> SplitStep<'a> {
        self.open.push(container);
        self.expects_item = true;
        (bracket + 1, None)
    }

    fn abandon<'a>(&mut self) -> SplitStep<'a> {
        self.open.clear();
        self.columns = None;
        let cause = "the list is cut short; the items before the cut were read".into();
        let is_explained = std::mem::take(&mut self.is_damaged);
        (0, (!is_explained).then_some(SplitRecord::Broken { record: b"", cause }))
    }

    /// Enters a list, or an object that has one and is no event.
    fn container<'a>(&mut self, text: &'a [u8], ended: bool) -> Option<SplitStep<'a>> {
        let head = &text[..text.len().min(LOOKAHEAD_BYTES)];
        let mut scanned = value_end(head, 0, 0);
        let is_unfinished = is_cut_short(&scanned) && head.len() < LOOKAHEAD_BYTES;
        if (is_unfinished || scanned == Ok(text.len())) && !ended {
            return None;
        }
        let is_array = text.starts_with(b"[");
        let is_one_record = |end| {
            let is_in_body = matches!(text.get(end), Some(b',' | b']' | b'}'));
            is_in_body && self.open.is_empty() || Event::parse(&text[..end]).is_ok()
        };
        if let Some(bracket) = if is_array { Some(0) } else { list_start(head) }
            && !scanned.is_ok_and(is_one_record)
        {
            self.open.extend((!is_array).then_some(OpenContainer::Envelope));
            return Some(self.enter(OpenContainer::List, bracket));
        }
        if is_cut_short(&scanned) && leads_to_list(head) {
            return Some(self.enter_large(text, 0));
        }
        if is_cut_short(&scanned) && head.len() < text.len() {
            scanned = value_end(text, 0, 0);
        }
        self.value(text, scanned, ended)
    }

    fn enter_large<'a>(&mut self, text: &[u8], start: usize) -> SplitStep<'a> {
        match text[start] {
            b'[' => self.enter(OpenContainer::LargeList, start),
            _ => self.enter(OpenContainer::LargeEnvelope, start),
        }
    }

    /// Whether the value at the start of `text` is to be entered. `None` if more text is needed.
    fn is_large(&self, text: &[u8], ended: bool) -> Option<bool> {
        let head = &text[..text.len().min(LOOKAHEAD_BYTES)];
        if !is_cut_short(&value_end(head, 0, 0)) {
            return Some(false);
        }
        (ended || head.len() == LOOKAHEAD_BYTES)
            .then(|| self.open.len() < MAX_OPEN && leads_to_list(head))
    }

    fn item<'a>(&mut self, text: &'a [u8], ended: bool) -> Option<SplitStep<'a>> {
        let is_row = text[0] == b'[' && (self.columns.is_some() || !holds_containers(text));
        if !is_row && self.is_large(text, ended)? {
            return Some(self.enter_large(text, 0));
        }
        Some(match self.value(text, value_end(text, 0, 0), ended)? {
            (taken, Some(SplitRecord::Value { json, .. })) => {
                let row = self.columns.as_ref().and_then(|it| it.name_cells(Value::scanned(json)));
                (taken, Some(SplitRecord::Item(as_item(row.as_deref().unwrap_or(json)))))
            }
            other => other,
        })
    }

    /// Takes one member of an envelope that has been entered.
    fn member<'a>(&mut self, text: &'a [u8], ended: bool) -> Option<SplitStep<'a>> {
        let key_and_start = string_end(text, 0).and_then(|key_end| {
            let colon = skip_space(text, key_end);
            if text.get(colon).is_some_and(|&byte| byte != b':') {
                return Err(SyntaxError { at: colon, cause: Cause::Colon });
            }
            Ok((Value::scanned(&text[..key_end]), skip_space(text, colon + 1).min(text.len())))
        });
        let (key, start) = match key_and_start {
            Ok(found) => found,
            Err(error) => return self.broken(text, error, ended),
        };
        if self.open.last() == Some(&OpenContainer::Envelope) && holds_list(key, &text[start..]) {
            return Some(self.enter(OpenContainer::List, start));
        }
        let may_be_searched = !is_caller_text(&key.as_bytes().unwrap_or_default());
        if may_be_searched && self.is_large(&text[start..], ended)? {
            return Some(self.enter_large(text, start));
        }
        let end = match value_end(text, start, 0) {
            Ok(end) if end < text.len() || ended => end,
            Ok(_) => return None,
            Err(error) => return self.broken(text, error, ended),
        };
        let value = Value::scanned(&text[start..end]);
        if let Some(columns) = CsvColumns::of(value) {
            self.columns = Some(columns);
            return Some((end, None));
        }
        if self.columns.is_some()
            && value.items().next().is_some_and(|row| row.raw().starts_with(b"["))
        {
            return Some(self.enter_large(text, start));
        }
        let has_events = may_be_searched && may_hold_events(value.raw());
        Some((end, has_events.then(|| SplitRecord::Item(as_item(value.raw())))))
    }

    /// Takes a scanned value, and checks what follows it too. A line that lost its start may begin
    /// with a body that looks like an event, and then a comma or a bracket gives that away.
    fn value<'a>(
        &mut self,
        text: &'a [u8],
        scanned: Result<usize, SyntaxError>,
        ended: bool,
    ) -> Option<SplitStep<'a>> {
        let end = match scanned {
            Ok(end) => end,
            Err(error) => return self.broken(text, error, ended),
        };
        let past_blank =
            |at: usize| at + text[at..].iter().take_while(|byte| b" \t\r".contains(byte)).count();
        let mut next = past_blank(end);
        let mut taken = end;
        if self.open.is_empty() && text.get(next) == Some(&b',') {
            (taken, next) = (next + 1, past_blank(next + 1));
        }
        let ends_line = match text.get(next) {
            None if !ended => return None,
            None | Some(b'\n') => true,
            Some(b',' | b']') if !self.open.is_empty() => false,
            Some(b'[') if !ended && opens_list(&text[next..]).is_none() => return None,
            Some(&first @ (b'{' | b'[' | 0 | 0xef))
                if taken == end
                    && text[0] == b'{'
                    && (first != b'[' || opens_list(&text[next..]) != Some(false)) =>
            {
                false
            }
            Some(_) => {
                return self.broken(text, SyntaxError { at: next, cause: Cause::Trailing }, ended);
            }
        };
        let json = &text[..end];
        let is_line = ends_line
            && self.open.is_empty()
            && !self.past_indent
            && memchr::memchr(b'\n', json).is_none();
        self.expects_item = false;
        Some((taken, Some(SplitRecord::Value { json, is_line })))
    }

    fn broken<'a>(
        &mut self,
        text: &'a [u8],
        error: SyntaxError,
        ended: bool,
    ) -> Option<SplitStep<'a>> {
        if error.cause == Cause::CutShort && !ended {
            return None;
        }
        // What the failed scan ran over is scanned again, which input could be built to repeat.
        let is_wasteful = self.wasted > WASTE_ALLOWANCE + 8 * self.taken;
        let at_least = if is_wasteful { error.at } else { 0 };
        let in_list = self.open.last().is_some_and(|open| open.is_list());
        let reach = broken::reach(text, ended, in_list, self.indent, at_least)?;
        let (Reach::Line(end) | Reach::Item(end)) = reach;
        self.wasted += error.at.saturating_sub(end) as u64;
        self.note_damage();
        let record = match reach {
            Reach::Line(_) => SplitRecord::Rest(&text[..end]),
            Reach::Item(_) => SplitRecord::Broken {
                record: text[..end].trim_ascii_end(),
                cause: describe(text, error),
            },
        };
        Some((end, Some(record)))
    }

    fn note_damage(&mut self) {
        (self.is_damaged, self.expects_item) = (true, true);
    }
}

fn describe(text: &[u8], error: SyntaxError) -> String {
    match memchr::memchr_iter(b'\n', &text[..error.at]).count() {
        0 => error.to_string(),
        lines => format!("{}, {} into this record", error.cause, counted(lines, "line")),
    }
}
