//! Removes credentials from events. `docs/redaction.md` says which.
//!
//! Nearly all events hold none, so the [`guard`]s turn them away after a search for a few bytes.
//! The rest are walked. Bodies of resources that are credentials must have a shape we know
//! ([`sensitive`]); in any other body we look for credentials at any depth ([`anywhere`]).

mod anywhere;
mod guard;
mod messages;
mod names;
mod patterns;
mod sensitive;
mod walk;

use std::borrow::Cow;

use anyhow::Result;

use crate::event::{Event, Field, Level, RefField};
use crate::json::{self, Edits, Kind, Value};
use patterns::Patterns;
use sensitive::Sensitive;

const PLACEHOLDER: &[u8] = b"[REDACTED]";
const QUOTED_PLACEHOLDER: &[u8] = br#""[REDACTED]""#;

/// The annotation that a changed event gains.
const MARK: &str = "audit-proc/redacted";

const WEBHOOK_PATCH_PREFIX: &[u8] = b"patch.webhook.admission.k8s.io";

/// How deep we follow JSON within a string within JSON. What lies deeper is replaced whole.
const MAX_NESTING: usize = 3;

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

/// Whether credentials are left in the event once the policy has lowered it to `level`.
#[inline]
pub fn carries_credentials(event: &Event, level: Option<Level>) -> bool {
    let has_patches = || {
        keeps(level, Level::Request)
            && keeps(event.level(), Level::Request)
            && guard::annotations(event)
    };
    (guard::event(event, level) || has_patches()) && {
        let mut edits = Edits::default();
        plan_credentials(event, level, &mut edits);
        !edits.is_empty() || token_in_name(event).is_some()
    }
}

/// Whether lowering an event to `level` keeps what is recorded from level `from` up.
#[inline]
fn keeps(level: Option<Level>, from: Level) -> bool {
    level.is_none_or(|level| level >= from)
}

fn plan_credentials(event: &Event, level: Option<Level>, edits: &mut Edits) {
    let sensitive = Sensitive::of(event);
    for status in event.members(Field::ResponseStatus) {
        messages::plan(status.value, sensitive.is_some(), edits);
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
        } else if may_be_status() || guard::body(body.raw()) {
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
    let name = event.object_ref(RefField::Name)?.as_bytes()?;
    let is_hash = name.starts_with(b"sha256~");
    // Tokens have 43 characters. Removing a short name would tear up every string of the event.
    (!is_hash && name.len() > PLACEHOLDER.len()).then_some(name)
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

/// Returns whether there was anything to apply.
fn apply(edits: &mut Edits, text: &mut Cow<[u8]>) -> bool {
    let any = !edits.is_empty();
    if any {
        let mut changed = Vec::with_capacity(text.len());
        edits.apply(text, &mut changed);
        *text = Cow::Owned(changed);
    }
    any
}

/// A document does not have the shape that tells us where its credentials are.
struct Unsure;

fn is_any(string: Value, names: &[&str]) -> bool {
    string.as_bytes().is_some_and(|text| names.iter().any(|name| name.as_bytes() == &*text))
}

/// Replaces a value of any type. A null, which deletes in a patch, and an empty string stay.
fn blank(value: Value, edits: &mut Edits) {
    if !matches!(value.raw(), b"null" | b"\"\"" | QUOTED_PLACEHOLDER) {
        edits.replace(value, QUOTED_PLACEHOLDER);
    }
}

/// What is to become of a string.
enum Rewrite {
    Keep,
    Text(Vec<u8>),
    Blank,
}

impl Rewrite {
    fn plan(self, string: Value, edits: &mut Edits) {
        match self {
            Self::Keep => {}
            Self::Blank => blank(string, edits),
            Self::Text(text) => {
                let mut quoted = Vec::with_capacity(string.raw().len());
                json::write_string(&mut quoted, &text);
                edits.replace(string, &quoted);
            }
        }
    }
}

/// Lets `plan` edit the JSON document that `string` holds. If it holds none, nothing of it stays.
fn rewrite_embedded(
    string: Value,
    plan: impl FnOnce(Value, &mut Edits) -> Result<(), Unsure>,
) -> Rewrite {
    let Some(mut text) = string.as_bytes() else { return Rewrite::Blank };
    let mut edits = Edits::default();
    match Value::parse(&text).map(|document| plan(document, &mut edits)) {
        Ok(Ok(())) if apply(&mut edits, &mut text) => Rewrite::Text(text.into_owned()),
        Ok(Ok(())) => Rewrite::Keep,
        _ => Rewrite::Blank,
    }
}
