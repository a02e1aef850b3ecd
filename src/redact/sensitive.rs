//! Resources that are credentials. Every key of their bodies must be one we know: a value under a
//! misspelt or misplaced key is as secret as one under the right key.

use super::rewrite::{MAX_NESTING, Rewrite, Unsure, blank, blank_values, is_any, rewrite_embedded};
use super::{body_guard, messages};
use crate::event::resources::Sensitivity;
use crate::event::{Event, EventKey, RefKey};
use crate::json::{Edits, Kind, Member, Value};

/// How the body of a resource that is a credential is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CredentialLayout {
    Secret,
    /// A TokenRequest or a TokenReview.
    Token,
    OAuthToken,
    OAuthClient,
    /// An exporter has left too little of `objectRef` to rule out the other layouts.
    Unknown,
}

type Planned = Result<(), Unsure>;

/// The keys of an object's or a list's metadata, but for `annotations`.
#[rustfmt::skip]
const METADATA_KEYS: &[&str] = &[
    "name", "namespace", "uid", "resourceVersion", "creationTimestamp", "managedFields", "labels",
    "generateName", "generation", "deletionTimestamp", "deletionGracePeriodSeconds", "finalizers",
    "ownerReferences", "selfLink", "clusterName", "continue", "remainingItemCount", "shardInfo",
];

/// What OpenShift's OAuth objects say about a credential without giving it away.
#[rustfmt::skip]
const PUBLIC_OAUTH_KEYS: &[&str] = &[
    "clientName", "userName", "userUID", "scopes", "scopeRestrictions", "expiresIn", "redirectURI",
    "redirectURIs", "grantMethod", "respondWithChallenges", "codeChallengeMethod",
    "inactivityTimeoutSeconds", "accessTokenMaxAgeSeconds", "accessTokenInactivityTimeoutSeconds",
];

impl CredentialLayout {
    #[inline]
    pub fn of(event: &Event) -> Option<Self> {
        let resource = || event.object_ref(RefKey::Resource).and_then(Value::as_bytes);
        match Sensitivity::credentials_in(event) {
            Some(Sensitivity::Secret) => Some(Self::Secret),
            Some(Sensitivity::TokenRequest | Sensitivity::TokenReview) => Some(Self::Token),
            Some(Sensitivity::OAuthToken) => Some(Self::OAuthToken),
            Some(Sensitivity::OAuthClient) => Some(Self::OAuthClient),
            Some(_) => Some(Self::Unknown),
            None => (resource().is_none_or(|it| it.is_empty()) && may_be_any(event))
                .then_some(Self::Unknown),
        }
    }

    pub fn plan_body(self, body: Value, is_patch: bool, edits: &mut Edits) -> Planned {
        let mut shape = CredentialBody { layout: self, nesting: 0, edits };
        match body.kind() {
            Kind::Null => Ok(()),
            _ if self == Self::Unknown => Err(Unsure),
            Kind::Array => shape.json_patch(body),
            _ if is_patch => shape.object(body),
            _ => shape.document(body),
        }
    }
}

/// Whether an event that names no resource may still be about one that is a credential.
fn may_be_any(event: &Event) -> bool {
    let uri = event.text(EventKey::RequestUri).unwrap_or_default();
    let is_in_uri = |word: &&str| memchr::memmem::find(&uri, word.as_bytes()).is_some();
    event.get(EventKey::ObjectRef).is_some_and(|it| !matches!(it.kind(), Kind::Object | Kind::Null))
        || uri.starts_with(b"/api") && ["/secrets", "/token", "oauth"].iter().any(is_in_uri)
}

struct CredentialBody<'e> {
    layout: CredentialLayout,
    /// The number of strings that the document lies within.
    nesting: usize,
    edits: &'e mut Edits,
}

fn members(value: Value<'_>) -> Result<impl Iterator<Item = Member<'_>>, Unsure> {
    matches!(value.kind(), Kind::Object | Kind::Null).then(|| value.members()).ok_or(Unsure)
}

fn items(value: Value<'_>) -> Result<impl Iterator<Item = Value<'_>>, Unsure> {
    matches!(value.kind(), Kind::Array | Kind::Null).then(|| value.items()).ok_or(Unsure)
}

/// Whether a member is a directive of a strategic merge patch, which holds no data.
fn is_directive(Member { key, value }: Member) -> bool {
    let key = key.as_bytes().unwrap_or_default();
    *key == *b"$retainKeys"
        || *key == *b"$patch" && is_any(value, &["replace", "merge", "delete"])
        || key.starts_with(b"$")
            && (key.ends_with(b"/finalizers") || key.ends_with(b"/ownerReferences"))
}

impl CredentialBody<'_> {
    /// Redacts a body that the server has encoded: an object, a list, a table, a Status or options.
    fn document(&mut self, body: Value) -> Planned {
        let kind = body.members().find(|member| member.key.is("kind")).map(|kind| kind.value);
        let is = |name| kind.is_some_and(|kind| kind.is(name));
        if is("Status") {
            messages::plan(body, true, self.edits);
        }
        if is("Status") || is("DeleteOptions") {
            return Ok(());
        }
        members(body)?.try_for_each(|member| match &*member.key.as_bytes().unwrap_or_default() {
            b"items" => items(member.value)?.try_for_each(|item| self.object(item)),
            b"rows" => items(member.value)?.try_for_each(|row| self.row(row)),
            b"columnDefinitions" => Ok(()),
            _ => self.field(member),
        })
    }

    fn row(&mut self, row: Value) -> Planned {
        for Member { key, value } in members(row)? {
            if key.is("object") {
                self.object(value)?;
            } else if !is_any(key, &["cells", "conditions"]) {
                return Err(Unsure);
            } else if self.layout != CredentialLayout::Secret {
                items(value)?.for_each(|cell| blank(cell, self.edits));
            }
        }
        Ok(())
    }

    fn object(&mut self, object: Value) -> Planned {
        members(object)?.try_for_each(|member| self.field(member))
    }

    fn field(&mut self, member: Member) -> Planned {
        if is_directive(member) {
            return Ok(());
        }
        self.top_level(&member.key.as_bytes().unwrap_or_default(), member.value)
    }

    fn top_level(&mut self, key: &[u8], value: Value) -> Planned {
        let is_scalar = !matches!(value.kind(), Kind::Object | Kind::Array);
        match (self.layout, key) {
            (_, b"metadata") => return self.metadata(value),
            (_, b"kind" | b"apiVersion" | b"type" | b"immutable") if is_scalar => {}
            (CredentialLayout::Secret, b"data" | b"stringData") => {
                for entry in members(value)?.filter(|&entry| !is_directive(entry)) {
                    blank(entry.value, self.edits);
                }
            }
            (CredentialLayout::Token, b"spec" | b"status") => return self.token_holder(value),
            (CredentialLayout::Secret | CredentialLayout::Token, _) => return Err(Unsure),
            _ if PUBLIC_OAUTH_KEYS.iter().any(|public| public.as_bytes() == key) => {}
            _ if value.kind() == Kind::Array => value.items().for_each(|v| blank(v, self.edits)),
            _ => blank(value, self.edits),
        }
        Ok(())
    }

    fn token_holder(&mut self, holder: Value) -> Planned {
        #[rustfmt::skip]
        const PUBLIC: &[&str] = &[
            "audiences", "expirationSeconds", "expirationTimestamp", "boundObjectRef",
            "authenticated", "user", "error",
        ];
        for member in members(holder)?.filter(|member| !is_any(member.key, PUBLIC)) {
            blank(member.value, self.edits);
        }
        Ok(())
    }

    fn metadata(&mut self, metadata: Value) -> Planned {
        for member in members(metadata)?.filter(|&member| !is_directive(member)) {
            self.metadata_field(&member.key.as_bytes().unwrap_or_default(), member.value)?;
        }
        Ok(())
    }

    fn metadata_field(&mut self, key: &[u8], value: Value) -> Planned {
        match key {
            b"annotations" => {
                for Member { key, value } in members(value)? {
                    self.annotation(&key.as_bytes().unwrap_or_default(), value);
                }
            }
            b"name" | b"selfLink" | b"continue" if self.layout == CredentialLayout::OAuthToken => {
                blank(value, self.edits);
            }
            _ if is_metadata_key(key) => {}
            _ => return Err(Unsure),
        }
        Ok(())
    }

    /// Redacts an annotation. kubectl, kapp, Rancher and others keep a copy of the object in one,
    /// and OpenShift keeps a token there.
    fn annotation(&mut self, key: &[u8], value: Value) {
        const COPIES: [&[u8]; 5] = [
            b"last-applied-configuration",
            b"last-applied",
            b"applied",
            b"original",
            b"token-secret.value",
        ];
        let name = key.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if !COPIES.contains(&name) && !body_guard::may_hold_env_or_secret(value.raw()) {
            return;
        }
        let (layout, nesting) = (self.layout, self.nesting + 1);
        let rewrite = match nesting {
            ..=MAX_NESTING => rewrite_embedded(value, |copy, edits| {
                CredentialBody { layout, nesting, edits }.object(copy)
            }),
            _ => Rewrite::Blank,
        };
        rewrite.plan(value, self.edits);
    }

    fn json_patch(&mut self, patch: Value) -> Planned {
        // A value put in a harmless place may be moved into `data` by a later operation.
        if patch.items().any(|operation| operation.get("from").is_some()) {
            return blank_operations(patch, self.edits);
        }
        for operation in patch.items() {
            let mut paths = operation.members().filter(|member| member.key.is("path"));
            let (Some(path), None) = (paths.next(), paths.next()) else { return Err(Unsure) };
            let path = path.value.as_bytes().ok_or(Unsure)?;
            for value in operation_values(operation)? {
                if self.value_at(&path, value).is_err() {
                    blank(value, self.edits);
                }
            }
        }
        Ok(())
    }

    fn value_at(&mut self, pointer: &[u8], value: Value) -> Planned {
        let segments: Vec<_> = pointer.splitn(5, |&byte| byte == b'/').collect();
        match segments[..] {
            [b""] => self.object(value),
            [b"", key] => self.top_level(key, value),
            [b"", b"metadata", key] => self.metadata_field(key, value),
            [b"", b"metadata", b"annotations", key] => {
                let slash = memchr::memmem::rfind(key, b"~1");
                self.annotation(&key[slash.map_or(0, |at| at + 2)..], value);
                Ok(())
            }
            [b"", b"metadata", key, ..] if is_metadata_key(key) => Ok(()),
            _ => Err(Unsure),
        }
    }
}

fn is_metadata_key(key: &[u8]) -> bool {
    METADATA_KEYS.iter().any(|known| known.as_bytes() == key)
}

/// The `value` of a JSON Patch operation, and its repeats.
fn operation_values(operation: Value<'_>) -> Result<impl Iterator<Item = Value<'_>>, Unsure> {
    if !members(operation)?.all(|member| is_any(member.key, &["op", "path", "from", "value"])) {
        return Err(Unsure);
    }
    Ok(operation.members().filter(|member| member.key.is("value")).map(|member| member.value))
}

/// Removes every value of a JSON Patch, and keeps the keys of those that are objects.
pub fn blank_operations(patch: Value, edits: &mut Edits) -> Planned {
    for operation in items(patch)? {
        operation_values(operation)?.for_each(|value| blank_values(value, edits));
    }
    Ok(())
}
