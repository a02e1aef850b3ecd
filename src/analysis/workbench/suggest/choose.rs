//! Picks the `None` rules that are worth having.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::routine::POLLS;
use super::{Notes, Weight, frame};
use crate::analysis::workbench::check::is_spelled_right;

/// What a caller does less often than this is no routine.
const MIN_REQUESTS: u64 = 10;

/// A rule must save this part of what the frame alone would keep.
const MIN_SHARE: u64 = 1000;

/// A policy is still to be read by a person.
const MAX_RULES: usize = 50;

/// One class of one caller's requests.
#[derive(Default)]
pub struct Learned<'a> {
    pub caller: &'a str,
    pub class: &'a str,
    pub verbs: BTreeSet<&'a str>,
    /// By API group.
    pub patterns: BTreeMap<&'a str, Vec<&'a str>>,
    pub weight: Weight,
    /// The same weight, by the rule of the frame that it is taken from.
    pub taken_from: [Weight; frame::RULES.len()],
}

impl Notes {
    /// The greatest saving first.
    pub(super) fn learned_rules(&self) -> Vec<Learned<'_>> {
        // Without the whole list of fronts, no caller is known to be none.
        if self.fronts.rest.is_some() {
            return Vec::new();
        }
        let fronts =
            BTreeSet::from_iter(self.fronts.sorted_rows().into_iter().map(|([caller], _)| caller));
        let rows = self.candidates.sorted_rows::<5>();
        let mut rules = BTreeMap::<_, Learned>::new();
        for by_verb in rows.chunk_by(|(one, _), (other, _)| one[..4] == other[..4]) {
            let [caller, class, group, pattern, _] = by_verb[0].0;
            let requests: u64 = by_verb.iter().map(|(_, weight)| weight.requests).sum();
            // Being refused is worth knowing, however often it happens.
            let is_refused = by_verb.iter().any(|(_, weight)| 2 * weight.denied > weight.requests);
            if requests < MIN_REQUESTS
                || is_refused
                || fronts.contains(caller)
                || (class != POLLS && !is_spelled_right(group, pattern))
            {
                continue;
            }
            let rule = rules.entry((caller, class)).or_default();
            (rule.caller, rule.class) = (caller, class);
            rule.patterns.entry(group).or_default().push(pattern);
            for &([.., verb], &weight) in by_verb {
                rule.verbs.insert(verb);
                rule.weight += weight;
                rule.taken_from[frame::closing_rule(verb)] += weight;
            }
        }
        let kept: u64 = self.frame.iter().map(|weight| weight.kept_bytes).sum();
        let mut rules = Vec::from_iter(rules.into_values());
        rules.retain(|rule| rule.weight.kept_bytes * MIN_SHARE >= kept);
        rules.sort_by_key(|rule| Reverse(rule.weight.bytes));
        rules.truncate(MAX_RULES);
        rules
    }
}
