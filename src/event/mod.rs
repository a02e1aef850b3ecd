//! An audit event: a record whose grammar has been checked and whose fields have been found.

mod keys;
mod kinds;
mod layout;
mod query;

pub(crate) mod resources;
mod spans;
pub(crate) mod target;
#[cfg(test)]
mod tests;
pub(crate) mod time;
mod usual;

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

pub(crate) use keys::{EventKey, Keys, RefKey, UserKey};
pub use kinds::{Level, Stage};
pub(crate) use layout::{EventLayout, LayoutSlot};
pub(crate) use query::{DryRun, UrlQuery};
use spans::Spans;
use usual::UsualShape;

use crate::json::{Cause, Kind, Member, SyntaxError, Value, skip_space, value_end};

/// The longest record that is read, well above what a server writes.
pub(crate) const MAX_EVENT_BYTES: usize = 128 << 20;

pub(crate) const API_VERSION: &str = "audit.k8s.io/v1";

/// One audit event, as a view of its JSON text.
#[derive(Debug, Clone)]
pub struct Event<'a> {
    text: &'a [u8],
    fields: Spans<{ EventKey::ALL.len() }>,
    user: Spans<{ UserKey::ALL.len() }>,
    object_ref: Spans<{ RefKey::ALL.len() }>,
}

/// Why some bytes are no audit event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct ParseError(pub(crate) ParseFault);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ParseFault {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("not a JSON object")]
    NoObject,
    #[error("a JSON object, but no audit event")]
    NoEvent,
    #[error("longer than the limit of {} MiB for one event", MAX_EVENT_BYTES >> 20)]
    TooLong,
}

impl<'a> Event<'a> {
    /// Reads one event. It takes all that kube-apiserver can write, in any key order and spacing.
    ///
    /// # Errors
    ///
    /// If `text` is not one JSON object, or that object is no audit event.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Result<Self, ParseError> {
        if text.len() > MAX_EVENT_BYTES {
            return Err(ParseError(ParseFault::TooLong));
        }
        let mut event = Self::unscanned(text);
        event.scan().map_err(ParseError)?;
        if event.is_audit_event() { Ok(event) } else { Err(ParseError(ParseFault::NoEvent)) }
    }

    /// The event whose brace is the first byte of `text`, if it is whole. So one scan of a list's
    /// item finds both its fields and its end.
    #[inline]
    pub(crate) fn at_start_of(text: &'a [u8]) -> Option<Self> {
        let mut event = Self::unscanned(&text[..text.len().min(MAX_EVENT_BYTES)]);
        event.text = &text[..event.scan_object(0).ok()?];
        event.is_audit_event().then_some(event)
    }

    /// Scans the result of editing an event, which may have grown past the size limit.
    pub(crate) fn parse_edited(text: &'a [u8]) -> Self {
        let mut event = Self::unscanned(text);
        let scanned = event.scan();
        debug_assert_eq!(scanned, Ok(()), "edits keep the JSON valid");
        event
    }

    /// A webhook's item, written to `out` behind the `kind` and `apiVersion` it lacks, without a
    /// second scan. `None` if it has either.
    pub(crate) fn with_header<'o>(&self, out: &'o mut Vec<u8>) -> Option<Event<'o>> {
        const ALONE: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1"}"#;
        static HEADER: LazyLock<Event> = LazyLock::new(|| Event::parse_edited(ALONE));

        let lacks_both = self.get(EventKey::Kind).or(self.get(EventKey::ApiVersion)).is_none();
        let members = self.text.strip_prefix(b"{").filter(|_| lacks_both)?;
        out.clear();
        for part in [&ALONE[..ALONE.len() - 1], b",", members] {
            out.extend_from_slice(part);
        }
        let by = ALONE.len() - 1;
        let mut event = Event {
            text: out,
            fields: self.fields.shifted(by),
            user: self.user.shifted(by),
            object_ref: self.object_ref.shifted(by),
        };
        event.fields.copy_member(&HEADER.fields, EventKey::Kind);
        event.fields.copy_member(&HEADER.fields, EventKey::ApiVersion);
        Some(event)
    }

    #[inline]
    fn unscanned(text: &'a [u8]) -> Self {
        Self { text, fields: Spans::EMPTY, user: Spans::EMPTY, object_ref: Spans::EMPTY }
    }

    fn scan(&mut self) -> Result<(), ParseFault> {
        let end = self.scan_object(skip_space(self.text, 0))?;
        match skip_space(self.text, end) {
            at if at < self.text.len() => Err(SyntaxError { at, cause: Cause::Trailing }.into()),
            _ => Ok(()),
        }
    }

    /// Returns the offset past the closing brace.
    fn scan_object(&mut self, start: usize) -> Result<usize, ParseFault> {
        let Self { text, fields, user, object_ref } = self;
        let text = *text;
        if text.get(start) != Some(&b'{') {
            return Err(ParseFault::NoObject);
        }
        Ok(fields.scan(
            text,
            start,
            #[inline(always)]
            |field, at| match field {
                Some(EventKey::User) => scan_inner::<UserKey, _>(user, text, at),
                Some(EventKey::ObjectRef) => scan_inner::<RefKey, _>(object_ref, text, at),
                Some(field) if let Some(end) = field.usual_end(text, at) => Ok(end),
                _ => value_end(text, at, 1),
            },
        )?)
    }

    /// Webhook items have no `kind` or `apiVersion`, and a core `v1` Event is something else.
    fn is_audit_event(&self) -> bool {
        if self.has_v1_header() {
            return true;
        }
        let version = self.text(EventKey::ApiVersion);
        let has = |field| self.get(field).is_some();
        self.get(EventKey::Kind).is_none_or(|kind| kind.is("Event"))
            && version.is_none_or(|version| version.starts_with(b"audit.k8s.io/"))
            && has(EventKey::AuditId)
            && (has(EventKey::Stage) || has(EventKey::Verb))
    }

    /// The text the event was read from.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.text
    }

    /// The level the event was recorded at.
    pub fn level(&self) -> Option<Level> {
        self.get(EventKey::Level).and_then(Level::from_json)
    }

    /// The stage of the request that the event records.
    pub fn stage(&self) -> Option<Stage> {
        self.get(EventKey::Stage).and_then(Stage::from_json)
    }

    /// Whether the event says that it is an `Event` of `audit.k8s.io/v1`.
    #[inline]
    pub(crate) fn has_v1_header(&self) -> bool {
        self.get(EventKey::Kind).is_some_and(|kind| kind.is("Event"))
            && self.get(EventKey::ApiVersion).is_some_and(|version| version.is(API_VERSION))
    }

    /// The whole event as a value.
    pub(crate) fn root(&self) -> Value<'a> {
        Value::scanned(self.text.trim_ascii())
    }

    #[inline]
    pub(crate) fn get(&self, field: EventKey) -> Option<Value<'a>> {
        self.fields.value(self.text, field)
    }

    /// A string field, unescaped.
    #[inline]
    pub(crate) fn text(&self, field: EventKey) -> Option<Cow<'a, [u8]>> {
        self.get(field)?.as_bytes()
    }

    /// A field of `user`.
    #[inline]
    pub(crate) fn user(&self, field: UserKey) -> Option<Value<'a>> {
        self.user.value(self.text, field)
    }

    /// A field of `objectRef`.
    #[inline]
    pub(crate) fn object_ref(&self, field: RefKey) -> Option<Value<'a>> {
        self.object_ref.value(self.text, field)
    }

    #[inline]
    pub(crate) fn is_resource_request(&self) -> bool {
        self.get(EventKey::ObjectRef).is_some_and(|value| value.kind() == Kind::Object)
    }

    /// Every member with this key. Whoever removes something must not leave a repeat of it behind.
    pub(crate) fn members(&self, field: EventKey) -> impl Iterator<Item = Member<'a>> + use<'a> {
        let only = self.fields.member(self.text, field).filter(|_| !self.has_repeated_keys());
        let all = self.has_repeated_keys().then(|| self.root().members());
        let repeats = all.into_iter().flatten().filter(move |member| member.key.is(field.name()));
        only.into_iter().chain(repeats)
    }

    /// Whether the event has a top-level key that is no [`EventKey`].
    #[inline]
    pub(crate) fn has_unknown_keys(&self) -> bool {
        self.fields.has_unknown
    }

    /// The members that a shipper has added, or that a later version of Kubernetes has.
    pub(crate) fn unknown_members(&self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        let all = self.has_unknown_keys().then(|| self.root().members());
        let is_known =
            |key: Value| key.as_bytes().is_some_and(|key| EventKey::from_name(&key).is_some());
        all.into_iter().flatten().filter(move |member| !is_known(member.key))
    }

    /// Whether a [`EventKey`] occurs twice.
    #[inline]
    pub(crate) fn has_repeated_keys(&self) -> bool {
        self.fields.has_repeat
    }

    /// Whether `objectRef` is an object of [`RefKey`]s, none of them twice.
    pub(crate) fn has_regular_object_ref(&self) -> bool {
        self.is_resource_request() && !self.object_ref.has_unknown && !self.object_ref.has_repeat
    }

    /// `responseStatus.code`.
    #[inline]
    pub(crate) fn response_code(&self) -> Option<i64> {
        self.usual_response_code().map(i64::from).or_else(|| self.any_response_code())
    }

    /// The code, if it stands where the server puts it. That spares a walk over the status's message.
    #[inline]
    pub(crate) fn usual_response_code(&self) -> Option<u16> {
        let status = self.get(EventKey::ResponseStatus)?.raw();
        let [before @ .., first @ b'1'..=b'9', second @ b'0'..=b'9', third @ b'0'..=b'9', b'}'] =
            status
        else {
            return None;
        };
        let code = [first, second, third]
            .iter()
            .fold(0, |code, &digit| 10 * code + u16::from(digit - b'0'));
        (before.ends_with(br#","code":"#) || before == br#"{"code":"#).then_some(code)
    }

    fn any_response_code(&self) -> Option<i64> {
        let code = self.get(EventKey::ResponseStatus)?.get("code")?;
        // An earlier release may have stored a code as a shipper wrote it.
        code.as_i64().or_else(|| whole_code(str::from_utf8(code.raw()).ok()?).map(i64::from))
    }

    /// A timestamp field, in microseconds since 1970.
    pub(crate) fn micros(&self, field: EventKey) -> Option<i64> {
        time::parse(&self.text(field)?)
    }

    /// When the event happened: its stage time, else the time its request came in.
    pub(crate) fn time(&self) -> Option<i64> {
        self.micros(EventKey::StageTimestamp)
            .or_else(|| self.micros(EventKey::RequestReceivedTimestamp))
    }
}

/// Reads a status code that may have become a fraction, such as `404.0` or `4.04e2`.
#[cold]
pub(crate) fn whole_code(text: &str) -> Option<u16> {
    let number = text.parse::<f64>().ok()?;
    (f64::from(number as u16) == number).then_some(number as u16)
}

/// Whether a member that is no [`EventKey`] may hold a copy of a body, or of a part of one.
pub(crate) fn mentions_body(Member { key, value }: Member) -> bool {
    static BODY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)re(quest|sponse)[_-]?object").expect("it is valid"));
    // Any key that would be read as a body's, were the body itself not there, counts.
    let mut name = key.as_bytes().unwrap_or_default().into_owned();
    name.retain(|byte| !b"_-".contains(byte));
    BODY.is_match(&name) || BODY.is_match(value.raw())
}

#[inline(never)]
fn scan_inner<K: Keys + UsualShape, const N: usize>(
    spans: &mut Spans<N>,
    text: &[u8],
    at: usize,
) -> Result<usize, SyntaxError> {
    *spans = Spans::EMPTY;
    if text.get(at) != Some(&b'{') {
        return value_end(text, at, 1);
    }
    spans.scan(
        text,
        at,
        #[inline(always)]
        |key: Option<K>, at| match key {
            Some(key) if let Some(end) = key.usual_end(text, at) => Ok(end),
            _ => value_end(text, at, 2),
        },
    )
}
