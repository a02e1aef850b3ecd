//! Turns the rights that were used into rules that allow exactly those.

use std::collections::{BTreeMap, BTreeSet};

use super::RightsNotes;
use super::body_checks::place_custom_owners;
use super::chosen_names::with_chosen_names;
use super::identity::MASTERS_GROUP;
use super::names::NamePinning;
use super::right::Right;
use super::risks::is_sensitive;
use super::usage::{RuleEvidence, Uses};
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
    let action = |right: Right<'a>| Right { namespace: "", name: "", ..right };
    let mut by_action = BTreeMap::<_, Uses>::new();
    rights
        .iter()
        .for_each(|(&it, evidence)| *by_action.entry(action(it)).or_default() += evidence.uses);
    let mut by_object = BTreeMap::<_, (Vec<_>, RuleEvidence)>::new();
    for (&right, &evidence) in rights {
        // Each Secret is a credential of its own. Of all else, one more object of a kind is no news.
        let uses =
            if right.resource == "secrets" { evidence.uses } else { by_action[&action(right)] };
        // Such a right gets a rule of its own, which the reader can strike out.
        let is_doubtful = is_sensitive(&right) && is_late_and_rare(uses, all_uses);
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
