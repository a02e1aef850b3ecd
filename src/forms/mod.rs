//! Finds the events in a line that is not simply one.
//!
//! Each wrapper is taken off by a small file of its own, and what is inside goes round again, so
//! they nest in any order. Wrappers are read with the span scanner, and an event comes through
//! with its own bytes, however odd they are.

mod aks;
mod broken;
mod container;
mod envelope;
mod foreign;
mod framing;
mod gke;
mod known_forms;
mod object;
mod otlp;
mod piece;
mod prefix;
mod shipper;
pub mod split;
mod text;
pub mod torn;
mod upgrade;

pub use foreign::has_audit_marks;
pub use framing::whole_records_len;
pub use upgrade::looks_compact;
pub use upgrade::{Upgrader, is_plain};

use crate::event::{Event, Fault, ParseError};
use crate::json::{Cause, Value};
use envelope::{Inside, Provider};
use known_forms::open_envelope;
use piece::{Joiner, Piece};
use prefix::Prefixed;
use split::{Record, Splitter};
use text::{BOM, MAX_WRAPPERS, without_newline};

/// What a line turned out to hold.
pub enum Found<'a> {
    /// An `audit.k8s.io/v1` event with its `kind` and `apiVersion`, on one line.
    Event(&'a Event<'a>),
    /// A record of another program.
    Foreign,
    Broken {
        record: &'a [u8],
        cause: String,
    },
}

#[derive(Default)]
pub struct Unwrapper {
    upgrader: Upgrader,
    joiner: Joiner,
    saw_gke: bool,
}

type Report<'r> = &'r mut dyn FnMut(Found);

/// What is around a text.
#[derive(Clone, Copy, Default)]
struct Around<'a> {
    /// What to keep if the text is rejected: with its wrappers, but without its neighbours.
    record: &'a [u8],
    wrappers: usize,
    /// How many of the wrappers are a container runtime's.
    framings: usize,
    /// The text ends where its writer ended it, not where something may have cut it.
    was_ended: bool,
    /// It is in an envelope that other programs' lines are put in too.
    is_shared: bool,
    provider: Option<Provider>,
}

impl Around<'_> {
    fn deeper(self) -> Self {
        Self { wrappers: self.wrappers + 1, was_ended: false, ..self }
    }

    fn shared(self) -> Self {
        Self { is_shared: true, ..self.deeper() }
    }

    fn reject(self, cause: impl ToString, found: Report) {
        found(Found::Broken { record: self.record, cause: cause.to_string() });
    }
}

impl Unwrapper {
    /// `line` has its newline, unless the input ended without one.
    pub fn line(&mut self, line: &[u8], found: Report) {
        self.parsed_line(line, &Event::parse(line.strip_suffix(b"\n").unwrap_or(line)), found);
    }

    /// As [`Self::line`], for a caller that has already tried the line as an event.
    pub fn parsed_line(&mut self, line: &[u8], parsed: &Result<Event, ParseError>, found: Report) {
        let record = line.strip_suffix(b"\n").unwrap_or(line);
        let around = Around { record, was_ended: record.len() < line.len(), ..Around::default() };
        match parsed {
            Ok(event) if is_plain(event) => found(Found::Event(event)),
            Ok(event) => self.event(event, found),
            Err(ParseError(Fault::NoEvent)) => self.object(record.trim_ascii(), around, found),
            Err(ParseError(Fault::TooLong)) => around.reject(Fault::TooLong, found),
            Err(_) => self.text(record, around, found),
        }
    }

    /// Gives up on a record whose last piece did not come.
    pub fn end_block(&mut self, found: Report) {
        while let Some((text, framings)) = self.joiner.take_unfinished() {
            let around = Around { record: &text, framings: framings + 1, ..Around::default() };
            self.text(&text, around.shared(), found);
        }
    }

    /// Whether any event came from a source that does not record the user's groups.
    pub fn saw_events_without_groups(&self) -> bool {
        self.saw_gke
    }

    fn text(&mut self, whole: &[u8], around: Around, found: Report) {
        if around.wrappers > MAX_WRAPPERS {
            return around
                .reject(format!("more than {MAX_WRAPPERS} wrappers around a record"), found);
        }
        let start = whole.iter().position(|&byte| byte != 0 && !byte.is_ascii_whitespace());
        let text = &whole[start.unwrap_or(whole.len())..];
        // Its end is not trimmed: a piece of a line may end in a space.
        let text = without_newline(text.strip_prefix(BOM).unwrap_or(text));
        match text.first() {
            None => {}
            Some(b'{') => match Event::parse(text) {
                Ok(event) => self.event(&event, found),
                Err(ParseError(Fault::NoEvent)) => self.object(text.trim_ascii(), around, found),
                Err(_) => self.documents(text, around, found),
            },
            // Encoded twice, as by `jq .message` without `-r`.
            Some(b'"') if let Some(inner) = Value::parse(text).ok().and_then(Value::as_bytes) => {
                self.text(&inner, around.deeper(), found);
            }
            _ if prefix::starts_json(text) => self.documents(text, around, found),
            _ => match prefix::strip(text) {
                Some(Prefixed::Json(json)) => self.text(json, around.deeper(), found),
                Some(Prefixed::Piece(piece)) => self.piece(piece, around, found),
                Some(Prefixed::ProgramLog) => program_log(text, around, found),
                None if foreign::continues_program_log(whole) => program_log(text, around, found),
                None if around.is_shared && !foreign::may_be_damaged_event(text) => {
                    found(Found::Foreign);
                }
                None => self.torn(text.trim_ascii(), around, found),
            },
        }
    }

    fn event(&mut self, event: &Event, found: Report) {
        self.upgrader.upgrade(event, |event| found(Found::Event(event)));
    }

    /// `json` is a valid object, and no event.
    fn object(&mut self, json: &[u8], around: Around, found: Report) {
        if split::list_start(json).is_some() {
            return self.documents(json, around, found);
        }
        match open_envelope(Value::scanned(json)) {
            Some(Inside::Payload(payload, provider)) => {
                let around = Around { provider: provider.or(around.provider), ..around.shared() };
                self.text(&payload.as_bytes().unwrap_or(payload.raw().into()), around, found);
            }
            Some(Inside::Piece(piece)) => self.piece(piece, around, found),
            Some(Inside::Converted(Ok(json), provider)) => {
                self.saw_gke |= provider == Some(Provider::Gke);
                self.text(&json, Around { provider, ..around.shared() }, found);
            }
            Some(Inside::Converted(Err(cause), _)) => around.reject(cause, found),
            Some(Inside::Foreign) => found(Found::Foreign),
            Some(Inside::Nothing) => {}
            None if around.is_shared && !has_audit_marks(json) => found(Found::Foreign),
            None => around.reject(Fault::NoEvent, found),
        }
    }

    fn piece(&mut self, piece: Piece, around: Around, found: Report) {
        if let Some(line) = self.joiner.push(piece, around.framings) {
            let around = Around { framings: around.framings + 1, ..around };
            self.text(&line, Around { record: without_newline(&line), ..around.shared() }, found);
        }
    }

    /// Lists, values that are run together, and broken JSON.
    fn documents(&mut self, text: &[u8], around: Around, found: Report) {
        let (mut splitter, mut rest) = (Splitter::default(), text);
        while let Some((taken, record)) = splitter.step(rest, true) {
            rest = &rest[taken..];
            let alone =
                |record| if taken == text.len() { around } else { Around { record, ..around } };
            match record {
                None => {}
                Some(Record::Value { json, .. }) => self.text(json, alone(json).deeper(), found),
                Some(Record::Rest(line)) => {
                    let line = line.trim_ascii_end();
                    let was_ended = around.was_ended && rest.is_empty();
                    self.torn(line, Around { was_ended, ..alone(line) }, found);
                }
                Some(Record::Broken { record, cause }) => alone(record).reject(cause, found),
            }
        }
    }

    fn torn(&mut self, text: &[u8], around: Around, found: Report) {
        if let Some(cause) = shipper::cause_of_cut(text) {
            return around.reject(cause, found);
        }
        let fault = Event::parse(text).err().map_or(Fault::NoEvent, |error| error.0);
        let is_cut = matches!(fault, Fault::Syntax(error) if error.cause == Cause::CutShort);
        if around.provider == Some(Provider::Aks) && (is_cut || !text.ends_with(b"}")) {
            return around.reject(aks::CAUSE_OF_CUT, found);
        }
        let (fragment, records) = torn::recover(text, around.was_ended);
        if records.is_empty() {
            return around.reject(fault, found);
        }
        let cause = format!(
            "the line is torn after byte {}; the whole record behind the tear was recovered",
            fragment.len()
        );
        found(Found::Broken { record: fragment, cause });
        for record in records {
            self.text(record, Around { record, ..around.deeper() }, found);
        }
    }
}

/// Such a line may quote what a caller sent, so an event in it is not taken; nor is it passed over.
fn program_log(text: &[u8], around: Around, found: Report) {
    if text.ends_with(b"}") && has_audit_marks(text) {
        around.reject("an event inside a line of another program", found);
    } else {
        found(Found::Foreign);
    }
}
