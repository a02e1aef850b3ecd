//! What is wrong with rule files, and the reading of YAML values that finds much of it.

use std::fmt;
use std::sync::Arc;

use crate::policy::{Data, Diagnostic, Node, Severity, closest};
use crate::untrusted::printable;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<str>,
    /// Counted from 1. It is 0 for the file as a whole.
    pub line: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub place: Place,
    pub severity: Severity,
    pub cause: String,
}

impl Place {
    pub fn at(&self, node: &Node) -> Self {
        self.on_line(node.line)
    }

    pub fn on_line(&self, line: usize) -> Self {
        Self { file: self.file.clone(), line }
    }

    fn problem(&self, severity: Severity, cause: impl Into<String>) -> Problem {
        Problem { place: self.clone(), severity, cause: cause.into() }
    }

    pub fn error(&self, cause: impl Into<String>) -> Problem {
        self.problem(Severity::Error, cause)
    }

    pub fn warning(&self, cause: impl Into<String>) -> Problem {
        self.problem(Severity::Warning, cause)
    }

    pub fn note(&self, cause: impl Into<String>) -> Problem {
        self.problem(Severity::Note, cause)
    }

    pub fn of_yaml(&self, diagnostic: Diagnostic) -> Problem {
        let Diagnostic { severity, line, cause, fix, .. } = diagnostic;
        self.on_line(line).problem(severity, format!("{cause}; {fix}"))
    }

    /// A scalar as it is written.
    pub fn text<'n>(&self, node: &'n Node, what: &str) -> Result<&'n str, Problem> {
        match &node.data {
            Data::String { text, .. } | Data::Number(text) | Data::Bool(_, text) => Ok(text),
            _ => Err(self.at(node).error(format!("{what} must be text"))),
        }
    }

    pub fn flag(&self, node: &Node, what: &str) -> Result<bool, Problem> {
        match &node.data {
            Data::Bool(value, _) => Ok(*value),
            Data::String { text, .. } if let Ok(value) = text.to_lowercase().parse() => Ok(value),
            _ => Err(self.at(node).error(format!("{what} must be true or false"))),
        }
    }

    /// A list of scalars. One scalar counts as a list of one, and nothing as an empty list.
    pub fn texts(&self, node: &Node, what: &str) -> Result<Vec<String>, Problem> {
        let each = format!("each of {what}");
        one_or_many(node).iter().map(|item| self.text(item, &each).map(String::from)).collect()
    }

    pub fn required<'n>(&self, map: &'n Node, key: &str) -> Result<&'n Node, Problem> {
        map.get(key).ok_or_else(|| self.at(map).error(format!("the key {key} is missing")))
    }

    pub fn unknown_keys(&self, map: &Node, known: &[&str]) -> Vec<Problem> {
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

impl Problem {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn is_note(&self) -> bool {
        self.severity == Severity::Note
    }

    /// Without the word for its severity, which a log line has already.
    pub fn located(&self) -> String {
        printable(&format!("{}: {}", self.place, self.cause)).into_owned()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

/// As compilers write it, so that editors can jump there.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = ["error", "warning", "note"][self.severity as usize];
        f.write_str(&printable(&format!("{}: {severity}: {}", self.place, self.cause)))
    }
}
