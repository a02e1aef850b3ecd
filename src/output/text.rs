//! One aligned line for each event: time, user, verb, object, code, duration and remarks.

use unicode_width::UnicodeWidthStr;

use super::remarks;
use crate::event::{Event, time};
use crate::request::{duration_micros, object};
use crate::select::TextFact;
use crate::untrusted::printable;

/// Where each column starts. Nothing is cut: a long value pushes the next ones along, until the
/// room in a later column takes it up.
const USER: usize = 25;
const VERB: usize = USER + 38;
const OBJECT: usize = VERB + 8;
const CODE: usize = OBJECT + 50;
const DURATION: usize = CODE + 4;
const REMARKS: usize = DURATION + 8;

/// What both text formats show of an event. Each is printable, and `-` if there is no value.
pub struct EventCells {
    pub user: String,
    pub verb: String,
    pub object: String,
    pub code: String,
    pub duration: String,
}

impl EventCells {
    pub fn of(event: &Event) -> Self {
        let text = |fact: TextFact| fact.of(event).filter(|text| !text.is_empty());
        let user = match (text(TextFact::User), text(TextFact::ImpersonatedUser)) {
            (Some(user), Some(other)) => Some(format!("{user} as {other}").into()),
            (user, _) => user,
        };
        let mut object = Vec::new();
        object::write_object(event, &mut object);
        Self {
            user: shown(user),
            verb: shown(text(TextFact::Verb)),
            object: shown(Some(String::from_utf8_lossy(&object))),
            code: shown(event.response_code().map(|code| code.to_string())),
            duration: shown(duration_micros(event).map(duration)),
        }
    }
}

pub fn shown(text: Option<impl AsRef<str>>) -> String {
    match text.as_ref().map(AsRef::as_ref) {
        None | Some("") => "-".to_owned(),
        Some(text) => printable(text).into_owned(),
    }
}

fn duration(micros: i64) -> String {
    let seconds = micros as f64 / 1e6;
    match micros {
        ..1_000_000 => format!("{:.1}ms", seconds * 1e3),
        1_000_000..60_000_000 => format!("{seconds:.2}s"),
        60_000_000..3_600_000_000 => format!("{:.1}m", seconds / 60.0),
        _ => format!("{:.1}h", seconds / 3600.0),
    }
}

/// Appends the event's line, with its newline.
pub fn write_line(out: &mut Vec<u8>, event: &Event) {
    // The width of the line so far, in terminal cells.
    let mut width = 0;
    let mut write_cell = |start: usize, text: &str| {
        let gap = start.saturating_sub(width).max(usize::from(start > 0));
        out.resize(out.len() + gap, b' ');
        out.extend_from_slice(text.as_bytes());
        width += gap + text.width();
    };
    let cells = EventCells::of(event);
    write_cell(0, &shown(event.time().map(|micros| format!("{:.3}", time::timestamp(micros)))));
    write_cell(USER, &cells.user);
    write_cell(VERB, &cells.verb);
    write_cell(OBJECT, &cells.object);
    write_cell(CODE, &cells.code);
    write_cell(DURATION, &format!("{:>7}", cells.duration));
    for remark in remarks::unfinished_stage(event).into_iter().chain(remarks::dry_run(event)) {
        write_cell(REMARKS, &format!("({remark})"));
    }
    if let Some(command) = remarks::exec_command(event) {
        write_cell(REMARKS, &printable(&command));
    }
    out.push(b'\n');
}
