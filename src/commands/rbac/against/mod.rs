//! The rights and bindings that were granted, and that a log never shows in use.

mod grants;
mod judge;
mod objects;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
pub use grants::Grants;
use judge::{GrantVerdict, judge};
use objects::RbacObject;

use super::right::Right;
use super::{RightsNotes, RightsSurvey};
use crate::policy::User;
use crate::query::period::Period;

pub struct Unused<'a> {
    period: Period,
    /// Whether selectors or a policy kept some events from being seen.
    is_narrowed: bool,
    identities: Vec<IdentityGrants<'a>>,
}

struct IdentityGrants<'a> {
    name: &'a str,
    has_requests: bool,
    bindings: Vec<JudgedBinding<'a>>,
}

struct JudgedBinding<'a> {
    binding: &'a RbacObject,
    /// The group through which the identity is bound, unless the binding names it.
    group: Option<String>,
    /// The verdict is `None` if the binding's role is not in the file.
    verdict: Option<GrantVerdict<'a>>,
}

impl<'a> Unused<'a> {
    pub fn new(
        survey: &RightsSurvey,
        notes: &'a RightsNotes,
        grants: &'a Grants,
        is_narrowed: bool,
    ) -> Result<Self> {
        ensure!(notes.has_events, "there are no events, so nothing can be said about what is used");
        let mut identities = BTreeMap::<&str, Vec<Right>>::new();
        for (identity, used) in notes.rights_by_identity() {
            identities.insert(identity, used.into_iter().map(|(right, _)| right).collect());
        }
        // An identity that never called the server has used none of its rights.
        for bound in grants.by_user.keys().filter(|name| survey.selects(name)) {
            identities.entry(bound).or_default();
        }
        ensure!(!identities.is_empty(), "--user matches nobody in the log or in the bindings");

        let memberships = notes.memberships();
        let identities = identities.into_iter().map(|(name, used)| {
            let own = memberships.range([name, ""]..).take_while(|[member, _]| *member == name);
            let user = User::authenticated(name, own.map(|[_, group]| (*group).to_owned()));
            let bindings = judge_bindings(grants, &user, &used);
            IdentityGrants { name, has_requests: !used.is_empty(), bindings }
        });
        Ok(Self { period: notes.period, is_narrowed, identities: identities.collect() })
    }

    pub fn has_findings(&self) -> bool {
        let mut bindings = self.identities.iter().flat_map(|identity| &identity.bindings);
        bindings.any(JudgedBinding::has_findings)
    }
}

impl JudgedBinding<'_> {
    fn has_findings(&self) -> bool {
        self.verdict.as_ref().is_none_or(|verdict| {
            let is_idle = !verdict.is_used && verdict.invisible.is_empty();
            is_idle || !verdict.unused.is_empty() || !verdict.wildcards.is_empty()
        })
    }
}

/// Judges each binding of `user`. `used` must be sorted, so that each namespace's rights are
/// together.
fn judge_bindings<'a>(
    grants: &'a Grants,
    user: &User,
    used: &[Right<'a>],
) -> Vec<JudgedBinding<'a>> {
    let mut bound = BTreeMap::new();
    for group in BTreeSet::from_iter(&user.groups) {
        let keys = grants.by_group.get(group).into_iter().flatten();
        bound.extend(keys.map(|key| (key, Some(group.clone()))));
    }
    bound.extend(grants.by_user.get(&user.name).into_iter().flatten().map(|key| (key, None)));

    let judged = bound.into_iter().map(|(key, group)| {
        let (binding, namespace) = (&grants.bindings[key], key.0.as_str());
        let mut in_scope = used;
        if !namespace.is_empty() {
            in_scope = &in_scope[in_scope.partition_point(|right| right.namespace < namespace)..];
            in_scope = &in_scope[..in_scope.partition_point(|right| right.namespace == namespace)];
        }
        let rules = grants.rules_of(binding);
        let verdict = rules.map(|rules| judge(&rules, in_scope, namespace.is_empty()));
        JudgedBinding { binding, group, verdict }
    });
    judged.collect()
}
