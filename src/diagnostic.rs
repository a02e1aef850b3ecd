//! What is wrong in a file that a user wrote, be it a policy, a rule or a configuration.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::untrusted::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DiagnosticLevel {
    /// The file cannot be used.
    Error,
    /// The file loads, but does not do what it seems to say.
    Warning,
    Note,
}

/// The kinds of diagnostic. Their names are part of the output of `policy check --format json`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiagnosticCode {
    Unreadable,
    Syntax,
    WrongType,
    Invalid,
    OldVersion,
    ConfigMap,
    UnknownKey,
    DuplicateKey,
    ExtraDocument,
    YamlTag,
    LookalikeCharacter,
    NewerFeature,
    LiteralStar,
    UnknownVerb,
    UnknownResource,
    WrongGroup,
    ResourceUrl,
    NamedCreate,
    ShadowedRule,
    CredentialsLogged,
    NotRecorded,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    /// This is `None` while the text has no name, as in [`crate::Policy::parse`].
    pub file: Option<Arc<str>>,
    pub severity: DiagnosticLevel,
    /// The line, counted from 1. It is 0 for the file as a whole.
    pub line: usize,
    pub code: DiagnosticCode,
    pub cause: String,
    /// What to do about it. This is empty if `cause` says it all.
    pub fix: String,
}

impl Diagnostic {
    pub fn error(
        code: DiagnosticCode,
        line: usize,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            file: None,
            severity: DiagnosticLevel::Error,
            line,
            code,
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    pub fn warning(
        code: DiagnosticCode,
        line: usize,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { severity: DiagnosticLevel::Warning, ..Self::error(code, line, cause, fix) }
    }

    pub fn note(
        code: DiagnosticCode,
        line: usize,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { severity: DiagnosticLevel::Note, ..Self::error(code, line, cause, fix) }
    }

    pub fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == DiagnosticLevel::Error
    }

    /// The cause, followed by the fix.
    pub fn explanation(&self) -> String {
        if self.fix.is_empty() {
            self.cause.clone()
        } else {
            format!("{}; {}", self.cause, self.fix)
        }
    }

    fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), 0) => file.to_string(),
            (Some(file), line) => format!("{file}:{line}"),
            (None, line) => format!("line {line}"),
        }
    }

    /// One line that is safe for a terminal, for a message that gives the severity itself:
    /// `policy.yaml:12: cause; fix`.
    pub fn located(&self) -> String {
        printable(&format!("{}: {}", self.place(), self.explanation())).into_owned()
    }
}

/// Shows the place, the severity and the cause as compilers do, so that editors can jump there.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = ["error", "warning", "note"][self.severity as usize];
        f.write_str(&printable(&format!("{}: {severity}: {}", self.place(), self.explanation())))
    }
}

/// The known word that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let plain = |text: &str| -> String {
        text.chars().filter(char::is_ascii_alphanumeric).take(64).collect::<String>().to_lowercase()
    };
    let word = plain(word);
    let distances = known.iter().map(|&each| (strsim::osa_distance(&word, &plain(each)), each));
    let (distance, best) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= (word.len() / 4).clamp(1, 3)).then_some(best)
}
