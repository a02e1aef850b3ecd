//! Quick tests that rule credentials out. They have false positives, but never false negatives.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::body_guard::{has_escaped_letter, may_hold_credentials};
use super::sensitive::CredentialLayout;
use super::{messages, tokens, url};
use crate::event::{Event, EventKey, Level, RefKey};
use crate::json::{Kind, Value, expected, string_end};

pub const WEBHOOK_PATCH_PREFIX: &[u8] = b"patch.webhook.admission.k8s.io";

static WEBHOOK_PATCH: LazyLock<Finder> = LazyLock::new(|| Finder::new(WEBHOOK_PATCH_PREFIX));

/// Whether lowering an event to `level` keeps what is recorded from level `from` up.
#[inline]
fn keeps(level: Option<Level>, from: Level) -> bool {
    level.is_none_or(|level| level >= from)
}

/// Whether the event may hold a credential outside its annotations, once it is lowered to `level`.
#[inline]
pub fn event(event: &Event, level: Option<Level>) -> bool {
    let request = event.get(EventKey::RequestObject).filter(|_| keeps(level, Level::Request));
    let response =
        event.get(EventKey::ResponseObject).filter(|_| keeps(level, Level::RequestResponse));
    let in_bodies = match CredentialLayout::of(event) {
        Some(CredentialLayout::OAuthToken) => true,
        Some(CredentialLayout::Unknown) => request.or(response).is_some(),
        Some(_) => request.is_some() || response.is_some_and(|it| !is_status(it) || quotes(it)),
        None => {
            request.is_some_and(|request| body(event, request))
                || response
                    .is_some_and(|response| body(event, response) || failure(event, response))
        }
    };
    in_bodies
        || event.has_repeated_keys()
        || event.has_unknown_keys()
        || event.get(EventKey::ResponseStatus).is_some_and(status)
        || query(event)
        || !tokens::find_unescaped(event.as_bytes()).is_empty()
}

/// Whether a body may hold a credential, for a resource that has no [`CredentialLayout`].
#[inline]
pub fn body(event: &Event, body: Value) -> bool {
    may_hold_credentials(body.raw()) || body.kind() == Kind::Array && is_for_config_maps(event)
}

pub fn is_for_config_maps(event: &Event) -> bool {
    event.object_ref(RefKey::Resource).is_some_and(|resource| resource.is("configmaps"))
}

/// Whether the query of the request's URL may hold a credential.
#[inline]
pub fn query(event: &Event) -> bool {
    event.get(EventKey::RequestUri).is_some_and(|uri| url::may_hold_credentials(uri.raw()))
}

/// Whether the annotations may hold a webhook's patch.
pub fn annotations(event: &Event) -> bool {
    // The authorizer's two annotations come first. Skipping them usually leaves nothing to search.
    let rest = |map: &[u8]| {
        let decision = expected::literal(map, 0, br#"{"authorization.k8s.io/decision":"allow","#)?;
        let reason = expected::literal(map, decision, br#""authorization.k8s.io/reason":""#)?;
        string_end(map, reason - 1).ok()
    };
    event.get(EventKey::Annotations).is_some_and(|map| {
        let others = &map.raw()[rest(map.raw()).unwrap_or(0)..];
        others.len() > 1 && (WEBHOOK_PATCH.find(others).is_some() || has_escaped_letter(others))
    })
}

/// Whether the response may be a Status that quotes something. Servers before 1.24 have the
/// message only there.
pub fn failure(event: &Event, response: Value) -> bool {
    (event.get(EventKey::ResponseStatus).is_some_and(is_detailed) || is_status(response))
        && quotes(response)
}

#[inline]
fn is_status(response: Value) -> bool {
    response.raw().starts_with(br#"{"kind":"Status""#)
}

/// Whether an event's `responseStatus` may quote something.
#[inline]
pub fn status(status: Value) -> bool {
    is_detailed(status) && quotes(status)
}

#[inline]
fn is_detailed(status: Value) -> bool {
    status.raw().len() > r#"{"metadata":{},"code":200}"#.len()
}

fn quotes(status: Value) -> bool {
    messages::may_quote(status.raw()) || has_escaped_letter(status.raw())
}
