//! What happens to each record: scan, select, policy, redact.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use super::{BLOCK_BYTES, Block, Encoder, Reject, Tally};
use crate::event::Event;
use crate::input::forms::{self, Found, Unwrapper};
use crate::json::Edits;
use crate::policy::Policy;
use crate::redact::{self, Redactor};
use crate::select::Selectors;

/// A buffer above this size is not kept for reuse.
const HUGE_BYTES: usize = 8 * BLOCK_BYTES;

/// The settings that all workers share. The default passes every event unchanged, in silence.
#[derive(Default)]
pub struct Processor {
    pub selectors: Selectors,
    /// Read once for each block, so a reload takes effect between blocks.
    policy: RwLock<Option<Arc<Policy>>>,
    pub redactor: Option<Redactor>,
    /// Cleared once the warning has been given.
    pub warn_of_credentials: AtomicBool,
    warned_of_groups: AtomicBool,
}

impl Processor {
    pub fn new(selectors: Selectors, redactor: Option<Redactor>) -> Self {
        let warn_of_credentials = AtomicBool::new(redactor.is_none());
        Self { selectors, redactor, warn_of_credentials, ..Self::default() }
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.policy.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_policy(&self, policy: Policy) {
        *self.policy.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(policy));
    }
}

/// An event on its way to the output.
pub struct Kept<'a> {
    /// One line of JSON, without the newline.
    pub json: &'a [u8],
    /// The scan of `json`, if nothing has changed it since.
    scanned: Option<&'a Event<'a>>,
    pub cluster: Option<&'a Arc<str>>,
}

impl<'a> Kept<'a> {
    pub fn unchanged(event: &'a Event<'a>) -> Self {
        Self { json: event.as_bytes(), scanned: Some(event), cluster: None }
    }

    /// A changed event is scanned again, so outputs that need only the bytes do not pay for it.
    pub fn event(&self) -> Cow<'a, Event<'a>> {
        self.scanned.map_or_else(|| Cow::Owned(Event::parse_edited(self.json)), Cow::Borrowed)
    }
}

/// What became of one block's records.
#[derive(Debug, Default)]
pub struct Outcome {
    pub origin: Arc<str>,
    pub tally: Tally,
    pub rejects: Vec<Reject>,
}

/// One thread's reusable buffers.
#[derive(Default)]
pub struct Worker {
    unwrapper: Unwrapper,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    edits: Edits,
    lowered: Vec<u8>,
    redacted: Vec<u8>,
}

impl Worker {
    /// Pushes the events of `block` that are kept into `encoder`.
    pub fn process(
        &mut self,
        processor: &Processor,
        block: &mut Block,
        encoder: &mut impl Encoder,
    ) -> Outcome {
        let mut rejects = Vec::new();
        let mut pass = Pass {
            processor,
            policy: processor.policy(),
            cluster: block.cluster.as_ref(),
            buffers: &mut self.buffers,
            encoder,
            put_off: Vec::new(),
            tally: Tally { skipped: block.skipped, dropped: block.pruned, ..Tally::default() },
        };
        let mut take = |pass: &mut Pass<_>, line, found: Found| match found {
            Found::Event(event) => pass.event(event),
            Found::Foreign => pass.tally.skipped += 1,
            Found::Broken { record, cause } => rejects.push(Reject::new(line, cause, record)),
        };

        let (mut rest, mut index) = (block.bytes(), 0);
        while !rest.is_empty() {
            let (line, after) =
                rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |n| n + 1));
            match Event::parse(line.strip_suffix(b"\n").unwrap_or(line)) {
                Ok(ref event) if forms::is_plain(event) => pass.event(event),
                ref parsed => {
                    let number = block.lines.of(index);
                    let take = &mut |found: Found| take(&mut pass, number, found);
                    self.unwrapper.parsed_line(line, parsed, take);
                }
            }
            (rest, index) = (after, index + 1);
        }
        let last = block.lines.of(index.saturating_sub(1));
        self.unwrapper.end_block(&mut |found| take(&mut pass, last, found));

        if self.unwrapper.saw_events_without_groups()
            && pass.policy.as_ref().is_some_and(|policy| policy.uses_user_groups())
            && !processor.warned_of_groups.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "GKE's log entries have no groups, so rules with userGroups never match"
            );
        }

        let Pass { mut tally, put_off, .. } = pass;
        rejects.append(&mut block.rejects);
        rejects.sort_by_key(|reject| reject.line);
        tally.read_bytes = block.bytes().len() as u64;
        tally.stored_bytes = block.stored_bytes;
        tally.rejected = rejects.iter().filter(|reject| reject.cause.is_some()).count() as u64;
        tally.rejected_bytes = rejects.iter().map(|reject| reject.bytes.len() as u64).sum();
        if self.buffers.lowered.capacity() + self.buffers.redacted.capacity() > HUGE_BYTES {
            self.buffers = Buffers::default();
        }
        if !put_off.is_empty() {
            drop(block.take_bytes());
        }
        for json in put_off {
            encoder.push(&Kept { json: &json, scanned: None, cluster: block.cluster.as_ref() });
        }
        Outcome { origin: block.origin.clone(), tally, rejects }
    }
}

/// The work on one block.
struct Pass<'a, E> {
    processor: &'a Processor,
    policy: Option<Arc<Policy>>,
    cluster: Option<&'a Arc<str>>,
    buffers: &'a mut Buffers,
    encoder: &'a mut E,
    /// A huge event that was changed, and all kept after it. They are encoded once the block has
    /// been freed, or that event would be in memory three times.
    put_off: Vec<Vec<u8>>,
    tally: Tally,
}

impl<E: Encoder> Pass<'_, E> {
    fn event(&mut self, event: &Event) {
        match self.kept_length(event) {
            Some(length) => {
                self.tally.kept += 1;
                self.tally.kept_bytes += length as u64 + 1;
            }
            None => {
                self.tally.dropped += 1;
                self.tally.dropped_bytes += event.as_bytes().len() as u64 + 1;
            }
        }
    }

    /// Encodes the event and returns its length, or `None` if it is dropped.
    fn kept_length(&mut self, event: &Event) -> Option<usize> {
        let Buffers { edits, lowered, redacted } = self.buffers;
        let Processor { selectors, redactor, warn_of_credentials, .. } = self.processor;
        if !selectors.matches(event) {
            return None;
        }
        let mut kept = Kept { cluster: self.cluster, ..Kept::unchanged(event) };

        let mut level = None;
        if let Some(policy) = &self.policy {
            level = Some(policy.plan_edits(event, edits)?);
            if !edits.is_empty() {
                lowered.clear();
                edits.apply(kept.json, lowered);
                (kept.json, kept.scanned) = (lowered.as_slice(), None);
            }
        }

        let mut is_redacted = false;
        if let Some(redactor) = redactor {
            if redactor.may_change(event, level) {
                redactor.plan_edits(&kept.event(), edits);
            }
            if !edits.is_empty() {
                redacted.clear();
                edits.apply(kept.json, redacted);
                (kept.json, kept.scanned, is_redacted) = (redacted.as_slice(), None, true);
            }
        } else if warn_of_credentials.load(Ordering::Relaxed)
            && redact::carries_credentials(event, level)
            && warn_of_credentials.swap(false, Ordering::Relaxed)
        {
            tracing::warn!(
                "the output holds credentials, such as Secret values; --redact removes them"
            );
        }

        let length = kept.json.len();
        if length > HUGE_BYTES && kept.scanned.is_none() {
            self.put_off.push(std::mem::take(if is_redacted { redacted } else { lowered }));
        } else if self.put_off.is_empty() {
            self.encoder.push(&kept);
        } else {
            self.put_off.push(kept.json.to_vec());
        }
        Some(length)
    }
}
