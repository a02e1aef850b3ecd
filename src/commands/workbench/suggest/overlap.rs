//! The requests that two rules have in common, and rules that earlier ones leave nothing to match.
//!
//! Both are worked out from the lists alone, so they hold for every request, however odd.

use crate::commands::workbench::patterns;
use crate::policy::{GroupResources, LocatedText, PolicyRule};

/// `rule`, narrowed to the requests that `limit` matches too. `None` if there are none.
/// `limit` asks for nothing but verbs, API groups and resources.
pub fn narrowed(rule: &PolicyRule, limit: &PolicyRule) -> Option<PolicyRule> {
    // A request for a URL has no body to record, so such a rule is not worth splitting.
    if !rule.non_resource_urls.is_empty() {
        return (limit.verbs.is_empty() && limit.resources.is_empty()).then(|| rule.clone());
    }
    let mut both = rule.clone();
    if !limit.verbs.is_empty() {
        both.verbs = limit.verbs.clone();
        both.verbs.retain(|verb| allows(&rule.verbs, &verb.value));
        both.verbs.first()?;
    }
    if !limit.resources.is_empty() {
        let common = |own| limit.resources.iter().filter_map(move |other| common_entry(own, other));
        both.resources = match &rule.resources[..] {
            [] => limit.resources.clone(),
            entries => entries.iter().flat_map(common).collect(),
        };
        both.resources.first()?;
    }
    Some(both)
}

fn common_entry(entry: &GroupResources, limit: &GroupResources) -> Option<GroupResources> {
    if entry.group.value != "*" && entry.group.value != limit.group.value {
        return None;
    }
    let mut common = GroupResources { group: limit.group.clone(), ..entry.clone() };
    if !limit.resources.is_empty() {
        common.resources.clear();
        for own in patterns(entry) {
            for value in patterns(limit).filter_map(|other| common_pattern(own, other)) {
                if common.resources.iter().all(|known| known.value != value) {
                    common.resources.push(LocatedText { value, line: 0 });
                }
            }
        }
        common.resources.first()?;
    }
    Some(common)
}

fn common_pattern(one: &str, other: &str) -> Option<String> {
    if pattern_covers(one, other) {
        return Some(other.to_owned());
    }
    if pattern_covers(other, one) {
        return Some(one.to_owned());
    }
    // `pods/*` and `*/proxy` share `pods/proxy`.
    let crossed = |one: &str, other: &str| {
        let (resource, subresource) = (one.strip_suffix("/*")?, other.strip_prefix("*/")?);
        let is_plain = |part: &str| !part.is_empty() && !part.contains(['*', '/']);
        (is_plain(resource) && is_plain(subresource)).then(|| format!("{resource}/{subresource}"))
    };
    crossed(one, other).or_else(|| crossed(other, one))
}

/// Whether `wide` matches every resource that `narrow` does.
fn pattern_covers(wide: &str, narrow: &str) -> bool {
    let (resource, subresource) = narrow.split_once('/').unwrap_or((narrow, ""));
    wide == "*"
        || wide == narrow
        || (resource != "*" && wide.strip_suffix("/*") == Some(resource))
        || (!matches!(subresource, "" | "*") && wide.strip_prefix("*/") == Some(subresource))
}

fn allows(list: &[LocatedText], value: &str) -> bool {
    list.is_empty() || list.iter().any(|text| text.value == value)
}

/// Whether the list `wide` accepts all that `narrow` does.
fn list_covers(wide: &[LocatedText], narrow: &[LocatedText]) -> bool {
    wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(|text| allows(wide, &text.value)))
}

/// Whether each request that `rule` matches is sure to match one of `earlier`.
pub fn is_covered<'a>(rule: &PolicyRule, earlier: impl Iterator<Item = &'a PolicyRule>) -> bool {
    let candidates = Vec::from_iter(earlier.filter(|wide| {
        list_covers(&wide.users, &rule.users)
            && list_covers(&wide.user_groups, &rule.user_groups)
            && list_covers(&wide.namespaces, &rule.namespaces)
    }));
    let any_verb = rule.verbs.is_empty().then_some(&[][..]);
    rule.verbs.chunks(1).chain(any_verb).all(|verb| {
        let with_verb = candidates.iter().filter(|wide| list_covers(&wide.verbs, verb));
        let with_verb = Vec::from_iter(with_verb.copied());
        subjects_are_covered(rule, &with_verb)
    })
}

fn subjects_are_covered(rule: &PolicyRule, candidates: &[&PolicyRule]) -> bool {
    if candidates.iter().any(|wide| wide.resources.is_empty() && wide.non_resource_urls.is_empty())
    {
        return true;
    }
    let is_url_covered = |url: &LocatedText| {
        candidates.iter().flat_map(|wide| &wide.non_resource_urls).any(|wide| {
            let prefix = wide.value.strip_suffix('*');
            wide.value == url.value || prefix.is_some_and(|prefix| url.value.starts_with(prefix))
        })
    };
    let is_pattern_covered = |entry: &GroupResources, pattern: &str| {
        candidates.iter().flat_map(|wide| &wide.resources).any(|wide| {
            (wide.group.value == "*" || wide.group.value == entry.group.value)
                && list_covers(&wide.resource_names, &entry.resource_names)
                && patterns(wide).any(|wide| pattern_covers(wide, pattern))
        })
    };
    let is_entry_covered = |entry| patterns(entry).all(|each| is_pattern_covered(entry, each));
    (!rule.resources.is_empty() || !rule.non_resource_urls.is_empty())
        && rule.non_resource_urls.iter().all(is_url_covered)
        && rule.resources.iter().all(is_entry_covered)
}
