//! The `k8s.` fields that are worked out from several others.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::body::{BodyPaths, POD_SPECS};
use crate::event::{Event, EventKey, RefKey, UserKey, resources};
use crate::json::{Kind, Value};
use crate::request::action::Action;
use crate::request::certificate::{CertificateSubject, signing_request};
use crate::request::rights::Identity;
use crate::request::{CallerKind, impersonated_name, object, peer_address};
use crate::sys::plural::counted;

fn text(value: Option<Value<'_>>) -> Option<Cow<'_, str>> {
    value?.as_str().filter(|text| !text.is_empty())
}

pub fn caller(event: &Event) -> Option<String> {
    let user = text(event.user(UserKey::Username))?;
    Some(match text(impersonated_name(event)) {
        Some(other) => format!("{user} as {other}"),
        None => user.into_owned(),
    })
}

pub fn source(event: &Event) -> Option<String> {
    let user = text(event.user(UserKey::Username))?;
    Some(
        text(peer_address(event))
            .map_or_else(|| user.to_string(), |ip| format!("{user} from {ip}")),
    )
}

pub fn resource(event: &Event) -> String {
    let [resource, subresource] =
        [RefKey::Resource, RefKey::Subresource].map(|field| text(event.object_ref(field)));
    match (resource, subresource) {
        (Some(resource), Some(subresource)) => format!("{resource}/{subresource}"),
        (Some(resource), None) => resource.into_owned(),
        (None, _) => String::from_utf8_lossy(&event.path()).into_owned(),
    }
}

pub fn kind(event: &Event) -> Option<String> {
    let plural = text(event.object_ref(RefKey::Resource))?;
    let group = text(event.object_ref(RefKey::ApiGroup)).unwrap_or_default();
    let known = resources::all().find(|known| known.plural == plural && known.group == group);
    Some(known.map_or(plural.into_owned(), |known| known.kind.to_owned()))
}

/// A name that the server generates is only in the response. Without that, its prefix is shown.
pub fn name(event: &Event) -> Option<String> {
    let metadata = |body, key| text(event.get(body)?.get("metadata")?.get(key));
    let is_create = event.get(EventKey::Verb).is_some_and(|verb| verb.is("create"));
    let generated = || {
        let prefix =
            || Some(format!("{}*", metadata(EventKey::RequestObject, "generateName")?).into());
        metadata(EventKey::ResponseObject, "name").or_else(prefix)
    };
    let name = text(event.object_ref(RefKey::Name)).or_else(|| is_create.then(generated)?);
    match (object::containing_namespace(event), name) {
        (namespace, name) if namespace.is_empty() => name.map(Cow::into_owned),
        (namespace, name) => Some(format!("{namespace}/{}", name.unwrap_or_default())),
    }
}

pub fn subjects(event: &Event) -> Vec<String> {
    let Some(body) = event.get(EventKey::RequestObject) else { return Vec::new() };
    let mut found = Vec::from_iter(body.get("subjects").into_iter().flat_map(Value::items));
    for operation in body.items() {
        if text(operation.get("path")).is_some_and(|path| path.starts_with("/subjects")) {
            match operation.get("value") {
                Some(list) if list.kind() == Kind::Array => found.extend(list.items()),
                one => found.extend(one),
            }
        }
    }
    let shown = |subject: Value| {
        let name = text(subject.get("name").or(Some(subject)))?;
        Some(match text(subject.get("namespace")) {
            Some(namespace) => format!("{namespace}:{name}"),
            None => name.into_owned(),
        })
    };
    found.into_iter().filter_map(shown).collect()
}

pub fn caller_kind(event: &Event) -> Option<&'static str> {
    Some(CallerKind::of(&text(event.user(UserKey::Username))?).name())
}

/// The service accounts that the pod specs in a request run as.
fn run_as(event: &Event) -> Vec<String> {
    static PATHS: LazyLock<BodyPaths> = LazyLock::new(|| {
        let mut paths = BodyPaths::default();
        for key in ["serviceAccountName", "serviceAccount"] {
            POD_SPECS.iter().for_each(|spec| _ = paths.add(&[spec, &[key][..]].concat()));
        }
        paths
    });
    let found = match event.get(EventKey::RequestObject) {
        Some(patch) if patch.kind() == Kind::Array => PATHS.collect_from_patch(patch),
        Some(object) => PATHS.collect(object),
        None => Vec::new(),
    };
    let mut names = Vec::from_iter(found.into_iter().filter_map(|(_, name)| text(Some(name))));
    // The server fills in each of the two keys from the other.
    names.dedup();
    names.into_iter().map(Cow::into_owned).collect()
}

/// Whose rights a request hands to a pod, a token or a certificate.
pub fn assumed_identities(event: &Event) -> Vec<Identity> {
    let namespace = object::containing_namespace(event);
    let account = |name: &str| Identity::of_account(&namespace, name);
    if Action::of(event) == Some(Action::MintToken) {
        return Vec::from_iter(text(event.object_ref(RefKey::Name)).map(|name| account(&name)));
    }
    match CertificateSubject::of_event(event) {
        Some(CertificateSubject { user, groups }) => [Identity::User(user)]
            .into_iter()
            .chain(groups.into_iter().map(Identity::Group))
            .collect(),
        None => run_as(event).iter().map(|name| account(name)).collect(),
    }
}

pub fn assumed(event: &Event) -> Vec<String> {
    assumed_identities(event).iter().map(|it| it.name().to_owned()).collect()
}

pub fn privileged(event: &Event) -> Vec<String> {
    let identities = assumed_identities(event).into_iter().filter(Identity::is_privileged);
    identities.map(|it| it.name().to_owned()).collect()
}

/// The user of a certificate request, which says so if the request cannot be decoded.
pub fn certificate_user(event: &Event) -> Option<String> {
    let subject = CertificateSubject::of_object(signing_request(event)?);
    Some(subject.map_or("(undecodable)".to_owned(), |subject| subject.user))
}

pub fn certificate_groups(event: &Event) -> Vec<String> {
    CertificateSubject::of_event(event).map(|subject| subject.groups).unwrap_or_default()
}

pub fn lifetime(event: &Event) -> Option<String> {
    let request = event.get(EventKey::RequestObject)?;
    let seconds = usize::try_from(request.get("spec")?.get("expirationSeconds")?.as_i64()?).ok()?;
    Some(match seconds {
        ..7200 => counted(seconds / 60, "minute"),
        7200..172_800 => counted(seconds / 3600, "hour"),
        _ => counted(seconds / 86_400, "day"),
    })
}
