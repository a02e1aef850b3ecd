//! A history for people: a line for each request, and under it a line for each field.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::difference::FieldChange;
use super::edit_script::replaced_parts;
use super::entry::{HistoryEntry, ObjectEffect};
use super::request::HistoryRequest;
use crate::event::time::exact_time;
use crate::json::Value;
use crate::request::{CallerKind, Outcome};
use crate::untrusted::printable;

/// Only an entry's first line starts at the edge, so no text of an event can pass for an entry.
const INDENT: usize = 4;
const CONTINUED: usize = 8;

pub fn write_entry(out: &mut String, entry: &HistoryEntry, width: usize) {
    WrappedLines::new(out, width).write_entry(entry, Vec::new());
}

/// Describes a request, as in `delete namespaces/shop by alice at 2026-03-01T12:00:00.000000Z`.
pub fn describe(request: &HistoryRequest) -> String {
    let (caller, time) = (caller(request).join(" "), exact_time(request.time));
    printable(&format!("{} {caller} at {time}", action(request))).into_owned()
}

fn action(request: &HistoryRequest) -> String {
    let path = [&*request.resource, &request.name, &request.subresource];
    let path = Vec::from_iter(path.into_iter().filter(|part| !part.is_empty()));
    format!("{} {}", request.verb, path.join("/"))
}

pub fn label(entry: &HistoryEntry) -> String {
    let request = &entry.request;
    let verb = match &*request.subresource {
        "" if request.resource == "bindings" => "binding".to_owned(),
        "" => request.verb.clone(),
        "eviction" | "binding" | "scale" => request.subresource.clone(),
        subresource => format!("{} {subresource}", request.verb),
    };
    let code = request.code.map(|code| format!(" {code}")).unwrap_or_default();
    match (entry.effect, request.outcome) {
        (ObjectEffect::Seen, _) => "seen".to_owned(),
        (_, Outcome::Refused | Outcome::Failed) => format!("FAILED{code}: {verb}"),
        (_, Outcome::DryRun) => format!("DRY RUN: {verb}"),
        (ObjectEffect::Unknown, _) => format!("PERHAPS: {verb}"),
        (ObjectEffect::Created, _) if verb == "create" => "created".to_owned(),
        (ObjectEffect::Created, _) => format!("created: {verb}"),
        (ObjectEffect::Deleted, _) if verb == "delete" => "deleted".to_owned(),
        (ObjectEffect::Deleted, _) => format!("deleted: {verb}"),
        (ObjectEffect::Deleting, _) if verb == "delete" => "deleting".to_owned(),
        (ObjectEffect::Deleting, _) => format!("deleting: {verb}"),
        (ObjectEffect::Changed | ObjectEffect::None, _) => verb,
    }
}

fn caller(request: &HistoryRequest) -> Vec<String> {
    let user = if request.user.is_empty() { "(not authenticated)" } else { &request.user };
    let mut pieces = vec![format!("by {user}")];
    if !request.impersonated.is_empty() {
        pieces.push(format!("as {}", request.impersonated));
    }
    // The start of a token's ID is enough to tell an account's tokens apart. A controller's token
    // is of no interest.
    let token = request.credential.strip_prefix("JTI=").and_then(|id| id.get(..8));
    if let Some(token) = token.filter(|_| CallerKind::of(user) != CallerKind::Controller) {
        pieces.push(format!("(token {token})"));
    }
    pieces
}

fn as_text(json: &str) -> Option<String> {
    Some(Value::scanned(json.as_bytes()).as_str()?.into_owned())
}

/// A string loses its quotes unless it could then be taken for something else.
fn value(json: &str) -> String {
    let is_bare = |text: &String| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '/')
            && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\')
            && Value::parse(text.as_bytes()).is_err()
            || text == "[REDACTED]"
    };
    as_text(json).filter(is_bare).unwrap_or_else(|| json.to_owned())
}

pub struct WrappedLines<'a> {
    out: &'a mut String,
    width: usize,
    /// How far all lines are moved to the right.
    margin: usize,
}

impl<'a> WrappedLines<'a> {
    pub fn new(out: &'a mut String, width: usize) -> Self {
        Self { out, width: width.max(40), margin: 0 }
    }

    /// `about` names the object, where entries of several are listed.
    pub fn write_entry(&mut self, entry: &HistoryEntry, about: Vec<String>) {
        self.write_heading(entry, about);
        for cause in &entry.causes {
            let mut pieces = vec![format!("after {}", action(cause))];
            pieces.extend(caller(cause));
            pieces.push(format!("at {}", exact_time(cause.time)));
            self.write_detail(pieces);
        }
        self.write_fields(entry);
    }

    /// Like [`Self::write_entry`], for an entry that stands under its cause.
    pub fn write_follow_up(&mut self, entry: &HistoryEntry, about: Vec<String>) {
        self.margin = INDENT;
        self.write_heading(entry, about);
        self.write_fields(entry);
        self.margin = 0;
    }

    /// Writes a line under an entry's heading.
    pub fn write_detail(&mut self, pieces: impl IntoIterator<Item = String>) {
        self.write(INDENT, pieces);
    }

    fn write_heading(&mut self, entry: &HistoryEntry, about: Vec<String>) {
        let mut heading = vec![format!("{} ", exact_time(entry.request.time)), label(entry)];
        heading.extend(about);
        if entry.effect != ObjectEffect::Seen {
            heading.extend(caller(&entry.request));
        }
        self.write(0, heading);
    }

    fn write_fields(&mut self, entry: &HistoryEntry) {
        for note in &entry.notes {
            self.write_detail(format!("({note})").split(' ').map(str::to_owned));
        }
        entry.changes.iter().for_each(|change| self.write_change("", change));
        entry.requested.iter().for_each(|change| self.write_change("asked: ", change));
    }

    fn write_change(&mut self, prefix: &str, FieldChange { path, from, to }: &FieldChange) {
        let path = if path.is_empty() { "." } else { path };
        let pieces = match (from, to) {
            (Some(from), Some(to)) => {
                if let (Some(from), Some(to)) = (as_text(from), as_text(to))
                    && from != to
                    && [&from, &to].iter().any(|text| text.trim_end().contains('\n'))
                {
                    return self.write_changed_lines(&format!("{prefix}{path}"), &from, &to);
                }
                vec![format!("{prefix}{path}"), value(from), format!("→ {}", value(to))]
            }
            (None, Some(to)) if prefix.is_empty() => vec![format!("+ {path}"), value(to)],
            (None, Some(to)) => vec![format!("{prefix}{path}"), format!("→ {}", value(to))],
            (Some(from), None) => vec![format!("{prefix}- {path}"), value(from)],
            (None, None) => vec![format!("{prefix}- {path}")],
        };
        self.write(INDENT, pieces);
    }

    /// A file in a ConfigMap is shown by its changed lines. Their numbers are those of the new file.
    fn write_changed_lines(&mut self, path: &str, from: &str, to: &str) {
        let [from, to] = [from, to].map(|text| Vec::from_iter(text.split('\n')));
        for (removed, added) in replaced_parts(&from, &to) {
            self.write(INDENT, [path.to_owned(), format!("from line {}:", added.start + 1)]);
            for (sign, lines) in [('-', &from[removed]), ('+', &to[added])] {
                lines.iter().for_each(|line| self.write(INDENT + 2, [format!("{sign} {line}")]));
            }
        }
    }

    /// Breaks lines between pieces, and within one only if it is longer than a line.
    fn write(&mut self, indent: usize, pieces: impl IntoIterator<Item = String>) {
        self.out.extend(std::iter::repeat_n(' ', self.margin + indent));
        let mut column = self.margin + indent;
        for (index, piece) in pieces.into_iter().enumerate() {
            let piece = printable(&piece);
            if index > 0 && column + 1 + piece.width() > self.width {
                column = self.next_line();
            } else if index > 0 {
                self.out.push(' ');
                column += 1;
            }
            for character in piece.chars() {
                let width = character.width().unwrap_or(0);
                if column + width > self.width {
                    column = self.next_line();
                }
                self.out.push(character);
                column += width;
            }
        }
        self.out.push('\n');
    }

    fn next_line(&mut self) -> usize {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n(' ', self.margin + CONTINUED));
        self.margin + CONTINUED
    }
}
