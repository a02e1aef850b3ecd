//! The selectors, the policy and the redaction of a pipeline.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::BodyUse;
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::select::{Selector, Selectors};
use crate::sys::hash::short_hash;

/// The settings that all workers share. The default passes every event unchanged, in silence.
#[derive(Default)]
pub struct Processor {
    /// Sees each event first. It holds what the command line asks of all outputs.
    pub common: Option<Arc<Processor>>,
    pub selectors: Selectors,
    selector_hashes: OnceLock<SelectorHashes>,
    /// The policy and its hash. They are read once for each block, so a reload takes effect between
    /// blocks.
    policy: RwLock<Option<(Arc<Policy>, Arc<str>)>>,
    pub redactor: Option<Redactor>,
    /// How many patterns of the user's `redactor` has.
    pub redact_patterns: usize,
    warned_of_groups: AtomicBool,
}

pub(super) struct SelectorHashes {
    pub each: Vec<(Selector, String)>,
    pub of_all: String,
}

impl Processor {
    pub fn new(selectors: Selectors, redactor: Option<Redactor>) -> Self {
        Self { selectors, redactor, ..Self::default() }
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        Some(self.policy.read().unwrap_or_else(PoisonError::into_inner).as_ref()?.0.clone())
    }

    pub fn set_policy(&self, policy: Policy) {
        let hash = policy.fingerprint().into();
        *self.policy.write().unwrap_or_else(PoisonError::into_inner) = Some((policy.into(), hash));
    }

    pub(super) fn policy_hash(&self) -> Option<Arc<str>> {
        Some(self.policy.read().unwrap_or_else(PoisonError::into_inner).as_ref()?.1.clone())
    }

    pub(super) fn selector_hashes(&self) -> &SelectorHashes {
        self.selector_hashes.get_or_init(|| {
            let each = self.selectors.hashes();
            let of_all = short_hash(String::from_iter(each.iter().map(|(_, hash)| hash.as_str())));
            SelectorHashes { each, of_all }
        })
    }

    /// What is done with bodies on their way through this and into a sink that does `by_sink`.
    pub(super) fn body_use(&self, by_sink: BodyUse) -> BodyUse {
        let edits = self.common.is_some() || self.policy().is_some();
        let inspects = self.selectors.need_whole_events() || self.redactor.is_some();
        match by_sink {
            _ if edits => BodyUse::Copied,
            BodyUse::Ignored if inspects => BodyUse::Inspected,
            _ => by_sink,
        }
    }

    pub fn warn_of_missing_groups(&self) {
        if let Some(common) = &self.common {
            common.warn_of_missing_groups();
        }
        if self.policy().is_some_and(|policy| policy.uses_user_groups())
            && !self.warned_of_groups.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                "GKE's log entries have no groups, so rules with userGroups never match"
            );
        }
    }
}
