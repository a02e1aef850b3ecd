//! Changes to a scanned document, made by splicing: all other bytes stay as they are.

use std::ops::Range;

use super::scan::skip_space;
use super::value::{Member, Value};

/// Changes to one document, given in any order. One that lies inside another is dropped with the
/// text it would have changed. Every value passed in must be a view of that document.
#[derive(Debug, Default)]
pub struct Edits {
    edits: Vec<Edit>,
    /// The new text of all edits, back to back.
    inserted: Vec<u8>,
}

#[derive(Debug)]
struct Edit {
    /// The bytes to change, as addresses and not offsets, so that a value need not know its
    /// document.
    target: Range<usize>,
    action: Action,
}

#[derive(Debug)]
enum Action {
    Replace(Range<usize>),
    RemoveMember,
    AppendMember(Range<usize>),
}

fn addresses(value: Value) -> Range<usize> {
    let range = value.raw().as_ptr_range();
    range.start.addr()..range.end.addr()
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// Puts `json`, which must be one valid value, in place of `value`.
    pub fn replace(&mut self, value: Value, json: &[u8]) {
        let action = Action::Replace(self.keep(json));
        self.edits.push(Edit { target: addresses(value), action });
    }

    /// Removes a member from its object, along with one comma.
    pub fn remove(&mut self, member: Member) {
        let target = addresses(member.key).start..addresses(member.value).end;
        self.edits.push(Edit { target, action: Action::RemoveMember });
    }

    /// Adds `member`, written as `"key":value`, at the end of `object`.
    pub fn append(&mut self, object: Value, member: &[u8]) {
        let brace = addresses(object).end - 1;
        let action = Action::AppendMember(self.keep(member));
        self.edits.push(Edit { target: brace..brace, action });
    }

    fn keep(&mut self, text: &[u8]) -> Range<usize> {
        self.inserted.extend_from_slice(text);
        self.inserted.len() - text.len()..self.inserted.len()
    }

    /// Appends the changed `document` to `out`, and forgets the edits.
    pub fn apply(&mut self, document: &[u8], out: &mut Vec<u8>) {
        self.edits.sort_by_key(|edit| (edit.target.start, std::cmp::Reverse(edit.target.end)));
        let base = document.as_ptr().addr();
        let mut copied = 0;
        for edit in self.edits.drain(..) {
            let start = edit.target.start - base;
            if start < copied {
                continue;
            }
            out.extend_from_slice(&document[copied..start]);
            copied = edit.target.end - base;
            match edit.action {
                Action::Replace(text) => out.extend_from_slice(&self.inserted[text]),
                Action::AppendMember(text) => {
                    if !out.trim_ascii_end().ends_with(b"{") {
                        out.push(b',');
                    }
                    out.extend_from_slice(&self.inserted[text]);
                }
                Action::RemoveMember => {
                    let next = skip_space(document, copied);
                    if let [before @ .., b','] = out.trim_ascii_end() {
                        out.truncate(before.len());
                    } else if document.get(next) == Some(&b',') {
                        copied = next + 1;
                    }
                }
            }
        }
        out.extend_from_slice(&document[copied..]);
        self.inserted.clear();
    }
}
