//! Which of the names that an identity used will be the same next time, judged by all that it did.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{NamePinning, is_short_lived};
use super::right::Right;
use super::usage::{RuleEvidence, Usage};

/// Each right once for each name that its rule is to list, or else once without a name.
pub fn with_chosen_names<'a>(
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
