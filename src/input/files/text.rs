//! A text input as a source of blocks: cut into lines where it can be, split where it must be.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};

use super::cannot_read;
use super::csv_rows::{CsvRows, sniff};
use super::decode::DecodedText;
use super::documents::{BlockEnd, Documents};
use crate::input::lines::{AtEnd, LineCutter};
use crate::pipeline::{Block, Reject, Source};

pub struct TextSource {
    name: Arc<str>,
    text: DecodedText,
    mode: Mode,
}

/// How the text is being cut. A stream can change between lines and documents at any line, but a
/// table is one throughout.
enum Mode {
    Start,
    Table(Box<CsvRows>),
    Lines(LineCutter),
    Documents(Box<Documents>),
    Ended,
}

impl TextSource {
    pub fn new(name: Arc<str>, text: DecodedText) -> Self {
        Self { name, text, mode: Mode::Start }
    }

    /// Whether the text has ended at damage in its archive.
    pub fn is_damaged(&self) -> bool {
        self.text.status.damage.get().is_some()
    }

    /// Leaves the rest unread.
    pub fn end(&mut self) {
        self.mode = Mode::Ended;
    }

    fn fill(&mut self, block: &mut Block) -> io::Result<bool> {
        let DecodedText { reader: from, status, .. } = &mut self.text;
        let end_at = |line, block: &mut Block| {
            block.rejects.extend(status.damage.get().map(|it| Reject::new(line, it.clone(), b"")));
            Mode::Ended
        };
        while block.bytes().is_empty() && block.rejects.is_empty() {
            self.mode = match std::mem::replace(&mut self.mode, Mode::Ended) {
                Mode::Ended => return Ok(false),
                Mode::Start => match sniff(from)? {
                    (head, None) => Mode::Lines(LineCutter::until_document(head, 1)),
                    (head, Some(dialect)) => {
                        let rest = std::mem::replace(from, Box::new(io::empty()));
                        Mode::Table(Box::new(CsvRows::new(&head, rest, dialect)))
                    }
                },
                Mode::Table(mut rows) => match rows.cut(block)? {
                    true => Mode::Table(rows),
                    false => end_at(rows.line(), block),
                },
                Mode::Lines(mut cutter) => {
                    let more = cutter.cut(from, block, AtEnd::Finish)?;
                    if let Some((unread, line)) = cutter.take_document() {
                        Mode::Documents(Box::new(Documents::new(unread, line)))
                    } else if more {
                        Mode::Lines(cutter)
                    } else {
                        end_at(cutter.line, block)
                    }
                }
                Mode::Documents(mut documents) => match documents.cut(from, block)? {
                    BlockEnd::Full => Mode::Documents(documents),
                    BlockEnd::AtLine => {
                        let (unread, line) = documents.into_unread();
                        Mode::Lines(LineCutter::until_document(unread, line))
                    }
                },
            };
        }
        Ok(true)
    }
}

impl Source for TextSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let more = self.fill(block).with_context(|| cannot_read(&self.name))?;
        block.origin = self.name.clone();
        block.stored_bytes = self.text.status.stored_bytes.swap(0, Ordering::Relaxed);
        Ok(more)
    }

    fn is_slow(&self) -> bool {
        self.text.is_slow
    }
}
