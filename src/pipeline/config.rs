//! Selectors, policy and redaction as the user gave them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::policy::Policy;
use crate::redact::Redactor;
use crate::select::SelectorValues;

#[derive(Debug, Default, Clone)]
pub struct RouteConfig {
    pub selectors: SelectorValues,
    /// A file, or `builtin:NAME`.
    pub policy: Option<PathBuf>,
    /// `None` if the user has not said, which means yes.
    pub redact: Option<bool>,
    pub redact_patterns: Vec<String>,
}

impl RouteConfig {
    pub fn redacts(&self) -> bool {
        self.redact != Some(false)
    }

    /// Whether the user has asked for redaction, and not just left it on.
    pub fn asks_for_redaction(&self) -> bool {
        self.redact == Some(true)
    }

    pub fn without_redaction(&self) -> Self {
        Self { redact: Some(false), redact_patterns: Vec::new(), ..self.clone() }
    }

    pub fn redactor(&self) -> Result<Option<Redactor>> {
        self.redacts().then(|| Redactor::new(&self.redact_patterns)).transpose()
    }

    /// A hash of all that decides which events are kept, and how. `policy` is the one that was
    /// loaded. Datasets store the hash, so the same options must give the same one in every
    /// release.
    pub fn fingerprint(&self, policy: Option<&Policy>) -> String {
        let mut settings = BTreeSet::from_iter(self.selectors.given());
        settings.extend(policy.map(|policy| format!("policy={}", policy.fingerprint())));
        settings.extend(self.redacts().then(|| "redact".to_owned()));
        let patterns = self.redact_patterns.iter();
        settings.extend(patterns.map(|pattern| format!("redact-pattern={pattern}")));
        blake3::hash(Vec::from_iter(settings).join("\0").as_bytes()).to_hex()[..32].to_owned()
    }
}
