//! The checks that the server makes because of what a write's body says. None has an event.

use std::collections::BTreeMap;

use super::identity::service_account;
use super::right::{DEVICE_GROUP, Right};
use super::usage::Usage;
use crate::commands::resource::plural_of_kind;
use crate::event::{Event, EventKey};
use crate::json::{Kind, Value};
use crate::query::survey::text;

/// Calls `need` with each further right that the body of a request needed. `own` is the right of
/// the request itself.
pub fn each_right_of_body(event: &Event, own: Right, mut need: impl FnMut(Right)) {
    // After any other answer, the identity may never have had these rights.
    let has_passed = matches!(event.response_code(), Some(..400 | 409));
    let is_write = matches!(own.verb, "create" | "update" | "patch");
    let Some(body) = event.get(EventKey::RequestObject).filter(|_| has_passed && is_write) else {
        return;
    };
    match (own.group, own.resource, own.subresource) {
        (DEVICE_GROUP, "resourceclaims", "status") => of_claim_status(event, body, own, &mut need),
        (.., "") => of_owners(event, body, own, &mut need),
        _ => {}
    }
}

/// What an object or a merge patch has at `path`, or what a JSON patch puts at or below it.
/// A list counts as its items. `None` if the body does not mention the path.
fn values_at<'a>(body: Value<'a>, [outer, inner]: [&str; 2]) -> Option<Vec<Value<'a>>> {
    let flat = |value: Value<'a>| match value.kind() {
        Kind::Array => Vec::from_iter(value.items()),
        _ => vec![value],
    };
    if body.kind() != Kind::Array {
        return body.get(outer)?.members().find(|it| it.key.is(inner)).map(|it| flat(it.value));
    }
    let writes = body.items().filter(|it| !it.get("op").is_some_and(|name| name.is("test")));
    let found = writes.filter_map(|operation| {
        let (path, value) = (text(operation.get("path")), operation.get("value"));
        match Vec::from_iter(path.split('/').take(3))[..] {
            ["", first] if first == outer => value?.get(inner).map(flat),
            ["", first, second] if [first, second] == [outer, inner] => {
                Some(value.map(flat).unwrap_or_default())
            }
            _ => None,
        }
    });
    let found = Vec::from_iter(found);
    (!found.is_empty()).then(|| found.concat())
}

/// The checks of the admission plugin OwnerReferencesPermissionEnforcement.
fn of_owners(event: &Event, body: Value, own: Right, need: &mut impl FnMut(Right)) {
    let Some(owners) = values_at(body, ["metadata", "ownerReferences"]) else { return };
    // To change the owners of an object is a way to have it deleted. An update or an apply repeats
    // the owners whether or not it changes them, so only another patch shows that it does.
    if own.verb == "patch" && body.get("kind").is_none() && event.response_code() != Some(201) {
        need(Right { verb: "delete", ..own });
    }
    for owner in owners {
        let [version, kind, name] = ["apiVersion", "kind", "name"].map(|key| text(owner.get(key)));
        let blocks = owner.get("blockOwnerDeletion").is_some_and(|flag| flag.raw() == b"true");
        if !blocks || kind.is_empty() || name.is_empty() {
            continue;
        }
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        let resource = &plural_of_kind(Some(group), &kind);
        let right = Right {
            group,
            resource,
            subresource: "finalizers",
            name: &name,
            verb: "update",
            ..own
        };
        let is_cluster_wide = right.built_in().is_some_and(|known| !known.namespaced);
        need(Right { namespace: if is_cluster_wide { "" } else { own.namespace }, ..right });
    }
}

/// From 1.36, a scheduler needs one more right to allocate or reserve a ResourceClaim, and a driver
/// one to report on its devices.
fn of_claim_status(event: &Event, body: Value, own: Right, need: &mut impl FnMut(Right)) {
    let devices = values_at(body, ["status", "devices"]);
    let allocation = [event.get(EventKey::ResponseObject), Some(body)]
        .into_iter()
        .flatten()
        .find_map(|claim| claim.get("status")?.get("allocation"));
    let is_on_its_node = allocation.is_some_and(|allocation| runs_on_node_of(event, allocation));
    // An update has the whole status. A driver's has its devices, unless it removes the last one.
    let is_by_driver = devices.is_some() || own.verb == "update" && is_on_its_node;
    let binds = match own.verb {
        "update" => !is_by_driver,
        _ => ["allocation", "reservedFor"]
            .iter()
            .any(|key| values_at(body, ["status", key]).is_some()),
    };
    if binds {
        need(Right { subresource: "binding", namespace: "", name: "", ..own });
    }
    if !is_by_driver {
        return;
    }
    let drivers_of = |devices: Vec<Value<'_>>| -> Vec<String> {
        devices.iter().filter_map(|it| Some(it.get("driver")?.as_str()?.into_owned())).collect()
    };
    let mut drivers = drivers_of(devices.unwrap_or_default());
    if drivers.is_empty() {
        let results = allocation.and_then(|it| it.get("devices")?.get("results"));
        drivers = drivers_of(results.into_iter().flat_map(Value::items).collect());
    }
    drivers.sort();
    drivers.dedup();
    let verb =
        &format!("{}-node:{}", if is_on_its_node { "associated" } else { "arbitrary" }, own.verb);
    // A rule without a name would allow every driver's.
    for name in drivers.iter().filter(|name| !name.is_empty()) {
        need(Right { subresource: "driver", name, verb, ..own });
    }
}

/// Whether the caller is a service account with a token of the one node that `allocation` names.
fn runs_on_node_of(event: &Event, allocation: Value) -> bool {
    fn only(list: Option<Value<'_>>) -> Option<Value<'_>> {
        let mut items = list?.items();
        items.next().filter(|_| items.next().is_none())
    }
    let are_equal = || {
        let user = event.get(EventKey::ImpersonatedUser).or(event.get(EventKey::User))?;
        service_account(&text(user.get("username")))?;
        let own = only(user.get("extra")?.get("authentication.kubernetes.io/node-name"))?;
        let term = only(allocation.get("nodeSelector")?.get("nodeSelectorTerms"))?;
        let field =
            only(term.get("matchFields")).filter(|_| term.get("matchExpressions").is_none())?;
        let is_by_name = field.get("key")?.is("metadata.name") && field.get("operator")?.is("In");
        Some(is_by_name && only(field.get("values"))?.as_str() == own.as_str())
    };
    are_equal().unwrap_or(false)
}

/// An owner reference does not say whether a custom Kind has namespaces, or what its plural is. The
/// identity's own requests for that resource may.
pub fn place_custom_owners(used: &mut [(Right, &Usage)]) {
    let is_guessed = |(right, usage): &(Right, &Usage)| {
        right.subresource == "finalizers" && usage.total.direct == 0 && right.built_in().is_none()
    };
    let mut is_cluster_wide = BTreeMap::<_, bool>::new();
    for (right, _) in used.iter().filter(|it| !is_guessed(it)) {
        // A list or a watch without a namespace may be one across all of them.
        *is_cluster_wide.entry((right.group, right.resource)).or_default() |=
            right.namespace.is_empty() && matches!(right.verb, "get" | "update" | "patch");
    }
    for (right, _) in used.iter_mut().filter(|it| is_guessed(it)) {
        let guess = right.resource;
        let plurals = [Some(guess), guess.strip_suffix('s'), guess.strip_suffix("es")];
        let seen = plurals
            .into_iter()
            .flatten()
            .find_map(|it| is_cluster_wide.get_key_value(&(right.group, it)));
        if let Some((&(_, resource), &is_cluster_wide)) = seen {
            let namespace = if is_cluster_wide { "" } else { right.namespace };
            *right = Right { namespace, resource, ..*right };
        }
    }
}
