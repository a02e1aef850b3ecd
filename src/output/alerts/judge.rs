//! An alerter that counts its alerts, and tells the user what it could not see.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::detection::Detection;
use crate::detect::{Alerter, MatchedEvents, Raised};
use crate::event::time;
use crate::sys::plural::counted;
use crate::untrusted::printable;

pub struct Judge<'a> {
    pub detection: &'a Arc<Detection>,
    pub(super) alerter: Alerter,
    /// Whether an alert may be missing, because something had to be forgotten.
    pub is_incomplete: bool,
    has_said_young: bool,
    has_said_full: bool,
}

impl<'a> Judge<'a> {
    pub fn new(detection: &'a Arc<Detection>) -> Self {
        let alerter = Alerter::default();
        Self {
            detection,
            alerter,
            is_incomplete: false,
            has_said_young: false,
            has_said_full: false,
        }
    }

    pub fn raise(&mut self, block: MatchedEvents) -> Raised {
        let raised = self.alerter.raise(block);
        self.detection.count(&raised);
        raised
    }

    /// Says what has come up since the last call.
    pub fn warn(&mut self) {
        let listed = |titles: &BTreeSet<String>| {
            printable(&Vec::from_iter(titles.iter().map(String::as_str)).join("; ")).into_owned()
        };
        let blind = self.alerter.take_blind();
        if !blind.is_empty() {
            let rules = counted(blind.len(), "rule");
            tracing::warn!(
                "requests were logged without the body that {rules} would read, so these were \
                 blind: {}",
                listed(&blind)
            );
        }
        let incomplete = self.alerter.take_incomplete();
        if !incomplete.is_empty() {
            self.is_incomplete = true;
            tracing::warn!(
                "alerts may be missing, as requests within the timespan had to be forgotten for: {}. \
                 Narrow the rule, or shorten its timespan",
                listed(&incomplete)
            );
        }
        if let Some(until) = self.alerter.too_young_until().filter(|_| !self.has_said_young) {
            self.has_said_young = true;
            let until = time::timestamp(until).strftime("%F %H:%M");
            tracing::info!(
                "note: the baseline is too young to call anything new before {until} UTC"
            );
        }
        if self.alerter.is_full() && !std::mem::replace(&mut self.has_said_full, true) {
            self.is_incomplete = true;
            tracing::warn!(
                "the baseline is full, and has forgotten callers, credentials or objects, so alerts of \
                 novelty may be missing"
            );
        }
    }
}
