//! The sink that collects incidents.

use std::sync::Arc;

use anyhow::Result;

use super::joiner::Incidents;
use crate::detect::MatchedEvents;
use crate::output::alerts::{Detection, Judge, MatchingEncoder};
use crate::pipeline::{DeferredWork, Position, Sink};

/// It needs its events in the order of time.
pub struct IncidentSink<'a> {
    pub judge: Judge<'a>,
    pub incidents: Incidents,
}

impl<'a> IncidentSink<'a> {
    pub fn new(detection: &'a Arc<Detection>) -> Self {
        Self { judge: Judge::new(detection), incidents: Incidents::default() }
    }
}

impl Sink for IncidentSink<'_> {
    type Encoder = MatchingEncoder;

    fn encoder(&self) -> MatchingEncoder {
        MatchingEncoder::new(self.judge.detection, None)
    }

    fn write(&mut self, block: MatchedEvents, _: Option<Position>) -> Result<Option<DeferredWork>> {
        self.incidents.add(&self.judge.raise(block));
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        self.judge.warn();
        Ok(())
    }
}
