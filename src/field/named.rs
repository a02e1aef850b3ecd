//! The fields that `--columns` and `count --by` name, and their text in an event.

use std::borrow::Cow;
use std::io::Write;

use super::credentials_used;
use crate::event::path::DottedPath;
use crate::event::{Event, Field, Keys, RefField, Stage, UserField, time};
use crate::json::{Value, write_compact};
use crate::policy::closest;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedField {
    name: String,
    content: Content,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Content {
    Time,
    User,
    Impersonated,
    Groups,
    Resource,
    Namespace,
    Name,
    Object,
    Code,
    Duration,
    Ip,
    Credential,
    Cluster,
    Whole(Field),
    /// The start of the period in which the request came in: so many bytes of that time, and an end.
    Period(usize, &'static str),
    Path(DottedPath),
}

const FIELDS: [(&str, Content); 18] = [
    ("time", Content::Time),
    ("user", Content::User),
    ("impersonated", Content::Impersonated),
    ("groups", Content::Groups),
    ("verb", Content::Whole(Field::Verb)),
    ("resource", Content::Resource),
    ("namespace", Content::Namespace),
    ("name", Content::Name),
    ("object", Content::Object),
    ("code", Content::Code),
    ("duration", Content::Duration),
    ("stage", Content::Whole(Field::Stage)),
    ("ip", Content::Ip),
    ("agent", Content::Whole(Field::UserAgent)),
    ("uri", Content::Whole(Field::RequestUri)),
    ("audit-id", Content::Whole(Field::AuditId)),
    ("credential", Content::Credential),
    ("cluster", Content::Cluster),
];

const PERIODS: [(&str, Content); 3] = [
    ("minute", Content::Period("2026-03-01T12:00".len(), "Z")),
    ("hour", Content::Period("2026-03-01T12".len(), ":00Z")),
    ("day", Content::Period("2026-03-01".len(), "")),
];

impl NamedField {
    /// A field of `--columns`.
    pub fn column(name: &str) -> Result<Self, String> {
        Self::parse(name, &FIELDS)
    }

    /// A field of `count --by`.
    pub fn group_key(name: &str) -> Result<Self, String> {
        Self::parse(name, &[&FIELDS[..], &PERIODS].concat())
    }

    fn parse(name: &str, known: &[(&'static str, Content)]) -> Result<Self, String> {
        // Any word would be a path, and a misspelt field would then be an empty column.
        let is_path = name.contains(['.', '[']) || Field::from_name(name.as_bytes()).is_some();
        let content = match known.iter().find(|(known, _)| *known == name) {
            Some((_, content)) => content.clone(),
            None if is_path => Content::Path(DottedPath::parse(name)?),
            None => {
                let names = Vec::from_iter(known.iter().map(|(name, _)| *name));
                let guess = closest(name, &names).map(|name| format!("did you mean {name}? "));
                return Err(format!(
                    "no such field; {}choose from {}, or give a path such as objectRef.apiVersion",
                    guess.unwrap_or_default(),
                    names.join(", ")
                ));
            }
        };
        Ok(Self { name: name.to_owned(), content })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_period(&self) -> bool {
        matches!(self.content, Content::Period(..))
    }

    /// Is empty where the event has no such value.
    pub fn text(&self, event: &Event, cluster: Option<&str>) -> String {
        let mut bytes = Vec::new();
        self.write(&mut bytes, event, cluster);
        into_text(bytes)
    }

    /// Appends the bytes of [`Self::text`], which need not be UTF-8 yet.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, event: &Event, cluster: Option<&str>) {
        match &self.content {
            Content::Time => event.time().into_iter().for_each(|micros| time::write(out, micros)),
            Content::User => write_values(out, event.user(UserField::Username)),
            Content::Impersonated => {
                let other = event.get(Field::ImpersonatedUser);
                write_values(out, other.and_then(|other| other.get("username")));
            }
            Content::Groups => {
                write_values(out, event.user(UserField::Groups).into_iter().flat_map(Value::items));
            }
            Content::Resource => write_resource(out, event),
            Content::Namespace if !event.is_resource_request() => {}
            Content::Namespace => out.extend_from_slice(&event.target().namespace),
            Content::Name => write_values(out, event.object_ref(RefField::Name)),
            Content::Object => write_object(out, event),
            Content::Code => write_displayed(out, event.response_code()),
            Content::Duration => write_displayed(out, duration_micros(event).map(as_seconds)),
            // Only the last address is the peer's own. A client can send the others as headers.
            Content::Ip => {
                write_values(out, event.get(Field::SourceIps).and_then(|all| all.items().last()));
            }
            Content::Credential => write_values(out, credentials_used(event)),
            Content::Cluster => out.extend_from_slice(cluster.unwrap_or_default().as_bytes()),
            Content::Whole(field) => write_values(out, event.get(*field)),
            Content::Period(length, end) => {
                let received = event.micros(Field::RequestReceivedTimestamp);
                if let Some(micros) = received.or_else(|| event.time()) {
                    let start = out.len();
                    time::write(out, micros);
                    out.truncate(start + length);
                    out.extend_from_slice(end.as_bytes());
                }
            }
            Content::Path(path) => write_values(out, path.values(event)),
        }
    }
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned())
}

/// Writes a string as its text, null as nothing and all else as JSON, with commas between them.
#[inline]
fn write_values<'a>(out: &mut Vec<u8>, values: impl IntoIterator<Item = Value<'a>>) {
    for (index, value) in values.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        match value.as_bytes() {
            Some(text) => out.extend_from_slice(&text),
            None if value.raw() == b"null" => {}
            None => write_compact(out, value.raw()),
        }
    }
}

fn write_displayed(out: &mut Vec<u8>, value: Option<impl std::fmt::Display>) {
    if let Some(value) = value {
        write!(out, "{value}").expect("writing to memory cannot fail");
    }
}

fn as_seconds(micros: i64) -> String {
    let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000)
}

/// How long the request had taken by this event. At its first stage it has taken no time yet.
pub fn duration_micros(event: &Event) -> Option<i64> {
    if event.stage() == Some(Stage::RequestReceived) {
        return None;
    }
    Some(event.micros(Field::StageTimestamp)? - event.micros(Field::RequestReceivedTimestamp)?)
}

#[inline]
fn object_ref<'a>(event: &Event<'a>, field: RefField) -> Cow<'a, [u8]> {
    event.object_ref(field).and_then(Value::as_bytes).unwrap_or_default()
}

/// As `--resource` takes it: `pods/exec` or `deployments.apps`.
#[inline]
fn write_resource(out: &mut Vec<u8>, event: &Event) {
    out.extend_from_slice(&object_ref(event, RefField::Resource));
    for (separator, field) in [(b'.', RefField::ApiGroup), (b'/', RefField::Subresource)] {
        let part = object_ref(event, field);
        if !part.is_empty() {
            out.push(separator);
            out.extend_from_slice(&part);
        }
    }
}

fn write_object(out: &mut Vec<u8>, event: &Event) {
    if !event.is_resource_request() {
        return out.extend_from_slice(&event.path());
    }
    write_resource(out, event);
    let (namespace, name) = (event.target().namespace, object_ref(event, RefField::Name));
    if !(namespace.is_empty() && name.is_empty()) {
        out.push(b' ');
    }
    if !namespace.is_empty() {
        out.extend_from_slice(&namespace);
        out.push(b'/');
    }
    out.extend_from_slice(&name);
}

/// `pods/exec shop/web`, `deployments.apps shop/`, or the path of a non-resource request.
pub fn object(event: &Event) -> String {
    let mut bytes = Vec::new();
    write_object(&mut bytes, event);
    into_text(bytes)
}
