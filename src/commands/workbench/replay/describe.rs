//! A rule in a few words, so that a reader need not look its number up.

use crate::commands::resource::resource_name;
use crate::commands::workbench::{READ_VERBS, WRITE_VERBS, patterns};
use crate::policy::{GroupResources, LocatedText, PolicyRule};

/// How many values of a list are shown. The rest are only counted.
const VALUES_SHOWN: usize = 2;

/// Describes a rule, as in `reads of pods, services in shop by alice`. The text is not yet safe for
/// a terminal.
pub fn describe_rule(rule: &PolicyRule) -> String {
    let values = |list: &[LocatedText]| Vec::from_iter(list.iter().map(|text| text.value.clone()));
    let has_exactly = |verbs: &[&str]| {
        rule.verbs.iter().all(|verb| verbs.contains(&verb.value.as_str()))
            && verbs.iter().all(|verb| rule.verbs.iter().any(|own| own.value == *verb))
    };
    let mut subjects = values(&rule.non_resource_urls);
    subjects.extend(rule.resources.iter().flat_map(entry_names));
    let (mut text, joint) = match &rule.verbs[..] {
        [] if subjects.is_empty() => ("everything".into(), ""),
        [] => (String::new(), ""),
        _ if has_exactly(&READ_VERBS) => ("reads".into(), " of "),
        _ if has_exactly(&WRITE_VERBS) => ("changes".into(), " to "),
        verbs => (values(verbs).join("/"), " "),
    };
    let mut namespaces = values(&rule.namespaces);
    for namespace in namespaces.iter_mut().filter(|namespace| namespace.is_empty()) {
        *namespace = "cluster scope".into();
    }
    let before_groups = if rule.users.is_empty() { " by group " } else { " in group " };
    for (before, list) in [
        (joint, subjects),
        (" in ", namespaces),
        (" by ", values(&rule.users)),
        (before_groups, values(&rule.user_groups)),
    ] {
        if !list.is_empty() {
            text += before;
            text += &shortened(&list);
        }
    }
    text
}

fn entry_names(entry: &GroupResources) -> Vec<String> {
    let names = Vec::from_iter(entry.resource_names.iter().map(|name| name.value.clone()));
    let names = if names.is_empty() { String::new() } else { format!(" ({})", shortened(&names)) };
    let named = patterns(entry).map(|pattern| {
        let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
        resource_name([&entry.group.value, resource, subresource]) + &names
    });
    named.collect()
}

fn shortened(list: &[String]) -> String {
    match list.split_at_checked(VALUES_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} +{}", shown.join(", "), rest.len()),
        _ => list.join(", "),
    }
}
