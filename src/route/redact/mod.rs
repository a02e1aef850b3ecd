//! Removes credentials from events. `docs/redaction.md` says which.
//!
//! Nearly all events hold none, so the [`guard`]s turn them away after a search for a few bytes.
//! The rest are walked. Bodies of resources that are credentials must have a shape we know
//! ([`sensitive`]); in any other body we look for credentials at any depth ([`anywhere`]).

mod anywhere;
mod body_guard;
mod encoded;
mod env;
mod escapes;
mod fragments;
mod guard;
mod inline;
mod logins;
mod messages;
mod names;
mod patterns;
mod private_keys;
mod ranges;
mod rewrite;
mod sensitive;
mod short_flags;
mod tokens;
mod unreadable;
mod url;
mod walk;
mod word;

use std::borrow::Cow;

use anyhow::Result;

use crate::event::{Event, Field, Level, RefField, mentions_body};
use crate::json::{Edits, Kind, Value};
use guard::{WEBHOOK_PATCH_PREFIX, keeps};
use patterns::Patterns;
use rewrite::{MARK, MAX_NESTING, PLACEHOLDER, Unsure, apply, is_any, rewrite_embedded};
use sensitive::Sensitive;
pub use unreadable::safe_start;

pub struct Redactor {
    patterns: Patterns,
}

impl Redactor {
    pub fn new(patterns: &[String]) -> Result<Self> {
        Ok(Self { patterns: Patterns::new(patterns)? })
    }

    /// A quick look at the event before the policy has lowered it to `level`. If this says no,
    /// `plan_edits` would find nothing.
    pub fn may_change(&self, event: &Event, level: Option<Level>) -> bool {
        !self.patterns.is_empty() || guard::event(event, level) || guard::annotations(event)
    }

    /// The event without its credentials, or `None` if it has none.
    pub fn redacted(&self, event: &Event) -> Option<Vec<u8>> {
        let (mut edits, mut redacted) = (Edits::default(), Vec::new());
        if self.may_change(event, None) {
            self.plan_edits(event, &mut edits);
        }
        if edits.is_empty() {
            return None;
        }
        edits.apply(event.as_bytes(), &mut redacted);
        Some(redacted)
    }

    /// Redacts bytes that need not be JSON, such as the start of a torn line, a name or a message.
    /// Bodies and error text have rules that need a whole event, so the caller must leave them out.
    pub fn redact_text<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let mut text = Cow::Borrowed(text);
        let found = tokens::find(&text, true);
        ranges::replace(&mut text, &found);
        let found = fragments::find(&text);
        ranges::replace(&mut text, &found);
        self.patterns.remove_from(&mut text);
        text
    }

    /// `edits` must be empty, and stay so if the event has nothing to remove.
    pub fn plan_edits(&self, event: &Event, edits: &mut Edits) {
        plan_credentials(event, None, edits);
        let token = token_in_name(event);
        if self.patterns.is_empty() && token.is_none() {
            if !edits.is_empty() {
                plan_mark(event, edits);
            }
        } else if let Some(text) = self.with_text_removed(event, token.as_deref(), edits) {
            edits.replace(event.root(), text.trim_ascii());
        }
    }

    /// Text may have to go from a string that another edit rewrites, so the steps are applied one
    /// after the other. They repeat because a pattern can make a known shape an unknown one.
    fn with_text_removed(
        &self,
        event: &Event,
        token: Option<&[u8]>,
        edits: &mut Edits,
    ) -> Option<Vec<u8>> {
        let mut text = Cow::Borrowed(event.as_bytes());
        apply(edits, &mut text);
        for _ in 0..MAX_NESTING {
            self.patterns.plan(Value::scanned(text.trim_ascii()), token, edits);
            if !apply(edits, &mut text) {
                break;
            }
            plan_credentials(&Event::parse_edited(&text), None, edits);
            if !apply(edits, &mut text) {
                break;
            }
        }
        if matches!(text, Cow::Borrowed(_)) {
            return None;
        }
        plan_mark(&Event::parse_edited(&text), edits);
        apply(edits, &mut text);
        Some(text.into_owned())
    }
}

fn plan_credentials(event: &Event, level: Option<Level>, edits: &mut Edits) {
    let sensitive = Sensitive::of(event);
    for status in event.members(Field::ResponseStatus) {
        messages::plan(status.value, sensitive.is_some(), edits);
    }
    // A shipper's own member may hold a copy of anything, in any shape.
    for member in event.unknown_members() {
        let is_container = matches!(member.value.kind(), Kind::Object | Kind::Array);
        let may_be_copy =
            is_container || member.value.raw().contains(&b'{') || mentions_body(member);
        if may_be_copy
            && (sensitive.is_some() || body_guard::may_hold_credentials(member.value.raw()))
        {
            edits.remove(member);
        }
    }
    if keeps(level, Level::Request) {
        plan_body(event, Field::RequestObject, sensitive, edits);
        plan_webhook_patches(event, edits);
    }
    if keeps(level, Level::RequestResponse) {
        plan_body(event, Field::ResponseObject, sensitive, edits);
    }
}

fn plan_body(event: &Event, field: Field, sensitive: Option<Sensitive>, edits: &mut Edits) {
    // The server encodes every body itself, but for a patch. There even `kind` may lie.
    let is_patch = field == Field::RequestObject
        && event.get(Field::Verb).is_some_and(|verb| verb.is("patch"));
    for member in event.members(field) {
        let body = member.value;
        let may_be_status = || field == Field::ResponseObject && guard::failure(event, body);
        if let Some(sensitive) = sensitive {
            sensitive
                .plan_body(body, is_patch, edits)
                .unwrap_or_else(|Unsure| edits.remove(member));
        } else if may_be_status() || body_guard::may_hold_credentials(body.raw()) {
            // An exporter has turned the body into text, and cut it or left JSON's syntax.
            if body.as_bytes().is_some_and(|text| Value::parse(&text).is_err()) {
                edits.remove(member);
            }
            anywhere::plan(body, 0, edits);
        }
    }
}

/// A webhook can put a credential anywhere, so of its patch only operations and paths stay.
fn plan_webhook_patches(event: &Event, edits: &mut Edits) {
    let annotations = event.members(Field::Annotations).flat_map(|map| map.value.members());
    for patch in annotations {
        if !patch.key.as_bytes().is_some_and(|key| key.starts_with(WEBHOOK_PATCH_PREFIX)) {
            continue;
        }
        let rewritten = rewrite_embedded(patch.value, |record, edits| {
            (record.kind() == Kind::Object).then_some(()).ok_or(Unsure)?;
            for member in record.members() {
                if member.key.is("patch") {
                    sensitive::blank_operations(member.value, edits)?;
                } else if !is_any(member.key, &["configuration", "webhook", "patchType"]) {
                    return Err(Unsure);
                }
            }
            Ok(())
        });
        rewritten.plan(patch.value, edits);
    }
}

/// Before OpenShift 4.6 an OAuth token was the name of its object. Since then it is hashed.
fn token_in_name<'a>(event: &Event<'a>) -> Option<Cow<'a, [u8]>> {
    Sensitive::of(event).filter(|&sensitive| sensitive == Sensitive::OAuthToken)?;
    event.object_ref(RefField::Name)?.as_bytes().filter(|name| is_token(name))
}

/// Like [`token_in_name`], for a caller that knows either the group or the resource of an object.
pub fn may_be_token_name(group: &str, resource: &str, name: &str) -> bool {
    let is_oauth = group == "oauth.openshift.io" || resource.contains("oauth");
    is_oauth && (resource.is_empty() || resource.ends_with("tokens")) && is_token(name.as_bytes())
}

/// Tokens have 43 characters. Removing a short name would tear up every string of the event.
fn is_token(name: &[u8]) -> bool {
    !name.starts_with(b"sha256~") && name.len() > PLACEHOLDER.len()
}

fn plan_mark(event: &Event, edits: &mut Edits) {
    let mark = format!(r#""{MARK}":"true""#);
    match event.get(Field::Annotations) {
        Some(map) if map.kind() == Kind::Object => {
            if map.get(MARK).is_none() {
                edits.append(map, mark.as_bytes());
            }
        }
        Some(no_map) => edits.replace(no_map, format!("{{{mark}}}").as_bytes()),
        None => edits.append(event.root(), format!(r#""annotations":{{{mark}}}"#).as_bytes()),
    }
}

#[cfg(test)]
mod tests;
