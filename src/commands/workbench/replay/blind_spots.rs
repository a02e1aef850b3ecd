//! What a new policy starts recording that a log cannot show, because the old policy dropped it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::describe::describe_rule;
use crate::commands::workbench::check::Witnesses;
use crate::event::{Level, Stage};
use crate::policy::{Policy, PolicyRequest};

/// The most requests that are tried for one rule.
const MAX_TRIED: usize = 1000;

/// A rule of the old policy that drops requests which the new one records, and that no event met.
#[derive(Serialize)]
pub struct BlindSpot {
    /// The rule's number, counted from 1. `None` stands for the requests that match no rule.
    pub rule: Option<usize>,
    pub line: Option<usize>,
    pub description: String,
}

/// `seen` are the old policy's rules that an event matched. Each spot has a request that proves it,
/// but a narrow overlap of two rules can go unnoticed.
pub fn blind_spots(old: &Policy, new: &Policy, seen: &BTreeSet<Option<usize>>) -> Vec<BlindSpot> {
    let first_match = |policy: &Policy, request: &PolicyRequest| {
        policy.rules().iter().position(|rule| rule.matches(request))
    };
    let records = |policy: &Policy, rule: Option<usize>| {
        rule.is_some_and(|rule| {
            Stage::ALL.into_iter().any(|stage| policy.effect(rule).records(stage))
        })
    };
    let (old_witnesses, new_witnesses) = (Witnesses::new(old), Witnesses::new(new));
    let dropping = old.rules().iter().filter(|rule| rule.level == Level::None);
    let recording = new.rules().iter().filter(|rule| rule.level > Level::None);
    let requests = dropping
        .flat_map(|rule| old_witnesses.of_rule(rule).take(MAX_TRIED))
        .chain(recording.flat_map(|rule| new_witnesses.of_rule(rule).take(MAX_TRIED)));

    let mut found = BTreeSet::new();
    for request in requests {
        let rule = first_match(old, &request);
        if !seen.contains(&rule) && !records(old, rule) && records(new, first_match(new, &request))
        {
            found.insert(rule);
        }
    }
    let spots = found.into_iter().map(|position| {
        let rule = position.map(|position| &old.rules()[position]);
        BlindSpot {
            rule: position.map(|position| position + 1),
            line: rule.map(|rule| rule.line),
            description: rule.map_or_else(|| "requests that match no rule".into(), describe_rule),
        }
    });
    spots.collect()
}
