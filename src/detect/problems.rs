//! Places in rule files, and readers of YAML values that report their errors at such a place.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, DiagnosticCode, closest};
use crate::policy::{LocatedText, YamlData, YamlNode};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RulePlace {
    pub file: Arc<str>,
    /// The line counts from 1, and is 0 for the file as a whole.
    pub line: usize,
}

impl RulePlace {
    pub fn at(&self, node: &YamlNode) -> Self {
        self.on_line(node.line)
    }

    pub fn on_line(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line }
    }

    pub fn error(&self, cause: impl Into<String>) -> Diagnostic {
        Diagnostic::error(DiagnosticCode::Invalid, self.line, cause, "").in_file(&self.file)
    }

    pub fn warning(&self, cause: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(DiagnosticCode::Invalid, self.line, cause, "").in_file(&self.file)
    }

    pub fn note(&self, cause: impl Into<String>) -> Diagnostic {
        Diagnostic::note(DiagnosticCode::Invalid, self.line, cause, "").in_file(&self.file)
    }

    /// A scalar as it is written.
    pub fn text<'n>(&self, node: &'n YamlNode, what: &str) -> Result<&'n str, Diagnostic> {
        node.scalar().ok_or_else(|| self.at(node).error(format!("{what} must be text")))
    }

    pub fn flag(&self, node: &YamlNode, what: &str) -> Result<bool, Diagnostic> {
        if let YamlData::Bool(value, _) = node.data {
            return Ok(value);
        }
        let quoted = node.scalar().and_then(|text| text.to_lowercase().parse().ok());
        quoted.ok_or_else(|| self.at(node).error(format!("{what} must be true or false")))
    }

    /// A list of scalars. One scalar counts as a list of one, and nothing as an empty list.
    pub fn texts(&self, node: &YamlNode, what: &str) -> Result<Vec<String>, Diagnostic> {
        let each = format!("each of {what}");
        one_or_many(node).iter().map(|item| self.text(item, &each).map(String::from)).collect()
    }

    pub fn required<'n>(&self, map: &'n YamlNode, key: &str) -> Result<&'n YamlNode, Diagnostic> {
        map.get(key).ok_or_else(|| self.at(map).error(format!("the key {key} is missing")))
    }

    pub fn unknown_keys(&self, map: &YamlNode, known: &[&str]) -> Vec<Diagnostic> {
        let unknown = map.entries().iter().filter(|(key, _)| !known.contains(&&*key.value));
        let warning = |(key, _): &(LocatedText, _)| {
            let advice = did_you_mean(&key.value, known);
            self.on_line(key.line).warning(format!("unknown key {:?}{advice}", key.value))
        };
        unknown.map(warning).collect()
    }
}

pub fn one_or_many(node: &YamlNode) -> &[YamlNode] {
    match &node.data {
        YamlData::List(items) => items,
        YamlData::Null => &[],
        _ => std::slice::from_ref(node),
    }
}

pub fn did_you_mean(word: &str, known: &[&str]) -> String {
    closest(word, known).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}

impl fmt::Display for RulePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}
