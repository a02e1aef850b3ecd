//! Takes typed values out of the tree as Go's JSON decoder does, and notes every fault on the way.
//!
//! Each method writes into what is already there, because Go does: `null` leaves a string as it
//! is, and a key that a JSON file repeats is decoded on top of its earlier value.

use std::collections::{HashMap, HashSet};

use super::tree::{YamlData, YamlNode, duplicate_key};
use crate::diagnostic::{Diagnostic, DiagnosticCode, closest};
use crate::policy::LocatedText;

pub struct PolicyReader<'a> {
    pub diagnostics: &'a mut Vec<Diagnostic>,
    /// The lines with a value of the wrong type. Such a value is left empty, and must not also be
    /// reported as missing.
    pub mistyped: HashSet<usize>,
}

/// A kind of map, for the messages about keys that it does not have.
pub struct MapShape {
    pub name: &'static str,
    pub keys: &'static [&'static str],
    /// Keys that people expect here, and what to do instead.
    pub advice: &'static [(&'static [&'static str], &'static str)],
}

impl<'a> PolicyReader<'a> {
    pub fn new(diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        Self { diagnostics, mistyped: HashSet::new() }
    }

    pub fn invalid(&mut self, line: usize, cause: impl Into<String>, fix: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(DiagnosticCode::Invalid, line, cause, fix));
    }

    pub fn wrong_type(&mut self, node: &YamlNode, name: &str, expected: &str, fix: &str) {
        let found = match &node.data {
            YamlData::Null => return,
            YamlData::Bool(_, text) => format!("the boolean {text}"),
            YamlData::Number(text) => format!("the number {text}"),
            YamlData::String { text, .. } => format!("the string \"{text:.60}\""),
            YamlData::List(_) => "a list".into(),
            YamlData::Map(_) => "a map".into(),
        };
        self.mistyped.insert(node.line);
        let cause = format!("{name} must be {expected}, not {found}");
        self.diagnostics.push(Diagnostic::error(DiagnosticCode::WrongType, node.line, cause, fix));
    }

    /// The entries of a map whose keys `shape` has.
    pub fn entries<'n>(
        &mut self,
        node: &'n YamlNode,
        shape: &MapShape,
    ) -> Vec<(&'n str, &'n YamlNode)> {
        if !matches!(node.data, YamlData::Map(_)) {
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

    pub fn text(&mut self, node: &YamlNode, name: &str, into: &mut LocatedText) {
        into.line = node.line;
        match &node.data {
            YamlData::String { text, .. } => into.value.clone_from(text),
            YamlData::List(_) => {
                self.wrong_type(node, name, "a string", "give one value, without []")
            }
            _ => self.wrong_type(node, name, "a string", "put it in quotes"),
        }
    }

    pub fn flag(&mut self, node: &YamlNode, name: &str) -> Option<bool> {
        if let YamlData::Bool(value, _) = node.data {
            return Some(value);
        }
        self.wrong_type(node, name, "a boolean", "write true or false, without quotes");
        None
    }

    pub fn list<T: Default>(
        &mut self,
        node: &YamlNode,
        name: &str,
        into: &mut Vec<T>,
        mut read_item: impl FnMut(&mut Self, &YamlNode, &mut T),
    ) {
        let YamlData::List(items) = &node.data else {
            into.clear();
            return self.wrong_type(node, name, "a list", "put it in [] or start it with \"- \"");
        };
        into.resize_with(items.len(), T::default);
        items.iter().zip(into).for_each(|(item, into)| read_item(self, item, into));
    }

    pub fn texts(&mut self, node: &YamlNode, name: &str, into: &mut Vec<LocatedText>) {
        let item_name = format!("an entry of {name}");
        self.list(node, name, into, |reader, item, into| reader.text(item, &item_name, into));
    }
}

fn unknown_key(key: &LocatedText, shape: &MapShape) -> Diagnostic {
    let advice = shape.advice.iter().find(|(keys, _)| keys.contains(&key.value.as_str()));
    let fix = match (advice, closest(&key.value, shape.keys)) {
        (Some((_, advice)), _) => (*advice).to_owned(),
        (None, Some(likely)) => format!("did you mean {likely:?}?"),
        (None, None) => format!("the keys of {} are {}", shape.name, shape.keys.join(", ")),
    };
    let cause = format!("unknown key {:?} is ignored", key.value);
    Diagnostic::warning(DiagnosticCode::UnknownKey, key.line, cause, fix)
}
