//! The rules of one output, and how many alerts they have raised.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::Result;

use super::format::AlertFormat;
use crate::detect::{Raised, RuleConfig, RuleMatcher, RuleSet, Severity, load_rules};
use crate::pipeline::Needs;
use crate::redact::Redactor;
use crate::sys::guard::lock;

/// How many alerts each rule has raised, by its severity and then its title.
pub type AlertCounts = BTreeMap<(Severity, String), u64>;

/// The loaded rules of one output, shared by its workers, its metrics and the reload on SIGHUP.
pub struct Detection {
    config: RuleConfig,
    /// Workers read the rules once for each block, so a reload takes effect between blocks.
    rules: RwLock<Arc<RuleSet>>,
    redactor: Arc<Redactor>,
    pub(super) format: AlertFormat,
    counts: Mutex<AlertCounts>,
    /// How many of those were lowered, and not passed on.
    withheld: AtomicU64,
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
        Ok(Arc::new(Self { config, rules, redactor, format, counts, withheld: AtomicU64::new(0) }))
    }

    /// Loads the rules again, and returns how many there are. After an error the old ones stay.
    pub fn reload(&self) -> Result<usize> {
        let rules = load_rules(&self.config)?;
        *self.rules.write().unwrap_or_else(PoisonError::into_inner) = rules.clone();
        Ok(rules.alerting().count())
    }

    pub fn rules(&self) -> Arc<RuleSet> {
        self.rules.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Events before `alerts_from` only teach the baseline.
    pub fn matcher(&self, alerts_from: Option<i64>) -> RuleMatcher {
        RuleMatcher::new(self.rules(), self.redactor.clone(), alerts_from)
    }

    pub fn needs(&self) -> Needs {
        Needs { events: Some(self.rules().row_filters()), ..Needs::default() }
    }

    pub(super) fn count(&self, raised: &Raised) {
        let mut counts = lock(&self.counts);
        for alert in raised.alerts.iter().chain(&raised.withheld) {
            *counts.entry((alert.severity, alert.rule().to_owned())).or_default() += 1;
        }
        self.withheld.fetch_add(raised.withheld.len() as u64, Ordering::Relaxed);
    }

    /// How many of the counted alerts with the severity `info` were not passed on.
    pub fn withheld(&self) -> u64 {
        self.withheld.load(Ordering::Relaxed)
    }

    /// A rule that has not fired has a count of 0, so that Prometheus sees its first alert.
    pub fn counts(&self) -> AlertCounts {
        let mut counts = lock(&self.counts).clone();
        for about in self.rules().alerting() {
            for severity in about.severities() {
                counts.entry((severity, about.title.clone())).or_default();
            }
        }
        counts
    }
}
