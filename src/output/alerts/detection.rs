//! The rules of one output, and how many alerts they have raised.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::Result;

use super::format::AlertFormat;
use crate::detect::{Alert, RuleConfig, RuleSet, Severity, load_rules};
use crate::redact::Redactor;
use crate::sys::guard::lock;

/// How many alerts each rule has raised, by its severity and then its title.
pub type AlertCounts = BTreeMap<(Severity, String), u64>;

/// The loaded rules of one output, shared by its workers, its metrics and the reload on SIGHUP.
pub struct Detection {
    config: RuleConfig,
    /// Workers read the rules once for each block, so a reload takes effect between blocks.
    rules: RwLock<Arc<RuleSet>>,
    pub(super) redactor: Arc<Redactor>,
    pub(super) format: AlertFormat,
    counts: Mutex<AlertCounts>,
}

impl Detection {
    /// Loads the rules. Alerts are always redacted, and what `patterns` match is removed as well.
    pub fn load(
        config: &RuleConfig,
        patterns: &[String],
        format: AlertFormat,
    ) -> Result<Arc<Self>> {
        let (rules, redactor) = (load_rules(config)?.into(), Redactor::new(patterns)?.into());
        let (config, counts) = (config.clone(), Mutex::default());
        Ok(Arc::new(Self { config, rules, redactor, format, counts }))
    }

    /// Loads the rules again, and returns how many there are. After an error the old ones stay.
    pub fn reload(&self) -> Result<usize> {
        let rules = load_rules(&self.config)?;
        *self.rules.write().unwrap_or_else(PoisonError::into_inner) = rules.clone();
        Ok(rules.alerting().count())
    }

    pub(super) fn rules(&self) -> Arc<RuleSet> {
        self.rules.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn count(&self, alerts: &[Alert]) {
        let mut counts = lock(&self.counts);
        for alert in alerts {
            *counts.entry((alert.severity(), alert.rule().to_owned())).or_default() += 1;
        }
    }

    /// A rule that has not fired has a count of 0, so that Prometheus sees its first alert.
    pub fn counts(&self) -> AlertCounts {
        let mut counts = lock(&self.counts).clone();
        for (title, severity) in self.rules().alerting() {
            counts.entry((severity, title.to_owned())).or_default();
        }
        counts
    }
}
