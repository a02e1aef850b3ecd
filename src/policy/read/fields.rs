//! Takes typed values out of the tree as Go's JSON decoder does, and notes every fault on the way.
//!
//! Each method writes into what is already there, because Go does: `null` leaves a string as it
//! is, and a key that a JSON file repeats is decoded on top of its earlier value.

use std::collections::{HashMap, HashSet};

use super::tree::{Data, Node, duplicate_key};
use crate::diagnostic::{Code, Diagnostic, closest};
use crate::policy::Text;

pub struct Reader<'a> {
    pub diagnostics: &'a mut Vec<Diagnostic>,
    /// Lines with a value of the wrong type. It is left empty, which must not be reported again.
    pub mistyped: HashSet<usize>,
}

/// A kind of map, for the messages about keys that it does not have.
pub struct Shape {
    pub name: &'static str,
    pub keys: &'static [&'static str],
    /// Keys that people expect here, and what to do instead.
    pub advice: &'static [(&'static [&'static str], &'static str)],
}

impl<'a> Reader<'a> {
    pub fn new(diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        Self { diagnostics, mistyped: HashSet::new() }
    }

    pub fn invalid(&mut self, line: usize, cause: impl Into<String>, fix: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(Code::Invalid, line, cause, fix));
    }

    pub fn wrong_type(&mut self, node: &Node, name: &str, expected: &str, fix: &str) {
        let found = match &node.data {
            Data::Null => return,
            Data::Bool(_, text) => format!("the boolean {text}"),
            Data::Number(text) => format!("the number {text}"),
            Data::String { text, .. } => format!("the string \"{text:.60}\""),
            Data::List(_) => "a list".into(),
            Data::Map(_) => "a map".into(),
        };
        self.mistyped.insert(node.line);
        let cause = format!("{name} must be {expected}, not {found}");
        self.diagnostics.push(Diagnostic::error(Code::WrongType, node.line, cause, fix));
    }

    /// The entries of a map whose keys `shape` has.
    pub fn entries<'n>(&mut self, node: &'n Node, shape: &Shape) -> Vec<(&'n str, &'n Node)> {
        if !matches!(node.data, Data::Map(_)) {
            let fix = format!("give it keys such as {}", shape.keys[..2].join(": and ") + ":");
            self.wrong_type(node, shape.name, "a map", &fix);
        }
        let mut lines = HashMap::new();
        let mut known = Vec::new();
        for (key, value) in node.entries() {
            if let Some(earlier) = lines.insert(&key.value, key.line) {
                self.diagnostics.push(duplicate_key(key, earlier));
            }
            if shape.keys.contains(&key.value.as_str()) {
                known.push((key.value.as_str(), value));
            } else {
                self.diagnostics.push(unknown_key(key, shape));
            }
        }
        known
    }

    pub fn text(&mut self, node: &Node, name: &str, into: &mut Text) {
        into.line = node.line;
        match &node.data {
            Data::String { text, .. } => into.value.clone_from(text),
            Data::List(_) => self.wrong_type(node, name, "a string", "give one value, without []"),
            _ => self.wrong_type(node, name, "a string", "put it in quotes"),
        }
    }

    pub fn flag(&mut self, node: &Node, name: &str) -> Option<bool> {
        if let Data::Bool(value, _) = node.data {
            return Some(value);
        }
        self.wrong_type(node, name, "a boolean", "write true or false, without quotes");
        None
    }

    pub fn list<T: Default>(
        &mut self,
        node: &Node,
        name: &str,
        into: &mut Vec<T>,
        mut read_item: impl FnMut(&mut Self, &Node, &mut T),
    ) {
        let Data::List(items) = &node.data else {
            into.clear();
            return self.wrong_type(node, name, "a list", "put it in [] or start it with \"- \"");
        };
        into.resize_with(items.len(), T::default);
        items.iter().zip(into).for_each(|(item, into)| read_item(self, item, into));
    }

    pub fn texts(&mut self, node: &Node, name: &str, into: &mut Vec<Text>) {
        let item_name = format!("an entry of {name}");
        self.list(node, name, into, |reader, item, into| reader.text(item, &item_name, into));
    }
}

fn unknown_key(key: &Text, shape: &Shape) -> Diagnostic {
    let advice = shape.advice.iter().find(|(keys, _)| keys.contains(&key.value.as_str()));
    let fix = match (advice, closest(&key.value, shape.keys)) {
        (Some((_, advice)), _) => (*advice).to_owned(),
        (None, Some(likely)) => format!("did you mean {likely:?}?"),
        (None, None) => format!("the keys of {} are {}", shape.name, shape.keys.join(", ")),
    };
    let cause = format!("unknown key {:?} is ignored", key.value);
    Diagnostic::warning(Code::UnknownKey, key.line, cause, fix)
}
