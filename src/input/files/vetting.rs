//! Holds back the start of an input until it has shown an event, or a piece of one. An input that
//! is no audit log at all then gets one message, not one for each of its lines.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use super::Input;
use super::identify::OtherKind::{self, WithEvents, WithoutEvents};
use super::identify::known_kind;
use super::text::TextSource;
use crate::input::compression::{HEAD_BYTES, is_binary, unsupported_format};
use crate::input::formats::{Unwrapped, Unwrapper, has_audit_marks};
use crate::pipeline::{Block, Reject, Source};
use crate::sys::plural::counted;
use crate::untrusted::printable;

const MAX_HELD_BYTES: usize = 8 << 20;

pub struct VettedSource {
    input: Input,
    log: TextSource,
    /// `None` once the input is known to be an audit log.
    evidence: Option<VettingEvidence>,
    held: VecDeque<Block>,
    held_bytes: usize,
}

#[derive(Default)]
struct VettingEvidence {
    head: Vec<u8>,
    unwrapper: Unwrapper,
    seen: RecordCounts,
    /// The number of broken records that were dropped. That happens in a folder, once no more can
    /// be held.
    dropped: u64,
}

#[derive(Default)]
struct RecordCounts {
    event: bool,
    /// Whether there was a damaged event, or the message with which CloudWatch checks a
    /// subscription.
    trace: bool,
    foreign: u64,
    broken: u64,
}

impl RecordCounts {
    fn note(&mut self, found: Unwrapped) {
        match found {
            Unwrapped::Event(_) => self.event = true,
            Unwrapped::Foreign => self.foreign += 1,
            Unwrapped::Broken { record, .. } => {
                const HEADER: &[u8] = br#"{"kind":"Event","apiVersion":"audit"#;
                self.broken += u64::from(!record.is_empty());
                // This holds for an empty record too, as from an archive or a list that was cut
                // early.
                self.trace |= self.broken <= 1 && HEADER.starts_with(record);
                self.trace |= has_audit_marks(record);
            }
        }
    }
}

impl VettingEvidence {
    /// Counts the records of a block. It stops at the first event, so a real log pays for one line.
    fn examine(&mut self, block: &Block) {
        let rejected = block.rejects.iter().map(|reject| &reject.bytes[..]);
        for bytes in std::iter::once(block.bytes()).chain(rejected.clone()) {
            self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
        }
        for line in block.bytes().split_inclusive(|&byte| byte == b'\n') {
            // An object of Firehose is one long line, so that would be all of its events twice.
            if line.starts_with(br#"{"messageType":"DATA_MESSAGE""#) && has_audit_marks(line) {
                self.seen.event = true;
                return;
            }
            self.unwrapper.line(line, &mut |found| self.seen.note(found));
            if self.seen.event {
                return;
            }
        }
        self.unwrapper.end_block(&mut |found| self.seen.note(found));
        rejected
            .for_each(|record| self.seen.note(Unwrapped::Broken { record, cause: String::new() }));
        self.seen.trace |= memchr::memmem::find(&self.head, b"CWL CONTROL MESSAGE").is_some();
    }

    fn shows_audit_log(&self) -> bool {
        self.seen.event || self.seen.trace && known_kind(&self.head).is_none()
    }

    /// What the whole input seems to be. `None` if it is empty.
    fn verdict(&self) -> Option<OtherKind> {
        let RecordCounts { foreign, broken, .. } = self.seen;
        let description = match self.head.trim_ascii_start() {
            _ if foreign >= broken => "only the lines of other programs, with no event among them",
            [b'{' | b'[', ..] => "JSON of another kind: nothing in it has an auditID",
            _ => "text, where JSON events were expected",
        };
        (foreign + broken > 0).then(|| known_kind(&self.head).unwrap_or(WithoutEvents(description)))
    }
}

impl VettedSource {
    pub fn new(input: Input, log: TextSource) -> Self {
        let evidence = Some(VettingEvidence::default());
        Self { input, log, evidence, held: VecDeque::new(), held_bytes: 0 }
    }

    /// Reads until there is something to give. `false` if the input is skipped.
    fn vet(&mut self, mut evidence: VettingEvidence) -> Result<bool> {
        loop {
            let mut block = Block::default();
            if !self.log.read(&mut block)? {
                let empty = self.is_named_parquet().then_some(WithoutEvents("empty"));
                let verdict = evidence.verdict().or(empty);
                return verdict.map_or(Ok(true), |kind| self.refuse(kind, &evidence));
            }
            evidence.examine(&block);
            if let Some(format) = unsupported_format(&evidence.head) {
                return self.refuse(WithEvents(format), &evidence);
            }
            self.hold(block);
            if evidence.shows_audit_log() {
                self.report_dropped(evidence.dropped);
                return Ok(true);
            }
            if self.held_bytes <= MAX_HELD_BYTES {
                continue;
            }
            if let Some(kind) = known_kind(&evidence.head) {
                return self.refuse(kind, &evidence);
            }
            if !self.input.in_folder {
                self.evidence = Some(evidence);
                return Ok(true);
            }
            self.held.clear();
            evidence.dropped = evidence.seen.broken;
        }
    }

    fn hold(&mut self, mut block: Block) {
        let mut bytes = block.take_bytes();
        bytes.shrink_to_fit();
        self.held_bytes += size_of::<Block>() + bytes.len();
        self.held_bytes += block.rejects.iter().map(|reject| reject.bytes.len()).sum::<usize>();
        block.put_bytes(bytes);
        self.held.push_back(block);
    }

    fn report_dropped(&mut self, dropped: u64) {
        if let Some(first) = self.held.front_mut().filter(|_| dropped > 0) {
            let cause = counted(dropped, "record")
                + " before the first event could not be read; name the file itself to see why";
            first.rejects.insert(0, Reject::new(1, cause, b""));
        }
    }

    /// Whether a file in a folder is named as Parquet. As it has turned out not to be, it was
    /// damaged.
    fn is_named_parquet(&self) -> bool {
        self.input.in_folder && self.input.name.ends_with(".parquet")
    }

    /// Ends the input. `true` if there is a reject to give first.
    fn refuse(&mut self, kind: OtherKind, evidence: &VettingEvidence) -> Result<bool> {
        let name = printable(&self.input.name);
        let (WithEvents(description) | WithoutEvents(description)) = kind;
        if !self.input.in_folder {
            bail!("{name} is no Kubernetes audit log: it seems to be {description}");
        }
        let file_name = self.input.name.rsplit('/').next().unwrap_or_default();
        let is_packed_log = is_binary(&evidence.head)
            && [".log", ".json"].iter().any(|extension| file_name.contains(extension));
        // Nothing is known of what lies behind the damage in an archive.
        let is_damaged = self.log.is_damaged() || self.is_named_parquet();
        if !(matches!(kind, WithEvents(_)) || is_packed_log || is_damaged) {
            tracing::info!("skipped {name}, which is no audit log: it seems to be {description}");
            return Ok(false);
        }
        let cause = format!("skipped, but it may hold events: it seems to be {description}");
        let mut block = Block::default();
        block.origin = self.input.name.clone();
        block.rejects.push(Reject::of_input(cause));
        self.held = VecDeque::from([block]);
        self.log.end();
        Ok(true)
    }
}

impl Source for VettedSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        if self.held.is_empty()
            && let Some(evidence) = self.evidence.take()
            && !self.vet(evidence)?
        {
            return Ok(false);
        }
        match self.held.pop_front() {
            Some(held) => *block = held,
            None => return self.log.read(block),
        }
        Ok(true)
    }

    fn is_slow(&self) -> bool {
        self.log.is_slow()
    }
}
