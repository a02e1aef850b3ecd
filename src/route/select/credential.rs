//! The ID by which kube-apiserver names a token or a client certificate, as in `JTI=8e847e36-…`.

use super::pattern::Glob;
use crate::event::{Event, Field, UserField};
use crate::json::Value;

/// The key in `user.extra` of each request that was made with the credential.
const USED: &str = "authentication.kubernetes.io/credential-id";

/// The annotation of the request that minted a token.
const ISSUED: &str = "authentication.kubernetes.io/issued-credential-id";

/// The IDs of the credential that the caller logged in with. A server writes at most one.
pub fn credentials_used<'a>(event: &Event<'a>) -> impl Iterator<Item = Value<'a>> + use<'a> {
    let ids = event.user(UserField::Extra).and_then(|extra| extra.get(USED));
    ids.into_iter().flat_map(Value::items)
}

/// Whether the request used or minted a credential that `glob` matches, with or without its `JTI=`.
pub fn involves_credential(event: &Event, glob: &Glob) -> bool {
    let issued = event.get(Field::Annotations).and_then(|annotations| annotations.get(ISSUED));
    credentials_used(event).chain(issued).filter_map(Value::as_str).any(|id| {
        glob.matches(&id) || id.split_once('=').is_some_and(|(_, bare)| glob.matches(bare))
    })
}
