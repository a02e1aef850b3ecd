//! Takes one wrapper after another off a line, until its events are left.

use super::envelope::{Inside, Provider};
use super::known_forms::open_envelope;
use super::marks::{has_audit_marks, may_hold_events};
use super::piece::{LinePiece, PieceJoiner};
use super::prefix::{self, Prefixed};
use super::reshaped::restore;
use super::search::{self, EventCandidate, MAX_COPIES};
use super::split::{self, RecordSplitter, SplitRecord};
use super::text::{BOM, MAX_WRAPPERS, without_newline};
use super::upgrade::{Upgrader, is_current, is_plain, with_restored};
use super::{aks, csv_line, foreign, torn};
use crate::event::{Event, EventKey, ParseError, ParseFault};
use crate::json::{Cause, Kind, Value};

const QUOTATION: &str = "an event inside a line of another program";

/// What a line turned out to hold.
pub enum Unwrapped<'a> {
    /// An `audit.k8s.io/v1` event with its `kind` and `apiVersion`, on one line.
    Event(&'a Event<'a>),
    /// A record of another program.
    Foreign,
    /// A record that is to be rejected, and why.
    Broken { record: &'a [u8], cause: String },
}

#[derive(Default)]
pub struct Unwrapper {
    upgrader: Upgrader,
    joiner: PieceJoiner,
    saw_gke: bool,
}

/// The members of one record, by what each holds.
#[derive(Default)]
struct SortedMembers<'a> {
    events: Vec<EventCandidate<'a>>,
    /// The members that hold a broken record, with the causes.
    broken: Vec<(Value<'a>, String)>,
    /// The members that hold several records.
    lists: Vec<(Value<'a>, Vec<HeldRecord>)>,
}

/// An owned [`Unwrapped`], kept until it is known whether it is to be reported.
enum HeldRecord {
    Event(Vec<u8>),
    Broken(Vec<u8>, String),
}

type TakeUnwrapped<'r> = &'r mut dyn FnMut(Unwrapped);

/// What is known of the wrappers around a text.
#[derive(Clone, Copy, Default)]
struct Around<'a> {
    /// What to keep if the text is rejected: with its wrappers, but without its neighbours.
    record: &'a [u8],
    wrappers: usize,
    /// How many of the wrappers are a container runtime's.
    framings: usize,
    /// The text ends where its writer ended it, not where something may have cut it.
    was_ended: bool,
    /// The text is in an envelope that other programs' lines are put in too.
    is_shared: bool,
    provider: Option<Provider>,
}

impl<'a> Around<'a> {
    fn deeper(self) -> Self {
        Self { wrappers: self.wrappers + 1, was_ended: false, ..self }
    }

    fn shared(self) -> Self {
        Self { is_shared: true, ..self.deeper() }
    }

    fn reject(self, cause: impl ToString, found: TakeUnwrapped) {
        found(Unwrapped::Broken { record: self.record, cause: cause.to_string() });
    }
}

impl Unwrapper {
    /// Reports to `found` all that `line` holds. The line has its newline, unless the input ended
    /// without one.
    pub fn line(&mut self, line: &[u8], found: TakeUnwrapped) {
        self.parsed_line(line, &Event::parse(line.strip_suffix(b"\n").unwrap_or(line)), found);
    }

    /// As [`Self::line`], for a caller that has already tried the line as an event.
    pub fn parsed_line(
        &mut self,
        line: &[u8],
        parsed: &Result<Event, ParseError>,
        found: TakeUnwrapped,
    ) {
        let record = line.strip_suffix(b"\n").unwrap_or(line);
        let around = Around { record, was_ended: record.len() < line.len(), ..Around::default() };
        match parsed {
            Ok(event) if is_plain(event) => found(Unwrapped::Event(event)),
            Ok(event) if self.own_line(event.root(), event, around, found) => {}
            Ok(event) if is_current(event) => {
                with_restored(event, |event| found(Unwrapped::Event(event)))
            }
            Ok(event) => self.event(event, found),
            Err(ParseError(ParseFault::NoEvent)) => self.object(record.trim_ascii(), around, found),
            Err(ParseError(ParseFault::TooLong)) => around.reject(ParseFault::TooLong, found),
            Err(_) => self.text(record, around, found),
        }
    }

    /// Gives up on a record whose last piece did not come.
    pub fn end_block(&mut self, found: TakeUnwrapped) {
        while let Some((text, framings)) = self.joiner.take_unfinished() {
            let around = Around { record: &text, framings: framings + 1, ..Around::default() };
            self.text(&text, around.shared(), found);
        }
    }

    /// Whether any event came from a source that does not record the user's groups.
    pub fn saw_events_without_groups(&self) -> bool {
        self.saw_gke
    }

    fn text(&mut self, whole: &[u8], around: Around, found: TakeUnwrapped) {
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
            Some(b'{') if !prefix::starts_with_labels(text) => match Event::parse(text) {
                Ok(event) if self.own_line(event.root(), &event, around, found) => {}
                Ok(event) => self.event(&event, found),
                Err(ParseError(ParseFault::NoEvent)) => {
                    self.object(text.trim_ascii(), around, found)
                }
                Err(_) if let Some(json) = prefix::without_suffix(text) => {
                    self.text(json, around.deeper(), found);
                }
                Err(_) => self.documents(text, around, found),
            },
            // Encoded twice, as by `jq .message` without `-r`.
            Some(b'"') if let Some(inner) = Value::parse(text).ok().and_then(Value::as_bytes) => {
                self.text(&inner, around.deeper(), found);
            }
            Some(b'[') if prefix::starts_json(text) => self.documents(text, around, found),
            _ => match prefix::strip(text) {
                Some(Prefixed::Json(json)) => self.text(json, around.deeper(), found),
                Some(Prefixed::Piece(piece)) => self.piece(piece, around, found),
                Some(Prefixed::ProgramLog) => program_log(text, around, found),
                Some(Prefixed::Quotation) => around.reject(QUOTATION, found),
                Some(Prefixed::Shared(message)) if !foreign::may_be_damaged_event(message) => {
                    found(Unwrapped::Foreign);
                }
                None if csv_line::is_header(text) => found(Unwrapped::Foreign),
                None if let Some(cells) = csv_line::cells(text) => {
                    self.list(Value::scanned(&cells), around.shared(), found);
                }
                None if foreign::continues_program_log(whole) => program_log(text, around, found),
                None if around.is_shared && !foreign::may_be_damaged_event(text) => {
                    found(Unwrapped::Foreign);
                }
                _ => self.torn(text.trim_ascii(), around, found),
            },
        }
    }

    fn event(&mut self, event: &Event, found: TakeUnwrapped) {
        self.upgrader.upgrade(event, |event| found(Unwrapped::Event(event)));
    }

    /// Unwraps `json`, which is a valid object but no event as it stands.
    fn object(&mut self, json: &[u8], around: Around, found: TakeUnwrapped) {
        if split::list_start(json).is_some() {
            return self.documents(json, around, found);
        }
        let object = Value::scanned(json);
        let inside = open_envelope(object);
        if !matches!(inside, Some(Inside::Quotation))
            && let Some(restored) = restore(object)
            && let Ok(event) = Event::parse(&restored.json)
        {
            if !self.own_line(object, &event, around, found) {
                self.event(&event, found);
            }
            return;
        }
        match inside {
            Some(Inside::Payload(payload, provider)) => {
                let around = Around { provider: provider.or(around.provider), ..around };
                self.value(payload, around, found);
            }
            Some(Inside::Several(members)) => self.several(&members, around, found),
            Some(Inside::Table(columns, rows)) => {
                for row in rows.items() {
                    let around = Around { record: row.raw(), ..around.shared() };
                    match columns.name_cells(row) {
                        Some(object) => self.text(&object, around, found),
                        None => around.reject("a row that does not fit its columns", found),
                    }
                }
            }
            Some(Inside::Piece(piece)) => self.piece(piece, around, found),
            Some(Inside::Converted(Ok(json), provider)) => {
                self.saw_gke |= provider == Some(Provider::Gke);
                self.text(&json, Around { provider, ..around.shared() }, found);
            }
            Some(Inside::Converted(Err(cause), _)) => around.reject(cause, found),
            Some(Inside::Quotation) => around.reject(QUOTATION, found),
            Some(Inside::Foreign) => found(Unwrapped::Foreign),
            Some(Inside::Nothing) => {}
            None if around.is_shared && !has_audit_marks(json) => found(Unwrapped::Foreign),
            None => around.reject(ParseFault::NoEvent, found),
        }
    }

    /// Unwraps a member or an item of a record that is no event.
    fn value(&mut self, value: Value, around: Around, found: TakeUnwrapped) {
        match value.kind() {
            Kind::Array if around.wrappers <= MAX_WRAPPERS => {
                self.list(value, around.shared(), found)
            }
            _ => self.text(&value.as_bytes().unwrap_or(value.raw().into()), around.shared(), found),
        }
    }

    fn list(&mut self, list: Value, around: Around, found: TakeUnwrapped) {
        if let Some(object) = search::object_of_pairs(list) {
            return self.text(&object, around, found);
        }
        if search::is_nameless_row(list) {
            let cause = "a row of an event's fields without their names; export it with its header";
            return around.reject(cause, found);
        }
        let is_marked = |item: &Value| may_hold_events(item.raw());
        // A list with plain values among its items is one record's row, and not a list of records.
        let is_row = list
            .items()
            .any(|item| !matches!(item.kind(), Kind::Object | Kind::Array) && !is_marked(&item));
        let marked: Vec<_> = list.items().filter(is_marked).take(MAX_COPIES + 1).collect();
        if is_row && (2..=MAX_COPIES).contains(&marked.len()) {
            return self.several(&marked, around, found);
        }
        for item in list.items() {
            // Times and labels stand beside the lines.
            let is_line =
                |text: &[u8]| prefix::strip(text).is_some() || foreign::may_be_damaged_event(text);
            let is_record =
                !is_row || is_marked(&item) || item.as_bytes().is_some_and(|it| is_line(&it));
            if is_record {
                self.value(item, Around { record: item.raw(), ..around }, found);
            }
        }
    }

    /// Unwraps the members without reporting anything, since any of them may turn out to be a
    /// caller's text from another.
    fn sort_members<'v>(&mut self, members: &[Value<'v>], around: Around) -> SortedMembers<'v> {
        let mut sorted = SortedMembers::default();
        for &member in members {
            let mut held = Vec::new();
            self.value(member, around, &mut |found| match found {
                Unwrapped::Event(event) => held.push(HeldRecord::Event(event.as_bytes().to_vec())),
                Unwrapped::Broken { record, cause } => {
                    held.push(HeldRecord::Broken(record.to_vec(), cause))
                }
                Unwrapped::Foreign => {}
            });
            match held.pop() {
                None => {}
                Some(last) if !held.is_empty() => {
                    held.push(last);
                    sorted.lists.push((member, held));
                }
                Some(HeldRecord::Event(json)) => {
                    sorted.events.push(EventCandidate { member, json })
                }
                Some(HeldRecord::Broken(_, cause)) => sorted.broken.push((member, cause)),
            }
        }
        sorted
    }

    /// Unwraps the members of one record that each have the marks of an event.
    fn several(&mut self, members: &[Value], around: Around, found: TakeUnwrapped) {
        if members.len() > MAX_COPIES {
            return members.iter().for_each(|&member| self.value(member, around, found));
        }
        let SortedMembers { events, mut broken, mut lists } = self.sort_members(members, around);
        let is_quoted = |member| events.iter().any(|it| search::quotes(&it.json, member));
        // Labels may repeat the audit ID, and are no damaged event for that.
        let no_event = ParseFault::NoEvent.to_string();
        broken.retain(|(member, cause)| {
            (events.is_empty() || *cause != no_event) && !is_quoted(*member)
        });
        // With the server's line cut, any other event in the record may be a caller's text.
        let has_cut_line = broken.iter().any(|(member, _)| member.kind() == Kind::String);
        lists.retain(|(member, _)| !has_cut_line && !is_quoted(*member));
        for held in lists.into_iter().flat_map(|(_, held)| held) {
            match held {
                HeldRecord::Event(json) => found(Unwrapped::Event(&Event::parse_edited(&json))),
                HeldRecord::Broken(record, cause) => {
                    found(Unwrapped::Broken { record: &record, cause })
                }
            }
        }
        match broken.into_iter().next() {
            Some((_, cause)) => around.reject(cause, found),
            None => search::without_copies(events)
                .iter()
                .for_each(|json| found(Unwrapped::Event(&Event::parse_edited(json)))),
        }
    }

    /// A shipper that has parsed the line into `event` may have kept the line too, in another
    /// member of `object`. That line is the truth. Returns whether the record has been reported.
    fn own_line(
        &mut self,
        object: Value,
        event: &Event,
        around: Around,
        found: TakeUnwrapped,
    ) -> bool {
        let is_merged = object != event.root() || event.has_unknown_keys();
        // Without an audit ID, nothing shows that a line is this event's own.
        let id = is_merged.then(|| event.get(EventKey::AuditId)?.as_bytes()).flatten();
        let Some(id) = id else { return false };
        let mut members = search::marked_members(object);
        members.truncate(MAX_COPIES);
        members.retain(|&member| !search::quotes(event.root().raw(), member));
        let SortedMembers { events: lines, broken, .. } = self.sort_members(&members, around);
        if let Some(line) = lines.iter().find(|line| line.is_same_event_as(event)) {
            found(Unwrapped::Event(&Event::parse_edited(&line.json)));
            return true;
        }
        let is_own = |line: &Value| {
            line.kind() == Kind::String && memchr::memmem::find(line.raw(), &id).is_some()
        };
        let Some((_, cause)) = broken.iter().find(|(line, _)| is_own(line)) else { return false };
        // The server writes the stage time after the bodies, so keys without it are as cut as the
        // line.
        match restore(object).filter(|_| event.get(EventKey::StageTimestamp).is_some()) {
            Some(whole) => self.event(&Event::parse_edited(&whole.json), found),
            None => around.reject(cause, found),
        }
        true
    }

    fn piece(&mut self, piece: LinePiece, around: Around, found: TakeUnwrapped) {
        if let Some(line) = self.joiner.push(piece, around.framings) {
            let around = Around { framings: around.framings + 1, ..around };
            self.text(&line, Around { record: without_newline(&line), ..around.shared() }, found);
        }
    }

    /// Unwraps lists, values that are run together, and broken JSON.
    fn documents(&mut self, text: &[u8], around: Around, found: TakeUnwrapped) {
        let (mut splitter, mut rest) = (RecordSplitter::default(), text);
        while let Some((taken, record)) = splitter.step(rest, true) {
            rest = &rest[taken..];
            let Some(record) = &record else { continue };
            let part = match record {
                SplitRecord::Value { json: part, .. }
                | SplitRecord::Broken { record: part, .. } => part,
                SplitRecord::Item(json) => &json[..],
                SplitRecord::Rest(line) => line.trim_ascii_end(),
            };
            // A part that has neighbours is rejected without them.
            let around =
                if taken == text.len() { around } else { Around { record: part, ..around } };
            let was_ended = around.was_ended && rest.is_empty();
            match record {
                SplitRecord::Rest(_) => self.torn(part, Around { was_ended, ..around }, found),
                SplitRecord::Broken { cause, .. } => around.reject(cause, found),
                _ => self.text(part, around.deeper(), found),
            }
        }
    }

    fn torn(&mut self, text: &[u8], around: Around, found: TakeUnwrapped) {
        if let Some(cause) = torn::cause_of_cut(text) {
            return around.reject(cause, found);
        }
        let fault = Event::parse(text).err().map_or(ParseFault::NoEvent, |error| error.0);
        let is_cut = matches!(fault, ParseFault::Syntax(error) if error.cause == Cause::CutShort);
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
        found(Unwrapped::Broken { record: fragment, cause });
        for record in records {
            self.text(record, Around { record, ..around.deeper() }, found);
        }
    }
}

/// Skips a line of another program, or rejects it if it seems to hold an event. Such a line may
/// quote what a caller sent, so the event is not taken.
fn program_log(text: &[u8], around: Around, found: TakeUnwrapped) {
    let has_object =
        text.ends_with(b"}") || memchr::memmem::find(text, br#""auditID":""#).is_some();
    if has_object && has_audit_marks(text) {
        around.reject(QUOTATION, found);
    } else {
        found(Unwrapped::Foreign);
    }
}
