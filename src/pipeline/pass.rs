//! What happens to each event: select, policy, redact, encode.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Encoder, HUGE_BYTES, Processor, Tally};
use crate::event::Event;
use crate::json::Edits;
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::select::{SelectorSet, Selectors};

/// What is left to do of [`Processor::common`] for events that wait in the spool. The steps that
/// they have passed are not taken again, because a selector or a policy may judge an event
/// otherwise once it has been changed. Redaction is always repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StepsLeft {
    pub selectors: SelectorSet,
    pub policy: bool,
}

/// What the selectors of one output make of an event as it was before its redaction.
pub struct SelectorVerdict {
    /// The index of the output's processor among the judges of the pass.
    pub judge: usize,
    /// The index of the event among those that the pass has kept.
    pub event: usize,
    pub is_selected: bool,
}

/// An event on its way to the output.
pub struct Kept<'a> {
    /// One line of JSON, without the newline.
    pub json: &'a [u8],
    /// The scan of `json`, if nothing has changed it since.
    scanned: Option<&'a Event<'a>>,
    /// What `json` was before redaction, if that has changed it. A huge event lacks this.
    pub unredacted: Option<&'a [u8]>,
    /// Whether redaction has looked at `json`, and has found nothing to remove.
    pub is_clean: bool,
    pub cluster: Option<&'a Arc<str>>,
}

impl<'a> Kept<'a> {
    pub fn unchanged(event: &'a Event<'a>) -> Self {
        Self { scanned: Some(event), ..Self::unscanned(event.as_bytes(), None) }
    }

    /// `json` must be an event that has been scanned before, or the result of editing one.
    pub fn unscanned(json: &'a [u8], cluster: Option<&'a Arc<str>>) -> Self {
        Self { json, scanned: None, unredacted: None, is_clean: false, cluster }
    }

    /// The same, with `event` as its scan, so that nobody else scans it again.
    pub fn scanned_as<'b>(&'b self, event: &'b Event<'b>) -> Kept<'b> {
        Kept { scanned: Some(event), ..*self }
    }

    pub fn cluster_name(&self) -> Option<&'a str> {
        self.cluster.map(|name| &**name)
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
    /// `event` as the policy has left it.
    fn before_redaction<'a>(&'a self, event: &'a Event, edited: Edited) -> Cow<'a, Event<'a>> {
        if edited.is_lowered {
            Cow::Owned(Event::parse_edited(&self.lowered))
        } else {
            Cow::Borrowed(event)
        }
    }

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
    /// If this is set, only these of `selectors` are tested.
    selectors_left: Option<SelectorSet>,
    policy: Option<Arc<Policy>>,
    redactor: Option<&'a Redactor>,
}

impl<'a> Route<'a> {
    fn of(processor: &'a Processor, left: Option<StepsLeft>) -> Self {
        Self {
            selectors: Some(&processor.selectors).filter(|all| !all.is_empty()),
            selectors_left: left.map(|left| left.selectors),
            policy: processor.policy().filter(|_| left.is_none_or(|left| left.policy)),
            redactor: processor.redactor.as_ref(),
        }
    }

    #[inline]
    fn selects(&self, event: &Event, cluster: Option<&str>) -> bool {
        self.selectors.is_none_or(|selectors| match self.selectors_left {
            None => selectors.matches(event, cluster),
            Some(left) => selectors.matches_each(event, cluster, left),
        })
    }

    /// Applies the policy and the redaction. `None` if the policy drops the event.
    #[inline]
    fn apply(&self, event: &Event, buffers: &mut EditBuffers) -> Option<Edited> {
        let EditBuffers { edits, lowered, redacted } = buffers;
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
    /// Stands in for the processor's own selectors, while it is set.
    pub(super) is_selected: Option<bool>,
    judges: &'a [Arc<Processor>],
    verdicts: Vec<SelectorVerdict>,
    tally: Tally,
}

impl<'a, E: Encoder> Pass<'a, E> {
    /// Without `left`, the events have passed no step yet.
    pub fn new(
        processor: &'a Processor,
        left: Option<StepsLeft>,
        cluster: Option<Arc<str>>,
        buffers: &'a mut Buffers,
        encoder: &'a mut E,
    ) -> Self {
        Self {
            common: processor.common.as_deref().map(|common| Route::of(common, left)),
            own: Route::of(processor, None),
            cluster,
            buffers,
            encoder,
            put_off: Vec::new(),
            is_selected: None,
            judges: &[],
            verdicts: Vec::new(),
            tally: Tally::default(),
        }
    }

    /// Shows the selectors of `judges` each event that is redacted, as it was before.
    pub fn with_judges(self, judges: &'a [Arc<Processor>]) -> Self {
        Self { judges, ..self }
    }

    pub fn take_verdicts(&mut self) -> Vec<SelectorVerdict> {
        std::mem::take(&mut self.verdicts)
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
        let (mut event, mut is_redacted, mut is_selected) = (event, false, self.is_selected);
        let cluster_name = self.cluster.as_deref();
        if let Some(common) = &self.common {
            if !common.selects(event, cluster_name) {
                return None;
            }
            let edited = common.apply(event, &mut self.buffers.common)?;
            is_redacted = edited.is_redacted;
            if is_redacted && is_selected.is_none() && self.own.selectors.is_some() {
                let unredacted = self.buffers.common.before_redaction(event, edited);
                is_selected = Some(self.own.selects(&unredacted, cluster_name));
            }
            if let Some((json, _)) = self.buffers.common.holding(edited) {
                narrowed = Event::parse_edited(json);
                event = &narrowed;
            }
        }

        if !is_selected.unwrap_or_else(|| self.own.selects(event, cluster_name)) {
            return None;
        }
        let edited = self.own.apply(event, &mut self.buffers.own)?;
        self.tally.redacted += u64::from(is_redacted || edited.is_redacted);
        if edited.is_redacted && !self.judges.is_empty() {
            let unredacted = self.buffers.own.before_redaction(event, edited);
            self.verdicts.extend(self.judges.iter().enumerate().map(|(judge, processor)| {
                SelectorVerdict {
                    judge,
                    event: self.tally.kept as usize,
                    is_selected: processor.selectors.matches(&unredacted, cluster_name),
                }
            }));
        }
        let was_clean =
            self.common.as_ref().is_some_and(|it| it.redactor.is_some()) && !is_redacted;
        let is_clean = match self.own.redactor {
            Some(_) => !edited.is_redacted,
            None => was_clean && !edited.is_lowered,
        };
        let cluster = self.cluster.as_ref();
        let kept = match self.buffers.own.holding(edited) {
            Some((json, _)) if json.len() > HUGE_BYTES => {
                let length = json.len();
                self.put_off.push(std::mem::take(json));
                return Some(length);
            }
            Some((json, lowered)) => Kept {
                unredacted: edited.is_redacted.then(|| lowered.unwrap_or(event.as_bytes())),
                is_clean,
                ..Kept::unscanned(json, cluster)
            },
            None => Kept { cluster, is_clean, ..Kept::unchanged(event) },
        };
        if self.put_off.is_empty() {
            self.encoder.push(&kept);
        } else {
            self.put_off.push(kept.json.to_vec());
        }
        Some(kept.json.len())
    }
}
