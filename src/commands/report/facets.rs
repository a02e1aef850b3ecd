//! What the report needs of each event: its answer, and which row of each list it counts for. A
//! list's value is the list's number, and then a key with the columns of [`ReportList::spec`].

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::counts::Answer;
use super::grants::Grant;
use super::latency::verb_number;
use super::lists::ReportList;
use super::webhooks::mentions_webhook;
use crate::event::resources::Sensitivity;
use crate::event::{DryRun, Event, EventKey, RefKey, Stage, UserKey};
use crate::field::Parts;
use crate::json::Value;
use crate::pipeline::Facet;
use crate::query::aggregator::write_key;
use crate::request::{ANONYMOUS, Outcome, credentials_used, object, peer_address};
use crate::select::RowTest;
use crate::untrusted::shell_word;

type FieldBytes<'a> = Cow<'a, [u8]>;

/// The answer is the value of the first facet.
impl Answer {
    pub fn read(value: &[u8]) -> Self {
        let &[low, high, has_failed, verb] = value else { return Self::default() };
        Self { code: u16::from_le_bytes([low, high]), has_failed: has_failed != 0, verb }
    }

    fn write(event: &Event, out: &mut Vec<u8>) {
        let code = response_code(event);
        let has_failed = code >= 400 && Outcome::of(event).is_failure();
        let [low, high] = code.to_le_bytes();
        out.extend_from_slice(&[low, high, has_failed.into(), verb_number(&verb(event))]);
    }
}

/// The place among the [`facets`] of the list of resources.
pub const RESOURCE_FACET: usize = 3;

/// The answer, and then the lists.
pub fn facets() -> Vec<Facet> {
    fn facet(parts: Parts, write: impl Fn(&Event, &mut Vec<u8>) + Send + Sync + 'static) -> Facet {
        Facet::new(parts, move |event, _, out| write(event, out))
    }
    let (caller, request) = (Parts::USER_NAME, Parts::VERB.and(Parts::RESOURCE));
    let impersonated = Parts::of(EventKey::ImpersonatedUser);
    let api = Parts::RESOURCE.and(Parts::object_ref(RefKey::ApiVersion));
    vec![
        facet(Parts::CODE.and(Parts::STAGE).and(Parts::VERB), Answer::write),
        facet(caller, |event, out| write_row(out, ReportList::Users, &[&user(event)])),
        facet(Parts::AGENT, |event, out| write_row(out, ReportList::Agents, &[&agent(event)])),
        facet(Parts::RESOURCE, |event, out| {
            let [group, resource, subresource] = resource(event);
            write_row(out, ReportList::Resources, &[&resource, &group, &subresource]);
        }),
        facet(Parts::NAMESPACE, |event, out| {
            write_row(out, ReportList::Namespaces, &[&object::namespace(event)]);
        }),
        facet(Parts::user(UserKey::Extra), |event, out| {
            credential(event).inspect(|id| write_row(out, ReportList::Credentials, &[id]));
        }),
        facet(Parts::CODE.and(caller).and(Parts::SOURCE_IPS), error)
            .only_if(RowTest::new(Parts::CODE, |event, _| is_error(event))),
        facet(
            request.and(caller).and(Parts::NAMESPACE).and(Parts::NAME).and(Parts::URI),
            sensitive_request,
        )
        .only_if(RowTest::new(request, |event, _| SensitiveRequest::of(event).is_some())),
        facet(caller.and(impersonated), impersonation)
            .only_if(RowTest::new(impersonated, |event, _| {
                event.get(EventKey::ImpersonatedUser).is_some()
            })),
        facet(Parts::ANNOTATIONS.and(api).and(caller).and(Parts::AGENT), deprecation)
            .only_if(RowTest::new(Parts::ANNOTATIONS, |event, _| if_deprecated(event).is_some())),
    ]
}

/// Tests for the events that the facets, the tokens or the webhooks need whole.
pub fn whole_events() -> [RowTest; 4] {
    use SensitiveRequest::{Mint, RbacChange};
    [
        RowTest::new(Parts::VERB.and(Parts::RESOURCE), |event, _| {
            matches!(SensitiveRequest::of(event), Some(RbacChange | Mint))
        }),
        // Whether such a request has failed depends on whether it was a dry run.
        RowTest::new(Parts::CODE.and(Parts::STAGE), |event, _| {
            response_code(event) >= 500 || event.stage() == Some(Stage::Panic)
        }),
        RowTest::new(Parts::ANNOTATIONS, |event, _| mentions_webhook(event, EventKey::Annotations)),
        RowTest::new(Parts::STATUS, |event, _| mentions_webhook(event, EventKey::ResponseStatus)),
    ]
}

/// The list and the key in a facet's value, unless that is empty.
pub fn list_row(value: &[u8]) -> Option<(ReportList, &[u8])> {
    let (&number, key) = value.split_first()?;
    Some((
        ReportList::ALL.get(usize::from(number)).copied().unwrap_or(ReportList::Credentials),
        key,
    ))
}

#[inline]
fn write_row(out: &mut Vec<u8>, list: ReportList, columns: &[&[u8]]) {
    out.push(list as u8);
    write_key(out, columns);
}

/// An absent field is empty.
#[inline]
fn field_bytes(value: Option<Value<'_>>) -> FieldBytes<'_> {
    value.and_then(Value::as_bytes).unwrap_or_default()
}

#[inline]
fn user<'a>(event: &Event<'a>) -> FieldBytes<'a> {
    field_bytes(event.user(UserKey::Username))
}

#[inline]
fn verb<'a>(event: &Event<'a>) -> FieldBytes<'a> {
    field_bytes(event.get(EventKey::Verb))
}

#[inline]
fn agent<'a>(event: &Event<'a>) -> FieldBytes<'a> {
    field_bytes(event.get(EventKey::UserAgent))
}

/// The API group, the resource and the subresource.
#[inline]
fn resource<'a>(event: &Event<'a>) -> [FieldBytes<'a>; 3] {
    let part = |key| field_bytes(event.object_ref(key));
    [part(RefKey::ApiGroup), part(RefKey::Resource), part(RefKey::Subresource)]
}

#[inline]
fn is_error(event: &Event) -> bool {
    Outcome::is_error_code(response_code(event).into())
}

fn response_code(event: &Event) -> u16 {
    event.response_code().and_then(|code| code.try_into().ok()).unwrap_or(0)
}

fn error(event: &Event, out: &mut Vec<u8>) {
    if is_error(event) {
        let user = user(event);
        let is_nameless = user.is_empty() || *user == *ANONYMOUS.as_bytes();
        let address = field_bytes(peer_address(event).filter(|_| is_nameless));
        write_row(out, ReportList::Errors, &[&user, &address]);
    }
}

fn impersonation(event: &Event, out: &mut Vec<u8>) {
    if let Some(other) =
        event.get(EventKey::ImpersonatedUser).filter(|other| other.raw() != b"null")
    {
        let groups = other.get("groups").into_iter().flat_map(Value::items);
        let groups = Vec::from_iter(groups.filter_map(Value::as_bytes)).join(&b", "[..]);
        let name = field_bytes(other.get("username"));
        write_row(out, ReportList::Impersonations, &[&user(event), &name, &groups]);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SensitiveRequest {
    Session,
    SecretRead,
    RbacChange,
    Mint,
}

impl SensitiveRequest {
    #[inline]
    fn of(event: &Event) -> Option<Self> {
        let [group, resource, subresource] = resource(event);
        let is_secret_read =
            |verb| Sensitivity::SECRET_READS.iter().any(|read| read.as_bytes() == verb);
        match (Sensitivity::of([&group, &resource, &subresource])?, &*verb(event)) {
            (Sensitivity::PodStream, b"get" | b"create") => Some(Self::Session),
            (Sensitivity::Secret, verb) if is_secret_read(verb) => Some(Self::SecretRead),
            (
                Sensitivity::Rbac,
                b"create" | b"update" | b"patch" | b"delete" | b"deletecollection",
            ) => Some(Self::RbacChange),
            (Sensitivity::TokenRequest, b"create") => Some(Self::Mint),
            _ => None,
        }
    }
}

/// Whether it is the successful answer to a request for a token.
#[inline]
pub fn is_mint(event: &Event) -> bool {
    event.object_ref(RefKey::Subresource).is_some_and(|name| name.is("token"))
        && SensitiveRequest::of(event) == Some(SensitiveRequest::Mint)
        && (200..300).contains(&response_code(event))
}

fn sensitive_request(event: &Event, out: &mut Vec<u8>) {
    let Some(kind) = SensitiveRequest::of(event) else { return };
    let (namespace, name) = (object::namespace(event), field_bytes(event.object_ref(RefKey::Name)));
    match kind {
        SensitiveRequest::Session => session(event, &namespace, &name, out),
        SensitiveRequest::SecretRead => {
            write_row(
                out,
                ReportList::SecretReads,
                &[&user(event), &verb(event), &namespace, &name],
            );
        }
        SensitiveRequest::RbacChange => rbac_change(event, &namespace, &name, out),
        SensitiveRequest::Mint => {}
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

fn rbac_change(event: &Event, namespace: &[u8], name: &[u8], out: &mut Vec<u8>) {
    let (user, [_, resource, _]) = (user(event), resource(event));
    let Grant { role, subjects, mut rules } = Grant::of(event, &resource, name);
    // The server writes its default roles at each start. Their rules would fill the list's memory.
    if *user == *b"system:apiserver" {
        rules.clear();
    }
    let dry_run = match event.dry_run() {
        DryRun::No => "",
        DryRun::Yes => "yes",
        DryRun::Perhaps => "perhaps",
    };
    let [role, subjects, rules, dry_run] = [&*role, &subjects, &rules, dry_run].map(str::as_bytes);
    let columns = [&user, &verb(event), &resource, namespace, name, role, subjects, rules, dry_run];
    write_row(out, ReportList::RbacChanges, &columns);
}

/// The annotations, if they say that the API is deprecated.
#[inline]
fn if_deprecated<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    static WORD: LazyLock<Finder> = LazyLock::new(|| Finder::new("deprecated"));
    let annotations =
        event.get(EventKey::Annotations).filter(|it| WORD.find(it.raw()).is_some())?;
    annotations.get("k8s.io/deprecated")?.is("true").then_some(annotations)
}

fn deprecation(event: &Event, out: &mut Vec<u8>) {
    let Some(annotations) = if_deprecated(event) else { return };
    let ([group, resource, _], version) =
        (resource(event), field_bytes(event.object_ref(RefKey::ApiVersion)));
    let api = if group.is_empty() { version } else { [&*group, &version].join(&b'/').into() };
    let removal = field_bytes(annotations.get("k8s.io/removed-release"));
    write_row(
        out,
        ReportList::Deprecated,
        &[&api, &resource, &removal, &user(event), &agent(event)],
    );
}

fn session(event: &Event, namespace: &[u8], name: &[u8], out: &mut Vec<u8>) {
    let ([.., subresource], query) = (resource(event), event.query());
    let container = query.values("container").next().unwrap_or_default();
    let words = query.values(if *subresource == *b"portforward" { "ports" } else { "command" });
    let command =
        Vec::from_iter(words.map(|word| shell_word(&String::from_utf8_lossy(&word)))).join(" ");
    let columns = [&user(event), &subresource, namespace, name, &container, command.as_bytes()];
    write_row(out, ReportList::Sessions, &columns);
}
