//! Picks the `None` rules that are worth having.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::routine::POLLS;
use super::{SuggestNotes, WeightByRule};
use crate::commands::workbench::check::is_spelled_right;

/// What a caller does less often than this to a resource in a namespace is no routine.
const MIN_REQUESTS: u64 = 10;

/// A rule must save at least one in this many of the bytes that the frame alone would keep.
const MIN_SHARE: u64 = 1000;

/// The most rules that are learned, so that a person can still read the policy.
const MAX_RULES: usize = 50;

/// A `None` rule for one caller, who was seen to use each of the verbs on each of the resources in
/// each of the namespaces.
#[derive(Default)]
pub struct LearnedRule<'a> {
    pub caller: &'a str,
    pub class: &'a str,
    pub verbs: Vec<&'a str>,
    pub namespaces: Vec<&'a str>,
    /// The resource or URL patterns, by API group.
    pub patterns: BTreeMap<&'a str, Vec<&'a str>>,
    pub weight: WeightByRule,
}

impl SuggestNotes {
    /// Chooses the rules. The one with the greatest saving comes first.
    pub(super) fn learned_rules(&self) -> Vec<LearnedRule<'_>> {
        // If the list of intermediaries is incomplete, any caller may be one, so no rule is safe.
        if self.intermediaries.rest.is_some() {
            return Vec::new();
        }
        let intermediaries = BTreeSet::from_iter(
            self.intermediaries.sorted_rows().into_iter().map(|([caller], _)| caller),
        );
        let rows = self.candidates.sorted_rows::<6>();
        // For each resource and set of verbs, the namespaces in which those are routine.
        let mut routines = BTreeMap::<_, (Vec<_>, WeightByRule)>::new();
        for by_verb in rows.chunk_by(|(one, _), (other, _)| one[..5] == other[..5]) {
            let [caller, class, group, pattern, namespace, _] = by_verb[0].0;
            let weights = || by_verb.iter().map(|(_, weight)| weight.total());
            let requests: u64 = weights().map(|weight| weight.requests).sum();
            // Being refused is worth knowing, however often it happens.
            let is_refused = weights().any(|weight| 2 * weight.denied > weight.requests);
            if requests < MIN_REQUESTS
                || is_refused
                || intermediaries.contains(caller)
                || (class != POLLS && !is_spelled_right(group, pattern))
            {
                continue;
            }
            let verbs = Vec::from_iter(by_verb.iter().map(|&([.., verb], _)| verb));
            let (namespaces, sum) =
                routines.entry((caller, class, group, pattern, verbs)).or_default();
            namespaces.push(namespace);
            by_verb.iter().for_each(|(_, weight)| sum.include(weight));
        }
        let mut rules = BTreeMap::<_, LearnedRule>::new();
        for ((caller, class, group, pattern, verbs), (namespaces, weight)) in routines {
            let key = (caller, class, verbs.clone(), namespaces.clone());
            let new_rule =
                || LearnedRule { caller, class, verbs, namespaces, ..LearnedRule::default() };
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
