//! Removes credentials from events. `docs/redaction.md` says which.
//!
//! Nearly all events hold none, so the [`guard`]s turn them away after a search for a few bytes.
//! The rest are walked. Bodies of resources that are credentials must have a shape we know
//! ([`sensitive`]); in any other body we look for credentials at any depth ([`anywhere`]).
//! What is evidence, such as a command line, loses only single words ([`fields`], [`inline`]).
//! Private keys and JWTs are found in the event's bytes, wherever they stand ([`tokens`]).

mod anywhere;
mod body_guard;
mod encoded;
mod env;
mod escapes;
mod fields;
mod fragments;
mod guard;
mod harmless;
mod inline;
mod lazy_regex;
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
use std::sync::LazyLock;

use anyhow::Result;

use crate::event::{Event, EventKey, Level, RefKey, mentions_body};
use crate::json::{Edits, Kind, Member, Value};
use anywhere::DocumentContext;
use escapes::Escapes;
use fields::Fields;
use guard::WEBHOOK_PATCH_PREFIX;
use patterns::Patterns;
pub use rewrite::MARK;
use rewrite::{PLACEHOLDER, Unsure, apply, is_any, rewrite_embedded};
use sensitive::CredentialLayout;
pub use unreadable::safe_start;

/// Files note which of their events these rules leave alone. Raise this whenever the rules remove
/// more, so that such a note from an earlier release is not believed.
pub const RULES_VERSION: u8 = 1;

/// One removal can uncover the next, as when a pattern makes a known shape an unknown one, or when
/// a string needs two edits. Only an event that was built to resist needs this many rounds.
const MAX_ROUNDS: usize = 8;

/// Removes the credentials that the built-in rules find, and the matches of the user's patterns.
pub struct Redactor {
    patterns: Patterns,
}

impl Redactor {
    pub fn new(patterns: &[String]) -> Result<Self> {
        Ok(Self { patterns: Patterns::new(patterns)? })
    }

    pub fn built_in() -> Self {
        Self { patterns: Patterns::default() }
    }

    /// A quick test of the event before the policy has lowered it to `level`. If it returns false,
    /// [`Self::plan_edits`] would find nothing.
    pub fn may_change(&self, event: &Event, level: Option<Level>) -> bool {
        !self.patterns.is_empty() || guard::event(event, level) || guard::annotations(event)
    }

    /// The event without its credentials, or `None` if it has none.
    pub fn redacted(&self, event: &Event) -> Option<Vec<u8>> {
        let (mut edits, mut text) = (Edits::default(), Cow::Borrowed(event.as_bytes()));
        if self.may_change(event, None) {
            self.plan_edits(event, &mut edits);
        }
        apply(&mut edits, &mut text).then(|| text.into_owned())
    }

    /// Whether [`Self::redacted`] would give anything.
    pub fn changes(&self, event: &Event) -> bool {
        self.may_change(event, None) && {
            let mut edits = Edits::default();
            self.plan_edits(event, &mut edits);
            !edits.is_empty()
        }
    }

    /// Redacts bytes that need not be JSON, such as the start of a torn line, a name or a message.
    /// Bodies and error text have rules that need a whole event, so the caller must leave them out.
    pub fn redact_text<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        let mut text = Cow::Borrowed(text);
        let found = tokens::find(&text);
        ranges::replace(&mut text, &found);
        let found = fragments::find(&text);
        ranges::replace(&mut text, &found);
        self.patterns.remove_from(&mut text);
        text
    }

    /// Like [`without_tokens`], and removes the matches of the patterns too.
    pub fn without_secrets_in_names(&self, text: &str) -> String {
        let mut text = without_tokens(text);
        self.patterns.remove_from(&mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Plans the redaction. `edits` must be empty, and stay so if the event has nothing to remove.
    pub fn plan_edits(&self, event: &Event, edits: &mut Edits) {
        let token = token_in_name(event);
        // Secrets are most of what changes, and their rules finish in one round.
        let needs_one_round = CredentialLayout::of(event).is_some()
            && self.patterns.is_empty()
            && token.is_none()
            && !guard::query(event)
            && find_tokens(event.as_bytes()).is_empty();
        if needs_one_round {
            plan_credentials(event, edits);
            if !edits.is_empty() {
                plan_mark(event, edits);
            }
        } else {
            self.plan_in_rounds(event, token.as_deref(), edits);
        }
    }

    /// Text may have to go from a string that another edit rewrites, so the steps are applied one
    /// after the other, until they change nothing.
    fn plan_in_rounds(&self, event: &Event, token: Option<&[u8]>, edits: &mut Edits) {
        let mut text = Cow::Borrowed(event.as_bytes());
        for _ in 0..MAX_ROUNDS {
            let found = find_tokens(&text);
            let mut has_changed = ranges::replace(&mut text, &found);
            match &text {
                Cow::Borrowed(_) => plan_credentials(event, edits),
                Cow::Owned(edited) => plan_credentials(&Event::parse_edited(edited), edits),
            }
            has_changed |= apply(edits, &mut text);
            if !self.patterns.is_empty() || token.is_some() {
                self.patterns.plan(Value::scanned(text.trim_ascii()), token, edits);
                has_changed |= apply(edits, &mut text);
            }
            if !has_changed {
                break;
            }
        }
        if matches!(text, Cow::Owned(_)) {
            plan_mark(&Event::parse_edited(&text), edits);
            apply(edits, &mut text);
            edits.replace(event.root(), text.trim_ascii());
        }
    }
}

/// Removes private keys and JWTs, for commands that print names and paths but no events.
pub fn without_tokens(text: &str) -> Cow<'_, [u8]> {
    let mut text = Cow::Borrowed(text.as_bytes());
    let found = tokens::find(&text);
    ranges::replace(&mut text, &found);
    text
}

fn find_tokens(json: &[u8]) -> ranges::Ranges {
    if body_guard::has_escaped_letter(json) {
        tokens::find(json)
    } else {
        tokens::find_unescaped(json)
    }
}

fn plan_credentials(event: &Event, edits: &mut Edits) {
    let layout = CredentialLayout::of(event);
    for status in event.members(EventKey::ResponseStatus).filter(|it| guard::status(it.value)) {
        messages::plan(status.value, layout.is_some(), edits);
    }
    // A shipper's own member may hold a copy of anything, in any shape.
    for member in event.unknown_members() {
        let is_container = matches!(member.value.kind(), Kind::Object | Kind::Array);
        let may_be_copy =
            is_container || member.value.raw().contains(&b'{') || mentions_body(member);
        if !may_be_copy {
            continue;
        }
        if layout.is_some() || body_guard::may_hold_env_or_secret(member.value.raw()) {
            edits.remove(member);
        } else if guard::body(event, member.value) {
            plan_any_document(event, member.value, edits);
        }
    }
    plan_body(event, EventKey::RequestObject, layout, edits);
    plan_body(event, EventKey::ResponseObject, layout, edits);
    if guard::annotations(event) {
        plan_webhook_patches(event, edits);
    }
    if guard::query(event) {
        plan_query(event, edits);
    }
}

/// Redacts the URL's query. A shipper may keep a copy of the URL, and GKE has the command line of
/// an exec in an annotation, so those are searched too.
fn plan_query(event: &Event, edits: &mut Edits) {
    for Member { value, .. } in event.members(EventKey::RequestUri) {
        if let [quoted @ .., b'"'] = value.raw() {
            ranges::plan(value, &Escapes::Json.find(quoted, url::find), edits);
        }
    }
    for Member { value, .. } in event.members(EventKey::Annotations).chain(event.unknown_members())
    {
        ranges::plan(value, &fragments::find_in_queries(value.raw()), edits);
    }
}

fn plan_body(event: &Event, field: EventKey, layout: Option<CredentialLayout>, edits: &mut Edits) {
    // The server encodes every body itself, except a patch, in which even `kind` may be false.
    let is_patch = field == EventKey::RequestObject
        && event.get(EventKey::Verb).is_some_and(|verb| verb.is("patch"));
    for member in event.members(field) {
        let body = member.value;
        let may_be_status = || field == EventKey::ResponseObject && guard::failure(event, body);
        if let Some(layout) = layout {
            layout.plan_body(body, is_patch, edits).unwrap_or_else(|Unsure| edits.remove(member));
        } else if may_be_status() || guard::body(event, body) {
            if is_broken_text(body)
                && (may_be_status() || body_guard::may_hold_env_or_secret(body.raw()))
            {
                edits.remove(member);
            }
            plan_any_document(event, body, edits);
        }
    }
}

fn plan_any_document(event: &Event, document: Value, edits: &mut Edits) {
    let context = DocumentContext { is_config_map: guard::is_for_config_maps(event), nesting: 0 };
    anywhere::plan(document, context, edits);
    if is_broken_text(document) {
        let mut fields = Fields::default();
        fields.text(document);
        fields.plan(edits);
    }
}

/// Whether an exporter has turned a body into text, and cut it or left JSON's syntax.
fn is_broken_text(body: Value) -> bool {
    body.as_bytes().is_some_and(|text| Value::parse(&text).is_err())
}

/// A webhook can put a credential anywhere, so of its patch only operations and paths stay.
fn plan_webhook_patches(event: &Event, edits: &mut Edits) {
    let annotations = event.members(EventKey::Annotations).flat_map(|map| map.value.members());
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

/// The OAuth token that is the name of the event's object. Since 4.6, OpenShift hashes that name.
fn token_in_name<'a>(event: &Event<'a>) -> Option<Cow<'a, [u8]>> {
    CredentialLayout::of(event).filter(|&layout| layout == CredentialLayout::OAuthToken)?;
    event.object_ref(RefKey::Name)?.as_bytes().filter(|name| is_token(name))
}

/// Like [`token_in_name`], for a caller that knows either the group or the resource of an object.
pub fn may_be_token_name(group: &str, resource: &str, name: &str) -> bool {
    let is_oauth = group == "oauth.openshift.io" || resource.contains("oauth");
    is_oauth && (resource.is_empty() || resource.ends_with("tokens")) && is_token(name.as_bytes())
}

/// Whether a name may be an unhashed token, which has 43 characters. A short name does not count,
/// since removing it everywhere would damage unrelated strings.
fn is_token(name: &[u8]) -> bool {
    !name.starts_with(b"sha256~") && name.len() > PLACEHOLDER.len()
}

/// Adds the annotation [`MARK`], which says that the event was changed.
fn plan_mark(event: &Event, edits: &mut Edits) {
    static MEMBER: LazyLock<String> = LazyLock::new(|| format!(r#""{MARK}":"true""#));
    let mark = &*MEMBER;
    match event.get(EventKey::Annotations) {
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
