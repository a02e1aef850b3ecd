//! What the request for a token says about it. The token itself is never read.

use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;
use crate::query::survey::text;
use crate::request::credential_issued;

/// Longer text is cut. No name that the server accepts is longer.
const MAX_TEXT_BYTES: usize = 320;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mint {
    /// When the token was minted, in microseconds.
    pub time: Option<i64>,
    pub user: String,
    /// The service account, as in `ci/builder`.
    pub account: String,
    /// The token's ID, as in `JTI=8e847e36-…`. Older servers do not log it.
    pub credential: String,
    pub lifetime_seconds: Option<i64>,
    /// Whether the lifetime is only what was asked for. The server may have shortened it.
    pub is_lifetime_requested: bool,
    /// The object that must exist for the token to be valid, as in `Pod/web`.
    pub bound_to: String,
}

fn bounded(value: Option<Value>) -> String {
    let text = text(value);
    match text.floor_char_boundary(MAX_TEXT_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.into_owned(),
    }
}

impl Mint {
    /// `event` is the successful answer to a request for a token.
    pub fn of(event: &Event) -> Self {
        let (sent, answer) =
            (event.get(EventKey::RequestObject), event.get(EventKey::ResponseObject));
        let spec = answer.or(sent).and_then(|body| body.get("spec"));
        let lifetime = spec.and_then(|spec| spec.get("expirationSeconds")?.as_i64());
        let holder = spec.and_then(|spec| spec.get("boundObjectRef"));
        let holder = holder.and_then(|it| {
            Some(format!("{}/{}", bounded(Some(it.get("kind")?)), bounded(it.get("name"))))
        });
        let [namespace, name] =
            [RefKey::Namespace, RefKey::Name].map(|it| bounded(event.object_ref(it)));
        Self {
            time: event.time(),
            user: bounded(event.user(UserKey::Username)),
            account: format!("{namespace}/{name}"),
            credential: bounded(credential_issued(event)),
            lifetime_seconds: lifetime,
            is_lifetime_requested: answer.is_none() && lifetime.is_some(),
            bound_to: holder.unwrap_or_default(),
        }
    }
}
