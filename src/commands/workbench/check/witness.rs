//! Makes up the few requests that stand for all that a rule matches.
//!
//! Rules can only ask that a value be in a list. So where a rule leaves an attribute open, a value
//! that the policy never mentions passes the most of the earlier rules. If each such request is
//! caught before the rule, every real one is.

use std::collections::HashSet;

use crate::commands::workbench::patterns;
use crate::policy::{
    LocatedText, Policy, PolicyRequest, PolicyRule, RequestSubject, RequestedResource, User,
};

/// A kind of request that matters to security.
pub struct SensitiveAccess {
    pub verbs: &'static [&'static str],
    pub group: &'static str,
    pub resource: &'static str,
    pub subresource: &'static str,
    pub is_namespaced: bool,
}

pub struct Witnesses {
    /// A name that occurs nowhere in the policy.
    fresh: String,
}

impl Witnesses {
    pub fn new(policy: &Policy) -> Self {
        let lists = policy.rules().iter().flat_map(|rule| {
            let entries = rule.resources.iter().flat_map(|entry| {
                [std::slice::from_ref(&entry.group), &entry.resources, &entry.resource_names]
            });
            let own = [&rule.users, &rule.user_groups, &rule.verbs, &rule.namespaces];
            own.map(Vec::as_slice).into_iter().chain(entries)
        });
        let words: HashSet<&str> =
            lists.flatten().flat_map(|text| text.value.split([':', '/'])).collect();
        let mut fresh = String::from("example");
        while words.contains(fresh.as_str()) {
            fresh.push('2');
        }
        Self { fresh }
    }

    /// Requests that stand for all that `rule` matches.
    pub fn of_rule<'a>(&'a self, rule: &'a PolicyRule) -> impl Iterator<Item = PolicyRequest> + 'a {
        let anyone = rule.users.is_empty() && rule.user_groups.is_empty();
        // A failed login is the caller that the fewest rules match.
        let callers = self.callers(rule).map(move |user| (!anyone).then_some(user));
        callers.flat_map(move |user| {
            self.values(&rule.verbs).flat_map(move |verb| {
                requests(user.clone(), verb, self.resources(rule).chain(paths(rule)))
            })
        })
    }

    /// Requests that stand for all those of one kind that `rule` matches.
    pub fn of_access<'a>(
        &'a self,
        rule: &'a PolicyRule,
        access: &'a SensitiveAccess,
    ) -> impl Iterator<Item = PolicyRequest> + 'a {
        let by_first_caller = self.callers(rule).take(1).flat_map(move |user| {
            access.verbs.iter().flat_map(move |&verb| {
                requests(Some(user.clone()), verb, self.targets(rule, access, verb))
            })
        });
        by_first_caller.filter(|request| rule.matches(request)).flat_map(move |request| {
            self.callers(rule)
                .map(move |user| PolicyRequest { user: Some(user), ..request.clone() })
        })
    }

    /// The values that a list allows, or a fresh one if it allows all. One with a star never
    /// occurs.
    fn values<'a>(&'a self, list: &'a [LocatedText]) -> impl Iterator<Item = &'a str> + 'a {
        let listed =
            list.iter().map(|text| text.value.as_str()).filter(|value| !value.contains('*'));
        listed.chain(list.is_empty().then_some(self.fresh.as_str()))
    }

    fn callers<'a>(&'a self, rule: &'a PolicyRule) -> impl Iterator<Item = User> + 'a {
        self.values(&rule.users).flat_map(move |name| {
            self.values(&rule.user_groups).map(move |group| {
                let name = if rule.users.is_empty() { self.member_of(group) } else { name.into() };
                User::authenticated(&name, (group != self.fresh).then(|| group.into()))
            })
        })
    }

    /// A name that a member of `group` could have.
    fn member_of(&self, group: &str) -> String {
        let fresh = &self.fresh;
        match (group, group.strip_prefix("system:serviceaccounts:")) {
            (_, Some(namespace)) => format!("system:serviceaccount:{namespace}:{fresh}"),
            ("system:serviceaccounts", _) => format!("system:serviceaccount:{fresh}:{fresh}"),
            ("system:nodes", _) => format!("system:node:{fresh}"),
            ("system:unauthenticated", _) => "system:anonymous".into(),
            _ => fresh.clone(),
        }
    }

    fn resources<'a>(&'a self, rule: &'a PolicyRule) -> impl Iterator<Item = RequestSubject> + 'a {
        let fresh = self.fresh.as_str();
        let fill = move |part: &'a str| if part == "*" { fresh } else { part };
        let listed = rule.resources.iter().flat_map(move |entry| {
            patterns(entry).flat_map(move |pattern| {
                let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
                let [group, resource, subresource] =
                    [&entry.group.value, resource, subresource].map(fill);
                self.values(&entry.resource_names)
                    .map(move |name| [group, resource, subresource, name])
            })
        });
        let any = rule.resources.is_empty() && rule.non_resource_urls.is_empty();
        listed.chain(any.then_some([fresh; 4])).flat_map(move |parts| {
            self.values(&rule.namespaces).map(move |namespace| subject(parts, namespace))
        })
    }

    /// The targets of `access` to try for `rule`, with only the names and namespaces that a request
    /// with this verb can have.
    fn targets<'a>(
        &'a self,
        rule: &'a PolicyRule,
        access: &'a SensitiveAccess,
        verb: &'a str,
    ) -> impl Iterator<Item = RequestSubject> + 'a {
        let may_span_namespaces = matches!(verb, "list" | "watch");
        let namespaces = self.values(&rule.namespaces).filter(move |namespace| {
            access.is_namespaced && (may_span_namespaces || !namespace.is_empty())
        });
        let is_named =
            !access.subresource.is_empty() || matches!(verb, "get" | "update" | "patch" | "delete");
        namespaces.chain((!access.is_namespaced).then_some("")).flat_map(move |namespace| {
            let listed = rule.resources.iter().flat_map(|entry| self.values(&entry.resource_names));
            let listed =
                listed.filter(move |name| is_named && !name.is_empty() && *name != self.fresh);
            let names = [if is_named { self.fresh.as_str() } else { "" }].into_iter().chain(listed);
            names.map(move |name| {
                subject([access.group, access.resource, access.subresource, name], namespace)
            })
        })
    }
}

fn requests(
    user: Option<User>,
    verb: &str,
    subjects: impl Iterator<Item = RequestSubject>,
) -> impl Iterator<Item = PolicyRequest> {
    subjects.map(move |subject| PolicyRequest { user: user.clone(), verb: verb.into(), subject })
}

fn subject(parts: [&str; 4], namespace: &str) -> RequestSubject {
    let [group, resource, subresource, name] = parts.map(String::from);
    let namespace = namespace.into();
    RequestSubject::Resource(RequestedResource { group, resource, subresource, name, namespace })
}

fn paths(rule: &PolicyRule) -> impl Iterator<Item = RequestSubject> {
    let any = rule.non_resource_urls.is_empty() && !rule.is_for_resources();
    let urls =
        rule.non_resource_urls.iter().map(|url| url.value.as_str()).chain(any.then_some("*"));
    // A path that ends in two stars matches no longer pattern, so only an equal or shorter prefix
    // can catch it.
    urls.map(|url| {
        RequestSubject::Path(if url.ends_with('*') { format!("{url}*") } else { url.into() })
    })
}
