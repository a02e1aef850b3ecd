//! A body as a tree that can be compared and changed, with its credentials marked.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use super::body::LoggedBody;
use crate::json::{Kind, Value, repair, write_compact, write_string};

/// A value that is nested deeper becomes one leaf. That bounds the stack, and how often a byte is
/// scanned.
const MAX_DEPTH: usize = 48;

const HIDDEN: &str = r#""[REDACTED]""#;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum BodyNode {
    /// An object's keys are sorted, as kubectl prints them.
    Object(BTreeMap<String, BodyNode>),
    List(Vec<BodyNode>),
    Leaf(BodyLeaf),
}

#[derive(Debug, Clone, Eq)]
pub struct BodyLeaf {
    /// The value as canonical JSON, so that equal values have equal text.
    logged: String,
    /// What is printed instead, if the value is or holds a credential.
    redacted: Option<String>,
}

impl PartialEq for BodyLeaf {
    fn eq(&self, other: &Self) -> bool {
        self.logged == other.logged
    }
}

impl Hash for BodyLeaf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.logged.hash(state);
    }
}

impl BodyNode {
    pub fn of(body: &LoggedBody) -> Self {
        Self::build(body.logged(), Some(body.shown()), 0)
    }

    pub fn number(number: i64) -> Self {
        Self::Leaf(BodyLeaf { logged: number.to_string(), redacted: None })
    }

    pub fn string(text: &str) -> Self {
        Self::Leaf(BodyLeaf { logged: quoted(text), redacted: None })
    }

    /// Redaction changes no key and no order, so `shown` has the shape of `logged` down to where it
    /// has replaced a value. All below that is hidden.
    fn build(logged: Value, shown: Option<Value>, depth: usize) -> Self {
        let is_hidden_whole = depth > 0 && shown.is_some_and(|it| it.kind() != logged.kind());
        let shown_inside = shown.filter(|shown| shown.kind() == logged.kind());
        match logged.kind() {
            Kind::Object if depth < MAX_DEPTH && !is_hidden_whole => {
                let mut shown = shown_inside.into_iter().flat_map(Value::members);
                let members = logged.members().map(|member| {
                    let shown = shown.next().filter(|shown| shown.key == member.key);
                    let key = member.key.as_str().unwrap_or_default().into_owned();
                    (key, Self::build(member.value, shown.map(|it| it.value), depth + 1))
                });
                Self::Object(members.collect())
            }
            Kind::Array if depth < MAX_DEPTH && !is_hidden_whole => {
                let mut shown = shown_inside.into_iter().flat_map(Value::items);
                let items = logged.items().map(|item| Self::build(item, shown.next(), depth + 1));
                Self::List(items.collect())
            }
            Kind::Null => Self::Leaf(BodyLeaf { logged: "null".to_owned(), redacted: None }),
            _ => Self::Leaf(BodyLeaf {
                logged: canonical(logged),
                redacted: match shown {
                    Some(shown) if shown == logged => None,
                    Some(shown) if shown.kind() != Kind::Null => Some(canonical(shown)),
                    _ => Some(HIDDEN.to_owned()),
                },
            }),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Object(members) => members.get(key),
            _ => None,
        }
    }

    /// Sets the member at the path `keys`, or removes it if `value` is `None`. Does nothing if an
    /// object on the way is missing.
    pub fn set(&mut self, keys: &[&str], value: Option<Self>) {
        let Self::Object(members) = self else { return };
        match (keys, value) {
            ([], _) => {}
            ([key], Some(value)) => drop(members.insert((*key).to_owned(), value)),
            ([key], None) => drop(members.remove(*key)),
            ([key, rest @ ..], value) => {
                if let Some(inner) = members.get_mut(*key) {
                    inner.set(rest, value);
                }
            }
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Leaf(leaf) if leaf.logged == "null")
    }

    pub fn as_i64(&self) -> Option<i64> {
        let Self::Leaf(leaf) = self else { return None };
        leaf.logged.parse().ok()
    }

    /// A string's text, unless it is hidden.
    pub fn as_str(&self) -> Option<String> {
        let Self::Leaf(BodyLeaf { logged, redacted: None }) = self else { return None };
        Some(Value::scanned(logged.as_bytes()).as_str()?.into_owned())
    }

    pub fn has_hidden_values(&self) -> bool {
        match self {
            Self::Object(members) => members.values().any(Self::has_hidden_values),
            Self::List(items) => items.iter().any(Self::has_hidden_values),
            Self::Leaf(leaf) => leaf.redacted.is_some(),
        }
    }

    /// Writes the node as JSON, with credentials hidden.
    pub fn shown(&self) -> String {
        match self {
            Self::Object(members) => {
                let member = |(key, value): (&String, &Self)| quoted(key) + ":" + &value.shown();
                format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(","))
            }
            Self::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(Self::shown)).join(","))
            }
            Self::Leaf(leaf) => leaf.redacted.as_ref().unwrap_or(&leaf.logged).clone(),
        }
    }
}

fn quoted(text: &str) -> String {
    let mut out = Vec::with_capacity(text.len() + 2);
    write_string(&mut out, text.as_bytes());
    String::from_utf8_lossy(&out).into_owned()
}

/// Writes `value` in one fixed spelling, as servers, clients and exporters escape strings
/// differently.
fn canonical(value: Value) -> String {
    if let Some(text) = value.as_str() {
        return quoted(&text);
    }
    let mut compact = Vec::new();
    write_compact(&mut compact, value.raw());
    repair(&compact)
}
