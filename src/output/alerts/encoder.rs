//! The half of detection that runs on every worker, and matches events against the rules.

use std::sync::Arc;

use super::detection::Detection;
use crate::detect::{MatchedEvents, RuleMatcher};
use crate::pipeline::{Encoder, Kept};

pub struct MatchingEncoder {
    detection: Arc<Detection>,
    alerts_from: Option<i64>,
    matcher: RuleMatcher,
    is_in_block: bool,
}

impl MatchingEncoder {
    /// Events before `alerts_from` only teach the baseline.
    pub fn new(detection: &Arc<Detection>, alerts_from: Option<i64>) -> Self {
        let (detection, matcher) = (detection.clone(), detection.matcher(alerts_from));
        Self { detection, alerts_from, matcher, is_in_block: false }
    }

    /// Takes up reloaded rules at the start of a block. An empty block counts too.
    fn enter_block(&mut self) {
        if !std::mem::replace(&mut self.is_in_block, true)
            && !Arc::ptr_eq(&self.detection.rules(), self.matcher.rules())
        {
            self.matcher = self.detection.matcher(self.alerts_from);
        }
    }
}

impl Encoder for MatchingEncoder {
    type Batch = MatchedEvents;

    fn push(&mut self, kept: &Kept) {
        self.enter_block();
        self.matcher.look_at(&kept.event(), kept.cluster_name());
    }

    fn take(&mut self) -> (MatchedEvents, usize) {
        self.enter_block();
        self.is_in_block = false;
        let matched = self.matcher.take();
        let memory = matched.memory();
        (matched, memory)
    }
}
