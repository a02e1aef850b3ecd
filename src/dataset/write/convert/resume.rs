//! A source that leaves out the records a dataset already has, and marks its blocks with positions.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::first_event::FirstEvent;
use super::prefix::{RunningHash, count_records, finished_length, lines, take_records};
use super::start::{InputOpening, InputStart, ReadPlan, SkippedStart, version};
use super::{ConvertRun, InputProgress, lock};
use crate::input::files::Input;
use crate::pipeline::{Block, LineNumbers, Position, Source};
use crate::untrusted::printable;

pub struct ResumingSource {
    input: Input,
    /// The input's index among all inputs.
    index: usize,
    run: Arc<ConvertRun>,
    is_first_round: bool,
    /// `None` once there is nothing more to read.
    source: Option<Box<dyn Source>>,
    first_line: Option<Vec<u8>>,
    /// The number of records before the first event.
    preamble: u64,
    /// The source has found no damage, so a later run has nothing to report either.
    is_sound: bool,
    /// `None` until the first event has told which input this is.
    reading: Option<ResumedInput>,
}

struct ResumedInput {
    plan: ReadPlan,
    hash: RunningHash,
    progress: InputProgress,
}

impl ResumingSource {
    pub fn new(input: Input, index: usize, run: Arc<ConvertRun>, is_first_round: bool) -> Self {
        Self {
            source: Some(input.source()),
            input,
            index,
            run,
            is_first_round,
            first_line: None,
            preamble: 0,
            is_sound: true,
            reading: None,
        }
    }

    /// Looks for the first event in `block`. Returns its offset, if the input is to be read on.
    fn open(&mut self, block: &mut Block) -> Result<Option<usize>> {
        let bytes = block.bytes();
        if self.first_line.is_none() {
            let first = lines(bytes).map(<[u8]>::trim_ascii).find(|line| !line.is_empty());
            self.first_line = first.map(Vec::from);
        }
        let Some(FirstEvent { id, offset }) = FirstEvent::find(bytes) else {
            self.preamble += count_records(bytes);
            return Ok(None);
        };
        self.preamble += count_records(&bytes[..offset]);
        let cluster = self.run.cluster.as_deref().or(block.cluster.as_deref()).unwrap_or_default();
        let opening = InputOpening {
            input: &self.input,
            first_event: &id,
            first_line: &self.first_line.take().unwrap_or_default(),
            preamble: self.preamble,
            cluster,
            has_own_cluster: self.run.cluster.is_none() && block.cluster.is_some(),
        };
        match opening.decide(&self.run, self.is_first_round)? {
            InputStart::Read(plan) => {
                if plan.converted > 0 {
                    let records = self.preamble + plan.converted;
                    let skipped = SkippedStart { input: self.input.clone(), records };
                    lock(&self.run.claims)?.skipped_starts.insert(self.index, skipped);
                }
                let hash = RunningHash::default();
                let progress = InputProgress {
                    key: plan.key.clone(),
                    cluster: cluster.to_owned(),
                    name: self.input.name.to_string(),
                    from: plan.from.clone(),
                    reached: hash.prefix(),
                    has_news: false,
                    whole: None,
                };
                self.reading = Some(ResumedInput { plan, hash, progress });
                return Ok(Some(offset));
            }
            InputStart::Unchanged => {
                lock(&self.run.claims)?.unchanged += 1;
                block.clear();
                block.stored_bytes = self.input.size.unwrap_or(0);
            }
            InputStart::Postponed => {
                lock(&self.run.claims)?.postponed.push((self.index, self.input.clone()));
                block.clear();
            }
        }
        self.source = None;
        Ok(None)
    }

    /// Gives `block` the position of the input's end. Returns `false` if there is none to save.
    fn close(&mut self, block: &mut Block) -> Result<bool> {
        self.source = None;
        let Some(ResumedInput { plan, hash, mut progress }) = self.reading.take() else {
            return Ok(false);
        };
        ensure!(hash.records >= plan.converted, changed(&progress));
        if progress.reached.records == 0 {
            return Ok(false);
        }
        lock(&self.run.claims)?.unchanged += usize::from(!progress.has_news);
        progress.whole = self.is_sound.then(|| version(&self.input));
        progress.apply_to(&mut *lock(&plan.log)?);
        block.position = Some(position(self.index, &progress));
        Ok(true)
    }
}

fn position(index: usize, progress: &InputProgress) -> Position {
    Position::new(format!("{index:020}").into(), progress)
}

fn changed(progress: &InputProgress) -> String {
    format!("{} has changed while it was read; run again", printable(&progress.name))
}

impl ResumedInput {
    /// Hashes `block` from `offset` on, and drops the records in it that are converted already.
    /// Returns whether it has finished records that are not.
    fn pass(&mut self, block: &mut Block, offset: usize) -> Result<bool> {
        let mut rest = &block.bytes()[offset..];
        let is_leaving_out = self.hash.records < self.plan.converted;
        if is_leaving_out {
            // The look-ahead read the input on its own, so its proof is checked once more.
            if let Some(from) = &self.plan.from
                && let Some(mut missing @ 1..) = from.records.checked_sub(self.hash.records)
            {
                self.hash.add(take_records(&mut rest, &mut missing));
                ensure!(missing > 0 || self.hash.prefix() == *from, changed(&self.progress));
            }
            let mut missing = self.plan.converted - self.hash.records;
            self.hash.add(take_records(&mut rest, &mut missing));
        }

        let records_before = self.hash.records;
        let (finished, unfinished) = rest.split_at(finished_length(rest));
        self.hash.add(finished);
        let has_news = self.hash.records > records_before;
        if has_news || is_leaving_out {
            self.progress.reached = self.hash.prefix();
        }
        self.hash.add(unfinished);

        if is_leaving_out {
            drop_start(block, block.bytes().len() - rest.len());
            block.skipped = 0;
            block.pruned = 0;
        }
        self.progress.has_news |= has_news;
        Ok(has_news)
    }
}

/// Drops whole lines, and keeps the numbers of the others.
fn drop_start(block: &mut Block, length: usize) {
    let mut bytes = block.take_bytes();
    let dropped = lines(&bytes[..length]).count();
    bytes.drain(..length);
    let numbers = (0..lines(&bytes).count()).map(|index| block.lines.of(dropped + index));
    block.lines = LineNumbers::Each(numbers.collect());
    block.put_bytes(bytes);
}

impl Source for ResumingSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let Some(source) = &mut self.source else { return Ok(false) };
        if !source.read(block)? {
            return self.close(block);
        }
        self.is_sound &= block.rejects.is_empty();
        let offset = if self.reading.is_some() { Some(0) } else { self.open(block)? };
        if let Some((reading, offset)) = self.reading.as_mut().zip(offset)
            && reading.pass(block, offset)?
        {
            block.position = Some(position(self.index, &reading.progress));
        }
        Ok(true)
    }

    /// The second round must read its inputs one after the other.
    fn is_slow(&self) -> bool {
        self.is_first_round && self.source.as_ref().is_some_and(|source| source.is_slow())
    }
}
