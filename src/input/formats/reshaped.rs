//! Gives an event back the shape of `audit.k8s.io/v1` after an exporter has renamed its keys,
//! flattened it, or turned its values into text. What is ambiguous stays as it came.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::field_names::{prefix_of_audit_id, split_field};
use super::object::ObjectWriter;
use super::times;
use super::unflatten::KeyTree;
use crate::event::{Event, EventKey, Keys, whole_code};
use crate::json::{Edits, Kind, Member, Value, write_string};

/// A part of an event that is there, but cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnreadablePart {
    User,
    Object,
    Code,
    Time,
}

impl UnreadablePart {
    pub fn find(event: &Event) -> impl Iterator<Item = Self> + use<> {
        let present = |field| event.get(field).filter(|value| value.kind() != Kind::Null);
        let is_no_object = |field| present(field).is_some_and(|value| value.kind() != Kind::Object);
        let code = present(EventKey::ResponseStatus).and_then(|status| status.get("code"));
        let has_time =
            present(EventKey::StageTimestamp).or(present(EventKey::RequestReceivedTimestamp));
        let has_odd_code = code.is_some_and(|code| code.as_i64().is_none());
        let faults = [
            is_no_object(EventKey::User).then_some(Self::User),
            is_no_object(EventKey::ObjectRef).then_some(Self::Object),
            (is_no_object(EventKey::ResponseStatus) || has_odd_code).then_some(Self::Code),
            (has_time.is_some() && event.time().is_none()).then_some(Self::Time),
        ];
        faults.into_iter().flatten()
    }

    /// Describes the fault and its effect, to follow the words "events with".
    pub fn consequence(self) -> &'static str {
        match self {
            Self::User => {
                "a user that cannot be read, so --user and rules for users do not match them"
            }
            Self::Object => {
                "an objectRef that cannot be read, so --resource, --name and rules for resources do \
                 not match them, and redaction removes their bodies"
            }
            Self::Code => "a status code that cannot be read, so --code does not match them",
            Self::Time => {
                "a time that cannot be read, or an ambiguous date such as 01/02/2026, so --since and \
                 --until do not match them, and a dataset has them under 1970-01-01; export times \
                 as ISO 8601, in UTC"
            }
        }
    }
}

/// A quick test that all values look as the server writes them. It may give `false` for an event
/// that needs no change.
#[inline]
pub fn has_server_shape(event: &Event) -> bool {
    const SERVER_TIME: usize = r#""2026-03-01T12:00:00.000000Z""#.len();
    let raw = |field| event.get(field).map(Value::raw);
    let is_object = |field| raw(field).is_none_or(|raw| raw[0] == b'{');
    let is_time = |field| {
        raw(field).is_none_or(|raw| raw.len() == SERVER_TIME && raw[11] == b'T' && raw[27] == b'Z')
    };
    !event.has_unknown_keys()
        && is_object(EventKey::User)
        && is_object(EventKey::ObjectRef)
        && is_object(EventKey::Annotations)
        && is_object(EventKey::ResponseObject)
        && raw(EventKey::RequestObject).is_none_or(|raw| raw[0] != b'"')
        && raw(EventKey::SourceIps).is_none_or(|raw| raw[0] == b'[')
        && raw(EventKey::ResponseStatus).is_none_or(ends_in_plain_code)
        && is_time(EventKey::StageTimestamp)
        && is_time(EventKey::RequestReceivedTimestamp)
}

/// The server writes the code last, and with three digits.
#[inline]
fn ends_in_plain_code(status: &[u8]) -> bool {
    let [b'{', start @ .., b'1'..=b'9', b'0'..=b'9', b'0'..=b'9', b'}'] = status else {
        return false;
    };
    start.ends_with(br#""code":"#) || start.ends_with(br#""code": "#)
}

/// An event's own fields, without the exporter's.
pub struct Restored {
    pub json: Vec<u8>,
    /// Whether any field was reshaped.
    pub has_changed: bool,
    /// Whether the fields' keys had a common prefix, as `audit.verb` and `audit.auditID` do.
    pub had_prefix: bool,
}

/// What an object has for one field.
#[derive(Default)]
struct FieldSource<'a> {
    whole: Option<Value<'a>>,
    /// `whole` stands under the server's own key.
    is_exact: bool,
    /// What a column's name says of its zone, if that is not UTC.
    zone: Option<String>,
    parts: KeyTree<'a>,
}

/// Puts an event together from the members of `object`. `None` if no key names an audit ID.
pub fn restore(object: Value) -> Option<Restored> {
    let members: Vec<_> =
        object.members().filter_map(|it| Some((it.key.as_bytes()?, it.value))).collect();
    let prefixes = members.iter().filter_map(|(key, _)| prefix_of_audit_id(key));
    let prefix = prefixes.min_by_key(|prefix| prefix.len())?;

    let mut fields: Vec<FieldSource> =
        EventKey::ALL.iter().map(|_| FieldSource::default()).collect();
    for (key, value) in &members {
        let Some((field, rest)) = key.strip_prefix(prefix).and_then(split_field) else { continue };
        let (found, is_exact) = (&mut fields[field.index()], **key == *field.name().as_bytes());
        match rest {
            [b'.' | b'_', _, ..] if is_structured(field) => {
                found.parts.insert(field.name().as_bytes(), rest, *value);
            }
            [b'.' | b'_', ..] => {}
            _ if found.is_exact && !is_exact => {}
            _ => {
                (found.whole, found.is_exact) = (Some(*value), is_exact);
                let note = String::from_utf8_lossy(rest);
                found.zone = (note.contains('[') && !note.contains("UTC")).then(|| note.into());
            }
        }
    }

    let mut values: Vec<_> =
        EventKey::ALL.iter().zip(&fields).map(|(&field, found)| value_of(field, found)).collect();
    let is_patch = fields[EventKey::Verb.index()].whole.is_some_and(|verb| verb.is("patch"));
    let request = EventKey::RequestObject.index();
    let is_changed =
        |index: usize| values[index].as_ref().is_some_and(|(_, has_changed)| *has_changed);
    // The server logs a patch as it came, so that alone may really be a string.
    let is_own_string = is_patch && fields[request].is_exact;
    let has_changed =
        (0..values.len()).any(|index| is_changed(index) && !(index == request && is_own_string));
    if !has_changed && is_own_string {
        values[request] = fields[request].whole.map(|patch| (patch.raw().into(), false));
    }

    let mut event = ObjectWriter::default();
    for (field, value) in EventKey::ALL.iter().zip(&values) {
        value.iter().for_each(|(json, _)| event.json(field.name(), json));
    }
    Some(Restored { json: event.finish(), has_changed, had_prefix: !prefix.is_empty() })
}

fn is_structured(field: EventKey) -> bool {
    use EventKey::*;
    matches!(
        field,
        User | ImpersonatedUser
            | AuthenticationMetadata
            | SourceIps
            | ObjectRef
            | ResponseStatus
            | RequestObject
            | ResponseObject
            | Annotations
    )
}

/// The field's JSON, and whether that differs from what the object has under the server's key.
fn value_of<'a>(field: EventKey, found: &FieldSource<'a>) -> Option<(Cow<'a, [u8]>, bool)> {
    let is_absent = |value: &Value| match value.raw() {
        b"null" => true,
        b"\"\"" => is_structured(field) || field == EventKey::UserAgent,
        b"\"None\"" | b"\"null\"" => is_structured(field),
        _ => false,
    };
    let whole = found.whole.filter(|value| !is_absent(value));
    let mut json: Cow<[u8]> = match whole {
        Some(value) if is_structured(field) => parsed_if_text(value),
        Some(value) => only_item(value).raw().into(),
        None if found.parts.is_empty() => return None,
        None => {
            let mut json = Vec::new();
            found.parts.write(field.name().as_bytes(), &mut json);
            json.into()
        }
    };
    let mut edits = Edits::default();
    repair(field, Value::scanned(&json), found, &mut edits);
    if !edits.is_empty() {
        let mut repaired = Vec::new();
        edits.apply(&json, &mut repaired);
        json = repaired.into();
    }
    let is_same = found.is_exact && whole.is_some_and(|whole| *whole.raw() == *json);
    Some((json, !is_same))
}

fn parsed_if_text(value: Value<'_>) -> Cow<'_, [u8]> {
    let text = value.as_bytes().unwrap_or_default();
    let inner =
        Value::parse(&text).ok().filter(|it| matches!(it.kind(), Kind::Object | Kind::Array));
    inner.map_or(value.raw().into(), |inner| inner.raw().to_vec().into())
}

/// Unwraps a list of one string or number. Search indexes give every value in a list.
fn only_item(value: Value<'_>) -> Value<'_> {
    let mut items = value.items();
    match (items.next(), items.next()) {
        (Some(item), None) if matches!(item.kind(), Kind::String | Kind::Number) => item,
        _ => value,
    }
}

fn repair(field: EventKey, value: Value, found: &FieldSource, edits: &mut Edits) {
    match field {
        EventKey::RequestReceivedTimestamp | EventKey::StageTimestamp => {
            repair_time(value, found, edits)
        }
        EventKey::SourceIps => repair_list(value, edits),
        EventKey::Annotations => {
            value.members().for_each(|member| repair_domain(member.key, edits))
        }
        EventKey::User
        | EventKey::ImpersonatedUser
        | EventKey::ObjectRef
        | EventKey::ResponseStatus => {
            value.members().for_each(|member| repair_member(member, edits));
        }
        _ => {}
    }
}

fn repair_member(Member { key, value }: Member, edits: &mut Edits) {
    let scalar = only_item(value);
    if key.is("groups") {
        repair_list(value, edits);
    } else if key.is("extra") {
        for entry in value.members() {
            repair_domain(entry.key, edits);
            repair_list(entry.value, edits);
        }
    } else if key.is("code") {
        let text = scalar.as_str().unwrap_or_else(|| String::from_utf8_lossy(scalar.raw()));
        let code = whole_code(&text).map(|code| code.to_string());
        code.iter()
            .filter(|code| code.as_bytes() != value.raw())
            .for_each(|code| edits.replace(value, code.as_bytes()));
    } else if scalar != value {
        edits.replace(value, scalar.raw());
    }
}

/// Restores a list that has become JSON text, or has been replaced by its only item.
fn repair_list(value: Value, edits: &mut Edits) {
    if value.kind() == Kind::String {
        match &*parsed_if_text(value) {
            list @ [b'[', ..] => edits.replace(value, list),
            _ => edits.replace(value, &[b"[", value.raw(), b"]"].concat()),
        }
    }
}

/// Elastic writes `authorization_k8s_io/decision`. No domain name has an underscore.
fn repair_domain(key: Value, edits: &mut Edits) {
    let Some(text) = key.as_bytes().filter(|text| has_mangled_domain(text)) else { return };
    let mut text = text.into_owned();
    let domain = text.iter_mut().take_while(|byte| **byte != b'/');
    domain.filter(|byte| **byte == b'_').for_each(|byte| *byte = b'.');
    let mut quoted = Vec::new();
    write_string(&mut quoted, &text);
    edits.replace(key, &quoted);
}

fn has_mangled_domain(key: &[u8]) -> bool {
    let domain = &key[..memchr::memchr(b'/', key).unwrap_or(0)];
    domain.ends_with(b"_k8s_io") || domain.ends_with(b"_kubernetes_io")
}

/// Whether the annotations need [`restore`], which [`has_server_shape`] does not take the time to
/// see.
pub fn has_mangled_annotations(event: &Event) -> bool {
    static MANGLED: LazyLock<Finder> = LazyLock::new(|| Finder::new("_k8s_io/"));
    event.get(EventKey::Annotations).is_some_and(|all| MANGLED.find(all.raw()).is_some())
}

fn repair_time(value: Value, found: &FieldSource, edits: &mut Edits) {
    let text = value.as_str().unwrap_or_else(|| String::from_utf8_lossy(value.raw()));
    let mut json = Vec::new();
    match (&found.zone, times::parse(&text)) {
        _ if found.is_exact && times::is_standard(text.as_bytes()) => return,
        // With the zone's name behind it, nobody takes it for UTC.
        (Some(zone), _) => write_string(&mut json, format!("{text}{zone}").as_bytes()),
        (None, Some(micros)) => json = times::to_json(micros),
        (None, None) => return,
    }
    edits.replace(value, &json);
}
