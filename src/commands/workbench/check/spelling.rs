//! Values in a rule that no request ever has.

use super::catalog::{self, HTTP_VERBS, RESOURCE_VERBS};
use crate::diagnostic::{Diagnostic, DiagnosticCode, closest};
use crate::event::target::ResourcePath;
use crate::policy::{GroupResources, LocatedText, PolicyRule};

pub fn check(rule: &PolicyRule) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    found.extend(literal_stars("users", &rule.users));
    found.extend(literal_stars("userGroups", &rule.user_groups));
    found.extend(literal_stars("verbs", &rule.verbs));
    found.extend(literal_stars("namespaces", &rule.namespaces));
    found.extend(rule.verbs.iter().filter_map(|verb| unknown_verb(rule, verb)));
    found.extend(rule.non_resource_urls.iter().filter_map(resource_url));
    for entry in &rule.resources {
        found.extend(literal_stars("resourceNames", &entry.resource_names));
        found.extend(unknown_group(&entry.group));
        let group = &entry.group.value;
        found.extend(entry.resources.iter().filter_map(|pattern| bad_pattern(group, pattern)));
        found.extend(named_create(rule, entry));
    }
    found
}

/// Whether a rule could name this resource without a finding.
pub fn is_spelled_right(group: &str, resource: &str) -> bool {
    let text = |value: &str| LocatedText { value: value.into(), line: 0 };
    unknown_group(&text(group)).or_else(|| bad_pattern(group, &text(resource))).is_none()
}

fn literal_stars(key: &str, values: &[LocatedText]) -> impl Iterator<Item = Diagnostic> {
    values.iter().filter(|text| text.value.contains('*')).map(move |LocatedText { value, line }| {
        let fix = match (value.as_str(), key) {
            ("*", _) => format!("leave {key} out to match all"),
            (_, "users") if value.starts_with("system:node") => {
                "use userGroups with \"system:nodes\"".into()
            }
            (_, "users") if value.starts_with("system:serviceaccount") => {
                "use userGroups with \"system:serviceaccounts:NAMESPACE\"".into()
            }
            _ => "list each value in full".into(),
        };
        let cause = format!("* is no wildcard in {key}, so {value:?} matches nothing but itself");
        Diagnostic::warning(DiagnosticCode::LiteralStar, *line, cause, fix)
    })
}

fn unknown_verb(rule: &PolicyRule, text: &LocatedText) -> Option<Diagnostic> {
    let LocatedText { value: verb, line } = text;
    let (requests, mut known) = match (rule.is_for_resources(), rule.non_resource_urls.is_empty()) {
        (true, _) => ("resource request", RESOURCE_VERBS.to_vec()),
        (_, false) => ("non-resource request", HTTP_VERBS.to_vec()),
        _ => ("request", [RESOURCE_VERBS, HTTP_VERBS].concat()),
    };
    // A resource request with an unusual method has the empty verb.
    if verb.is_empty() || verb.contains('*') || known.contains(&verb.as_str()) {
        return None;
    }
    known.truncate(RESOURCE_VERBS.len());
    let fix = match verb.as_str() {
        "impersonate" | "escalate" | "bind" | "approve" | "sign" | "use" => {
            "only RBAC has that verb: remove it".into()
        }
        "exec" | "attach" | "portforward" => format!("list pods/{verb} under resources"),
        "post" if rule.is_for_resources() => "did you mean \"create\"?".into(),
        "put" if rule.is_for_resources() => "did you mean \"update\"?".into(),
        _ => match closest(verb, &known) {
            Some(likely) => format!("did you mean {likely:?}?"),
            None => format!("use one of {}", known.join(", ")),
        },
    };
    let cause = format!("no {requests} has the verb {verb:?}");
    Some(Diagnostic::warning(DiagnosticCode::UnknownVerb, *line, cause, fix))
}

/// A custom group must have a dot, so a name without one is built in or a mistake.
fn unknown_group(LocatedText { value: group, line }: &LocatedText) -> Option<Diagnostic> {
    if group == "*" || catalog::groups().any(|known| known == group) {
        return None;
    }
    let likely = match group.as_str() {
        "core" | "v1" | "core.k8s.io" => "",
        "rbac.k8s.io" => "rbac.authorization.k8s.io",
        _ => catalog::groups().filter(|known| !known.is_empty()).find(|known| {
            let is_cut_short = known.strip_prefix(group).is_some_and(|rest| rest.starts_with('.'));
            let is_slip = strsim::osa_distance(known, group) == 1;
            (is_cut_short || is_slip) && (!group.contains('.') || known.ends_with(".k8s.io"))
        })?,
    };
    let cause = format!("Kubernetes has no API group {group:?}");
    let fix = format!("write group: {likely:?}");
    Some(Diagnostic::warning(DiagnosticCode::WrongGroup, *line, cause, fix))
}

fn bad_pattern(group: &str, text: &LocatedText) -> Option<Diagnostic> {
    let LocatedText { value: pattern, line } = text;
    let warning = |code, cause: &str, fix: &str| Some(Diagnostic::warning(code, *line, cause, fix));
    let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
    if pattern == "*/*" {
        let fix = "write \"*\", which covers subresources too";
        return warning(DiagnosticCode::LiteralStar, "\"*/*\" matches no resource", fix);
    }
    if [resource, subresource].iter().any(|part| part.contains('*') && *part != "*") {
        let cause =
            format!("* cannot stand for part of a name, so {pattern:?} matches no resource");
        return warning(
            DiagnosticCode::LiteralStar,
            &cause,
            "use \"*\", \"pods/*\" or \"*/status\"",
        );
    }

    let lower = resource.to_lowercase();
    let meant = meant_resource(group, &lower).unwrap_or(&lower);
    let rest = pattern[resource.len()..].to_lowercase();
    let corrected = format!("{meant}{rest}");
    if corrected != *pattern {
        let cause = format!("no resource is called {pattern:?}: names are lower-case plurals");
        let fix = format!("did you mean {corrected:?}?");
        return warning(DiagnosticCode::UnknownResource, &cause, &fix);
    }

    let own = Vec::from_iter(catalog::resources(group));
    if own.is_empty() || resource == "*" {
        return None;
    }
    let here = if group.is_empty() { "the core group".into() } else { format!("group {group:?}") };
    if own.contains(&resource) {
        let known = catalog::core_subresources(resource);
        if !group.is_empty() || matches!(subresource, "" | "*") || known.contains(&subresource) {
            return None;
        }
        let fix = match (closest(subresource, &known), &known[..]) {
            (Some(likely), _) => format!("did you mean \"{resource}/{likely}\"?"),
            (None, []) => format!("write {resource:?}"),
            (None, _) => format!("use one of {}", known.join(", ")),
        };
        let cause = format!("the API server has no subresource {subresource:?} of {resource}");
        return warning(DiagnosticCode::UnknownResource, &cause, &fix);
    }
    if let Some(home) = catalog::group_of(resource) {
        let cause = format!("{resource:?} is not in {here}");
        let fix = format!("list it in an entry with group: {home:?}");
        return warning(DiagnosticCode::WrongGroup, &cause, &fix);
    }
    // A custom resource's group must have a dot, so only a group without one is known in full.
    if group.contains('.') || group == "*" {
        return None;
    }
    let similarity = |known: &&&str| (strsim::sorensen_dice(known, resource) * 100.0) as u32;
    let fix = match own.iter().max_by_key(similarity).filter(|best| similarity(best) >= 70) {
        Some(likely) => format!("did you mean {likely:?}?"),
        None => "`kubectl api-resources` lists each resource with its group".into(),
    };
    warning(DiagnosticCode::UnknownResource, &format!("{here} has no resource {resource:?}"), &fix)
}

/// The server takes a path below an API version for a resource request.
fn resource_url(LocatedText { value: url, line }: &LocatedText) -> Option<Diagnostic> {
    let example = url.replace('*', "x");
    let path = ResourcePath::parse(example.as_bytes())?;
    let group = String::from_utf8_lossy(path.group);
    let cause =
        format!("{url:?} is a path of resources, and nonResourceURLs never matches their requests");
    let fix = format!("use resources, with group: {group:?}");
    Some(Diagnostic::warning(DiagnosticCode::ResourceUrl, *line, cause, fix))
}

/// The built-in resource that `word` is the singular of, or one slip away from.
fn meant_resource(group: &str, word: &str) -> Option<&'static str> {
    catalog::resources(group).next()?;
    if catalog::group_of(word).is_some() {
        return None;
    }
    // Under `*` a near miss may be somebody's custom resource.
    let is_slip = |known: &&str| group != "*" && strsim::osa_distance(known, word) == 1;
    catalog::plural_of(word).or_else(|| catalog::resources(group).find(is_slip))
}

/// The name of a new object is in the body, which the server reads after it has chosen the rule.
fn named_create(rule: &PolicyRule, entry: &GroupResources) -> Option<Diagnostic> {
    let line = entry.resource_names.first()?.line;
    let whole = entry.resources.iter().find(|pattern| !pattern.value.contains(['/', '*']))?;
    let wants_create = rule.verbs.iter().any(|verb| verb.value == "create");
    (wants_create && entry.resource_names.iter().all(|name| !name.value.is_empty())).then(|| {
        let cause = format!(
            "resourceNames never matches a create of {}, whose URL has no name",
            whole.value
        );
        let fix = "give create a rule of its own, without resourceNames";
        Diagnostic::warning(DiagnosticCode::NamedCreate, line, cause, fix)
    })
}
