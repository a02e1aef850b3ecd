//! A text input as a source of blocks: cut into lines where it can be, split where it must be.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::cannot_read;
use super::decode::Text;
use super::documents::{Documents, Stop};
use crate::pipeline::{Block, Reject, Source};
use crate::source::lines::{AtEnd, LineCutter};

pub struct TextSource {
    name: Arc<str>,
    text: Text,
    mode: Mode,
}

/// A stream can change between the first two at any line, so no line decides for a whole file.
enum Mode {
    Lines(LineCutter),
    Documents(Box<Documents>),
    Ended,
}

impl TextSource {
    pub fn new(name: Arc<str>, text: Text) -> Self {
        Self { name, text, mode: Mode::Lines(LineCutter::until_document(Vec::new(), 1)) }
    }

    /// Whether the text has ended at damage in its archive.
    pub fn is_damaged(&self) -> bool {
        self.text.watch.damage().is_some()
    }

    /// Leaves the rest unread.
    pub fn end(&mut self) {
        self.mode = Mode::Ended;
    }

    fn fill(&mut self, block: &mut Block) -> io::Result<bool> {
        let from = &mut self.text.reader;
        while block.bytes().is_empty() && block.rejects.is_empty() {
            self.mode = match std::mem::replace(&mut self.mode, Mode::Ended) {
                Mode::Ended => return Ok(false),
                Mode::Lines(mut cutter) => {
                    let more = cutter.cut(from, block, AtEnd::Finish)?;
                    if let Some((unread, line)) = cutter.take_document() {
                        Mode::Documents(Box::new(Documents::new(unread, line)))
                    } else if more {
                        Mode::Lines(cutter)
                    } else {
                        let damage = self.text.watch.damage();
                        let reject = |cause: &str| Reject::new(cutter.line(), cause.into(), b"");
                        block.rejects.extend(damage.map(reject));
                        Mode::Ended
                    }
                }
                Mode::Documents(mut documents) => match documents.cut(from, block)? {
                    Stop::Full => Mode::Documents(documents),
                    Stop::AtLine => {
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
        block.stored_bytes = self.text.watch.take_stored_bytes();
        Ok(more)
    }

    fn is_slow(&self) -> bool {
        self.text.is_slow
    }
}
