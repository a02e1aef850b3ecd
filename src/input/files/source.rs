//! The source of one input, which finds out what the input is when it is first read.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::archive::{self, ArchiveInputs};
use super::decode::DecodedContent;
use super::listed::Missed;
use super::parquet::{ParquetSource, RowGroupShare};
use super::reading::Reading;
use super::text::TextSource;
use super::vetting::VettedSource;
use super::{Input, Location, cannot_read};
use crate::parquet::{Footer, ParquetFile};
use crate::pipeline::{Block, Reject, Source};

pub struct InputSource {
    input: Input,
    reading: Arc<Reading>,
    share: RowGroupShare,
    opened: Option<Box<dyn Source>>,
    /// Whether the rest of the input has been reported as missing.
    is_missed: bool,
    /// Whether that is an error instead.
    fails_if_missed: bool,
}

impl InputSource {
    pub fn new(mut input: Input, reading: Arc<Reading>, share: RowGroupShare) -> Self {
        input.enqueue_read_ahead(&reading);
        Self { input, reading, share, opened: None, is_missed: false, fails_if_missed: false }
    }

    pub fn failing_if_missed(self) -> Self {
        Self { fails_if_missed: true, ..self }
    }

    /// Opens the input by its content. `None` if the source of its first share reads all of it.
    fn open(&self) -> Result<Option<Box<dyn Source>>> {
        let (input, reading) = (self.input.clone(), self.reading.clone());
        if let Location::CloudWatch(period) = &input.location {
            return Ok(Some(period.source()));
        }
        if let Some(footer) = self.known_footer()
            && let Some(stored) = input.stored()?
        {
            let file = ParquetFile::with_footer(stored, footer);
            return Ok(Some(Box::new(ParquetSource::of_file(input, file, reading, self.share))));
        }
        Ok(Some(match input.decode()? {
            DecodedContent::Parquet(content) => {
                Box::new(ParquetSource::new(input, content, reading, self.share)?)
            }
            _ if self.share.index > 0 => return Ok(None),
            DecodedContent::Archive(archive) => {
                let members = archive::members(&input, archive, &reading.scan.selectors)?;
                Box::new(ArchiveSource { members, reading, current: None })
            }
            DecodedContent::Text(text) => {
                Box::new(VettedSource::new(input, TextSource::new(self.input.name.clone(), text)))
            }
        }))
    }

    /// A footer shows what the input is, so its start need not be read. Where that costs next to
    /// nothing, the first share still looks there for damage.
    fn known_footer(&self) -> Option<Arc<Footer>> {
        let looks_at_start = self.share.index == 0 && self.input.local_file().is_some();
        let kept = || self.reading.footers.get(&self.input.version().filter(|_| !looks_at_start)?);
        self.input.footer_read_ahead().or_else(kept)
    }

    fn try_read(&mut self, block: &mut Block) -> Result<bool> {
        if self.opened.is_none() {
            // The limit has been reported once for the whole archive, by the member that met it.
            if self.input.member().is_some_and(|member| member.expansion.is_refused()) {
                return Ok(false);
            }
            self.opened = self.open().with_context(|| cannot_read(&self.input.name))?;
            // An empty first block tells the scheduler that the next source is worth starting,
            // where a small file's first block would be its last. `convert` must not get one:
            // inputs that start alike have to show their first events in order.
            if self.share.feeds_workers && self.is_slow() {
                block.origin = self.input.name.clone();
                return Ok(true);
            }
        }
        self.opened.as_mut().map_or(Ok(false), |source| source.read(block))
    }
}

impl Source for InputSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let scan = &self.reading.scan;
        scan.check_stop()?;
        let is_unwanted =
            || self.input.times().is_some_and(|(first, last)| !scan.wants_times(first, last));
        if self.is_missed || scan.needs.newest.is_some() && is_unwanted() {
            return Ok(false);
        }
        let unreadable = self.opened.is_none().then(|| self.input.why_unreadable()).flatten();
        let cause = match unreadable {
            Some(cause) => cause,
            None => match self.try_read(block) {
                Err(error) if self.fails_if_missed => return Err(error),
                Err(error) if let Some(missed) = Missed::cause_of(&error) => {
                    if let Some(member) =
                        self.input.member().filter(|_| matches!(missed, Missed::Expands))
                    {
                        member.expansion.note_refusal();
                    }
                    self.opened = None;
                    missed.to_string()
                }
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
        // To start on the next member would mean decompressing all before it once more.
        let shares_a_stream = self.input.member().is_some_and(|it| it.offset_in_stream.is_some());
        !shares_a_stream && self.opened.as_ref().is_some_and(|source| source.is_slow())
    }
}

/// An archive that was not known to be one when the inputs were listed: a pipe, or one in another.
struct ArchiveSource {
    members: ArchiveInputs,
    reading: Arc<Reading>,
    current: Option<InputSource>,
}

impl Source for ArchiveSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        loop {
            if let Some(source) = &mut self.current
                && source.read(block)?
            {
                return Ok(true);
            }
            block.clear();
            // The last member must let go of the stream before the next one is looked for.
            self.current = None;
            let Some(member) = self.members.next() else { return Ok(false) };
            self.current =
                Some(InputSource::new(member, self.reading.clone(), RowGroupShare::WHOLE));
        }
    }
}
