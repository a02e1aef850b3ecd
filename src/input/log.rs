//! A text input as a source of blocks.

use anyhow::{Context, Result};

use super::decode::Text;
use super::lines::{AtEnd, LineCutter};
use super::{Input, cannot_read};
use crate::pipeline::{Block, Source};

pub struct Log {
    input: Input,
    text: Text,
    cutter: LineCutter,
}

impl Log {
    pub fn new(input: Input, text: Text) -> Self {
        Self { input, text, cutter: LineCutter::default() }
    }
}

impl Source for Log {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let more = self.cutter.cut(&mut self.text.reader, block, AtEnd::Finish);
        block.origin = self.input.name.clone();
        block.stored_bytes = self.text.watch.take_stored_bytes();
        more.with_context(|| cannot_read(&self.input.name))
    }

    fn is_slow(&self) -> bool {
        self.text.is_slow
    }
}
