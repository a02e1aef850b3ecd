//! Turns the rights that were used into rules that allow exactly those.

use std::collections::{BTreeMap, BTreeSet};

use super::RightsNotes;
use super::identity::MASTERS_GROUP;
use super::names::is_short_lived;
use super::right::Right;
use super::usage::{Usage, Uses};
use crate::query::period::Period;

/// The roles that allow what each identity was seen to do.
pub struct RolePlan<'a> {
    pub(super) period: Period,
    pub(super) identities: BTreeMap<&'a str, IdentityPlan<'a>>,
    /// Whether selectors or a policy kept some events from being seen.
    pub(super) is_narrowed: bool,
}

#[derive(Default)]
pub(super) struct IdentityPlan<'a> {
    /// The rules of each namespace's Role. The empty namespace stands for the ClusterRole.
    pub roles: BTreeMap<&'a str, Vec<RoleRule<'a>>>,
    /// Each cause for which rights got no rule, with an example.
    pub left_out: BTreeMap<&'static str, Right<'a>>,
    pub bypasses_rbac: bool,
}

/// One rule of a role. Each of its verbs was used on each of its names.
pub(super) struct RoleRule<'a> {
    /// What the rule is about. This has no verb, and no name unless that is a URL's path.
    pub target: Right<'a>,
    pub verbs: Vec<&'a str>,
    pub names: Vec<&'a str>,
    pub evidence: RuleEvidence,
    /// Whether the rule allows a watch, while no rule allows the list that usually goes before one.
    pub lacks_list: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RuleEvidence {
    pub uses: Uses,
    /// Whether the rule lists no names only because those seen were many or changing.
    pub has_dropped_names: bool,
}

impl RuleEvidence {
    fn include(&mut self, more: Self) {
        self.uses += more.uses;
        self.has_dropped_names |= more.has_dropped_names;
    }
}

impl<'a> RolePlan<'a> {
    pub fn new(notes: &'a RightsNotes, is_narrowed: bool) -> Self {
        let mut identities = BTreeMap::<_, IdentityPlan>::new();
        for (identity, mut used) in notes.rights_by_identity() {
            let plan = identities.entry(identity).or_default();
            used.retain(|(right, _)| !right.is_granted_by_default(identity));
            used.retain(|&(right, _)| {
                let Some(cause) = right.why_no_rule_fits(identity) else { return true };
                plan.left_out.entry(cause).or_insert(right);
                false
            });
            plan.roles = roles(&without_covered(with_chosen_names(&used)));
        }
        for [identity, group] in notes.memberships() {
            identities.entry(identity).or_default().bypasses_rbac |= group == MASTERS_GROUP;
        }
        Self { period: notes.period, identities, is_narrowed }
    }

    /// Whether none of the chosen identities made an allowed request.
    pub fn is_empty(&self) -> bool {
        self.identities.is_empty()
    }

    pub fn has_objects(&self) -> bool {
        self.identities.values().any(|plan| !plan.roles.is_empty())
    }
}

fn with_chosen_names<'a>(used: &[(Right<'a>, &'a Usage)]) -> BTreeMap<Right<'a>, RuleEvidence> {
    let controlled = controlled_resources(used);
    let mut rights = BTreeMap::<_, RuleEvidence>::new();
    for &(right, usage) in used {
        let is_controlled = controlled.contains(&(right.namespace, right.group, right.resource));
        if usage.names.is_empty() || is_controlled || is_short_lived(&right) {
            let all = RuleEvidence { uses: usage.total, has_dropped_names: !usage.has_unnamed };
            rights.entry(right).or_default().include(all);
            continue;
        }
        for (name, counts) in &usage.names {
            rights.entry(Right { name, ..right }).or_default().uses += *counts;
        }
    }
    rights
}

/// An identity that watches all objects of a kind and reports on them is their controller. It will
/// act on whichever comes next, so the names seen so far say nothing.
fn controlled_resources<'a>(used: &[(Right<'a>, &Usage)]) -> BTreeSet<(&'a str, &'a str, &'a str)> {
    let kind = |right: &Right<'a>| (right.namespace, right.group, right.resource);
    let watches = used.iter().filter(|(right, usage)| right.verb == "watch" && usage.has_unnamed);
    let watched = BTreeSet::from_iter(watches.map(|(right, _)| kind(right)));
    let reports = used.iter().filter(|(right, _)| {
        matches!(right.subresource, "status" | "binding") && right.verb != "get"
    });
    let is_watched = |&(namespace, group, resource): &(_, _, _)| {
        [namespace, ""].iter().any(|&scope| watched.contains(&(scope, group, resource)))
    };
    reports.map(|(right, _)| kind(right)).filter(is_watched).collect()
}

/// A right that a wider one allows anyway only adds its uses to that one.
fn without_covered<'a>(
    rights: BTreeMap<Right<'a>, RuleEvidence>,
) -> BTreeMap<Right<'a>, RuleEvidence> {
    let mut kept = BTreeMap::<_, RuleEvidence>::new();
    for (&right, &evidence) in &rights {
        let widest_first = [("", ""), (right.namespace, ""), ("", right.name)]
            .map(|(namespace, name)| Right { namespace, name, ..right });
        match widest_first.into_iter().find(|wider| *wider != right && rights.contains_key(wider)) {
            Some(wider) => kept.entry(wider).or_default().uses += evidence.uses,
            None => kept.entry(right).or_default().include(evidence),
        }
    }
    kept
}

fn roles<'a>(rights: &BTreeMap<Right<'a>, RuleEvidence>) -> BTreeMap<&'a str, Vec<RoleRule<'a>>> {
    let mut by_object = BTreeMap::<_, (Vec<_>, RuleEvidence)>::new();
    for (&right, &evidence) in rights {
        let (verbs, sum) = by_object.entry(Right { verb: "", ..right }).or_default();
        verbs.push(right.verb);
        sum.include(evidence);
    }
    // Only names with the same verbs share a rule, which would otherwise allow new pairs.
    let mut rules = BTreeMap::<_, (Vec<_>, RuleEvidence)>::new();
    for (object, (verbs, evidence)) in by_object {
        let is_named = !object.is_for_url() && !object.name.is_empty();
        let target = if is_named { Right { name: "", ..object } } else { object };
        let (names, sum) = rules.entry((target, is_named, verbs)).or_default();
        names.extend(is_named.then_some(object.name));
        sum.include(evidence);
    }
    let mut roles = BTreeMap::<_, Vec<_>>::new();
    for ((target, _, verbs), (names, evidence)) in rules {
        let may_list = [target.namespace, ""]
            .into_iter()
            .any(|namespace| rights.contains_key(&Right { namespace, verb: "list", ..target }));
        let lacks_list = verbs.contains(&"watch") && !verbs.contains(&"list") && !may_list;
        let rule = RoleRule { target, verbs, names, evidence, lacks_list };
        roles.entry(target.namespace).or_default().push(rule);
    }
    roles
}
