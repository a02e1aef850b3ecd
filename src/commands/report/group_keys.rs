//! Which rows of which lists an event counts for. The columns are those of [`ReportList::spec`].

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::counts::is_error;
use super::digest::DigestBuilder;
use super::grants::Grant;
use super::lists::ReportList;
use super::mint::Mint;
use crate::event::resources::Sensitivity;
use crate::event::{DryRun, Event, EventKey, RefKey, UserKey};
use crate::json::Value;
use crate::request::{ANONYMOUS, credentials_used, object, peer_address};
use crate::untrusted::shell_word;

type FieldBytes<'a> = Cow<'a, [u8]>;

/// The fields that more than one list needs. Absent ones are empty.
pub struct ListedRequest<'a> {
    event: &'a Event<'a>,
    user: FieldBytes<'a>,
    pub verb: FieldBytes<'a>,
    agent: FieldBytes<'a>,
    group: FieldBytes<'a>,
    resource: FieldBytes<'a>,
    subresource: FieldBytes<'a>,
    namespace: FieldBytes<'a>,
    pub code: u16,
}

#[inline]
fn field_bytes(value: Option<Value<'_>>) -> FieldBytes<'_> {
    value.and_then(Value::as_bytes).unwrap_or_default()
}

impl<'a> ListedRequest<'a> {
    #[inline]
    pub fn of(event: &'a Event<'a>, code: u16) -> Self {
        Self {
            event,
            user: field_bytes(event.user(UserKey::Username)),
            verb: field_bytes(event.get(EventKey::Verb)),
            agent: field_bytes(event.get(EventKey::UserAgent)),
            group: field_bytes(event.object_ref(RefKey::ApiGroup)),
            resource: field_bytes(event.object_ref(RefKey::Resource)),
            subresource: field_bytes(event.object_ref(RefKey::Subresource)),
            namespace: object::namespace(event),
            code,
        }
    }

    fn name(&self) -> FieldBytes<'a> {
        field_bytes(self.event.object_ref(RefKey::Name))
    }
}

#[inline]
pub fn collect(request: &ListedRequest, digest: &mut DigestBuilder) {
    let ListedRequest { event, user, verb, agent, group, resource, subresource, namespace, code } =
        request;
    digest.add_key(ReportList::Users, &[user]);
    digest.add_key(ReportList::Agents, &[agent]);
    digest.add_key(ReportList::Resources, &[resource, group, subresource]);
    digest.add_key(ReportList::Namespaces, &[namespace]);

    if let Some(id) = credential(event) {
        digest.add_key(ReportList::Credentials, &[&id]);
    }

    if is_error(*code) {
        let is_nameless = user.is_empty() || **user == *ANONYMOUS.as_bytes();
        let address = field_bytes(peer_address(event).filter(|_| is_nameless));
        digest.add_key(ReportList::Errors, &[user, &address]);
    }
    match (Sensitivity::of([group, resource, subresource]), &**verb) {
        (Some(Sensitivity::PodStream), b"get" | b"create") => session(request, digest),
        (Some(Sensitivity::Secret), verb)
            if Sensitivity::SECRET_READS.iter().any(|read| read.as_bytes() == verb) =>
        {
            digest.add_key(ReportList::SecretReads, &[user, verb, namespace, &request.name()]);
        }
        (
            Some(Sensitivity::Rbac),
            b"create" | b"update" | b"patch" | b"delete" | b"deletecollection",
        ) => rbac_change(request, digest),
        (Some(Sensitivity::TokenRequest), b"create") if (200..300).contains(code) => {
            digest.add_mint(Mint::of(event));
        }
        _ => {}
    }
    let impersonated = event.get(EventKey::ImpersonatedUser);
    if let Some(other) = impersonated.filter(|other| other.raw() != b"null") {
        let groups = other.get("groups").into_iter().flat_map(Value::items);
        let groups: Vec<_> = groups.filter_map(Value::as_bytes).collect();
        let columns: [&[u8]; 3] =
            [user, &field_bytes(other.get("username")), &groups.join(&b", "[..])];
        digest.add_key(ReportList::Impersonations, &columns);
    }
    if let Some(annotations) = event.get(EventKey::Annotations) {
        deprecation(request, annotations, digest);
    }
}

/// The ID of the token that the caller used. The server sorts the keys of `extra`, and this one is
/// nearly always the first, which saves a scan of the others.
#[inline]
fn credential<'a>(event: &Event<'a>) -> Option<FieldBytes<'a>> {
    const START: &[u8] = br#"{"authentication.kubernetes.io/credential-id":[""#;
    let id = match event.user(UserKey::Extra)?.raw().strip_prefix(START) {
        Some(rest) => memchr::memchr2(b'"', b'\\', rest)
            .filter(|&end| rest[end] == b'"')
            .map(|end| rest[..end].into()),
        None => None,
    };
    id.or_else(|| credentials_used(event).next()?.as_bytes())
        .filter(|id: &FieldBytes| id.starts_with(b"JTI="))
}

fn rbac_change(request: &ListedRequest, digest: &mut DigestBuilder) {
    let ListedRequest { event, user, verb, resource, namespace, .. } = request;
    let name = request.name();
    let Grant { role, subjects, mut rules } = Grant::of(event, resource, &name);
    // The server writes its default roles at each start. Their rules would fill the list's memory.
    if **user == *b"system:apiserver" {
        rules.clear();
    }
    let dry_run = match event.dry_run() {
        DryRun::No => "",
        DryRun::Yes => "yes",
        DryRun::Perhaps => "perhaps",
    };
    let [role, subjects, rules, dry_run] = [&*role, &subjects, &rules, dry_run].map(str::as_bytes);
    let columns = [user, verb, resource, namespace, &name, role, subjects, rules, dry_run];
    digest.add_key(ReportList::RbacChanges, &columns);
}

#[inline]
fn deprecation(request: &ListedRequest, annotations: Value, digest: &mut DigestBuilder) {
    static WORD: LazyLock<Finder> = LazyLock::new(|| Finder::new("deprecated"));
    if WORD.find(annotations.raw()).is_none()
        || !annotations.get("k8s.io/deprecated").is_some_and(|flag| flag.is("true"))
    {
        return;
    }
    let ListedRequest { user, agent, group, resource, .. } = request;
    let version = field_bytes(request.event.object_ref(RefKey::ApiVersion));
    let api = if group.is_empty() { version } else { [&**group, &version].join(&b'/').into() };
    let removal = field_bytes(annotations.get("k8s.io/removed-release"));
    digest.add_key(ReportList::Deprecated, &[&api, resource, &removal, user, agent]);
}

fn session(request: &ListedRequest, digest: &mut DigestBuilder) {
    let ListedRequest { user, subresource, namespace, .. } = request;
    let query = request.event.query();
    let container = query.values("container").next().unwrap_or_default();
    let words = query.values(if **subresource == *b"portforward" { "ports" } else { "command" });
    let command =
        Vec::from_iter(words.map(|word| shell_word(&String::from_utf8_lossy(&word)))).join(" ");
    let columns = [user, subresource, namespace, &request.name(), &*container, command.as_bytes()];
    digest.add_key(ReportList::Sessions, &columns);
}
