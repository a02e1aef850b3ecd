//! What is wrong with a policy: the line, the cause and the fix.

use std::fmt;

use serde::Serialize;

use crate::untrusted::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// kube-apiserver would not start.
    Error,
    /// The policy loads, but does not do what it seems to say.
    Warning,
    Note,
}

/// The kinds of diagnostic. Their names are part of the output of `policy check --format json`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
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
    pub severity: Severity,
    /// Counted from 1.
    pub line: usize,
    pub code: Code,
    pub cause: String,
    pub fix: String,
}

impl Diagnostic {
    pub fn error(
        code: Code,
        line: usize,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { severity: Severity::Error, line, code, cause: cause.into(), fix: fix.into() }
    }

    pub fn warning(
        code: Code,
        line: usize,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, line, cause, fix) }
    }

    pub fn note(code: Code, line: usize, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::error(code, line, cause, fix) }
    }

    /// One line that is safe for a terminal: `policy.yaml:12: cause; fix`.
    pub fn located(&self, file: Option<&str>) -> String {
        let Self { line, cause, fix, .. } = self;
        let place = file.map_or_else(|| format!("line {line}"), |file| format!("{file}:{line}"));
        printable(&format!("{place}: {cause}; {fix}")).into_owned()
    }
}

/// Why kube-apiserver would refuse a policy. It displays every error, each with its line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PolicyError {
    file: Option<String>,
    /// The errors, then the warnings, which often explain them.
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl PolicyError {
    pub(super) fn new(diagnostics: Vec<Diagnostic>) -> Self {
        Self { file: None, diagnostics }
    }

    pub(crate) fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("kube-apiserver would refuse this policy")?;
        let file = self.file.as_deref();
        self.diagnostics.iter().try_for_each(|each| write!(f, "\n{}", each.located(file)))
    }
}

impl std::error::Error for PolicyError {}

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
