//! One aligned line for each event: time, user, verb, object, code and duration.

use unicode_width::UnicodeWidthStr;

use crate::event::{Event, Field, Stage, time};
use crate::route::select::{Facts, Text};
use crate::sys::untrusted::printable;

/// Where each column starts. Nothing is cut: a long value pushes the next ones along, until the
/// room in a later column takes it up.
const USER: usize = 25;
const VERB: usize = USER + 38;
const OBJECT: usize = VERB + 8;
const CODE: usize = OBJECT + 50;
const DURATION: usize = CODE + 4;

const PLAIN: &str = "";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

/// Appends the event's line, with its newline.
pub fn write_line(out: &mut Vec<u8>, event: &Event, colour: bool) {
    let text = |fact| Facts::text(event, fact).filter(|text| !text.is_empty());
    let mut line = Line { out, width: 0, colour };

    let when = event.time().map(|micros| format!("{:.3}", time::timestamp(micros)));
    line.cell(0, DIM, when.as_deref());

    let user = match (text(Text::User), text(Text::ImpersonatedUser)) {
        (Some(user), Some(other)) => Some(format!("{user} as {other}").into()),
        (user, _) => user,
    };
    line.cell(USER, CYAN, user.as_deref());

    let verb = text(Text::Verb);
    let verb_colour = match verb.as_deref() {
        Some("delete" | "deletecollection") => RED,
        Some("create" | "update" | "patch") => YELLOW,
        _ => PLAIN,
    };
    line.cell(VERB, verb_colour, verb.as_deref());
    line.cell(OBJECT, PLAIN, Some(&object(event)));

    let code = event.response_code();
    let code_colour = match code {
        Some(401 | 403 | 500..) => RED,
        Some(400..) => YELLOW,
        _ => GREEN,
    };
    line.cell(CODE, code_colour, code.map(|code| code.to_string()).as_deref());
    line.cell(DURATION, DIM, Some(&format!("{:>7}", duration(event).as_deref().unwrap_or("-"))));
    out.push(b'\n');
}

/// `pods/exec shop/web`, `deployments.apps shop/`, or the path of a non-resource request.
fn object(event: &Event) -> String {
    if !event.is_resource_request() {
        return String::from_utf8_lossy(&event.path()).into_owned();
    }
    let text = |fact| Facts::text(event, fact).unwrap_or_default();
    let mut object = text(Text::Resource).into_owned();
    for (separator, part) in [('.', text(Text::Group)), ('/', text(Text::Subresource))] {
        if !part.is_empty() {
            object.push(separator);
            object.push_str(&part);
        }
    }
    match (&*text(Text::Namespace), &*text(Text::Name)) {
        ("", "") => object,
        ("", name) => format!("{object} {name}"),
        (namespace, name) => format!("{object} {namespace}/{name}"),
    }
}

fn duration(event: &Event) -> Option<String> {
    if event.stage() == Some(Stage::RequestReceived) {
        return None;
    }
    let micros =
        event.micros(Field::StageTimestamp)? - event.micros(Field::RequestReceivedTimestamp)?;
    let seconds = micros as f64 / 1e6;
    Some(match micros {
        ..1_000_000 => format!("{:.1}ms", seconds * 1e3),
        1_000_000..60_000_000 => format!("{seconds:.2}s"),
        60_000_000..3_600_000_000 => format!("{:.1}m", seconds / 60.0),
        _ => format!("{:.1}h", seconds / 3600.0),
    })
}

struct Line<'a> {
    out: &'a mut Vec<u8>,
    /// In terminal cells.
    width: usize,
    colour: bool,
}

impl Line<'_> {
    fn cell(&mut self, start: usize, style: &str, text: Option<&str>) {
        let text = printable(text.filter(|text| !text.is_empty()).unwrap_or("-"));
        let gap = start.saturating_sub(self.width).max(usize::from(start > 0));
        self.out.resize(self.out.len() + gap, b' ');
        if self.colour && style != PLAIN {
            self.out.extend_from_slice(format!("\x1b[{style}m{text}\x1b[0m").as_bytes());
        } else {
            self.out.extend_from_slice(text.as_bytes());
        }
        self.width += gap + text.width();
    }
}
