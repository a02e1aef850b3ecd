//! Writes a policy that leaves out the routine traffic found in a log.
//!
//! The policy is a frame, which protects what an investigation needs, with learned `None` rules in
//! it. One pass weighs each event under the frame and sums the candidates.

mod capped;
mod choose;
mod frame;
mod overlap;
mod routine;
mod write;

use std::ops::AddAssign;

use anyhow::Result;
use frame::Frame;
use routine::Routine;
pub use write::Suggestion;

use crate::commands::figures::add_by_field;
use crate::event::{Event, EventKey, UserKey};
use crate::json::Value;
use crate::policy::Policy;
use crate::query::aggregator::Aggregator;
use crate::query::period::Period;
use crate::query::survey::{CountsAs, OutputSizer, Survey, line_bytes, text};

/// The caller that stands for all nodes. Nodes come and go, so their rules name the group. No user
/// can be confused with it, as [`routine::is_machine`] does not accept this name.
const ALL_NODES: &str = "nodes";
const NODES_GROUP: &str = "system:nodes";

pub struct Suggester {
    standard: Frame,
    /// The frame that stays under the base policy, and that policy.
    base: Option<(Frame, Policy)>,
}

#[derive(Default)]
pub struct SuggestNotes {
    period: Period,
    requests: u64,
    bytes: u64,
    frame: WeightByRule,
    /// The requests that a rule could drop, by caller, [`Routine`] class, API group, resource or
    /// URL pattern, namespace and verb.
    candidates: Aggregator<WeightByRule>,
    /// Callers through whom others act, so that a rule for them would hide those others.
    intermediaries: Aggregator<u64>,
}

/// Weights, sorted by the position of the frame's rule that matches.
#[derive(Default)]
struct WeightByRule(Vec<(usize, Weight)>);

#[derive(Debug, Clone, Copy, Default)]
struct Weight {
    requests: u64,
    denied: u64,
    /// The size under the base policy, or as read if there is none.
    bytes: u64,
    /// The size under the frame alone, without learned rules.
    kept_bytes: u64,
}

impl Suggester {
    pub fn new(base: Option<Policy>) -> Result<Self> {
        let standard = Frame::standard();
        let capped = base.as_ref().map(|base| capped::frame_under(base, &standard)).transpose()?;
        Ok(Self { standard, base: capped.zip(base) })
    }

    fn frame(&self) -> &Frame {
        self.base.as_ref().map_or(&self.standard, |(frame, _)| frame)
    }

    /// The frame's rule for `event`, if the base records it, and what it weighs.
    fn weigh(
        &self,
        event: &Event,
        counts_as: CountsAs,
        sizer: &mut OutputSizer,
    ) -> Option<(usize, Weight)> {
        let policy = &self.frame().policy;
        let rule = policy.rule_for(event)?;
        let bytes = match &self.base {
            Some((_, base)) => sizer.kept_bytes(base, base.rule_for(event)?, event)?,
            None => line_bytes(event),
        };
        let events = u64::from(counts_as.event);
        let weight = Weight {
            requests: counts_as.request.into(),
            denied: (counts_as.request && event.response_code() == Some(403)).into(),
            bytes: events * bytes,
            kept_bytes: events * sizer.kept_bytes(policy, rule, event).unwrap_or(0),
        };
        Some((rule, weight))
    }

    fn is_protected(&self, event: &Event) -> bool {
        self.standard.policy.rule_for(event).is_none_or(|rule| rule < self.standard.learned_at)
    }
}

impl Survey for Suggester {
    type Notes = SuggestNotes;

    fn note(
        &self,
        event: &Event,
        counts_as: CountsAs,
        sizer: &mut OutputSizer,
        notes: &mut SuggestNotes,
    ) {
        notes.period.include(event.time());
        notes.requests += u64::from(counts_as.request);
        notes.bytes += u64::from(counts_as.event) * line_bytes(event);
        let weighed = self.weigh(event, counts_as, sizer);
        if let Some((rule, weight)) = weighed {
            notes.frame.add(rule, weight);
        }

        let name = text(event.user(UserKey::Username));
        let mut groups = event.user(UserKey::Groups).into_iter().flat_map(Value::items);
        let is_node = groups.any(|group| group.is(NODES_GROUP));
        let is_machine = routine::is_machine(&name);
        if !is_machine && !is_node {
            return;
        }
        let caller = if is_node { ALL_NODES } else { &name };
        if !is_machine || event.get(EventKey::ImpersonatedUser).is_some() {
            notes.intermediaries.add([caller], 1);
        }
        let verb = text(event.get(EventKey::Verb));
        if let Some((rule, weight)) = weighed
            && let Some(routine) = Routine::of(event, &name, &verb)
            && !self.is_protected(event)
        {
            let Routine { class, group, pattern, namespace } = routine;
            let columns = [caller, class, &group, &pattern, &namespace, &verb];
            notes.candidates.update(columns, |sum| sum.add(rule, weight));
        }
    }
}

add_by_field!(SuggestNotes { period, requests, bytes, frame, candidates, intermediaries });
add_by_field!(Weight { requests, denied, bytes, kept_bytes });

impl WeightByRule {
    fn add(&mut self, rule: usize, weight: Weight) {
        match self.0.binary_search_by_key(&rule, |&(rule, _)| rule) {
            Ok(found) => self.0[found].1 += weight,
            Err(place) => {
                // There can be very many candidates, and nearly each meets only one rule.
                self.0.reserve_exact(1);
                self.0.insert(place, (rule, weight));
            }
        }
    }

    fn include(&mut self, more: &Self) {
        more.0.iter().for_each(|&(rule, weight)| self.add(rule, weight));
    }

    fn total(&self) -> Weight {
        let mut total = Weight::default();
        self.0.iter().for_each(|&(_, weight)| total += weight);
        total
    }
}

impl AddAssign for WeightByRule {
    fn add_assign(&mut self, more: Self) {
        self.include(&more);
    }
}
