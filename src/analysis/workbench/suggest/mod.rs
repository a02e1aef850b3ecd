//! Writes a policy that leaves out the routine traffic found in a log.
//!
//! The policy is a fixed frame, which protects what an investigation needs, with learned `None`
//! rules in its middle. One pass weighs each event under the frame and sums the candidates.

mod choose;
mod frame;
mod routine;
mod write;

use std::ops::AddAssign;

use routine::Routine;

use crate::analysis::aggregator::Aggregator;
use crate::analysis::survey::{OutputSizer, Survey, ends_request, line_bytes, text};
use crate::event::{Event, Field, UserField};
use crate::json::Value;
use crate::route::policy::Policy;

/// Nodes come and go, so their rules name the group. No caller can be confused with it: only
/// names that start with `system:` are kept.
const ALL_NODES: &str = "nodes";
const NODES_GROUP: &str = "system:nodes";

pub struct Suggester {
    frame: Policy,
}

#[derive(Default)]
pub struct Notes {
    /// By the rule of the frame that matches.
    frame: [Weight; frame::RULES.len()],
    /// By caller, [`Routine`] class, API group, resource or URL pattern, and verb.
    candidates: Aggregator<Weight>,
    /// Callers through whom others act, so that a rule for them would hide those others.
    fronts: Aggregator<u64>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Weight {
    requests: u64,
    denied: u64,
    bytes: u64,
    /// Under the frame alone.
    kept_bytes: u64,
}

impl Suggester {
    pub fn new() -> Self {
        Self { frame: frame::policy() }
    }
}

impl Survey for Suggester {
    type Notes = Notes;

    fn note(&self, event: &Event, sizer: &mut OutputSizer, notes: &mut Notes) {
        let rule = self.frame.rule_for(event).expect("the frame's last rule matches everything");
        let is_last = ends_request(event);
        let weight = Weight {
            requests: is_last.into(),
            denied: (is_last && event.response_code() == Some(403)).into(),
            bytes: line_bytes(event),
            kept_bytes: sizer.kept_bytes(&self.frame, rule, event).unwrap_or(0),
        };
        notes.frame[rule] += weight;

        let name = text(event.user(UserField::Username));
        let mut groups = event.user(UserField::Groups).into_iter().flat_map(Value::items);
        let is_node = groups.any(|group| group.is(NODES_GROUP));
        let is_machine = routine::is_machine(&name);
        if !is_machine && !is_node {
            return;
        }
        let caller = if is_node { ALL_NODES } else { &name };
        if !is_machine || event.get(Field::ImpersonatedUser).is_some() {
            notes.fronts.add([caller], 1);
        }
        let verb = text(event.get(Field::Verb));
        if rule >= frame::PROTECTING
            && let Some(Routine { class, group, pattern }) = Routine::of(event, &name, &verb)
        {
            notes.candidates.add([caller, class, &group, &pattern, &verb], weight);
        }
    }
}

impl AddAssign for Notes {
    fn add_assign(&mut self, more: Self) {
        self.frame.iter_mut().zip(more.frame).for_each(|(total, more)| *total += more);
        self.candidates += more.candidates;
        self.fronts += more.fronts;
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, more: Self) {
        self.requests += more.requests;
        self.denied += more.denied;
        self.bytes += more.bytes;
        self.kept_bytes += more.kept_bytes;
    }
}
