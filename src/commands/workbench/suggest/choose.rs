//! Picks the `None` rules that are worth having.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::routine::POLLS;
use super::{SuggestNotes, WeightByRule};
use crate::commands::workbench::check::is_spelled_right;

/// What a caller does less often than this to a resource in a namespace is no routine.
const MIN_REQUESTS: u64 = 10;

/// A rule must save this part of what the frame alone would keep.
const MIN_SHARE: u64 = 1000;

/// A policy is still to be read by a person.
const MAX_RULES: usize = 50;

/// The caller was seen to use each of the verbs on each of the resources in each of the namespaces.
#[derive(Default)]
pub struct Learned<'a> {
    pub caller: &'a str,
    pub class: &'a str,
    pub verbs: Vec<&'a str>,
    pub namespaces: Vec<&'a str>,
    /// By API group.
    pub patterns: BTreeMap<&'a str, Vec<&'a str>>,
    pub weight: WeightByRule,
}

impl SuggestNotes {
    /// The greatest saving first.
    pub(super) fn learned_rules(&self) -> Vec<Learned<'_>> {
        // Without the whole list of fronts, no caller is known to be none.
        if self.fronts.rest.is_some() {
            return Vec::new();
        }
        let fronts =
            BTreeSet::from_iter(self.fronts.sorted_rows().into_iter().map(|([caller], _)| caller));
        let rows = self.candidates.sorted_rows::<6>();
        // For each resource and set of verbs, the namespaces in which those are routine.
        let mut habits = BTreeMap::<_, (Vec<_>, WeightByRule)>::new();
        for by_verb in rows.chunk_by(|(one, _), (other, _)| one[..5] == other[..5]) {
            let [caller, class, group, pattern, namespace, _] = by_verb[0].0;
            let weights = || by_verb.iter().map(|(_, weight)| weight.total());
            let requests: u64 = weights().map(|weight| weight.requests).sum();
            // Being refused is worth knowing, however often it happens.
            let is_refused = weights().any(|weight| 2 * weight.denied > weight.requests);
            if requests < MIN_REQUESTS
                || is_refused
                || fronts.contains(caller)
                || (class != POLLS && !is_spelled_right(group, pattern))
            {
                continue;
            }
            let verbs = Vec::from_iter(by_verb.iter().map(|&([.., verb], _)| verb));
            let (namespaces, sum) =
                habits.entry((caller, class, group, pattern, verbs)).or_default();
            namespaces.push(namespace);
            by_verb.iter().for_each(|(_, weight)| sum.include(weight));
        }
        let mut rules = BTreeMap::<_, Learned>::new();
        for ((caller, class, group, pattern, verbs), (namespaces, weight)) in habits {
            let key = (caller, class, verbs.clone(), namespaces.clone());
            let new_rule = || Learned { caller, class, verbs, namespaces, ..Learned::default() };
            let rule = rules.entry(key).or_insert_with(new_rule);
            rule.patterns.entry(group).or_default().push(pattern);
            rule.weight += weight;
        }
        let kept = self.frame.total().kept_bytes;
        let mut rules = Vec::from_iter(rules.into_values());
        rules.retain(|rule| {
            let saved = rule.weight.total().kept_bytes;
            saved > 0 && saved * MIN_SHARE >= kept
        });
        rules.sort_by_key(|rule| Reverse(rule.weight.total().bytes));
        rules.truncate(MAX_RULES);
        rules
    }
}
