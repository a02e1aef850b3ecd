//! The source of one input, which finds out what the input is when it is first read.

use anyhow::{Context, Result, bail};

use super::decode::{Content, decode};
use super::log::Log;
use super::vetting::Vetted;
use super::{Input, cannot_read};
use crate::pipeline::{Block, Source};

pub struct InputSource {
    input: Input,
    opened: Option<Box<dyn Source>>,
}

impl InputSource {
    pub fn new(input: Input) -> Self {
        Self { input, opened: None }
    }

    fn open(&self) -> Result<Box<dyn Source>> {
        let input = &self.input;
        match input.open().and_then(decode).with_context(|| cannot_read(&input.name))? {
            Content::Text(text) => {
                Ok(Box::new(Vetted::new(input.clone(), Log::new(input.name.clone(), text))))
            }
            Content::Parquet(_) => bail!("{}: it is Parquet", cannot_read(&input.name)),
        }
    }
}

impl Source for InputSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        match &mut self.opened {
            Some(source) => source.read(block),
            None => {
                let source = self.open()?;
                self.opened.insert(source).read(block)
            }
        }
    }

    fn is_slow(&self) -> bool {
        self.opened.as_ref().is_some_and(|source| source.is_slow())
    }
}
