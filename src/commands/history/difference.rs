//! The fields in which two states of an object differ, and those that a request asks to set.

use std::collections::{BTreeMap, BTreeSet};

use super::edit_script::replaced_parts;
use super::tree::BodyNode;

/// A value whose path is longer than this is shown whole, as each of its leaves would repeat the
/// path.
const MAX_PATH_BYTES: usize = 400;

/// Keys by which Kubernetes tells the items of a list apart.
const ITEM_KEYS: [&str; 4] = ["name", "type", "key", "manager"];

/// Fields that the server and its controllers update by themselves, or that never change. Only
/// `--all` shows them.
const NOISE: [&str; 15] = [
    "apiVersion",
    "kind",
    "status",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.selfLink",
    "metadata.creationTimestamp",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.annotations[kubectl.kubernetes.io/last-applied-configuration]",
    "metadata.annotations[deployment.kubernetes.io/revision]",
    "metadata.annotations[endpoints.kubernetes.io/last-change-trigger-time]",
    "metadata.annotations[control-plane.alpha.kubernetes.io/leader]",
];

/// One changed field. Its values are JSON with credentials hidden, or `None` on the side where the
/// field is absent.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FieldChange {
    pub path: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl FieldChange {
    pub fn is_under(&self, path: &str) -> bool {
        let rest = self.path.strip_prefix(path);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// Whether only `--all` shows this change. That includes `$setElementOrder`, which kubectl
    /// sends with every patch of a list's item.
    pub fn is_noise(&self) -> bool {
        NOISE.iter().any(|path| self.is_under(path)) || self.path.contains("$setElementOrder/")
    }
}

/// The fields that differ between two states. `old` is `None` if the object did not exist.
pub fn between(old: Option<&BodyNode>, new: &BodyNode) -> Vec<FieldChange> {
    let mut walk = DifferenceWalk::default();
    walk.compare(old, Some(new));
    walk.changes
}

/// What a patch of any type asks for. A field that it removes has no `to`.
pub fn of_patch(patch: &BodyNode) -> Vec<FieldChange> {
    let mut walk = DifferenceWalk { null_removes: true, ..DifferenceWalk::default() };
    let BodyNode::List(operations) = patch else {
        walk.compare(None, Some(patch));
        return walk.changes;
    };
    for operation in operations {
        let text = |key| operation.get(key).and_then(BodyNode::as_str).unwrap_or_default();
        walk.path = dotted(&text("path"));
        match (&*text("op"), operation.get("value")) {
            ("remove", _) => walk.push(None, None),
            ("add" | "replace", Some(value)) => walk.compare(None, Some(value)),
            ("test", _) => {}
            _ => walk.push(None, Some(operation)),
        }
    }
    walk.changes
}

/// Converts a JSON Pointer to the dotted form of a [`FieldChange`]'s path.
fn dotted(pointer: &str) -> String {
    let mut path = String::new();
    for segment in pointer.split('/').skip(1) {
        let key = segment.replace("~1", "/").replace("~0", "~");
        let is_index = key == "-" || key.parse::<usize>().is_ok();
        push_step(&mut path, &key, is_index);
    }
    path
}

/// Appends `key` to `path`. As in `--where`, a list item or a key with dots stands in brackets.
fn push_step(path: &mut String, key: &str, is_item: bool) {
    if is_item || key.is_empty() || key.contains(['.', '[', ']', ' ']) {
        path.extend(["[", key, "]"]);
    } else {
        path.extend([if path.is_empty() { "" } else { "." }, key]);
    }
}

#[derive(Default)]
struct DifferenceWalk {
    path: String,
    changes: Vec<FieldChange>,
    /// Whether a null removes its field, as in a patch. In an object, a null is an unset field.
    null_removes: bool,
}

impl DifferenceWalk {
    fn push(&mut self, from: Option<&BodyNode>, to: Option<&BodyNode>) {
        let (from, to) = (from.map(BodyNode::shown), to.map(BodyNode::shown));
        self.changes.push(FieldChange { path: self.path.clone(), from, to });
    }

    fn within(&mut self, key: &str, is_item: bool, walk: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        push_step(&mut self.path, key, is_item);
        walk(self);
        self.path.truncate(length);
    }

    fn compare(&mut self, old: Option<&BodyNode>, new: Option<&BodyNode>) {
        if self.null_removes && new.is_some_and(BodyNode::is_null) {
            return self.push(None, None);
        }
        let [old, new] = [old, new].map(|node| node.filter(|node| !node.is_null()));
        if old == new {
            return;
        }
        let (no_members, found) = (BTreeMap::new(), self.changes.len());
        match (old, new) {
            _ if self.path.len() > MAX_PATH_BYTES => {}
            (Some(BodyNode::Object(old)), Some(BodyNode::Object(new))) => {
                return self.members(old, new, "");
            }
            (Some(BodyNode::Object(old)), None) => self.members(old, &no_members, ""),
            (None, Some(BodyNode::Object(new))) => self.members(&no_members, new, ""),
            (Some(BodyNode::List(old)), Some(BodyNode::List(new))) => self.items(old, new),
            (Some(BodyNode::List(old)), None) => self.items(old, &[]),
            (None, Some(BodyNode::List(new))) => self.items(&[], new),
            _ => {}
        }
        if self.changes.len() == found {
            self.push(old, new);
        }
    }

    /// Compares two objects member by member, except for `skipped`, whose value is already in the
    /// path.
    fn members(
        &mut self,
        old: &BTreeMap<String, BodyNode>,
        new: &BTreeMap<String, BodyNode>,
        skipped: &str,
    ) {
        for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            if skipped.is_empty() || key != skipped {
                self.within(key, false, |walk| walk.compare(old.get(key), new.get(key)));
            }
        }
    }

    /// Compares two lists item by item. Lists without objects are left to the caller, as they read
    /// best whole.
    fn items(&mut self, old: &[BodyNode], new: &[BodyNode]) {
        if !old.iter().chain(new).any(|item| matches!(item, BodyNode::Object(_))) {
            return;
        }
        for key in ITEM_KEYS {
            if let (Some(old), Some(new)) = (by_key(old, key), by_key(new, key)) {
                return self.named_items(&old, &new, key);
            }
        }
        // An item goes by its index in the new list, or in the old one if it is removed.
        for (mut removed, mut added) in replaced_parts(old, new) {
            loop {
                let (from, to) = (removed.next(), added.next());
                let Some(index) = to.or(from) else { break };
                let (from, to) = (from.map(|at| &old[at]), to.map(|at| &new[at]));
                self.within(&index.to_string(), true, |walk| walk.compare(from, to));
            }
        }
    }

    fn named_items(&mut self, old: &[(String, &BodyNode)], new: &[(String, &BodyNode)], key: &str) {
        let [old_by_name, new_by_name] =
            [old, new].map(|items| BTreeMap::from_iter(items.iter().map(|(name, it)| (name, *it))));
        let removed = old.iter().filter(|(name, _)| !new_by_name.contains_key(name));
        let no_members = BTreeMap::new();
        for (name, _) in removed.chain(new) {
            let [old, new] = [&old_by_name, &new_by_name].map(|items| items.get(name).copied());
            let [old_members, new_members] = [old, new].map(|item| match item {
                Some(BodyNode::Object(members)) => members,
                _ => &no_members,
            });
            self.within(name, true, |walk| {
                let found = walk.changes.len();
                if walk.path.len() <= MAX_PATH_BYTES {
                    walk.members(old_members, new_members, key);
                }
                if walk.changes.len() == found && old != new {
                    walk.push(old, new);
                }
            });
        }
        // The order of init containers and of `env` has a meaning.
        let kept_in_old = old.iter().map(|it| &it.0).filter(|it| new_by_name.contains_key(it));
        let kept_in_new = new.iter().map(|it| &it.0).filter(|it| old_by_name.contains_key(it));
        if !kept_in_old.eq(kept_in_new) {
            let [old, new] = [old, new].map(|items| {
                BodyNode::List(items.iter().map(|it| BodyNode::string(&it.0)).collect())
            });
            self.within(key, false, |walk| walk.push(Some(&old), Some(&new)));
        }
    }
}

/// Pairs each item with its value of `key`. Returns `None` unless all items have different values.
fn by_key<'a>(items: &'a [BodyNode], key: &str) -> Option<Vec<(String, &'a BodyNode)>> {
    let named = items.iter().map(|item| Some((item.get(key)?.as_str()?, item)));
    let named = named.collect::<Option<Vec<_>>>()?;
    let names = BTreeSet::from_iter(named.iter().map(|(name, _)| name));
    (names.len() == items.len()).then_some(named)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::body::LoggedBody;
    use super::*;
    use crate::json::Value;

    fn node(json: serde_json::Value) -> BodyNode {
        let text = json.to_string();
        let value = Value::scanned(text.as_bytes());
        BodyNode::of(&LoggedBody::new(value, Some(value)))
    }

    fn lines(changes: Vec<FieldChange>) -> Vec<String> {
        let side = |value: Option<String>| value.unwrap_or("none".into());
        changes
            .into_iter()
            .map(|it| format!("{} {} {}", it.path, side(it.from), side(it.to)))
            .collect()
    }

    #[test]
    fn items_are_matched_by_name_and_a_new_order_is_a_change() {
        let old = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "C"}]});
        let new =
            json!({"env": [{"name": "C"}, {"name": "A", "value": "2"}, {"name": "D", "x": 1}]});
        assert_eq!(
            lines(between(Some(&node(old)), &node(new))),
            [
                r#"env[B] {"name":"B"} none"#,
                r#"env[A].value "1" "2""#,
                "env[D].x none 1",
                r#"env.name ["A","B","C"] ["C","A","D"]"#,
            ]
        );
    }

    #[test]
    fn an_item_put_between_nameless_ones_is_the_only_change() {
        let old = json!({"rules": [{"verbs": ["get"]}, {"verbs": ["list"]}], "a.b": {}});
        let new = json!({"rules": [{"verbs": ["get"]}, {"verbs": ["*"]}, {"verbs": ["list"]}]});
        assert_eq!(
            lines(between(Some(&node(old)), &node(new))),
            ["[a.b] {} none", r#"rules[1].verbs none ["*"]"#]
        );
    }

    #[test]
    fn items_put_in_two_places_are_the_only_changes() {
        let rules = |verbs: &str| node(verbs.chars().map(|verb| json!({"verb": verb})).collect());
        assert_eq!(
            lines(between(Some(&rules("abcde")), &rules("aXbcYd"))),
            [r#"[1].verb none "X""#, r#"[4].verb none "Y""#, r#"[4].verb "e" none"#]
        );
    }

    #[test]
    fn patches_of_each_type_read_alike() {
        let merge = json!({"metadata": {"labels": {"a/b.c": null}}, "spec": {"replicas": 5}});
        let operations = json!([
            {"op": "test", "path": "/spec/replicas", "value": 2},
            {"op": "remove", "path": "/metadata/labels/a~1b.c"},
            {"op": "replace", "path": "/spec", "value": {"replicas": 5}},
        ]);
        for patch in [merge, operations] {
            let expected = ["metadata.labels[a/b.c] none none", "spec.replicas none 5"];
            assert_eq!(lines(of_patch(&node(patch))), expected);
        }
    }
}
