//! What a write to a role or a binding grants, and to whom, as far as its bodies show.

use crate::event::{Event, EventKey};
use crate::json::{Kind, Value};
use crate::query::survey::text;

#[derive(Default)]
pub struct Grant {
    /// The role, as in `ClusterRole/view`.
    pub role: String,
    /// The subjects, as in `User/ann, ServiceAccount/ci/builder`.
    pub subjects: String,
    /// The rules, as in `get,list secrets; * deployments in apps`.
    pub rules: String,
}

impl Grant {
    /// Reads the grant from the object that the server returned, or else from the one that was
    /// sent.
    pub fn of(event: &Event, resource: &[u8], name: &[u8]) -> Self {
        let is_object = |body: &Value| !body.get("kind").is_some_and(|kind| kind.is("Status"));
        let bodies = [EventKey::ResponseObject, EventKey::RequestObject].into_iter();
        let body = bodies.filter_map(|field| event.get(field)).find(is_object);
        let list = |key, item: fn(Value) -> String, separator| {
            let items = body.and_then(|body| body.get(key)).into_iter().flat_map(Value::items);
            Vec::from_iter(items.map(item)).join(separator)
        };
        let role = match (resource, body.and_then(|body| body.get("roleRef"))) {
            (b"roles" | b"clusterroles", _) if name.is_empty() => String::new(),
            (b"roles", _) => format!("Role/{}", String::from_utf8_lossy(name)),
            (b"clusterroles", _) => format!("ClusterRole/{}", String::from_utf8_lossy(name)),
            (_, reference) => reference.map(reference_name).unwrap_or_default(),
        };
        Self {
            role,
            subjects: list("subjects", reference_name, ", "),
            rules: list("rules", rule, "; "),
        }
    }
}

fn reference_name(reference: Value) -> String {
    let parts = ["kind", "namespace", "name"].map(|key| text(reference.get(key)));
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
}

fn rule(rule: Value) -> String {
    let list = |key| {
        let items = rule.get(key).into_iter().flat_map(Value::items);
        let strings = items.filter(|item| item.kind() == Kind::String);
        Vec::from_iter(strings.map(|item| text(Some(item)))).join(",")
    };
    let mut words = format!("{} {}{}", list("verbs"), list("resources"), list("nonResourceURLs"));
    for (word, key) in [("in", "apiGroups"), ("named", "resourceNames")] {
        // The core group has no name, and needs a word only beside others.
        let values = match list(key) {
            groups if key == "apiGroups" && groups.contains(',') => {
                let named = groups.split(',').map(|it| if it.is_empty() { "core" } else { it });
                Vec::from_iter(named).join(",")
            }
            values => values,
        };
        if !values.is_empty() {
            words += &format!(" {word} {values}");
        }
    }
    words
}
