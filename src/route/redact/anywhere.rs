//! Credentials that any body may hold, at any depth: custom resources embed Pod templates and
//! whole manifests wherever they like.

use super::rewrite::{MAX_NESTING, Rewrite, Unsure, blank, is_any, rewrite_embedded};
use super::walk::{self, MAX_RESCAN_DEPTH, Object, values_of};
use super::{body_guard, env, messages};
use crate::json::{Edits, Kind, Member, Value, strings};

/// `nesting` counts the strings that `body` lies within.
pub fn plan(body: Value, nesting: usize, edits: &mut Edits) {
    let mut rewrites = Vec::new();
    walk::objects(body, |object| {
        env::plan(&object, edits);
        plan_embedded_secret(&object, edits);
        for Member { value, .. } in object.members.iter().filter(|it| it.key.is("message")) {
            rewrites.push((*value, messages::rewrite(*value, false)));
        }
    });
    rewrites.extend(
        strings(body)
            .map(|string| (string, rewrite_document(string, nesting)))
            .filter(|(_, rewrite)| !matches!(rewrite, Rewrite::Keep)),
    );
    // Of two edits to one value the first counts, and that must be the one that leaves nothing.
    for (string, rewrite) in rewrites {
        rewrite.plan(string, edits);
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

/// A string that holds JSON, as `last-applied-configuration` or a list of manifests does.
fn rewrite_document(value: Value, nesting: usize) -> Rewrite {
    let may_be_json = matches!(value.raw(), [_, b'{' | b'[' | b' ' | b'\\', ..]);
    let holds_json = || value.as_bytes().is_some_and(|text| Value::parse(&text).is_ok());
    if !(may_be_json && body_guard::may_hold_credentials(value.raw()) && holds_json()) {
        return Rewrite::Keep;
    }
    rewrite_embedded(value, |document, edits| {
        (nesting < MAX_NESTING).then(|| plan(document, nesting + 1, edits)).ok_or(Unsure)
    })
}
