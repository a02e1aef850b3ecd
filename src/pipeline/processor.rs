//! What happens to each event: select, policy, redact, encode.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use super::{BodyUse, Encoder, HUGE_BYTES, Tally};
use crate::event::Event;
use crate::json::Edits;
use crate::route::policy::Policy;
use crate::route::redact::Redactor;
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
    /// How many patterns of the user's `redactor` has.
    pub redact_patterns: usize,
    warned_of_groups: AtomicBool,
}

impl Processor {
    pub fn new(selectors: Selectors, redactor: Option<Redactor>) -> Self {
        Self { selectors, redactor, ..Self::default() }
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.policy.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_policy(&self, policy: Policy) {
        *self.policy.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(policy));
    }

    /// What is done with bodies on their way through this and into a sink that does `by_sink`.
    pub(super) fn body_use(&self, by_sink: BodyUse) -> BodyUse {
        let edits = self.common.is_some() || self.policy().is_some();
        let inspects = self.selectors.need_whole_events() || self.redactor.is_some();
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

/// Some of the steps of a [`Processor`].
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Steps {
    pub selectors: bool,
    pub policy: bool,
    pub redaction: bool,
}

/// An event on its way to the output.
pub struct Kept<'a> {
    /// One line of JSON, without the newline.
    pub json: &'a [u8],
    /// The scan of `json`, if nothing has changed it since.
    scanned: Option<&'a Event<'a>>,
    /// What `json` was before redaction, if that has changed it. A huge event lacks this.
    pub unredacted: Option<&'a [u8]>,
    pub cluster: Option<&'a Arc<str>>,
}

impl<'a> Kept<'a> {
    pub fn unchanged(event: &'a Event<'a>) -> Self {
        Self { json: event.as_bytes(), scanned: Some(event), unredacted: None, cluster: None }
    }

    /// `json` must be an event that has been scanned before, or the result of editing one.
    pub fn unscanned(json: &'a [u8], cluster: Option<&'a Arc<str>>) -> Self {
        Self { json, scanned: None, unredacted: None, cluster }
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

/// Which buffers hold a version of an event that is kept.
#[derive(Clone, Copy, Default)]
struct Edited {
    is_lowered: bool,
    is_redacted: bool,
}

impl EditBuffers {
    /// The last version of the event, and the one before redaction if that is in a buffer too.
    fn holding(&mut self, edited: Edited) -> Option<(&mut Vec<u8>, Option<&[u8]>)> {
        match (edited.is_lowered, edited.is_redacted) {
            (false, false) => None,
            (true, false) => Some((&mut self.lowered, None)),
            (is_lowered, true) => Some((&mut self.redacted, is_lowered.then_some(&self.lowered))),
        }
    }
}

/// The steps of a processor that one pass takes, with the policy that it has for that pass.
struct Route<'a> {
    selectors: Option<&'a Selectors>,
    policy: Option<Arc<Policy>>,
    redactor: Option<&'a Redactor>,
}

impl<'a> Route<'a> {
    fn of(processor: &'a Processor, done: Steps) -> Self {
        Self {
            selectors: Some(&processor.selectors).filter(|all| !done.selectors && !all.is_empty()),
            policy: processor.policy().filter(|_| !done.policy),
            redactor: processor.redactor.as_ref().filter(|_| !done.redaction),
        }
    }

    /// `None` if the event is dropped. `is_selected` stands in for the selectors' verdict.
    #[inline]
    fn apply(
        &self,
        event: &Event,
        is_selected: Option<bool>,
        buffers: &mut EditBuffers,
    ) -> Option<Edited> {
        let EditBuffers { edits, lowered, redacted } = buffers;
        if let Some(selectors) = self.selectors
            && !is_selected.unwrap_or_else(|| selectors.matches(event))
        {
            return None;
        }
        let mut kept = Kept::unchanged(event);
        let mut edited = Edited::default();

        let mut level = None;
        if let Some(policy) = &self.policy {
            level = Some(policy.plan_edits(event, edits)?);
            if !edits.is_empty() {
                lowered.clear();
                edits.apply(kept.json, lowered);
                kept = Kept::unscanned(lowered, None);
                edited.is_lowered = true;
            }
        }

        if let Some(redactor) = self.redactor {
            if redactor.may_change(event, level) {
                redactor.plan_edits(&kept.event(), edits);
            }
            if !edits.is_empty() {
                redacted.clear();
                edits.apply(kept.json, redacted);
                edited.is_redacted = true;
            }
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
    /// `done` are the steps of [`Processor::common`] that the events have passed already.
    pub fn new(
        processor: &'a Processor,
        done: Steps,
        cluster: Option<Arc<str>>,
        buffers: &'a mut Buffers,
        encoder: &'a mut E,
    ) -> Self {
        Self {
            common: processor.common.as_deref().map(|common| Route::of(common, done)),
            own: Route::of(processor, Steps::default()),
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
            self.encoder.push(&Kept::unscanned(&json, self.cluster.as_ref()));
        }
        self.tally
    }

    pub fn event(&mut self, event: &Event) {
        self.judged_event(event, None);
    }

    /// `is_selected` is what the processor's own selectors made of the event before it was
    /// redacted, if that is known.
    pub fn judged_event(&mut self, event: &Event, is_selected: Option<bool>) {
        match self.kept_length(event, is_selected) {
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
    fn kept_length(&mut self, event: &Event, is_selected: Option<bool>) -> Option<usize> {
        let narrowed;
        let (mut event, mut is_redacted) = (event, false);
        if let Some(common) = &self.common {
            let edited = common.apply(event, None, &mut self.buffers.common)?;
            is_redacted = edited.is_redacted;
            if let Some((json, _)) = self.buffers.common.holding(edited) {
                narrowed = Event::parse_edited(json);
                event = &narrowed;
            }
        }

        let edited = self.own.apply(event, is_selected, &mut self.buffers.own)?;
        self.tally.redacted += u64::from(is_redacted || edited.is_redacted);
        let cluster = self.cluster.as_ref();
        let kept = match self.buffers.own.holding(edited) {
            Some((json, _)) if json.len() > HUGE_BYTES => {
                let length = json.len();
                self.put_off.push(std::mem::take(json));
                return Some(length);
            }
            Some((json, lowered)) => Kept {
                unredacted: edited.is_redacted.then(|| lowered.unwrap_or(event.as_bytes())),
                ..Kept::unscanned(json, cluster)
            },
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
