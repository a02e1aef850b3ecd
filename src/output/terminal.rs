//! The text format, fitted to a terminal.
//!
//! Nothing is cut, as the end of a name may be all that tells it from another. A long value pushes
//! the next ones along if the line has room. Otherwise they go to the next line, and to their own
//! columns. So times and results stay aligned, and a name can be copied whole.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::remarks;
use super::text::{EventCells, shown};
use crate::event::{DryRun, Event, time};
use crate::untrusted::printable;

/// The columns have no room on a narrower terminal, and would drift apart on a wider one.
const MIN_WIDTH: usize = 60;
const MAX_TABLE_WIDTH: usize = 180;

/// From this width on, times have milliseconds.
const WIDTH_FOR_MILLISECONDS: usize = 120;

/// These widths include the space behind the column, except for the last column.
const VERB_WIDTH: usize = 7;
const CODE_WIDTH: usize = 4;
const DURATION_WIDTH: usize = 8;

/// Only an event's first line starts further left, so no text can pass for another event.
const MIN_INDENT: usize = 2;

const PLAIN: &str = "";
const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const MAGENTA: &str = "35";
const CYAN: &str = "36";

/// The layout of the columns for one terminal. All widths and offsets are in terminal cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Terminal {
    width: usize,
    has_colour: bool,
    user_start: usize,
    verb_start: usize,
    code_start: usize,
}

impl Terminal {
    pub fn new(width: usize, has_colour: bool) -> Self {
        let width = width.max(MIN_WIDTH);
        let user_start = if width < WIDTH_FOR_MILLISECONDS { 20 } else { 24 };
        let code_start = width.min(MAX_TABLE_WIDTH) - CODE_WIDTH - DURATION_WIDTH;
        let verb_start = user_start + (code_start - user_start - VERB_WIDTH) * 11 / 25;
        Self { width, has_colour, user_start, verb_start, code_start }
    }

    pub fn write_header(&self, out: &mut Vec<u8>) {
        let mut lines = TerminalLines { out, terminal: self, column: 0 };
        lines.write(0, BOLD, "TIME (UTC)");
        lines.write(self.user_start, BOLD, "USER");
        lines.write(self.verb_start, BOLD, "VERB");
        lines.write(self.verb_start + VERB_WIDTH, BOLD, "OBJECT");
        lines.write(self.code_start, BOLD, "CODE    TOOK");
        lines.end_line();
    }

    pub fn write_event(&self, out: &mut Vec<u8>, event: &Event) {
        let (cells, dry_run) = (EventCells::of(event), remarks::dry_run(event));
        let verb_colour = match &*cells.verb {
            _ if event.dry_run() == DryRun::Yes => PLAIN,
            "delete" | "deletecollection" => RED,
            "create" | "update" | "patch" => YELLOW,
            _ => PLAIN,
        };
        let object_start = self.verb_start + VERB_WIDTH;
        let middle = [
            (self.user_start, CYAN, &*cells.user),
            (self.verb_start, verb_colour, &*cells.verb),
            (object_start, PLAIN, &*cells.object),
        ];

        let mut lines = TerminalLines { out, terminal: self, column: 0 };
        lines.write(0, DIM, &self.time(event));
        let pushed_end =
            middle.iter().fold(0, |end, (start, _, text)| (end + 1).max(*start) + text.width());
        let may_push = pushed_end < self.code_start;
        let mut rest = &middle[..];
        while let [(start, colour, text), later @ ..] = rest
            && (may_push || lines.column < *start && start + text.width() < self.code_start)
        {
            lines.write((lines.column + 1).max(*start), colour, text);
            rest = later;
        }
        // The first remark takes the place of the duration.
        let stage = remarks::unfinished_stage(event);
        let (took_colour, took) = match (stage, dry_run) {
            (None, Some(dry_run)) => (MAGENTA, dry_run),
            _ => (DIM, stage.unwrap_or(&cells.duration)),
        };
        let table_end = self.code_start + CODE_WIDTH + DURATION_WIDTH;
        lines.flow(self.code_start, code_colour(event), &cells.code);
        lines.flow(table_end.saturating_sub(took.width()), took_colour, took);
        if let [earlier @ .., (_, _, object)] = rest {
            // The verb stays before its object, so both move left to make room for a long one.
            let shift = (object_start + object.width()).saturating_sub(self.width);
            for (start, colour, text) in earlier {
                let shift = if *start == self.verb_start { shift } else { 0 };
                lines.flow(start.saturating_sub(shift), colour, text);
            }
            lines.flow(object_start.saturating_sub(shift), PLAIN, object);
        }
        let dry_run = stage.and(dry_run).map(|dry_run| format!("({dry_run})"));
        for remark in dry_run.into_iter().chain(remarks::exec_command(event)) {
            // On a line of its own, a remark cannot be imitated by the end of an object's name.
            lines.end_line();
            lines.flow(object_start, MAGENTA, &printable(&remark));
        }
        lines.end_line();
    }

    fn time(&self, event: &Event) -> String {
        let format = if self.width < WIDTH_FOR_MILLISECONDS { "%F %T" } else { "%F %T%.3f" };
        shown(event.time().map(|micros| time::timestamp(micros).strftime(format).to_string()))
    }
}

fn code_colour(event: &Event) -> &'static str {
    match event.response_code() {
        None => DIM,
        Some(401 | 403 | 500..) => RED,
        Some(400..) => YELLOW,
        Some(_) => GREEN,
    }
}

struct TerminalLines<'a> {
    out: &'a mut Vec<u8>,
    terminal: &'a Terminal,
    column: usize,
}

impl TerminalLines<'_> {
    fn end_line(&mut self) {
        self.out.push(b'\n');
        self.column = 0;
    }

    /// Writes `text` at column `start`. The caller has made sure that it fits there.
    fn write(&mut self, start: usize, colour: &str, text: &str) {
        let gap = start.saturating_sub(self.column);
        self.out.resize(self.out.len() + gap, b' ');
        if self.terminal.has_colour && colour != PLAIN {
            self.out.extend_from_slice(format!("\x1b[{colour}m{text}\x1b[0m").as_bytes());
        } else {
            self.out.extend_from_slice(text.as_bytes());
        }
        self.column += gap + text.width();
    }

    /// Writes at `start`, on a new line if this one has passed it, and further left if the text is
    /// too long for that. Only text that is longer than a line is split.
    fn flow(&mut self, start: usize, colour: &str, mut text: &str) {
        let width = self.terminal.width;
        let start = start.min(width.saturating_sub(text.width())).max(MIN_INDENT);
        while !text.is_empty() {
            if self.column >= start {
                self.end_line();
            }
            let mut end = start;
            let is_past_edge = |character: char| {
                end += character.width().unwrap_or(0);
                end > width
            };
            let (fitting, rest) = text.split_at(text.find(is_past_edge).unwrap_or(text.len()));
            self.write(start, colour, fitting);
            text = rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::json::tests::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn nothing_is_cut_and_no_line_is_too_long(
            width in 60..200usize,
            user in "[α東]{1,90}",
            verb in "β{1,18}",
            name in "γ{1,250}",
            command in "δ{1,120}",
        ) {
            let json = json!({
                "auditID": "1", "verb": verb, "user": {"username": user},
                "requestURI": format!("/?command={command}"),
                "objectRef": {"resource": "pods", "subresource": "exec", "name": name},
                "stageTimestamp": "2026-03-01T12:00:00.002000Z", "stage": "RequestReceived",
            }).to_string();
            let mut out = Vec::new();
            Terminal::new(width, false).write_event(&mut out, &Event::parse(json.as_bytes()).unwrap());
            let text = String::from_utf8(out).unwrap();
            prop_assert!(text.lines().all(|line| line.width() <= width), "{}", text);
            prop_assert!(text.lines().skip(1).all(|line| line.starts_with("  ")), "{}", text);
            let values = String::from_iter(text.chars().filter(|character| !character.is_ascii()));
            prop_assert_eq!(values, [user, verb, name, command].concat());
        }
    }
}
