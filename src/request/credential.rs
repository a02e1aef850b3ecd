//! The ID by which kube-apiserver names a token or a client certificate, as in `JTI=8e847e36-…`.

use crate::event::{Event, EventKey, UserKey};
use crate::json::Value;

/// The key in `user.extra` of each request that was made with the credential.
pub const USED_CREDENTIAL: &str = "authentication.kubernetes.io/credential-id";

/// The annotation of the request that minted a token.
pub const ISSUED_CREDENTIAL: &str = "authentication.kubernetes.io/issued-credential-id";

/// The IDs of the credential that the caller logged in with. A server writes at most one.
pub fn credentials_used<'a>(event: &Event<'a>) -> impl Iterator<Item = Value<'a>> + use<'a> {
    let ids = event.user(UserKey::Extra).and_then(|extra| extra.get(USED_CREDENTIAL));
    ids.into_iter().flat_map(Value::items)
}

/// The UID of the pod that the caller's token is bound to.
pub fn bound_pod<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    event.user(UserKey::Extra)?.get("authentication.kubernetes.io/pod-uid")?.items().next()
}

/// The ID of the token that the request minted.
pub fn credential_issued<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    event.get(EventKey::Annotations)?.get(ISSUED_CREDENTIAL)
}
