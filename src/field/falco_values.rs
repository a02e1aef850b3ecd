//! Works out the values of those of Falco's fields that are more than a pointer.

use std::borrow::Cow;

use super::item::FieldValue;
use crate::event::{self, Event, time};
use crate::json::{Value, skip_space, string_end, write_compact};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListSelection {
    /// What lies under these keys, from each element that has it.
    Member(&'static [&'static str]),
    /// The elements of the list that lies there.
    Flattened(&'static [&'static str]),
    /// The field is missing if any element lacks this key.
    Required(&'static str),
    Repositories,
    Joined(&'static str),
    EffectiveId(&'static str),
    HostPorts,
    VolumeTypes,
    SubjectNames(&'static str),
    AccountNames,
    Whole,
    HasHostPath,
    FirstRepository,
    AnyPrivileged,
    True,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FromList {
    pub take: ListSelection,
    /// An index into the list, or the path that `HasHostPath` asks for.
    pub argument: Option<String>,
    pub is_list: bool,
}

/// The event's time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Clock {
    /// The format is for `strftime`.
    pub format: &'static str,
    /// Falco's own `rawtime` is a number, and that of its `json` plugin is text.
    pub is_number: bool,
}

fn under<'a>(value: Value<'a>, keys: &[&str]) -> Option<Value<'a>> {
    keys.iter().try_fold(value, |value, key| value.get(key))
}

fn text(value: Value<'_>) -> Cow<'_, [u8]> {
    FieldValue::Json(value).text()
}

/// Falco cuts at the first colon, even if that is a registry's port, and users' lists rely on it.
fn repository(container: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let image = text(container.get("image")?);
    Some(image.split(|byte| b":@".contains(byte)).next()?.to_vec().into())
}

impl FromList {
    pub fn values<'a>(&self, list: Value<'a>, event: &Event<'a>) -> Vec<Cow<'a, [u8]>> {
        let argument = self.argument.as_deref();
        let index = argument.filter(|_| self.is_list).and_then(|index| index.parse().ok());
        let mut elements =
            list.items().skip(index.unwrap_or(0)).take(index.map_or(usize::MAX, |_| 1));
        let truth = |holds: bool| vec![Cow::Borrowed(if holds { &b"true"[..] } else { b"false" })];
        let of_kind =
            |kind| move |subject: &Value| subject.get("kind").is_some_and(|it| it.is(kind));
        match self.take {
            ListSelection::Member(keys) => {
                elements.filter_map(|each| under(each, keys)).map(text).collect()
            }
            ListSelection::Flattened(keys) => {
                let lists = elements.filter_map(|each| under(each, keys));
                lists.flat_map(Value::items).map(text).collect()
            }
            ListSelection::Required(key) => {
                Option::from_iter(elements.map(|each| each.get(key).map(text))).unwrap_or_default()
            }
            ListSelection::Repositories => {
                Option::from_iter(elements.map(repository)).unwrap_or_default()
            }
            ListSelection::Joined(key) => {
                let joined = |words: Value| Vec::from_iter(words.items().map(text)).join(&b' ');
                elements
                    .filter_map(|each| each.get(key))
                    .map(|words| joined(words).into())
                    .collect()
            }
            ListSelection::EffectiveId(key) => {
                let pod = event.get(event::EventKey::RequestObject);
                let of_pod = pod.and_then(|pod| under(pod, &["spec", "securityContext", key]));
                let ids = elements.map(|each| under(each, &["securityContext", key]).or(of_pod));
                ids.map(|id| id.map_or(b"0".into(), text)).collect()
            }
            ListSelection::HostPorts => {
                let ports = elements.filter_map(|each| each.get("ports")).flat_map(Value::items);
                let number = |port: Value<'a>| port.get("hostPort").or(port.get("containerPort"));
                ports.filter_map(number).map(text).collect()
            }
            ListSelection::VolumeTypes => {
                let keys = elements.flat_map(Value::members).map(|member| member.key);
                keys.filter(|key| !key.is("name")).map(text).collect()
            }
            ListSelection::SubjectNames(kind) => elements
                .filter(of_kind(kind))
                .filter_map(|each| each.get("name"))
                .map(text)
                .collect(),
            ListSelection::AccountNames => {
                let name = |each: Value| {
                    let parts = ["namespace", "name"].map(|key| each.get(key).map(text));
                    parts.map(Option::unwrap_or_default).join(&b':').into()
                };
                elements.filter(of_kind("ServiceAccount")).map(name).collect()
            }
            ListSelection::Whole => vec![text(list)],
            ListSelection::HasHostPath => {
                let wanted = argument.unwrap_or_default().as_bytes();
                let mut paths = elements.filter_map(|each| under(each, &["hostPath", "path"]));
                truth(paths.any(|path| match wanted.strip_suffix(b"*") {
                    Some(prefix) => text(path).starts_with(prefix),
                    None => *text(path) == *wanted,
                }))
            }
            ListSelection::FirstRepository => Vec::from_iter(elements.next().and_then(repository)),
            ListSelection::AnyPrivileged => truth(elements.any(|each| {
                under(each, &["securityContext", "privileged"])
                    .is_some_and(|it| it.raw() == b"true")
            })),
            ListSelection::True => truth(true),
        }
    }
}

impl Clock {
    pub fn read(self, event: &Event) -> Option<String> {
        let micros = event.time()?;
        // Falco's stock rules ask for this one on every event.
        if self.format == "%s%N" {
            return Some((i128::from(micros) * 1000).to_string());
        }
        Some(time::timestamp(micros).strftime(self.format).to_string())
    }
}

/// The first value of `key`. As in Falco, it is missing if any part of the query is malformed.
pub fn query_parameter(event: &Event, key: &str) -> Option<Vec<u8>> {
    let query = event.query();
    let first = query.values(key).next();
    first.filter(|_| query.is_well_formed())
}

/// Levels below this one are not indented further, or deep nesting would take quadratic room.
const MAX_INDENT: usize = 32;

/// `value` with an indentation of two.
pub fn indented(value: Value) -> Vec<u8> {
    let (mut json, mut out) = (Vec::new(), Vec::new());
    write_compact(&mut json, value.raw());
    let new_line = |out: &mut Vec<u8>, depth: usize| {
        out.push(b'\n');
        out.resize(out.len() + 2 * depth.min(MAX_INDENT), b' ');
    };
    let (mut at, mut depth) = (skip_space(&json, 0), 0);
    while let Some(&byte) = json.get(at) {
        let is_empty = matches!(json.get(at..at + 2), Some(b"{}" | b"[]"));
        let end = match byte {
            b'"' => string_end(&json, at).unwrap_or(json.len()),
            _ => at + 1 + usize::from(is_empty),
        };
        if matches!(byte, b'}' | b']') {
            depth -= 1;
            new_line(&mut out, depth);
        }
        out.extend_from_slice(&json[at..end]);
        match byte {
            b'{' | b'[' if !is_empty => {
                depth += 1;
                new_line(&mut out, depth);
            }
            b',' => new_line(&mut out, depth),
            b':' => out.push(b' '),
            _ => {}
        }
        at = end;
    }
    out
}
