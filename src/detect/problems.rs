//! What is wrong with rule files, and the reading of YAML values that finds much of it.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::{Code, Diagnostic, Severity, closest};
use crate::policy::{Data, Node};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<str>,
    /// Counted from 1. It is 0 for the file as a whole.
    pub line: usize,
}

impl Place {
    pub fn at(&self, node: &Node) -> Self {
        self.on_line(node.line)
    }

    pub fn on_line(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line }
    }

    fn problem(&self, severity: Severity, cause: impl Into<String>) -> Diagnostic {
        Diagnostic { severity, ..Diagnostic::error(Code::Invalid, self.line, cause, "") }
            .in_file(&self.file)
    }

    pub fn error(&self, cause: impl Into<String>) -> Diagnostic {
        self.problem(Severity::Error, cause)
    }

    pub fn warning(&self, cause: impl Into<String>) -> Diagnostic {
        self.problem(Severity::Warning, cause)
    }

    pub fn note(&self, cause: impl Into<String>) -> Diagnostic {
        self.problem(Severity::Note, cause)
    }

    /// A scalar as it is written.
    pub fn text<'n>(&self, node: &'n Node, what: &str) -> Result<&'n str, Diagnostic> {
        match &node.data {
            Data::String { text, .. } | Data::Number(text) | Data::Bool(_, text) => Ok(text),
            _ => Err(self.at(node).error(format!("{what} must be text"))),
        }
    }

    pub fn flag(&self, node: &Node, what: &str) -> Result<bool, Diagnostic> {
        match &node.data {
            Data::Bool(value, _) => Ok(*value),
            Data::String { text, .. } if let Ok(value) = text.to_lowercase().parse() => Ok(value),
            _ => Err(self.at(node).error(format!("{what} must be true or false"))),
        }
    }

    /// A list of scalars. One scalar counts as a list of one, and nothing as an empty list.
    pub fn texts(&self, node: &Node, what: &str) -> Result<Vec<String>, Diagnostic> {
        let each = format!("each of {what}");
        one_or_many(node).iter().map(|item| self.text(item, &each).map(String::from)).collect()
    }

    pub fn required<'n>(&self, map: &'n Node, key: &str) -> Result<&'n Node, Diagnostic> {
        map.get(key).ok_or_else(|| self.at(map).error(format!("the key {key} is missing")))
    }

    pub fn unknown_keys(&self, map: &Node, known: &[&str]) -> Vec<Diagnostic> {
        let unknown = map.entries().iter().filter(|(key, _)| !known.contains(&&*key.value));
        let warning = |(key, _): &(crate::policy::Text, _)| {
            let advice = did_you_mean(&key.value, known);
            self.on_line(key.line).warning(format!("unknown key {:?}{advice}", key.value))
        };
        unknown.map(warning).collect()
    }
}

pub fn one_or_many(node: &Node) -> &[Node] {
    match &node.data {
        Data::List(items) => items,
        Data::Null => &[],
        _ => std::slice::from_ref(node),
    }
}

pub fn did_you_mean(word: &str, known: &[&str]) -> String {
    closest(word, known).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}
