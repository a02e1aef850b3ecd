//! Whether a rule can ever fire: whether a server logs a request that could meet its condition.
//!
//! The search tries requests made of the values that the rule names. In doubt, the rule can fire.

use std::cell::Cell;

use self::TriedValue::{Absent, Is, Other};
use crate::event::resources::Sensitivity;
use crate::event::{EventKey, Level, RefKey, Stage, UserKey, resources};
use crate::field::{Field, PathStart};
use crate::policy::{
    GroupResources, LocatedText, Policy, PolicyRule, RequestedResource, RuleEffect,
};
use crate::select::condition::{Expr, Predicate, Test, Tests};

/// The values that make up a request, in the order in which they are chosen.
const CHOSEN: [PathStart; 6] = [
    PathStart::ObjectRef(RefKey::Resource),
    PathStart::ObjectRef(RefKey::ApiGroup),
    PathStart::ObjectRef(RefKey::Subresource),
    PathStart::Top(EventKey::Verb),
    PathStart::User(UserKey::Username),
    PathStart::ObjectRef(RefKey::Namespace),
];

const VERBS_WITH_BODY: &[&str] =
    &["create", "update", "patch", "delete", "deletecollection", "post", "put"];

const VERBS_WITHOUT_BODY: &[&str] = &["get", "list", "watch", "proxy", "head", "options"];

const WITHOUT_SUBRESOURCES: [&str; 9] = [
    "secrets",
    "configmaps",
    "events",
    "endpoints",
    "leases",
    "roles",
    "rolebindings",
    "clusterroles",
    "clusterrolebindings",
];

/// After evaluating this many tests, the search gives up.
const MAX_WORK: usize = 2_000_000;

#[derive(Clone, PartialEq)]
enum TriedValue {
    Absent,
    Is(String),
    /// A value that the rule does not name.
    Other,
}

struct ReachSearch<'s> {
    condition: &'s Expr,
    tests: &'s Tests,
    policy: Option<&'s Policy>,
    /// Whether to assume that every request that the policy records has its bodies.
    assumes_bodies: bool,
    work: Cell<usize>,
}

/// Why `condition` can never hold, if so. `policy` is the one that the events are logged under.
pub fn why_never(condition: &Expr, tests: &Tests, policy: Option<&Policy>) -> Option<String> {
    let can_fire = |policy, assumes_bodies| {
        let search = ReachSearch { condition, tests, policy, assumes_bodies, work: Cell::new(0) };
        search.finds(&mut Vec::new())
    };
    if !can_fire(None, true) {
        let mut own = condition.tests().into_iter().map(|id| tests.get(id));
        return Some(match own.any(|test| code_verdict(test) == Some(false)) {
            true => "responseStatus.code is a number, such as 403".to_owned(),
            false => "no request has the verb, stage and fields that it asks for".to_owned(),
        });
    }
    policy.filter(|_| !can_fire(policy, false))?;
    Some(match can_fire(policy, true) {
        true => "the policy does not record the body that it needs".to_owned(),
        false => "the policy does not record the requests that it is about".to_owned(),
    })
}

/// The subresource of pods, if `condition` is about one that streams, and holds only for `create`.
pub fn stream_only_by_create(condition: &Expr, tests: &Tests) -> Option<&'static str> {
    let can_fire = |subresource: &str, verb: &str| {
        let search = ReachSearch {
            condition,
            tests,
            policy: None,
            assumes_bodies: true,
            work: Cell::new(0),
        };
        let subresource = if subresource.is_empty() { Absent } else { Is(subresource.into()) };
        search.finds(&mut vec![Is("pods".into()), Absent, subresource, Is(verb.into())])
    };
    let streams = Sensitivity::PodStream.resources().map(|[.., subresource]| subresource);
    let missed =
        streams.into_iter().find(|stream| can_fire(stream, "create") && !can_fire(stream, "get"));
    // A rule on any `create` is not meant for streams.
    missed.filter(|_| !can_fire("eviction", "create"))
}

/// Which of the values of a request `field` is, if it is exactly one.
fn chosen_value(field: &Field) -> Option<PathStart> {
    match field {
        Field::Named(known) if known.name == "user" => Some(PathStart::User(UserKey::Username)),
        Field::Named(known) if known.name == "namespace" => {
            Some(PathStart::ObjectRef(RefKey::Namespace))
        }
        other => other.scanned(),
    }
}

/// Returns `Some(false)` for a test on `responseStatus.code` that no HTTP status passes.
fn code_verdict(test: &Test) -> Option<bool> {
    let is_text = matches!(test.predicate, Predicate::Text { .. });
    let takes_none = || !(0..600).any(|code| test.predicate.accepts(code.to_string().as_bytes()));
    (is_text && test.field.is_response_code() && takes_none()).then_some(false)
}

impl TriedValue {
    fn verdict(&self, predicate: &Predicate) -> Option<bool> {
        match (self, predicate) {
            (Absent, _) => Some(*predicate == Predicate::Null),
            (_, Predicate::Related(..)) => None,
            (Is(text), _) => Some(predicate.accepts(text.as_bytes())),
            (Other, Predicate::Exists) => Some(true),
            (Other, Predicate::Null) => Some(false),
            (Other, Predicate::Text { patterns, .. }) if patterns.is_empty() => Some(false),
            (Other, _) => None,
        }
    }

    fn text(&self) -> &str {
        match self {
            Absent => "",
            Is(text) => text,
            Other => "\0",
        }
    }

    /// Whether a list in a policy's rule allows this value. `None` if that depends on the value.
    fn is_in(&self, list: &[LocatedText]) -> Option<bool> {
        let is_listed = list.iter().any(|text| text.value.eq_ignore_ascii_case(self.text()));
        if list.is_empty() || is_listed { Some(true) } else { (*self != Other).then_some(false) }
    }
}

impl ReachSearch<'_> {
    /// Whether some way to choose the remaining values of a request may meet the condition.
    fn finds(&self, chosen: &mut Vec<TriedValue>) -> bool {
        if self.work.get() > MAX_WORK {
            return true;
        }
        if !self.may_hold(chosen, None) {
            return false;
        }
        if chosen.len() == CHOSEN.len() {
            return self.logged_as(chosen).into_iter().any(|it| self.may_hold(chosen, Some(it)));
        }
        self.choices(chosen).into_iter().any(|choice| {
            chosen.push(choice);
            let is_found = self.finds(chosen);
            chosen.pop();
            is_found
        })
    }

    fn choices(&self, chosen: &[TriedValue]) -> Vec<TriedValue> {
        let start = CHOSEN[chosen.len()];
        let resource = chosen.first().map_or("", TriedValue::text);
        let groups = resources::all().filter(|known| known.plural == resource).map(|it| it.group);
        let as_choice = |text: &str| {
            if text.is_empty() { Absent } else { Is(text.into()) }
        };
        let mut choices = match start {
            PathStart::Top(EventKey::Verb) => {
                VERBS_WITH_BODY.iter().chain(VERBS_WITHOUT_BODY).copied().map(as_choice).collect()
            }
            PathStart::ObjectRef(_) if chosen.first() == Some(&Absent) => vec![Absent],
            PathStart::ObjectRef(RefKey::Subresource)
                if WITHOUT_SUBRESOURCES.contains(&resource) =>
            {
                vec![Absent]
            }
            PathStart::ObjectRef(RefKey::ApiGroup) if self.policy.is_some() => {
                Vec::from_iter(groups.map(as_choice))
            }
            _ => Vec::new(),
        };
        if !choices.is_empty() {
            return choices;
        }
        for test in self.condition.tests().into_iter().map(|id| self.tests.get(id)) {
            if let Predicate::Text { exact, .. } = &test.predicate
                && chosen_value(&test.field) == Some(start)
            {
                choices.extend(exact.iter().map(|text| Is(String::from_utf8_lossy(text).into())));
            }
            self.work.set(self.work.get() + 1);
        }
        choices.extend([Other, Absent]);
        choices
    }

    /// Whether the condition may hold for a request that starts with the `chosen` values. `logged`
    /// is the event's stage and level, which are known once all values are chosen.
    fn may_hold(&self, chosen: &[TriedValue], logged: Option<(Stage, Level)>) -> bool {
        let verb = chosen.get(3).map_or("", TriedValue::text);
        let lacks = |field: &Field| {
            let Some((stage, level)) = logged else { return false };
            let needed = match field.within() {
                Some(EventKey::RequestObject) if !VERBS_WITH_BODY.contains(&verb) => {
                    return true;
                }
                Some(EventKey::RequestObject) => Level::Request,
                Some(EventKey::ResponseObject) => Level::RequestResponse,
                Some(EventKey::ResponseStatus) => Level::Metadata,
                _ => return false,
            };
            stage == Stage::RequestReceived || level < needed
        };
        let verdict = |id| {
            self.work.set(self.work.get() + 1);
            let test @ Test { field, predicate } = self.tests.get(id);
            let place = CHOSEN.iter().position(|start| chosen_value(field) == Some(*start));
            match (place.and_then(|place| chosen.get(place)), logged) {
                (Some(choice), _) => choice.verdict(predicate),
                _ if field.is_in_no_event() || lacks(field) => Absent.verdict(predicate),
                (_, Some((stage, _)))
                    if field.scanned() == Some(PathStart::Top(EventKey::Stage)) =>
                {
                    Is(stage.name().into()).verdict(predicate)
                }
                _ if chosen.is_empty() => code_verdict(test),
                _ => None,
            }
        };
        self.condition.verdict(&verdict) != Some(false)
    }

    /// The stages and levels at which such a request may be logged.
    fn logged_as(&self, chosen: &[TriedValue]) -> Vec<(Stage, Level)> {
        let Some(policy) = self.policy else {
            return Stage::ALL.map(|stage| (stage, Level::RequestResponse)).into();
        };
        let mut effects: Vec<&RuleEffect> = Vec::new();
        for (index, rule) in policy.rules().iter().enumerate() {
            self.work.set(self.work.get() + 1);
            let verdict = applies(rule, chosen);
            effects.extend((verdict != Some(false)).then(|| policy.effect(index)));
            if verdict == Some(true) {
                break;
            }
        }
        let logged = |stage| {
            let level = effects.iter().filter(|it| it.records(stage)).map(|it| it.level).max()?;
            Some((stage, if self.assumes_bodies { Level::RequestResponse } else { level }))
        };
        // A rule that could fire only when the server panics counts as one that never fires.
        Stage::ALL.into_iter().filter(|stage| *stage != Stage::Panic).filter_map(logged).collect()
    }
}

/// Whether a policy's rule matches such requests. `None` if it may match some of them.
fn applies(rule: &PolicyRule, chosen: &[TriedValue]) -> Option<bool> {
    let [resource, group, subresource, verb, user, namespace] = chosen else { return None };
    let perhaps_unless_empty = |list: &[LocatedText]| list.is_empty().then_some(true);
    let mut verdicts = vec![verb.is_in(&rule.verbs), user.is_in(&rule.users)];
    verdicts.push(perhaps_unless_empty(&rule.user_groups));
    if *resource == Absent {
        verdicts.push(Some(!rule.is_for_resources()));
        verdicts.push(perhaps_unless_empty(&rule.non_resource_urls));
    } else {
        verdicts.push(Some(rule.non_resource_urls.is_empty()));
        verdicts.push(namespace.is_in(&rule.namespaces));
        let each = rule.resources.iter().map(|entry| covers(entry, [group, resource, subresource]));
        let each = Vec::from_iter(each);
        if !each.is_empty() && !each.contains(&Some(true)) {
            verdicts.push((!each.contains(&None)).then_some(false));
        }
    }
    if verdicts.contains(&Some(false)) {
        Some(false)
    } else {
        (!verdicts.contains(&None)).then_some(true)
    }
}

/// Whether `entry` covers the chosen group, resource and subresource. `None` if it may.
fn covers(entry: &GroupResources, chosen: [&TriedValue; 3]) -> Option<bool> {
    // A value that the rule does not name may be the very one that the policy names.
    let asked = |own: [&str; 3]| {
        let [group, resource, subresource] = std::array::from_fn(|at| match chosen[at] {
            Other if !own[at].is_empty() => own[at].to_owned(),
            choice => choice.text().to_owned(),
        });
        RequestedResource { group, resource, subresource, ..RequestedResource::default() }
    };
    if entry.covers(&asked([""; 3])) {
        return entry.resource_names.is_empty().then_some(true);
    }
    let patterns = entry.resources.iter().map(|pattern| pattern.value.as_str()).chain([""]);
    let mut halves = patterns.map(|pattern| pattern.split_once('/').unwrap_or((pattern, "")));
    let may_cover = |(parent, child)| entry.covers(&asked([&entry.group.value, parent, child]));
    (!halves.any(may_cover)).then_some(false)
}
