//! Credentials that any body may hold, at any depth: custom resources embed Pod templates and
//! whole manifests wherever they like.

use super::fields::{self, Fields};
use super::lazy_regex::{LazyRegex, lazy_regex};
use super::rewrite::{
    MAX_NESTING, Rewrite, Unsure, blank, blank_values, is_any, may_hold_json, rewrite_embedded,
};
use super::walk::{self, MAX_RESCAN_DEPTH, WalkedObject, values_of};
use super::{body_guard, env, messages};
use crate::json::{Edits, Member, Value, strings};

/// What is known about the surroundings of a JSON document.
#[derive(Clone, Copy)]
pub struct DocumentContext {
    /// The request is for ConfigMaps.
    pub is_config_map: bool,
    /// The number of strings that the document lies within.
    pub nesting: usize,
}

/// Plans the edits to `body`. A string gets at most one edit, so the result may need another pass.
pub fn plan(body: Value, context: DocumentContext, edits: &mut Edits) {
    let (mut rewrites, mut fields) = (Vec::new(), Fields::default());
    walk::objects(body, |object| {
        if context.is_config_map && fields::is_config_map_data(&object) {
            return;
        }
        if !(context.is_config_map && fields::sets_config_map_data(&object)) {
            env::plan(&object, edits);
        }
        plan_embedded_secret(&object, edits);
        fields.visit(&object, context.is_config_map);
        for Member { value, .. } in object.members.iter().filter(|it| it.key.is("message")) {
            rewrites.push((*value, messages::rewrite(*value, false)));
        }
    });
    fields.finish();
    for string in strings(body) {
        let rewrite = rewrite_document(string, context);
        let hides_script = || fields.may_be_run(string) && hides_substitution(string, &rewrite);
        if !matches!(rewrite, Rewrite::Keep) && !hides_script() {
            rewrites.push((string, rewrite));
        }
    }
    // Of two edits to one value the first wins, so the edits that remove more are planned first.
    for (string, rewrite) in rewrites {
        rewrite.plan(string, edits);
    }
    fields.plan(edits);
}

/// Whether `rewrite` would remove a `$(…)` or backticks from `string`. A shell that is given JSON
/// runs those, so they are evidence.
fn hides_substitution(string: Value, rewrite: &Rewrite) -> bool {
    // Kubernetes' own references, such as `$(DB_HOST)`, do not count.
    static SUBSTITUTION: LazyRegex = lazy_regex!(r"(?-u)`|\$\([A-Z0-9_]*[^A-Z0-9_)]");
    let count = |text: &[u8]| SUBSTITUTION.find_iter(text).count();
    let left = if let Rewrite::Text(text) = rewrite { count(text) } else { 0 };
    left < count(&string.as_bytes().unwrap_or_default())
}

fn plan_embedded_secret(object: &WalkedObject, edits: &mut Edits) {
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
        blank_values(value, edits);
    }
}

/// Redacts the JSON within a string, such as `last-applied-configuration` or a list of manifests.
fn rewrite_document(value: Value, context: DocumentContext) -> Rewrite {
    let holds_json = || value.as_bytes().is_some_and(|text| Value::parse(&text).is_ok());
    if !(may_hold_json(value) && body_guard::may_hold_credentials(value.raw()) && holds_json()) {
        return Rewrite::Keep;
    }
    rewrite_embedded(value, |document, edits| {
        let within = DocumentContext { nesting: context.nesting + 1, ..context };
        (context.nesting < MAX_NESTING).then(|| plan(document, within, edits)).ok_or(Unsure)
    })
}
