//! What a pipeline does to events, in a form that can be stored and compared.

use serde::{Deserialize, Serialize};

use super::Processor;

#[derive(Debug, Default, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PipelineSettings {
    /// Each selector as `flag=value`, with times in microseconds.
    pub selectors: Vec<String>,
    /// The hash of each policy, in the order in which they apply.
    pub policies: Vec<String>,
    /// `None` if credentials are kept.
    pub redaction: Option<Redaction>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Redaction {
    /// The number of the user's patterns. They are not stored, because one may spell out the very
    /// secret that it removes.
    pub patterns: usize,
}

impl Processor {
    /// The settings that are in force now, those of [`Self::common`] first.
    pub fn settings(&self) -> PipelineSettings {
        let mut settings = self.common.as_deref().map(Self::settings).unwrap_or_default();
        settings.selectors.extend(self.selectors.given());
        settings.policies.extend(self.policy_hash().as_deref().map(String::from));
        if self.redactor.is_some() {
            settings.redaction.get_or_insert_default().patterns += self.redact_patterns;
        }
        settings
    }
}
