//! A YAML or JSON document with line numbers.

use crate::diagnostic::{Diagnostic, DiagnosticCode};
use crate::policy::LocatedText;

/// A policy is five levels deep. The limit makes recursion over the tree safe.
pub const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone)]
pub struct YamlNode {
    pub line: usize,
    pub data: YamlData,
}

#[derive(Debug, Clone)]
pub enum YamlData {
    Null,
    /// The value, and how it was spelled.
    Bool(bool, String),
    Number(String),
    String {
        text: String,
        /// Each line of the text is a line of the file.
        verbatim: bool,
    },
    List(Vec<YamlNode>),
    Map(Vec<(LocatedText, YamlNode)>),
}

impl YamlNode {
    pub fn entries(&self) -> &[(LocatedText, YamlNode)] {
        if let YamlData::Map(entries) = &self.data { entries } else { &[] }
    }

    /// The value of `key` in any case, as the server looks up `kind` and `apiVersion`.
    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        let found = self.entries().iter().rfind(|(known, _)| known.value.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value)
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        if let YamlData::String { text, .. } = &self.get(key)?.data { Some(text) } else { None }
    }

    /// The text of a string, a number or a boolean, as it is written.
    pub fn scalar(&self) -> Option<&str> {
        match &self.data {
            YamlData::String { text, .. } | YamlData::Number(text) | YamlData::Bool(_, text) => {
                Some(text)
            }
            _ => None,
        }
    }

    /// Roughly the bytes of memory that the node takes, and its depth.
    pub fn measure(&self) -> (usize, usize) {
        let add = |(size, depth): (usize, usize), (more, below): (usize, usize)| {
            (size + more, depth.max(below + 1))
        };
        let own = size_of::<Self>();
        match &self.data {
            YamlData::List(items) => items.iter().map(Self::measure).fold((own, 1), add),
            YamlData::Map(entries) => {
                let keys: usize = entries.iter().map(|(key, _)| key.value.len()).sum();
                entries.iter().map(|(_, value)| value.measure()).fold((own + keys, 1), add)
            }
            _ => (own + self.scalar().map_or(0, str::len), 1),
        }
    }

    pub fn renumber(&mut self, new_line: &impl Fn(usize) -> usize) {
        self.line = new_line(self.line);
        match &mut self.data {
            YamlData::List(items) => items.iter_mut().for_each(|item| item.renumber(new_line)),
            YamlData::Map(entries) => entries.iter_mut().for_each(|(key, value)| {
                key.line = new_line(key.line);
                value.renumber(new_line);
            }),
            _ => {}
        }
    }
}

pub fn syntax_error(line: usize, cause: impl Into<String>, fix: &str) -> Diagnostic {
    Diagnostic::error(DiagnosticCode::Syntax, line, cause, fix)
}

pub fn too_deep(line: usize) -> Diagnostic {
    let cause = format!("nested more than {MAX_DEPTH} levels deep");
    syntax_error(line, cause, "check that this is the right file")
}

pub fn duplicate_key(key: &LocatedText, earlier_line: usize) -> Diagnostic {
    let cause = format!("duplicate key {:?} overrides the one on line {earlier_line}", key.value);
    let fix = "keep one of them, or put \"- \" before it if a new entry starts here";
    Diagnostic::warning(DiagnosticCode::DuplicateKey, key.line, cause, fix)
}
