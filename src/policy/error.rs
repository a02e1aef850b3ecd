//! The error of a policy that kube-apiserver would refuse.

use std::fmt;

use crate::diagnostic::Diagnostic;

/// Why kube-apiserver would refuse a policy. It displays every error, each with its line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    /// The errors, then the warnings, which often explain them.
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl PolicyError {
    pub(crate) fn in_file(self, file: &str) -> Self {
        Self { diagnostics: self.diagnostics.into_iter().map(|each| each.in_file(file)).collect() }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("kube-apiserver would refuse this policy")?;
        self.diagnostics.iter().try_for_each(|each| write!(f, "\n{}", each.located()))
    }
}
