//! Resolves the names by which filters, correlations and options refer to rules.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::baseline::Signal;
use super::draft::{Logic, RuleDraft, SigmaFilter, Switch};
use super::problems::{RulePlace, did_you_mean};
use super::rule::{Correlation, EventRule, Feed, RuleConfig, RuleOrigin, RuleSet, Trigger};
use crate::diagnostic::Diagnostic;
use crate::field::Field;
use crate::select::condition::{Conditions, Expr, Pattern, Tests};
use crate::sys::hash::key_of;

/// The longest allowed chain of correlations that use each other.
const MAX_CHAIN: usize = 5;

/// Collects the rules of all files, and joins them into a [`RuleSet`].
#[derive(Default)]
pub struct Linker {
    /// The tests that the conditions of all drafts and filters refer to.
    pub tests: Tests,
    pub filters: Vec<SigmaFilter>,
    pub problems: Vec<Diagnostic>,
    drafts: Vec<RuleDraft>,
    /// Maps IDs, names and titles to positions in `drafts`.
    by_name: HashMap<String, Vec<usize>>,
}

/// What the correlations that use a draft, directly or not, need from it.
#[derive(Default)]
struct CorrelationNeeds {
    feeds: Vec<Feed>,
    watched: BTreeMap<Arc<str>, Field>,
    learns: bool,
}

impl Linker {
    /// A Sigma rule with the ID of an earlier one takes its place.
    pub fn add(&mut self, draft: RuleDraft) {
        let same_id = draft.about.id.as_ref().and_then(|id| {
            let mut named = self.by_name.get(id)?.iter().copied();
            named.find(|&known| self.drafts[known].about.id.as_ref() == Some(id))
        });
        let place = same_id.unwrap_or(self.drafts.len());
        for name in draft.about.names() {
            let named = self.by_name.entry(name.to_owned()).or_default();
            if named.last() != Some(&place) {
                named.push(place);
            }
        }
        match self.drafts.get_mut(place) {
            Some(earlier) => {
                let cause = format!("this rule has the id of the one at {}", earlier.about.place);
                self.problems.push(draft.about.place.warning(format!("{cause}, and replaces it")));
                *earlier = draft;
            }
            None => self.drafts.push(draft),
        }
    }

    fn named(&self, name: &str) -> Result<Vec<usize>, String> {
        self.by_name.get(name).cloned().ok_or_else(|| {
            let known = Vec::from_iter(self.drafts.iter().flat_map(|draft| draft.about.names()));
            // The search for a similar name compares every candidate, so their number is limited.
            let advice = did_you_mean(name, &known[..known.len().min(1000)]);
            format!("there is no rule {name:?}{advice}")
        })
    }

    pub fn link(mut self, switches: &[Switch], config: &RuleConfig) -> (RuleSet, Vec<Diagnostic>) {
        self.apply_switches(switches, &config.disabled);
        let inputs = self.inputs();
        let heights = self.heights(&inputs);
        for filter in std::mem::take(&mut self.filters) {
            self.apply_filter(filter, &inputs);
        }

        // A rule that a correlation uses raises no alerts of its own. Disabled correlations count
        // too, so that turning one off does not make its rules raise alerts.
        let mut is_used = vec![false; inputs.len()];
        let mut is_generated = is_used.clone();
        for (draft, inputs) in self.drafts.iter().zip(&inputs) {
            for &input in inputs {
                is_used[input] = true;
                is_generated[input] |=
                    matches!(&draft.logic, Logic::Correlation(it) if it.generates);
            }
        }

        let mut needs = Vec::from_iter(inputs.iter().map(|_| CorrelationNeeds::default()));
        let mut drafts = Vec::from_iter(self.drafts.into_iter().enumerate());
        drafts.sort_by_key(|(place, _)| std::cmp::Reverse(heights[*place]));
        let (mut rules, mut exprs, mut correlations) = (Vec::new(), Vec::new(), Vec::new());
        let (mut ordinals, mut any_learns) = (HashMap::<String, usize>::new(), false);
        for (place, RuleDraft { about, logic, is_enabled }) in drafts {
            let name = about.id.as_ref().unwrap_or(&about.title);
            let ordinal = *ordinals.entry(name.clone()).and_modify(|it| *it += 1).or_default();
            let mut key = key_of([name, &ordinal.to_string()]);
            let CorrelationNeeds { feeds, watched, learns } = std::mem::take(&mut needs[place]);
            let learns = learns || about.baseline.is_some();
            let raises_alerts = about.severities().max() >= config.min_severity
                && (is_generated[place] || !is_used[place]);
            if !is_enabled || heights[place] > MAX_CHAIN || (!raises_alerts && feeds.is_empty()) {
                continue;
            }
            if let Logic::Correlation(text) = &logic {
                // A changed definition changes the key, so that old saved windows are not used.
                key ^= text.definition;
            }
            let signal = about.baseline.as_ref().and_then(|it| it.only_if);
            let trigger = Trigger { about: Arc::new(about), key, raises_alerts, feeds, learns };
            any_learns |= learns;
            match logic {
                Logic::Skipped => {}
                Logic::Events(condition, message) => {
                    let mut condition = condition.arranged(&self.tests);
                    let for_sightings = (signal.is_some_and(Signal::is_novelty))
                        .then(|| std::mem::replace(&mut condition, Expr::Any(Vec::new())));
                    exprs.push(condition);
                    let watched = Vec::from_iter(watched);
                    rules.push(EventRule { trigger, message, watched, for_sightings });
                }
                Logic::Correlation(text) => {
                    for (slot, (&input, own)) in inputs[place].iter().zip(text.watched).enumerate()
                    {
                        needs[input].feeds.push(Feed { correlation: correlations.len(), slot });
                        needs[input].watched.extend(own.into_iter().chain(watched.clone()));
                        needs[input].learns |= learns;
                    }
                    correlations.push(Correlation { trigger, spec: text.spec });
                }
            }
        }
        let conditions = Arc::new(Conditions::new(self.tests, exprs));
        let &RuleConfig { first_match, min_severity, finds_handovers, .. } = config;
        let learns = any_learns;
        let rules = RuleSet {
            rules,
            conditions,
            correlations,
            first_match,
            min_severity,
            learns,
            finds_handovers,
        };
        (rules, self.problems)
    }

    fn apply_switches(&mut self, switches: &[Switch], disabled: &[String]) {
        for (name, is_enabled, place) in switches {
            match self.named(name) {
                Ok(rules) => rules.iter().for_each(|&it| self.drafts[it].is_enabled = *is_enabled),
                Err(cause) => self.problems.push(place.error(cause)),
            }
        }
        for name in disabled {
            let pattern = Pattern::Pieces(name.to_lowercase().split('*').map(Vec::from).collect());
            let is_named = |draft: &&mut RuleDraft| {
                draft.about.names().any(|own| pattern.matches(own.to_lowercase().as_bytes()))
            };
            if self.drafts.iter_mut().filter(is_named).map(|it| it.is_enabled = false).count() == 0
            {
                let place = RulePlace { file: "--disable-rule".into(), line: 0 };
                self.problems.extend(self.named(name).err().map(|cause| place.error(cause)));
            }
        }
    }

    /// For each draft, the drafts that it correlates.
    fn inputs(&mut self) -> Vec<Vec<usize>> {
        let mut all = vec![Vec::new(); self.drafts.len()];
        for (place, inputs) in all.iter_mut().enumerate() {
            let Logic::Correlation(text) = &self.drafts[place].logic else { continue };
            let mut is_whole = true;
            for name in &text.rules {
                let problem = match self.named(name).as_deref() {
                    Ok(&[input]) if !matches!(self.drafts[input].logic, Logic::Skipped) => {
                        inputs.push(input);
                        continue;
                    }
                    Ok([_]) => text.rules_place.warning(format!("skipped, since {name:?} is")),
                    Ok(_) => text.rules_place.error(format!("several rules are called {name:?}")),
                    Err(cause) => text.rules_place.error(cause),
                };
                self.problems.push(problem);
                is_whole = false;
            }
            self.drafts[place].is_enabled &= is_whole;
        }
        all
    }

    /// For each draft, the length of the longest chain of correlations down to a rule on events.
    fn heights(&mut self, inputs: &[Vec<usize>]) -> Vec<usize> {
        let mut heights = vec![0; inputs.len()];
        for _ in 0..=MAX_CHAIN {
            let height = |inputs: &Vec<usize>| inputs.iter().map(|&it| heights[it] + 1).max();
            heights = inputs.iter().map(|inputs| height(inputs).unwrap_or(0)).collect();
        }
        for (draft, _) in self.drafts.iter().zip(&heights).filter(|(_, it)| **it > MAX_CHAIN) {
            let cause = format!("correlations form a circle, or a chain of more than {MAX_CHAIN}");
            self.problems.push(draft.about.place.error(cause));
        }
        heights
    }

    /// Adds the filter's condition to its rules. Naming a correlation names the rules that it uses.
    fn apply_filter(&mut self, filter: SigmaFilter, inputs: &[Vec<usize>]) {
        let mut open = Vec::new();
        for name in filter.rules.iter().flatten() {
            match self.named(name) {
                Ok(rules) => open.extend(rules),
                Err(cause) => self.problems.push(filter.place.warning(cause)),
            }
        }
        let mut is_meant = vec![false; self.drafts.len()];
        while let Some(place) = open.pop() {
            if !std::mem::replace(&mut is_meant[place], true) {
                open.extend(&inputs[place]);
            }
        }
        for (draft, is_meant) in self.drafts.iter_mut().zip(is_meant) {
            if let Logic::Events(condition, _) = &mut draft.logic
                && (is_meant || (filter.rules.is_none() && draft.about.origin != RuleOrigin::Falco))
            {
                if let Err(cause) = self.tests.count_parts(&mut 0, filter.condition.tests().len()) {
                    return self.problems.push(filter.place.error(cause));
                }
                match condition {
                    Expr::All(parts) => parts.push(filter.condition.clone()),
                    other => *other = Expr::All(vec![other.clone(), filter.condition.clone()]),
                }
            }
        }
    }
}
