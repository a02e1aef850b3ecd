//! The source of one input, which finds out what the input is when it is first read.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::decode::{Content, decode};
use super::listed::Missed;
use super::parquet::{ParquetSource, Share};
use super::text::TextSource;
use super::vetting::Vetted;
use super::{Input, cannot_read};
use crate::pipeline::{Block, Reject, Source};
use crate::route::select::Selectors;

pub struct InputSource {
    input: Input,
    selectors: Arc<Selectors>,
    share: Share,
    opened: Option<Box<dyn Source>>,
    /// The rest of the input has been reported as missing.
    is_missed: bool,
}

impl InputSource {
    pub fn new(input: Input, selectors: Arc<Selectors>, share: Share) -> Self {
        Self { input, selectors, share, opened: None, is_missed: false }
    }

    /// `None` if the input is read whole by the source of its first share.
    fn open(&self) -> Result<Option<Box<dyn Source>>> {
        let input = &self.input;
        Ok(match input.open().and_then(decode).with_context(|| cannot_read(&input.name))? {
            Content::Text(_) if self.share.index > 0 => None,
            Content::Text(text) => Some(Box::new(Vetted::new(
                input.clone(),
                TextSource::new(input.name.clone(), text),
            ))),
            Content::Parquet(content) => Some(Box::new(ParquetSource::new(
                input.clone(),
                content,
                self.selectors.clone(),
                self.share,
            )?)),
        })
    }

    fn try_read(&mut self, block: &mut Block) -> Result<bool> {
        if self.opened.is_none() {
            self.opened = self.open()?;
        }
        self.opened.as_mut().map_or(Ok(false), |source| source.read(block))
    }
}

impl Source for InputSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        if self.is_missed {
            return Ok(false);
        }
        let unreadable = self.opened.is_none().then(|| self.input.why_unreadable()).flatten();
        let cause = match unreadable {
            Some(cause) => cause,
            None => match self.try_read(block) {
                Err(error) if let Some(missed) = Missed::cause_of(&error) => missed.to_string(),
                result => return result,
            },
        };
        self.is_missed = true;
        block.clear();
        block.origin = self.input.name.clone();
        block.rejects.push(Reject::of_input(cause));
        Ok(true)
    }

    fn is_slow(&self) -> bool {
        self.opened.as_ref().is_some_and(|source| source.is_slow())
    }
}
