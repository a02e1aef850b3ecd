//! What happens to each event: select, policy, redact, encode.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use super::{BodyUse, Encoder, HUGE_BYTES, Tally};
use crate::event::Event;
use crate::json::Edits;
use crate::route::policy::Policy;
use crate::route::redact::{self, Redactor};
use crate::route::select::Selectors;

/// The settings that all workers share. The default passes every event unchanged, in silence.
#[derive(Default)]
pub struct Processor {
    /// Sees each event first. It holds what the command line asks of all outputs.
    pub common: Option<Arc<Processor>>,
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

    /// What is done with bodies on their way through this and into a sink that does `by_sink`.
    pub(super) fn body_use(&self, by_sink: BodyUse) -> BodyUse {
        let edits = self.common.is_some() || self.policy().is_some() || self.redactor.is_some();
        let inspects =
            self.selectors.need_whole_events() || self.warn_of_credentials.load(Ordering::Relaxed);
        match by_sink {
            _ if edits => BodyUse::Copied,
            BodyUse::Ignored if inspects => BodyUse::Inspected,
            _ => by_sink,
        }
    }

    pub(super) fn warn_of_missing_groups(&self) {
        if let Some(common) = &self.common {
            common.warn_of_missing_groups();
        }
        if self.policy().is_some_and(|policy| policy.uses_user_groups())
            && !self.warned_of_groups.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "GKE's log entries have no groups, so rules with userGroups never match"
            );
        }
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

    /// `json` must be an event that has been scanned before, or the result of editing one.
    pub fn unscanned(json: &'a [u8], cluster: Option<&'a Arc<str>>) -> Self {
        Self { json, scanned: None, cluster }
    }

    /// A changed event is scanned again, so outputs that need only the bytes do not pay for it.
    pub fn event(&self) -> Cow<'a, Event<'a>> {
        self.scanned.map_or_else(|| Cow::Owned(Event::parse_edited(self.json)), Cow::Borrowed)
    }
}

/// Where events are edited. They can be reused from pass to pass.
#[derive(Default)]
pub struct Buffers {
    common: EditBuffers,
    own: EditBuffers,
}

#[derive(Default)]
struct EditBuffers {
    edits: Edits,
    lowered: Vec<u8>,
    redacted: Vec<u8>,
}

/// Which buffer holds an event that is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edited {
    No,
    Lowered,
    Redacted,
}

impl EditBuffers {
    fn holding(&mut self, edited: Edited) -> Option<&mut Vec<u8>> {
        match edited {
            Edited::No => None,
            Edited::Lowered => Some(&mut self.lowered),
            Edited::Redacted => Some(&mut self.redacted),
        }
    }
}

/// A processor, with the policy that it has for one pass.
struct Route<'a> {
    processor: &'a Processor,
    policy: Option<Arc<Policy>>,
    has_selectors: bool,
}

impl<'a> Route<'a> {
    fn of(processor: &'a Processor) -> Self {
        Self {
            processor,
            policy: processor.policy(),
            has_selectors: !processor.selectors.is_empty(),
        }
    }

    /// `None` if the event is dropped.
    #[inline]
    fn apply(&self, event: &Event, buffers: &mut EditBuffers) -> Option<Edited> {
        let EditBuffers { edits, lowered, redacted } = buffers;
        let Processor { selectors, redactor, warn_of_credentials, .. } = self.processor;
        if self.has_selectors && !selectors.matches(event) {
            return None;
        }
        let mut kept = Kept::unchanged(event);
        let mut edited = Edited::No;

        let mut level = None;
        if let Some(policy) = &self.policy {
            level = Some(policy.plan_edits(event, edits)?);
            if !edits.is_empty() {
                lowered.clear();
                edits.apply(kept.json, lowered);
                kept = Kept { json: lowered, scanned: None, cluster: None };
                edited = Edited::Lowered;
            }
        }

        if let Some(redactor) = redactor {
            if redactor.may_change(event, level) {
                redactor.plan_edits(&kept.event(), edits);
            }
            if !edits.is_empty() {
                redacted.clear();
                edits.apply(kept.json, redacted);
                edited = Edited::Redacted;
            }
        } else if warn_of_credentials.load(Ordering::Relaxed)
            && redact::carries_credentials(event, level)
            && warn_of_credentials.swap(false, Ordering::Relaxed)
        {
            tracing::warn!(
                "the output holds credentials, such as Secret values; --redact removes them"
            );
        }
        Some(edited)
    }
}

/// The work on the events of one block, or of one piece of a request.
pub struct Pass<'a, E> {
    common: Option<Route<'a>>,
    own: Route<'a>,
    cluster: Option<Arc<str>>,
    buffers: &'a mut Buffers,
    encoder: &'a mut E,
    /// A huge event that was changed, and all kept after it. They are encoded once the input has
    /// been freed, or that event would be in memory three times.
    put_off: Vec<Vec<u8>>,
    tally: Tally,
}

impl<'a, E: Encoder> Pass<'a, E> {
    pub fn new(
        processor: &'a Processor,
        cluster: Option<Arc<str>>,
        buffers: &'a mut Buffers,
        encoder: &'a mut E,
    ) -> Self {
        let (common, own) = (processor.common.as_deref().map(Route::of), Route::of(processor));
        Self {
            common,
            own,
            cluster,
            buffers,
            encoder,
            put_off: Vec::new(),
            tally: Tally::default(),
        }
    }

    /// Whether the input should be freed before [`Self::finish`].
    pub fn has_put_off(&self) -> bool {
        !self.put_off.is_empty()
    }

    /// Returns the counts of the events kept and dropped.
    pub fn finish(self) -> Tally {
        for buffers in [&mut self.buffers.common, &mut self.buffers.own] {
            if buffers.lowered.capacity() + buffers.redacted.capacity() > HUGE_BYTES {
                *buffers = EditBuffers::default();
            }
        }
        for json in self.put_off {
            self.encoder.push(&Kept { json: &json, scanned: None, cluster: self.cluster.as_ref() });
        }
        self.tally
    }

    pub fn event(&mut self, event: &Event) {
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
        let narrowed;
        let mut event = event;
        if let Some(common) = &self.common {
            let edited = common.apply(event, &mut self.buffers.common)?;
            if let Some(json) = self.buffers.common.holding(edited) {
                narrowed = Event::parse_edited(json);
                event = &narrowed;
            }
        }

        let edited = self.own.apply(event, &mut self.buffers.own)?;
        let cluster = self.cluster.as_ref();
        let kept = match self.buffers.own.holding(edited) {
            Some(json) if json.len() > HUGE_BYTES => {
                let length = json.len();
                self.put_off.push(std::mem::take(json));
                return Some(length);
            }
            Some(json) => Kept { json, scanned: None, cluster },
            None => Kept { cluster, ..Kept::unchanged(event) },
        };
        if self.put_off.is_empty() {
            self.encoder.push(&kept);
        } else {
            self.put_off.push(kept.json.to_vec());
        }
        Some(kept.json.len())
    }
}
