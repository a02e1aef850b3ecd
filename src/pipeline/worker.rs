//! Finds the events in a block's lines, and sends them through the processor.

use std::sync::Arc;

use super::{Block, Buffers, Encoder, Pass, Processor, Reject, RowAsLine, Tally};
use crate::event::Event;
use crate::input::formats::{self, UnreadablePart, Unwrapped, Unwrapper};

/// What became of one block's records.
#[derive(Debug, Default)]
pub struct BlockOutcome {
    pub origin: Arc<str>,
    pub tally: Tally,
    pub rejects: Vec<Reject>,
    /// The parts that could not be read of events that were passed on, each with its line.
    pub unreadable: Vec<(u64, UnreadablePart)>,
}

/// One thread's reusable buffers.
#[derive(Default)]
pub struct Worker {
    unwrapper: Unwrapper,
    buffers: Buffers,
}

impl Worker {
    /// Pushes the events of `block` that are kept into `encoder`.
    pub fn process(
        &mut self,
        processor: &Processor,
        block: &mut Block,
        encoder: &mut impl Encoder,
    ) -> BlockOutcome {
        let (mut rejects, mut skipped) = (Vec::new(), block.skipped);
        let mut unreadable = Vec::new();
        let mut pass = Pass::new(
            processor,
            block.steps_left,
            block.cluster.clone(),
            &mut self.buffers,
            encoder,
        );
        let mut take = |pass: &mut Pass<_>, line, found: Unwrapped| match found {
            Unwrapped::Event(event) => {
                unreadable.extend(UnreadablePart::find(event).map(|part| (line, part)));
                pass.event(event);
            }
            Unwrapped::Foreign => skipped += 1,
            Unwrapped::Broken { record, cause } => rejects.push(Reject::new(line, cause, record)),
        };

        let (mut index, mut read_bytes) = (0, 0);
        let mut take_record = |record: RowAsLine| {
            let number = block.lines.of(index);
            let verdict = block.verdicts.binary_search_by_key(&index, |(line, _)| *line);
            pass.is_selected = verdict.ok().map(|found| block.verdicts[found].1);
            index += 1;
            let (line, layout) = match record {
                Ok(record) => record,
                Err(damage) => {
                    let cause = format!("{damage:#}");
                    return take(&mut pass, number, Unwrapped::Broken { record: b"", cause });
                }
            };
            read_bytes += line.len() as u64;
            let text = line.strip_suffix(b"\n").unwrap_or(line);
            let parsed = match layout {
                Some(layout) => Ok(layout.event(text)),
                None => Event::parse(text),
            };
            match &parsed {
                Ok(event) if formats::is_plain(event) => pass.event(event),
                parsed => {
                    let take = &mut |found: Unwrapped| take(&mut pass, number, found);
                    self.unwrapper.parsed_line(line, parsed, take);
                }
            }
        };
        for line in block.split_lines() {
            take_record(Ok((line, None)));
        }
        if let Some(rows) = block.rows.take() {
            rows.for_each(&mut take_record);
        }
        let last = block.lines.of(index.saturating_sub(1));
        self.unwrapper.end_block(&mut |found| take(&mut pass, last, found));
        if self.unwrapper.saw_events_without_groups() {
            processor.warn_of_missing_groups();
        }

        if pass.has_put_off() {
            drop(block.take_bytes());
        }
        let mut tally =
            Tally { skipped, read_bytes, stored_bytes: block.stored_bytes, ..pass.finish() };
        tally.dropped += block.pruned;
        if block.passed_over.rows > 0 {
            tally.kept += block.passed_over.rows;
            encoder.pass_over(block.passed_over);
        }
        if let Some(frame) = block.frame.take() {
            let bytes: u64 = frame.bytes.iter().map(|&bytes| u64::from(bytes)).sum();
            tally.kept += (frame.len() + frame.folded) as u64;
            tally.kept_bytes += bytes;
            tally.read_bytes += bytes;
            encoder.push_frame(*frame);
        }
        rejects.append(&mut block.rejects);
        rejects.sort_by_key(|reject| reject.line);
        rejects.iter().for_each(|reject| tally.count_reject(reject));
        BlockOutcome { origin: block.origin.clone(), tally, rejects, unreadable }
    }
}
