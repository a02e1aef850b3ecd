//! Finds the events in a line that is not simply one.

use crate::event::{Event, Field};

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

/// Whether a line that parsed as `event` can go on as it is.
#[inline]
pub fn is_plain(event: &Event) -> bool {
    event.has_v1_header()
}

/// How many bytes of `lines` can be cut off without parting the pieces of one record.
pub fn whole_records_len(lines: &[u8]) -> usize {
    lines.len()
}

#[derive(Default)]
pub struct Unwrapper {
    completed: Vec<u8>,
}

impl Unwrapper {
    /// `line` has its newline, unless the input ended without one.
    pub fn line(&mut self, line: &[u8], found: &mut dyn FnMut(Found)) {
        let record = line.strip_suffix(b"\n").unwrap_or(line);
        match Event::parse(record) {
            Ok(event) => {
                self.completed.clear();
                self.completed.push(b'{');
                if event.get(Field::Kind).is_none() {
                    self.completed.extend_from_slice(br#""kind":"Event","#);
                }
                if event.get(Field::ApiVersion).is_none() {
                    self.completed.extend_from_slice(br#""apiVersion":"audit.k8s.io/v1","#);
                }
                crate::json::write_compact(&mut self.completed, &event.root().raw()[1..]);
                found(Found::Event(&Event::parse_edited(&self.completed)));
            }
            Err(_) if record.trim_ascii().is_empty() => {}
            Err(error) => found(Found::Broken { record, cause: error.to_string() }),
        }
    }

    /// Gives up on a record whose last piece did not come.
    pub fn end_block(&mut self, _found: &mut dyn FnMut(Found)) {}
}
