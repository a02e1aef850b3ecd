//! Turns the rights that were used into rules that allow exactly those.

use std::collections::{BTreeMap, BTreeSet};

use super::RightsNotes;
use super::identity::MASTERS_GROUP;
use super::names::{NamePinning, is_short_lived};
use super::right::Right;
use super::risks::is_sensitive;
use super::usage::{Usage, Uses};
use crate::query::period::Period;

/// A right with at most so many uses rests on a few requests, if they are also at most this part of
/// all that its identity made.
const FEW_USES: u64 = 5;
const FEW_USES_ONE_IN: u64 = 5;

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
    /// The namespaces that get no Role, because the log shows them deleted.
    pub deleted_namespaces: BTreeSet<&'a str>,
    pub bypasses_rbac: bool,
    /// Whether it writes the status of ResourceClaims, and no body shows what else that needs.
    pub lacks_claim_rights: bool,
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
    /// Whether each of its rights is sensitive, and rests on a few late requests.
    pub is_late_and_rare: bool,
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
    pub fn new(notes: &'a RightsNotes, names: NamePinning, is_narrowed: bool) -> Self {
        let mut identities = BTreeMap::<_, IdentityPlan>::new();
        for (identity, mut used) in notes.rights_by_identity() {
            let plan = identities.entry(identity).or_default();
            let mut all_uses = Uses::default();
            used.iter().for_each(|(_, usage)| all_uses += usage.total);
            place_custom_owners(&mut used);
            used.retain(|(right, _)| !right.is_granted_by_default(identity));
            used.retain(|&(right, _)| {
                let Some(cause) = right.why_no_rule_fits(identity) else { return true };
                plan.left_out.entry(cause).or_insert(right);
                false
            });
            let has = |subresource| {
                used.iter()
                    .any(|(right, _)| right.is_for_claims(subresource) && right.verb != "get")
            };
            plan.lacks_claim_rights = has("status") && !has("binding") && !has("driver");
            plan.roles = roles(&without_covered(with_chosen_names(&used, names)), all_uses);
            let deleted = plan.roles.extract_if(.., |name, _| notes.namespaces.is_deleted(name));
            plan.deleted_namespaces.extend(deleted.map(|(namespace, _)| namespace));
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

/// An owner reference does not say whether a custom Kind has namespaces, or what its plural is. The
/// identity's own requests for that resource may.
fn place_custom_owners(used: &mut [(Right, &Usage)]) {
    let is_guessed = |(right, usage): &(Right, &Usage)| {
        right.subresource == "finalizers" && usage.total.direct == 0 && right.built_in().is_none()
    };
    let mut is_cluster_wide = BTreeMap::<_, bool>::new();
    for (right, _) in used.iter().filter(|it| !is_guessed(it)) {
        // A list or a watch without a namespace may be one across all of them.
        *is_cluster_wide.entry((right.group, right.resource)).or_default() |=
            right.namespace.is_empty() && matches!(right.verb, "get" | "update" | "patch");
    }
    for (right, _) in used.iter_mut().filter(|it| is_guessed(it)) {
        let guess = right.resource;
        let plurals = [Some(guess), guess.strip_suffix('s'), guess.strip_suffix("es")];
        let seen = plurals
            .into_iter()
            .flatten()
            .find_map(|it| is_cluster_wide.get_key_value(&(right.group, it)));
        if let Some((&(_, resource), &is_cluster_wide)) = seen {
            let namespace = if is_cluster_wide { "" } else { right.namespace };
            *right = Right { namespace, resource, ..*right };
        }
    }
}

fn with_chosen_names<'a>(
    used: &[(Right<'a>, &'a Usage)],
    names: NamePinning,
) -> BTreeMap<Right<'a>, RuleEvidence> {
    let (controlled, first_lists) = (controlled_resources(used), first_lists(used));
    let mut rights = BTreeMap::<_, RuleEvidence>::new();
    for &(right, usage) in used {
        let is_controlled = controlled.contains(&(right.namespace, right.group, right.resource));
        // An identity that lists the objects and then visits some will visit whichever come next.
        let follows_list = is_visit(&right, usage)
            && [right.namespace, ""].iter().any(|&scope| {
                let listed = first_lists.get(&(scope, right.group, right.resource));
                listed.is_some_and(|&first| first <= usage.total.last)
            });
        // A Namespace's name is part of its right, and not among the usage's.
        let is_namespace = (right.group, right.resource, right.verb) == ("", "namespaces", "get");
        if is_namespace && follows_list && names == NamePinning::Auto && !right.name.is_empty() {
            let all = RuleEvidence { uses: usage.total, has_dropped_names: true };
            rights.entry(Right { name: "", ..right }).or_default().include(all);
            continue;
        }
        if usage.names.is_empty() || is_controlled || follows_list || is_short_lived(&right) {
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

/// To change or to enter a single object, such as a lock, is no round of visits.
fn is_visit(right: &Right, usage: &Usage) -> bool {
    let is_stream = matches!(right.subresource, "exec" | "attach" | "portforward");
    right.verb == "get" && !is_stream || right.subresource == "finalizers" || usage.names.len() != 1
}

/// When the identity first listed all objects of each resource, by namespace, group and resource.
fn first_lists<'a>(
    used: &[(Right<'a>, &Usage)],
) -> BTreeMap<(&'a str, &'a str, &'a str), Option<i64>> {
    let lists = used.iter().filter(|(right, usage)| {
        right.verb == "list" && right.name.is_empty() && usage.has_unnamed
    });
    lists.map(|(it, usage)| ((it.namespace, it.group, it.resource), usage.total.first)).collect()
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

/// What a program needs only now and then, it mostly needs when it starts. An intruder comes later,
/// and takes little. So this holds for a right that was first used after the first quarter of the
/// time in which its identity was active.
fn is_late_and_rare(uses: Uses, all: Uses) -> bool {
    let (Some(first), Some(start), Some(end)) = (uses.first, all.first, all.last) else {
        return false;
    };
    uses.count() <= FEW_USES.min(all.direct / FEW_USES_ONE_IN) && first - start > (end - start) / 4
}

/// `all_uses` are those of all the identity's rights.
fn roles<'a>(
    rights: &BTreeMap<Right<'a>, RuleEvidence>,
    all_uses: Uses,
) -> BTreeMap<&'a str, Vec<RoleRule<'a>>> {
    let mut by_object = BTreeMap::<_, (Vec<_>, RuleEvidence)>::new();
    for (&right, &evidence) in rights {
        // Such a right gets a rule of its own, which the reader can strike out.
        let is_doubtful = is_sensitive(&right) && is_late_and_rare(evidence.uses, all_uses);
        let (verbs, sum) = by_object.entry((Right { verb: "", ..right }, is_doubtful)).or_default();
        verbs.push(right.verb);
        sum.include(evidence);
    }
    // Only names with the same verbs share a rule, which would otherwise allow new pairs.
    let mut rules = BTreeMap::<_, (Vec<_>, RuleEvidence)>::new();
    for ((object, is_doubtful), (verbs, evidence)) in by_object {
        let is_named = !object.is_for_url() && !object.name.is_empty();
        let target = if is_named { Right { name: "", ..object } } else { object };
        let (names, sum) = rules.entry((target, is_named, verbs, is_doubtful)).or_default();
        names.extend(is_named.then_some(object.name));
        sum.include(evidence);
    }
    let mut roles = BTreeMap::<_, Vec<_>>::new();
    for ((target, _, verbs, is_late_and_rare), (names, evidence)) in rules {
        let may_list = [target.namespace, ""]
            .into_iter()
            .any(|namespace| rights.contains_key(&Right { namespace, verb: "list", ..target }));
        let lacks_list = verbs.contains(&"watch") && !verbs.contains(&"list") && !may_list;
        let rule = RoleRule { target, verbs, names, evidence, lacks_list, is_late_and_rare };
        roles.entry(target.namespace).or_default().push(rule);
    }
    roles
}
