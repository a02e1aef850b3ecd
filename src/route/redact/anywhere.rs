//! Credentials that any body may hold, at any depth: custom resources embed Pod templates and
//! whole manifests wherever they like.

use super::rewrite::{MAX_NESTING, Rewrite, Unsure, blank, is_any, rewrite_embedded};
use super::walk::{self, Object};
use super::{body_guard, messages, names};
use crate::json::{Edits, Kind, Member, Value};

/// Looking into a member scans it again. Below this depth it is replaced whole instead, or
/// objects within such objects would take quadratic time.
const MAX_RESCAN_DEPTH: usize = 32;

/// `nesting` counts the strings that `body` lies within.
pub fn plan(body: Value, nesting: usize, edits: &mut Edits) {
    let mut rewrites = Vec::new();
    walk::objects(body, |object| {
        if object.key.is_some_and(|key| key.is("env")) {
            plan_env_entry(object.members, edits);
        }
        plan_embedded_secret(&object, edits);
        plan_env_operation(&object, edits);
        for &member in object.members {
            match rewrite_text(member, nesting) {
                Rewrite::Keep => {}
                rewrite => rewrites.push((member.value, rewrite)),
            }
        }
    });
    // Of two edits to one value the first counts, and that must be the one that leaves nothing.
    for (string, rewrite) in rewrites {
        rewrite.plan(string, edits);
    }
}

fn values_of<'a>(members: &[Member<'a>], key: &str) -> impl Iterator<Item = Value<'a>> {
    members.iter().filter(move |member| member.key.is(key)).map(|member| member.value)
}

/// `{"name": NAME, "value": VALUE}`, or `{NAME: VALUE}` as some custom resources have it.
fn plan_env_entry(members: &[Member], edits: &mut Edits) {
    let is_credential = values_of(members, "name").any(names::is_credential);
    for &Member { key, value } in members {
        let is_named = if key.is("value") {
            is_credential
        } else {
            value.kind() == Kind::String && names::is_credential(key)
        };
        if is_named || names::is_url_with_password(value) {
            blank(value, edits);
        }
    }
}

/// A JSON Patch operation on an `env` list.
fn plan_env_operation(object: &Object, edits: &mut Edits) {
    let (mut sets_entries, mut sets_bare_value) = (false, false);
    for path in values_of(object.members, "path").filter_map(Value::as_bytes) {
        let mut segments = path.rsplit(|&byte| byte == b'/');
        match [(); 3].map(|()| segments.next().unwrap_or_default()) {
            [b"value", _, b"env"] => sets_bare_value = true,
            [b"env", ..] | [_, b"env", _] => sets_entries = true,
            _ => {}
        }
    }
    if !(sets_entries || sets_bare_value) || values_of(object.members, "op").next().is_none() {
        return;
    }
    for value in values_of(object.members, "value") {
        // A bare value comes without the name that would tell us what it is.
        if sets_bare_value || object.depth > MAX_RESCAN_DEPTH {
            blank(value, edits);
            continue;
        }
        for entry in value.items().chain([value]) {
            plan_env_entry(&entry.members().collect::<Vec<_>>(), edits);
        }
    }
}

fn plan_embedded_secret(object: &Object, edits: &mut Edits) {
    if !values_of(object.members, "kind").any(|kind| is_any(kind, &["Secret", "SecretList"])) {
        return;
    }
    for &member in object.members {
        if object.depth > MAX_RESCAN_DEPTH {
            if is_any(member.key, &["data", "stringData", "items"]) {
                blank(member.value, edits);
            }
        } else if member.key.is("items") {
            member.value.items().flat_map(Value::members).for_each(|own| plan_data(own, edits));
        } else {
            plan_data(member, edits);
        }
    }
}

fn plan_data(Member { key, value }: Member, edits: &mut Edits) {
    if is_any(key, &["data", "stringData"]) {
        match value.kind() {
            Kind::Object => value.members().for_each(|entry| blank(entry.value, edits)),
            _ => blank(value, edits),
        }
    }
}

/// A string that holds a manifest, as `last-applied-configuration` does, or an error's text.
fn rewrite_text(Member { key, value }: Member, nesting: usize) -> Rewrite {
    if value.kind() != Kind::String {
        return Rewrite::Keep;
    }
    if key.is("message") {
        return messages::rewrite(value, false);
    }
    let may_be_json = matches!(value.raw(), [_, b'{' | b' ' | b'\\', ..]);
    let holds_json = || value.as_bytes().is_some_and(|text| Value::parse(&text).is_ok());
    if !(may_be_json && body_guard::may_hold_credentials(value.raw()) && holds_json()) {
        return Rewrite::Keep;
    }
    rewrite_embedded(value, |document, edits| {
        (nesting < MAX_NESTING).then(|| plan(document, nesting + 1, edits)).ok_or(Unsure)
    })
}
