//! Environment variables, in each shape that a Pod, a custom resource or a patch gives them.

use super::names;
use super::rewrite::{PLACEHOLDER, Rewrite, blank};
use super::walk::{MAX_RESCAN_DEPTH, WalkedObject, values_of};
use crate::json::{Edits, Kind, Member, Value};

pub fn plan(object: &WalkedObject, edits: &mut Edits) {
    if object.key.is_some_and(|key| key.is("env")) {
        plan_entry(object.members, edits);
    }
    if let Some(name) = object.key.filter(|_| object.parent_key.is_some_and(|key| key.is("env"))) {
        let is_credential = names::is_credential(name);
        values_of(object.members, "value")
            .for_each(|value| plan_value(value, is_credential, edits));
    }
    for env in values_of(object.members, "env") {
        if env.kind() == Kind::Array && object.depth > MAX_RESCAN_DEPTH {
            blank(env, edits);
        } else {
            env.items().chain([env]).for_each(|item| plan_assignment(item, edits));
        }
    }
    plan_operation(object, edits);
}

fn plan_value(value: Value, has_credential_name: bool, edits: &mut Edits) {
    if has_credential_name || names::holds_credential(value) {
        blank(value, edits);
    }
}

/// Redacts `{"name": NAME, "value": VALUE}`, or `{NAME: VALUE}` as some custom resources have it.
fn plan_entry(members: &[Member], edits: &mut Edits) {
    let own_names = values_of(members, "name").chain(values_of(members, "key"));
    // Splunk makes one list of all names, and one of all values.
    let is_credential =
        own_names.flat_map(|name| name.items().chain([name])).any(names::is_credential);
    for &Member { key, value } in members {
        let is_named = if key.is("value") {
            is_credential
        } else {
            matches!(value.kind(), Kind::String | Kind::Number) && names::is_credential(key)
        };
        plan_value(value, is_named, edits);
    }
}

/// Redacts `"NAME=VALUE"`, as Docker and Compose have it.
fn plan_assignment(assignment: Value, edits: &mut Edits) {
    rewrite_assignment(assignment).plan(assignment, edits);
}

pub fn rewrite_assignment(assignment: Value) -> Rewrite {
    let Some(text) = assignment.as_bytes() else { return Rewrite::Keep };
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.- ".contains(byte);
    let name = &text[..text.iter().take_while(is_in_name).count()];
    let Some(value) = text[name.len()..].strip_prefix(b"=") else {
        return if names::text_holds_credential(&text) { Rewrite::Blank } else { Rewrite::Keep };
    };
    let is_credential = names::is_credential_text(name) || names::text_holds_credential(value);
    if !is_credential || value.is_empty() || value == PLACEHOLDER {
        return Rewrite::Keep;
    }
    Rewrite::Text([name, b"=", PLACEHOLDER].concat())
}

/// Redacts a JSON Patch operation on `env`, on one of its entries, or on an entry's value.
fn plan_operation(object: &WalkedObject, edits: &mut Edits) {
    let (mut sets_entries, mut sets_credential) = (false, false);
    for path in values_of(object.members, "path").filter_map(Value::as_bytes) {
        let mut segments = path.rsplit(|&byte| byte == b'/');
        match [(); 3].map(|()| segments.next().unwrap_or_default()) {
            // A bare value comes without the name that would tell us what it is.
            [b"value", _, b"env"] => sets_credential = true,
            [name, b"env", _] if names::is_credential_text(name) => sets_credential = true,
            [b"env", ..] | [_, b"env", _] => sets_entries = true,
            _ => {}
        }
    }
    if !(sets_entries || sets_credential) || values_of(object.members, "op").next().is_none() {
        return;
    }
    for value in values_of(object.members, "value") {
        if sets_credential || object.depth > MAX_RESCAN_DEPTH {
            blank(value, edits);
            continue;
        }
        for entry in value.items().chain([value]) {
            let members: Vec<_> = entry.members().collect();
            plan_entry(&members, edits);
            plan_assignment(entry, edits);
            for Member { key, value } in members {
                let values = value.members().filter(|member| member.key.is("value"));
                values.for_each(|it| plan_value(it.value, names::is_credential(key), edits));
            }
        }
    }
}
