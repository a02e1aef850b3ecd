//! Matches events against the rules, and notes what is needed of those that match.

use std::sync::Arc;

use super::baseline::{Behaviour, Key, Sightings};
use super::handover::Handover;
use super::matched::{Hit, MatchedEvent, MatchedEvents, Requester, WatchedValue};
use super::rule::{EventRule, RuleSet};
use super::template::{Placeholder, ShownFields, cut, in_falco_style, in_plain_words, shown};
use crate::event::{DryRun, Event, EventKey, UserKey};
use crate::field::{lower_case, number};
use crate::json::Value;
use crate::redact::Redactor;
use crate::request::{Outcome, Phase, RequestKey, credentials_used, peer_address};
use crate::select::condition::{Evaluator, Matcher};
use crate::sys::hash::key_of;

/// Matches events against the rules. Each worker has its own.
pub struct RuleMatcher {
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
        Self { matcher, sightings, redactor, alerts_from, found: MatchedEvents::none(rules) }
    }

    pub fn rules(&self) -> &Arc<RuleSet> {
        &self.found.rules
    }

    #[inline]
    pub fn look_at(&mut self, event: &Event, cluster: Option<&str>) {
        let MatchedEvents { rules, list, first_time, .. } = &mut self.found;
        if first_time.is_none() {
            *first_time = event.time();
        }
        let evaluator = Evaluator::new(event, cluster, &rules.conditions.tests);
        let matching = self.matcher.holding(&evaluator);
        let is_sighting = self.sightings.as_mut().is_some_and(|it| it.is_first(event, cluster));
        if is_sighting || !matching.is_empty() {
            let only_teaches = self.alerts_from.is_some_and(|from| event.time() < Some(from));
            let mut matching = matching.to_vec();
            let is_met = |rule: &EventRule| {
                rule.for_sightings.as_ref().is_some_and(|it| evaluator.holds(it))
            };
            matching.extend(
                (0..rules.rules.len()).filter(|&it| is_sighting && is_met(&rules.rules[it])),
            );
            matching.retain(|&rule| !only_teaches || rules.rules[rule].trigger.learns);
            let matched = describe_match(rules, &matching, is_sighting, &evaluator, &self.redactor);
            list.push(MatchedEvent { only_teaches, ..matched });
        }
    }

    /// Returns the events that have matched since the last call.
    pub fn take(&mut self) -> MatchedEvents {
        let none = MatchedEvents::none(self.found.rules.clone());
        self.found.blind = self.matcher.take_newly_blind();
        std::mem::replace(&mut self.found, none)
    }
}

/// Copies from an event all that alerts, correlations and the baseline need, so that it can be dropped.
fn describe_match(
    rules: &RuleSet,
    matching: &[usize],
    is_sighting: bool,
    evaluator: &Evaluator,
    redactor: &Redactor,
) -> MatchedEvent {
    let (event, cluster) = (evaluator.fields.event, evaluator.fields.cluster);
    let json = redactor.redacted(event);
    let redacted = json.as_deref().map(Event::parse_edited);
    let safe_event = redacted.as_ref().unwrap_or(event);
    let safe = &Evaluator::new(safe_event, cluster, &rules.conditions.tests);

    let outcome = Outcome::of(event);
    let (mut hits, mut falco_is_done) = (Vec::new(), false);
    for &index in matching {
        let rule = &rules.rules[index];
        if !(rule.is_falco() && std::mem::replace(&mut falco_is_done, rules.first_match)) {
            hits.push(describe_hit(index, rule, evaluator, safe, outcome));
        }
    }
    let met_by_template = || {
        let is_met = |rule: &&EventRule| {
            let baseline = rule.trigger.about.baseline.as_ref();
            baseline
                .and_then(|it| it.template_condition.as_ref())
                .is_some_and(|it| evaluator.holds(it))
        };
        rules.rules.iter().filter(is_met).map(|rule| rule.trigger.baseline_key()).collect()
    };
    let learns =
        rules.learns && (is_sighting || hits.iter().any(|it| rules.rules[it.rule].trigger.learns));

    let behaviour = learns.then(|| Behaviour::of(event, cluster, met_by_template));
    let writes_template = behaviour.as_ref().is_some_and(Behaviour::writes_template);
    let received = event.micros(EventKey::RequestReceivedTimestamp).filter(|_| writes_template);

    let text = |value: Option<Value>| -> Option<Arc<str>> {
        Some(cut(value?.as_str().filter(|it| !it.is_empty())?.into_owned(), "…").into())
    };
    MatchedEvent {
        request: RequestKey::digest(event),
        stage: event.stage().map_or(0, |stage| stage as u8 + 1),
        has_ended: Phase::of(event) == Phase::Ended,
        time: event.time(),
        order_time: received.or(event.time()),
        only_teaches: false,
        audit_id: text(safe_event.get(EventKey::AuditId)).unwrap_or_default(),
        requester: Requester {
            user: text(safe_event.user(UserKey::Username)).unwrap_or_default(),
            ip: text(peer_address(safe_event)),
            agent: text(safe_event.get(EventKey::UserAgent)),
            credential: text(credentials_used(safe_event).next()),
        },
        outcome,
        hits,
        behaviour,
        handovers: if rules.finds_handovers { Handover::all_of(safe_event) } else { Vec::new() },
    }
}

/// `safe` is on the redacted event.
fn describe_hit(
    index: usize,
    rule: &EventRule,
    evaluator: &Evaluator,
    safe: &Evaluator,
    outcome: Outcome,
) -> Hit {
    let watched = rule.watched.iter().filter_map(|(name, field)| {
        let texts = evaluator.fields.texts(field);
        Some(WatchedValue {
            name: name.clone(),
            key: key_of(texts.iter().map(|text| lower_case(text))),
            number: number(texts.first()?).filter(|it| it.is_finite()).map(f64::to_bits),
            shown: in_plain_words(shown(safe, field)).unwrap_or_default(),
        })
    });
    let mut fields = Vec::new();
    let message = match (rule.trigger.raises_alerts, rule.is_falco()) {
        (false, _) => String::new(),
        (true, true) => falco_message(rule, safe, &mut fields),
        (true, false) => sigma_message(rule, safe, outcome),
    };
    let about = &rule.trigger.about;
    let level = about.levels.iter().find(|(condition, _)| evaluator.holds(condition));
    let routine_fields = about.baseline.iter().flat_map(|it| &it.routine).flat_map(|it| &it.others);
    let routine = routine_fields.fold(Key::default(), |key, field| {
        evaluator.fields.texts(field).iter().fold(key.and(""), Key::and)
    });
    let severity = level.map_or(about.severity, |&(_, severity)| severity);
    Hit { rule: index, severity, message, fields, watched: watched.collect(), routine }
}

fn falco_message(rule: &EventRule, evaluator: &Evaluator, fields: &mut ShownFields) -> String {
    rule.message.render(true, "<NA>", |(name, field)| {
        let value = shown(evaluator, field?);
        let text = in_falco_style(&value);
        if !fields.iter().any(|(known, _)| known == name) {
            fields.push((name.clone(), value));
        }
        text
    })
}

fn sigma_message(rule: &EventRule, evaluator: &Evaluator, outcome: Outcome) -> String {
    let took_effect = matches!(outcome, Outcome::Succeeded | Outcome::Unknown);
    let fill = |(_, field): Placeholder| in_plain_words(shown(evaluator, field?));
    let message = rule.message.render(took_effect, "(unknown)", fill);
    let code = evaluator.fields.event.response_code().unwrap_or_default();
    match outcome {
        Outcome::Succeeded => message,
        Outcome::Refused => format!("{message} (refused, {code})"),
        Outcome::Failed => format!("{message} (failed, {code})"),
        Outcome::DryRun => format!("{message} (dry run)"),
        Outcome::Unknown if code >= 400 => {
            format!("{message} (the server gave up, {code}; it may have taken effect)")
        }
        Outcome::Unknown if evaluator.fields.event.dry_run() == DryRun::Perhaps => {
            format!("{message} (perhaps a dry run)")
        }
        Outcome::Unknown => format!("{message} (no answer yet)"),
    }
}
