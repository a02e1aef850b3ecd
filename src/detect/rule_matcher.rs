//! Matches events against the rules, and notes what is needed of those that match.

use std::sync::Arc;

use super::rule::{EventRule, RuleSet};
use super::template::{Placeholder, ShownFields, cut, in_falco_style, in_plain_words, shown};
use crate::event::{DryRun, Event, EventKey, Stage, UserKey};
use crate::field::{lower_case, number};
use crate::json::Value;
use crate::redact::Redactor;
use crate::request::{Outcome, RequestKey};
use crate::select::condition::{Evaluator, Matcher};
use crate::sys::hash::key_of;

/// The events of one block that matched a rule.
pub struct MatchedEvents {
    pub(super) rules: Arc<RuleSet>,
    pub(super) list: Vec<MatchedEvent>,
    /// The rules that needed a body that an event lacked, for the first time on this worker.
    pub(super) blind: Vec<usize>,
    bytes: usize,
}

pub(super) struct MatchedEvent {
    /// A hash that is the same for all stages of a request.
    pub request: u128,
    pub stage: Option<Stage>,
    pub time: Option<i64>,
    pub audit_id: Arc<str>,
    pub user: Arc<str>,
    pub outcome: Outcome,
    pub hits: Vec<Hit>,
}

/// One rule's match on an event.
pub(super) struct Hit {
    pub rule: usize,
    pub message: String,
    pub fields: ShownFields,
    /// The rule's watched fields, less those that are missing.
    pub watched: Vec<WatchedValue>,
}

/// The value of a field that a correlation groups by, measures or shows.
pub(super) struct WatchedValue {
    pub name: Arc<str>,
    /// A hash of the value before redaction, in lower case.
    pub key: u128,
    pub number: Option<f64>,
    pub shown: String,
}

/// Matches events against the rules. Each worker has its own.
pub struct RuleMatcher {
    matcher: Matcher,
    redactor: Arc<Redactor>,
    found: MatchedEvents,
}

impl MatchedEvents {
    fn none(rules: Arc<RuleSet>) -> Self {
        Self { rules, list: Vec::new(), blind: Vec::new(), bytes: 0 }
    }

    /// Roughly the bytes of memory that the matched events take.
    pub fn memory(&self) -> usize {
        self.bytes
    }
}

impl RuleMatcher {
    /// Rules match the unredacted event. What their alerts show of it has passed `redactor`.
    pub fn new(rules: Arc<RuleSet>, redactor: Arc<Redactor>) -> Self {
        let matcher = Matcher::new(rules.conditions.clone());
        Self { matcher, redactor, found: MatchedEvents::none(rules) }
    }

    pub fn rules(&self) -> &Arc<RuleSet> {
        &self.found.rules
    }

    #[inline]
    pub fn look_at(&mut self, event: &Event, cluster: Option<&str>) {
        let MatchedEvents { rules, list, bytes, .. } = &mut self.found;
        let evaluator = Evaluator::new(event, cluster, &rules.conditions.tests);
        let matching = self.matcher.holding(&evaluator);
        if !matching.is_empty() {
            let matched = describe_match(rules, matching, &evaluator, &self.redactor);
            let texts = matched.hits.iter().map(|hit| size_of::<Hit>() + 2 * hit.message.len());
            *bytes += size_of::<MatchedEvent>() + texts.sum::<usize>();
            list.push(matched);
        }
    }

    /// Returns the events that have matched since the last call.
    pub fn take(&mut self) -> MatchedEvents {
        let none = MatchedEvents::none(self.found.rules.clone());
        self.found.blind = self.matcher.take_newly_blind();
        std::mem::replace(&mut self.found, none)
    }
}

/// Copies from an event all that alerts and correlations need, so that it can be dropped.
fn describe_match(
    rules: &RuleSet,
    matching: &[usize],
    evaluator: &Evaluator,
    redactor: &Redactor,
) -> MatchedEvent {
    let event = evaluator.fields.event;
    let json = redactor.redacted(event);
    let redacted = json.as_deref().map(Event::parse_edited);
    let safe_event = redacted.as_ref().unwrap_or(event);
    let safe = &Evaluator::new(safe_event, evaluator.fields.cluster, &rules.conditions.tests);

    let outcome = Outcome::of(event);
    let (mut hits, mut falco_is_done) = (Vec::new(), false);
    for &index in matching {
        let rule = &rules.rules[index];
        if rule.is_falco() && std::mem::replace(&mut falco_is_done, rules.first_match) {
            continue;
        }
        let watched = rule.watched.iter().filter_map(|(name, field)| {
            let texts = evaluator.fields.texts(field);
            Some(WatchedValue {
                name: name.clone(),
                key: key_of(texts.iter().map(|text| lower_case(text))),
                number: number(texts.first()?).filter(|number| number.is_finite()),
                shown: in_plain_words(shown(safe, field)).unwrap_or_default(),
            })
        });
        let mut fields = Vec::new();
        let message = match (rule.trigger.raises_alerts, rule.is_falco()) {
            (false, _) => String::new(),
            (true, true) => falco_message(rule, safe, &mut fields),
            (true, false) => sigma_message(rule, safe, outcome),
        };
        hits.push(Hit { rule: index, message, fields, watched: watched.collect() });
    }

    let text = |value: Option<Value>| -> Arc<str> {
        cut(value.and_then(Value::as_str).unwrap_or_default().into_owned(), "…").into()
    };
    MatchedEvent {
        request: RequestKey::digest(event),
        stage: event.stage(),
        time: event.time(),
        audit_id: text(safe_event.get(EventKey::AuditId)),
        user: text(safe_event.user(UserKey::Username)),
        outcome,
        hits,
    }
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
