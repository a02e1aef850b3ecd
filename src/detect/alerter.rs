//! Turns matched events into alerts. It gets them in the order of time, or live as they come.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::alert::Alert;
use super::baseline::{AlertTraits, Assessed, Familiarity, Key, Novelty, REPEAT, Signal};
use super::correlator::correlate;
use super::describe::describe_postponed;
use super::handover::Handover;
use super::matched::{Hit, MatchedEvent, MatchedEvents, PostponedEvent};
use super::memory::AlerterMemory;
use super::recent::RecentRequests;
use super::rule::{RuleSet, Severity, Trigger};

/// Raises one alert for each request and rule, and keeps the baseline and the windows of correlations.
#[derive(Default)]
pub struct Alerter {
    recent: RecentRequests,
    memory: AlerterMemory,
    /// The rules that the last block was matched against. Other rules mean that they were reloaded.
    rules: Option<Arc<RuleSet>>,
    blind: ReportedTitles,
    incomplete: ReportedTitles,
    /// The earliest and the latest time of the events that the baseline has judged for alerts.
    judged: Option<(i64, i64)>,
}

/// What a block of matched events has led to.
#[derive(Default)]
pub struct Raised {
    /// The alerts that are to be passed on.
    pub alerts: Vec<Alert>,
    /// The alerts that were lowered, and are only counted.
    pub withheld: Vec<Alert>,
    /// Each handover, with its time and the user that made it.
    pub handovers: Vec<(i64, Arc<str>, Handover)>,
}

/// Titles of rules to warn about. Each title is reported only once.
#[derive(Default)]
struct ReportedTitles {
    all: BTreeSet<String>,
    new: BTreeSet<String>,
}

impl ReportedTitles {
    fn add(&mut self, title: &str) {
        if !self.all.contains(title) {
            self.all.insert(title.to_owned());
            self.new.insert(title.to_owned());
        }
    }
}

impl Alerter {
    pub fn restore(memory: AlerterMemory) -> Self {
        let mut alerter = Self { memory, ..Self::default() };
        for entry in alerter.memory.windows.entries() {
            alerter.recent.note(entry.counted_as, false);
        }
        alerter
    }

    pub fn memory(&mut self) -> &mut AlerterMemory {
        &mut self.memory
    }

    /// The titles of the rules that needed a body that an event lacked. Each is returned once.
    pub fn take_blind(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.blind.new)
    }

    /// The titles of the correlations that needed requests they had dropped. Each is returned once.
    pub fn take_incomplete(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.incomplete.new)
    }

    /// If the baseline was too young to judge the first events, the time when it no longer is.
    pub fn too_young_until(&self) -> Option<i64> {
        let (first, _) = self.judged?;
        self.memory.baseline.grown_up_at().filter(|&time| first < time)
    }

    /// Whether the baseline has had to forget something that it still needed.
    pub fn is_full(&self) -> bool {
        self.judged.is_some_and(|(_, last)| self.memory.baseline.is_full(last))
    }

    pub fn raise(&mut self, block: MatchedEvents) -> Raised {
        let rules = &block.rules;
        if !self.rules.as_ref().is_some_and(|known| Arc::ptr_eq(known, rules)) {
            self.memory.windows.retain_correlations_of(rules);
            self.rules = Some(rules.clone());
        }
        block.blind.iter().for_each(|&rule| self.blind.add(&rules.rules[rule].trigger.about.title));

        let mut raised = Raised::default();
        for (mut matched, postponed) in block.unpacked() {
            let filled = matched.behaviour.as_ref().and_then(|it| it.filled_secret());
            let waiting = filled.and_then(|keys| self.memory.take_waiting(keys, rules));
            if let Some(time) = matched.time {
                let handovers = std::mem::take(&mut matched.handovers).into_iter();
                raised
                    .handovers
                    .extend(handovers.map(|it| (time, matched.requester.user.clone(), it)));
                if matched.behaviour.is_some() && !matched.only_teaches {
                    let (first, last) = self.judged.unwrap_or((time, time));
                    self.judged = Some((first.min(time), last.max(time)));
                }
            }
            self.judge(rules, (matched, postponed), false, &mut raised);
            waiting
                .into_iter()
                .for_each(|created| self.judge(rules, (created, None), true, &mut raised));
        }
        raised
    }

    /// `has_waited` says that the event's hits have their signals by now.
    fn judge(
        &mut self,
        rules: &RuleSet,
        (mut matched, postponed): (MatchedEvent, Option<PostponedEvent>),
        has_waited: bool,
        raised: &mut Raised,
    ) {
        let (behaviour, baseline) = (matched.behaviour.take(), &mut self.memory.baseline);
        let request =
            behaviour.as_ref().map(|it| baseline.assess(it, matched.outcome, matched.time));
        self.memory.version += u64::from(request.is_some());
        if let Some((postponed, request)) = postponed.zip(request.as_ref())
            && request.assessment.novelties.iter().any(|it| !baseline.was_reported(it.key, request))
        {
            describe_postponed(rules, &postponed, &mut matched);
        }
        let (hits, matched) = (std::mem::take(&mut matched.hits), &matched);

        let (mut alerts, mut novel) = (Vec::new(), Vec::new());
        for hit in hits {
            let trigger = &rules.rules[hit.rule].trigger;
            match (trigger.about.baseline.as_ref().zip(request.as_ref()), has_waited) {
                (None, _) | (_, true) => {}
                (Some((usage, request)), _) => {
                    let baseline = &mut self.memory.baseline;
                    match usage.only_if {
                        Some(signal) if signal.is_novelty() => {
                            let novelty =
                                request.assessment.novelties.iter().find(|it| it.signal == signal);
                            let novelty =
                                novelty.filter(|it| !baseline.was_reported(it.key, request));
                            novel.extend(novelty.map(|novelty| (hit, novelty)));
                            continue;
                        }
                        Some(signal) if !baseline.gives(signal, request) => {
                            if signal == Signal::FilledWithToken {
                                let (hits, behaviour) = (vec![hit], behaviour.clone());
                                self.memory.let_wait(
                                    trigger,
                                    MatchedEvent { hits, behaviour, ..matched.clone() },
                                );
                            }
                            continue;
                        }
                        _ => {}
                    }
                    if usage.template_condition.is_some()
                        && baseline.excuses_copy(trigger.baseline_key(), request)
                    {
                        continue;
                    }
                }
            }
            if let Some(mut alert) = self.alert_of(rules, &hit, matched) {
                self.lower_if_familiar(&mut alert, trigger, hit.routine, request.as_ref());
                alerts.push(alert);
            }
            self.correlate(rules, &hit, matched, request.as_ref(), &mut alerts);
        }
        if let Some(request) = &request {
            self.add_novelty(rules, novel, matched, request, &mut alerts);
            self.memory.baseline.learn_objects(request);
            for alert in alerts.iter_mut().filter(|alert| alert.about.baseline.is_some()) {
                let sentences = request.assessment.novelties.iter().map(|it| it.sentence.clone());
                alert.context.splice(..0, sentences);
            }
        }

        for alert in alerts.into_iter().filter(|_| !matched.only_teaches) {
            if rules.shows(alert.severity, alert.is_lowered) {
                raised.alerts.push(alert);
            } else if alert.is_lowered {
                raised.withheld.push(alert);
            }
        }
    }

    /// Is `None` if the rule raises no alerts, or has raised one for an earlier stage of the request.
    fn alert_of(&mut self, rules: &RuleSet, hit: &Hit, matched: &MatchedEvent) -> Option<Alert> {
        let (is_falco, trigger) =
            (rules.rules[hit.rule].is_falco(), &rules.rules[hit.rule].trigger);
        // Falco's rules fire at each stage, so the stage is part of their alerts' IDs. Both keys are
        // hashes already, so an XOR is enough to combine them.
        let stage = if is_falco { matched.stage } else { 0 };
        let id = (trigger.key ^ matched.request).wrapping_add(stage.into());
        (trigger.raises_alerts && (is_falco || self.recent.note(id, matched.has_ended))).then(
            || Alert {
                id,
                time: matched.time,
                reach: 0,
                about: trigger.about.clone(),
                message: hit.message.clone(),
                severity: hit.severity,
                is_lowered: false,
                context: Vec::new(),
                requester: matched.requester.clone(),
                audit_ids: vec![matched.audit_id.clone()],
                outcome: Some(matched.outcome),
                fields: hit.fields.clone(),
            },
        )
    }

    fn correlate(
        &mut self,
        rules: &RuleSet,
        hit: &Hit,
        matched: &MatchedEvent,
        request: Option<&Assessed>,
        alerts: &mut Vec<Alert>,
    ) {
        let feeds = &rules.rules[hit.rule].trigger.feeds;
        self.memory.version += u64::from(!feeds.is_empty());
        let state = (&mut self.memory.windows, &mut self.recent);
        let found = correlate(state, rules, feeds, matched, &hit.watched);
        found.incomplete.iter().for_each(|trigger| self.incomplete.add(&trigger.about.title));
        for (trigger, mut alert) in found.alerts {
            self.lower_if_familiar(&mut alert, trigger, Key::default(), request);
            alerts.push(alert);
        }
    }

    /// `routine` is the hash of the fields that the rule's routine goes by.
    fn lower_if_familiar(
        &mut self,
        alert: &mut Alert,
        trigger: &Trigger,
        routine: Key,
        request: Option<&Assessed>,
    ) {
        let Some((usage, request)) = trigger.about.baseline.as_ref().zip(request) else { return };
        let traits = AlertTraits {
            rule: trigger.baseline_key().and(alert.severity.name()),
            message: alert.outcome.map(|_| alert.message.as_str()),
            routine: usage.routine.as_ref().map(|fields| (fields, routine)),
            is_of_program: alert.severity < trigger.about.severity,
        };
        match self.memory.baseline.judge(&traits, request) {
            Familiarity::Lowered(reason) => alert.lower(reason),
            Familiarity::Notable(sentence) => {
                alert.context.extend(sentence.filter(|_| request.assessment.novelties.is_empty()));
            }
        }
    }

    /// A request has at most one alert of novelty, and none beside another alert that is as severe.
    /// Its other novelties are then the context of that alert.
    fn add_novelty(
        &mut self,
        rules: &RuleSet,
        mut novel: Vec<(Hit, &Novelty)>,
        matched: &MatchedEvent,
        request: &Assessed,
        alerts: &mut Vec<Alert>,
    ) {
        novel.sort_by_key(|(hit, novelty)| (Reverse(hit.severity), novelty.signal));
        for (hit, novelty) in novel {
            let baseline = &mut self.memory.baseline;
            baseline.report(novelty.key, request);
            let repeats =
                novelty.related.iter().filter(|&&key| baseline.report(key, request)).count();
            let is_told = |it: &Alert| {
                it.about.baseline.is_some() && it.severity >= hit.severity.max(Severity::Low)
            };
            if !alerts.iter().any(is_told)
                && let Some(mut alert) = self.alert_of(rules, &hit, matched)
            {
                if repeats > 0 {
                    alert.lower(REPEAT.to_owned());
                }
                alerts.push(alert);
            }
            self.correlate(rules, &hit, matched, Some(request), alerts);
        }
    }
}
