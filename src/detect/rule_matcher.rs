//! Matches events against the rules, and notes what is needed of those that match.

use std::sync::Arc;

use super::baseline::Sightings;
use super::describe::{Match, describe_match};
use super::matched::MatchedEvents;
use super::rule::RuleSet;
use crate::event::Event;
use crate::redact::Redactor;
use crate::select::condition::{Evaluator, Matcher};

/// Matches events against the rules. Each worker has its own.
pub struct RuleMatcher {
    rules: Arc<RuleSet>,
    matcher: Matcher,
    sightings: Option<Sightings>,
    redactor: Arc<Redactor>,
    /// Events before this time only teach the baseline.
    alerts_from: Option<i64>,
    found: MatchedEvents,
}

impl RuleMatcher {
    /// Rules match the unredacted event. What their alerts show of it has passed `redactor`.
    pub fn new(rules: Arc<RuleSet>, redactor: Arc<Redactor>, alerts_from: Option<i64>) -> Self {
        let matcher = Matcher::new(rules.conditions.clone());
        let sightings = rules.needs_sightings().then(Sightings::default);
        let found = MatchedEvents::none(rules.clone());
        Self { rules, matcher, sightings, redactor, alerts_from, found }
    }

    pub fn rules(&self) -> &Arc<RuleSet> {
        &self.rules
    }

    #[inline]
    pub fn look_at(&mut self, event: &Event, cluster: Option<&str>) {
        let rules = &*self.rules;
        if self.found.first_time.is_none() {
            self.found.first_time = event.time();
        }
        let evaluator = Evaluator::new(event, cluster, &rules.conditions.tests);
        let matching = self.matcher.holding(&evaluator);
        let is_sighting = self.sightings.as_mut().is_some_and(|it| it.is_first(event, cluster));
        if is_sighting || !matching.is_empty() {
            let only_teaches = self.alerts_from.is_some_and(|from| event.time() < Some(from));
            let mut matching = matching.to_vec();
            matching.retain(|&rule| !only_teaches || rules.rules[rule].trigger.learns);
            let matched = Match { rules: matching, is_sighting, only_teaches };
            describe_match(rules, matched, &evaluator, &self.redactor, &mut self.found);
        }
    }

    /// Returns the events that have matched since the last call.
    pub fn take(&mut self) -> MatchedEvents {
        let none = MatchedEvents::none(self.rules.clone());
        self.found.blind = self.matcher.take_newly_blind();
        std::mem::replace(&mut self.found, none)
    }
}
