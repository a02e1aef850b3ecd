//! Which parts of a role's rules allowed something that was used.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::GrantedRule;
use crate::commands::rbac::right::Right;
use crate::commands::workbench::check::RESOURCE_VERBS;

/// The subresources of `nodes` that only the kubelet asks about, or that it asks about too.
const KUBELET_SUBRESOURCES: [&str; 9] =
    ["checkpoint", "configz", "healthz", "log", "metrics", "pods", "proxy", "spec", "stats"];

/// Which of a binding's rights were used. They are spelled as in rules: without a namespace, and
/// with any wildcards.
#[derive(Default)]
pub struct GrantVerdict<'a> {
    pub is_used: bool,
    /// Maps each unused right, without its verb, to the unused verbs.
    pub unused: BTreeMap<Right<'a>, BTreeSet<&'a str>>,
    /// Like `unused`, but for the rights whose use may leave no event.
    pub invisible: BTreeMap<Right<'a>, BTreeSet<&'a str>>,
    /// Each wildcard that was used, with the verbs and resources that it was used for.
    pub wildcards: BTreeMap<Right<'a>, BTreeSet<Right<'a>>>,
}

/// Compares a binding's `rules` with the rights that were `used` within its scope. Only a
/// ClusterRoleBinding grants URLs.
pub fn judge<'a>(
    rules: &[&'a GrantedRule],
    used: &[Right<'a>],
    grants_urls: bool,
) -> GrantVerdict<'a> {
    let mut verdict = GrantVerdict::default();
    for rule in rules {
        let mut hits = BTreeSet::new();
        for right in used {
            for granted in matching_parts(rule, right) {
                hits.insert(granted);
                if has_wildcard(&granted) {
                    let name = if right.is_for_url() { right.name } else { "" };
                    let purpose = Right { namespace: "", name, ..*right };
                    verdict.wildcards.entry(granted).or_default().insert(purpose);
                }
            }
        }
        verdict.is_used |= !hits.is_empty();
        let parts = parts(rule).filter(|part| grants_urls || !part.is_for_url());
        for part in parts.filter(|part| !hits.contains(part)) {
            let list =
                if leaves_no_event(&part) { &mut verdict.invisible } else { &mut verdict.unused };
            list.entry(Right { verb: "", ..part }).or_default().insert(part.verb);
        }
    }
    verdict
}

fn fits(granted: &str, asked: &str) -> bool {
    granted == "*" || granted == asked
}

fn has_wildcard(granted: &Right) -> bool {
    [granted.verb, granted.group, granted.resource].contains(&"*")
        || (granted.is_for_url() && granted.name.ends_with('*'))
}

fn texts(list: &[String]) -> impl Iterator<Item = &str> + Clone {
    list.iter().map(String::as_str)
}

/// Every combination of a rule's lists.
fn parts(rule: &GrantedRule) -> impl Iterator<Item = Right<'_>> {
    let names = texts(&rule.resource_names).chain(rule.resource_names.is_empty().then_some(""));
    let (verbs, groups) = (texts(&rule.verbs), texts(&rule.api_groups));
    combinations(verbs, groups, texts(&rule.resources), names, texts(&rule.urls))
}

/// The [`parts`] of `rule` that allow `right`.
fn matching_parts<'a>(
    rule: &'a GrantedRule,
    right: &Right<'a>,
) -> impl Iterator<Item = Right<'a>> + use<'a> {
    let right = *right;
    let verbs = texts(&rule.verbs).filter(move |verb| fits(verb, right.verb));
    let groups = texts(&rule.api_groups)
        .filter(move |group| !right.is_for_url() && fits(group, right.group));
    let resources = texts(&rule.resources).filter(move |resource| match resource.split_once('/') {
        None => *resource == "*" || (*resource == right.resource && right.subresource.is_empty()),
        Some((parent, child)) => {
            !child.is_empty() && child == right.subresource && fits(parent, right.resource)
        }
    });
    let names = texts(&rule.resource_names).filter(move |name| *name == right.name);
    let names = names.chain(rule.resource_names.is_empty().then_some(""));
    let urls = texts(&rule.urls).filter(move |url| {
        let is_prefix = url.ends_with('*') && right.name.starts_with(url.trim_end_matches('*'));
        right.is_for_url() && (is_prefix || *url == right.name)
    });
    combinations(verbs, groups, resources, names, urls)
}

fn combinations<'a>(
    verbs: impl Iterator<Item = &'a str>,
    groups: impl Iterator<Item = &'a str> + Clone,
    resources: impl Iterator<Item = &'a str> + Clone,
    names: impl Iterator<Item = &'a str> + Clone,
    urls: impl Iterator<Item = &'a str> + Clone,
) -> impl Iterator<Item = Right<'a>> {
    verbs.flat_map(move |verb| {
        let only_verb = Right { verb, ..Right::default() };
        let mut rights = Vec::from_iter(urls.clone().map(|name| Right { name, ..only_verb }));
        for group in groups.clone() {
            for resource in resources.clone() {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                let kind = Right { group, resource, subresource, ..only_verb };
                rights.extend(names.clone().map(|name| Right { name, ..kind }));
            }
        }
        rights
    })
}

/// Whether an admission plugin, a registry or another server asks for it, instead of a request.
fn leaves_no_event(granted: &Right) -> bool {
    if granted.is_for_url() {
        return granted.name.starts_with("/metrics");
    }
    let has_request_verb = RESOURCE_VERBS.contains(&granted.verb)
        || granted.verb == "*"
        || granted.verb.starts_with("impersonate");
    !has_request_verb
        || granted.subresource == "finalizers"
        || granted.is_for_claims("binding")
        || (granted.resource == "nodes" && KUBELET_SUBRESOURCES.contains(&granted.subresource))
}
