//! Copies from an event all that alerts, correlations and the baseline need, so that it can be dropped.

use std::sync::Arc;

use super::baseline::{Behaviour, Key};
use super::handover::Handover;
use super::matched::{Hit, MatchedEvent, MatchedEvents, PostponedEvent, Requester, WatchedValue};
use super::rule::{EventRule, RuleSet};
use super::template::{
    MAX_SHOWN_BYTES, Placeholder, ShownFields, cut, in_falco_style, in_plain_words, shown,
};
use crate::event::{DryRun, Event, EventKey, UserKey};
use crate::field::{lower_case, number};
use crate::json::Value;
use crate::redact::Redactor;
use crate::request::{Outcome, Phase, RequestKey, credentials_used, peer_address};
use crate::select::condition::Evaluator;
use crate::sys::hash::key_of;

/// A longer event is described at once, which takes less time than to sort it.
const MAX_POSTPONED_BYTES: usize = 2048;

/// What is known of an event before it is described.
pub(super) struct Match {
    /// The rules that it meets, other than those of novelty.
    pub rules: Vec<usize>,
    pub is_sighting: bool,
    pub only_teaches: bool,
}

/// Adds the event to `found`.
pub(super) fn describe_match(
    rules: &RuleSet,
    Match { rules: mut matching, is_sighting, only_teaches }: Match,
    evaluator: &Evaluator,
    redactor: &Redactor,
    found: &mut MatchedEvents,
) {
    let (event, cluster) = (evaluator.fields.event, evaluator.fields.cluster);
    let json = redactor.redacted(event);
    let redacted = json.as_deref().map(Event::parse_edited);
    let safe =
        &Evaluator::new(redacted.as_ref().unwrap_or(event), cluster, &rules.conditions.tests);

    let may_wait = is_sighting && json.is_none() && event.as_bytes().len() <= MAX_POSTPONED_BYTES;
    let postponed = may_wait.then(|| PostponedEvent { json: event.as_bytes(), cluster });
    if is_sighting && postponed.is_none() {
        matching.extend(rules_of_novelty(rules, evaluator));
    }
    let (outcome, mut hits, mut falco_is_done) = (Outcome::of(event), Vec::new(), false);
    for index in matching {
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
    // A controller can finish its copy of a template before the server has logged the template's end.
    let received = writes_template.then(|| event.micros(EventKey::RequestReceivedTimestamp));

    let mut matched = MatchedEvent {
        time: event.time(),
        outcome,
        hits,
        behaviour,
        handovers: if rules.finds_handovers {
            Handover::all_of(safe.fields.event)
        } else {
            Vec::new()
        },
        only_teaches,
        ..MatchedEvent::default()
    };
    if !(matched.hits.is_empty() && matched.handovers.is_empty()) {
        note_request(&mut matched, event, safe.fields.event);
    }
    found.push(received.flatten().or(matched.time), &matched, postponed);
}

/// Adds the hits of the rules of novelty, and all that their alerts need.
pub(super) fn describe_postponed(
    rules: &RuleSet,
    postponed: &PostponedEvent,
    matched: &mut MatchedEvent,
) {
    let event = &Event::parse_edited(postponed.json);
    let evaluator = &Evaluator::new(event, postponed.cluster, &rules.conditions.tests);
    let hit =
        |index| describe_hit(index, &rules.rules[index], evaluator, evaluator, matched.outcome);
    matched.hits.extend(rules_of_novelty(rules, evaluator).map(hit));
    note_request(matched, event, event);
}

/// The rules of novelty whose conditions the event meets.
fn rules_of_novelty(rules: &RuleSet, evaluator: &Evaluator) -> impl Iterator<Item = usize> {
    let is_met =
        |rule: &EventRule| rule.for_sightings.as_ref().is_some_and(|it| evaluator.holds(it));
    (0..rules.rules.len()).filter(move |&index| is_met(&rules.rules[index]))
}

/// `safe` is the redacted event.
fn note_request(matched: &mut MatchedEvent, event: &Event, safe: &Event) {
    let text = |value: Option<Value>| -> Option<Arc<str>> {
        let text = value?.as_str().filter(|it| !it.is_empty())?;
        Some(if text.len() > MAX_SHOWN_BYTES {
            cut(text.into_owned(), "…").into()
        } else {
            text.into()
        })
    };
    matched.request = RequestKey::digest(event);
    matched.stage = event.stage().map_or(0, |stage| stage as u8 + 1);
    matched.has_ended = Phase::of(event) == Phase::Ended;
    matched.audit_id = text(safe.get(EventKey::AuditId)).unwrap_or_default();
    matched.requester = Requester {
        user: text(safe.user(UserKey::Username)).unwrap_or_default(),
        ip: text(peer_address(safe)),
        agent: text(safe.get(EventKey::UserAgent)),
        credential: text(credentials_used(safe).next()),
    };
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
