//! A sink that runs the rules, and passes their alerts on to another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::value::{RawValue, to_raw_value};

use super::detection::Detection;
use super::format::AlertWriter;
use crate::detect::{Alerter, MatchedEvents, RuleMatcher};
use crate::event::Event;
use crate::pipeline::{
    Batch, BodyUse, Bundle, DeferredWork, Encoder, Kept, Needs, Pipeline, Position, Positions,
    Sink, Source,
};
use crate::state::State;
use crate::sys::plural::counted;
use crate::untrusted::printable;

/// Large correlation windows are saved less often, so that saving takes a small share of the disk
/// and the CPU. These limit the bytes written, and set the pause as a multiple of the time it took.
const SAVED_BYTES_A_SECOND: f64 = 2e6;
const PAUSE_PER_SAVING_TIME: u32 = 20;

/// A sink that can take alerts.
pub trait AlertSink: Sink {
    /// Encodes alerts as a batch. Each of `lines` is one alert, without a newline.
    fn batch_of(&self, lines: &[Vec<u8>]) -> Batch<Self>;
}

/// Wraps a sink, and gives it the alerts that the events raise instead of the events.
pub struct Detecting<'a, S> {
    detection: &'a Arc<Detection>,
    inner: &'a mut S,
    alerter: Alerter,
    writer: AlertWriter,
    /// Is `None` unless the output saves its position.
    progress: Option<AlertProgress>,
    /// Whether warnings are logged as they arise. A run over stored input logs them at its end.
    warns_at_once: bool,
    /// Whether a correlation may have missed an alert.
    pub is_incomplete: bool,
}

/// A position is saved only together with the windows as they were there. With earlier windows a
/// restart would miss requests, and with later ones it would not raise an undelivered alert again.
#[derive(Default)]
struct AlertProgress {
    positions: Positions,
    /// Whether `positions` has changed since it was last passed to the inner sink.
    has_new_position: bool,
    /// The windows as they were last serialised, with the alerter's version at that time.
    windows: Option<(u64, Arc<RawValue>)>,
    /// The earliest time for the next save, unless a position demands a commit.
    not_before: Option<Instant>,
}

/// The half of [`Detecting`] that runs on every worker, and matches events against the rules.
pub struct MatchingEncoder {
    detection: Arc<Detection>,
    matcher: RuleMatcher,
    is_in_block: bool,
}

impl<'a, S: AlertSink> Detecting<'a, S> {
    /// Makes a sink for input that ends, which saves neither positions nor windows.
    pub fn new(detection: &'a Arc<Detection>, inner: &'a mut S) -> Self {
        Self {
            detection,
            inner,
            alerter: Alerter::default(),
            writer: AlertWriter::new(detection.format),
            progress: None,
            warns_at_once: false,
            is_incomplete: false,
        }
    }

    /// Makes a sink for live input. It restores the correlation windows that `state` has saved.
    pub fn live(
        detection: &'a Arc<Detection>,
        inner: &'a mut S,
        state: Option<&State>,
    ) -> Result<Self> {
        let mut live = Self { warns_at_once: true, ..Self::new(detection, inner) };
        let Some(state) = state else { return Ok(live) };
        if let Some(saved) = &state.record().windows {
            let cannot = || format!("cannot read the windows in {}", state.folder().display());
            let windows = serde_json::from_str(saved.get()).with_context(cannot)?;
            live.alerter = Alerter::restore(windows);
        }
        live.progress = Some(AlertProgress::default());
        Ok(live)
    }

    /// Runs a live source into `sink`: its events, or with `detection` their alerts.
    pub fn deliver(
        detection: Option<&'a Arc<Detection>>,
        sink: &'a mut S,
        state: Option<&State>,
        pipeline: &Pipeline,
        source: Box<dyn Source>,
    ) -> Result<()> {
        match detection {
            Some(detection) => pipeline.run(vec![source], &mut Self::live(detection, sink, state)?),
            None => pipeline.run(vec![source], sink),
        }
    }

    /// Turns the sink into a function, for a caller without a pipeline. The function takes JSON
    /// lines that are known to be events.
    pub fn into_line_writer(mut self) -> impl FnMut(&[u8]) -> Result<()> + Send {
        let mut encoder = self.encoder();
        move |lines| {
            for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
                encoder.push(&Kept::unchanged(&Event::parse_edited(line)));
            }
            self.write(encoder.take().0, None).map(drop)
        }
    }

    fn warn(&mut self) {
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
                 Merge the logs of several servers with `filter --sort time`, or narrow the rule",
                listed(&incomplete)
            );
        }
    }
}

impl AlertProgress {
    /// Returns the positions and the windows as one position for the inner sink, if it is time to
    /// save them. `is_due` overrides the limits on how often that happens.
    fn bundle(&mut self, alerter: &Alerter, is_due: bool) -> Result<Option<Position>> {
        let started = Instant::now();
        let is_too_soon = !is_due && self.not_before.is_some_and(|at| started < at);
        if !self.has_new_position || is_too_soon {
            return Ok(None);
        }
        let windows = match self.windows.take() {
            Some((version, unchanged)) if version == alerter.version() => unchanged,
            _ => to_raw_value(&alerter.save())?.into(),
        };
        let writing = Duration::from_secs_f64(windows.get().len() as f64 / SAVED_BYTES_A_SECOND);
        self.not_before = Some(started + writing.max(started.elapsed() * PAUSE_PER_SAVING_TIME));
        self.windows = Some((alerter.version(), windows.clone()));
        self.has_new_position = false;
        Ok(Some(Position::of_bundle(Bundle { positions: self.positions.clone(), windows }, is_due)))
    }
}

impl<S: AlertSink> Sink for Detecting<'_, S> {
    type Encoder = MatchingEncoder;

    const STREAMS_TO_STDOUT: bool = S::STREAMS_TO_STDOUT;
    const JUDGES_EVENTS: bool = true;
    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn needs(&self) -> Needs {
        Needs::events_that_pass(self.detection.rules().row_filter())
    }

    fn encoder(&self) -> MatchingEncoder {
        let matcher = RuleMatcher::new(self.detection.rules(), self.detection.redactor.clone());
        MatchingEncoder { detection: self.detection.clone(), matcher, is_in_block: false }
    }

    fn write(
        &mut self,
        matched: MatchedEvents,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        let alerts = self.alerter.alerts(matched);
        self.detection.count(&alerts);
        if self.warns_at_once {
            self.warn();
        }
        let line = |alert| {
            let mut line = Vec::with_capacity(512);
            self.writer.write(&mut line, alert);
            line
        };
        let batch = self.inner.batch_of(&Vec::from_iter(alerts.iter().map(line)));

        let Some(progress) = &mut self.progress else { return self.inner.write(batch, None) };
        let is_due = position.as_ref().is_some_and(|position| position.commit_now);
        if let Some(position) = position {
            progress.positions.insert(position.stream.clone(), position);
            progress.has_new_position = true;
        }
        self.inner.write(batch, progress.bundle(&self.alerter, is_due)?)
    }

    fn finish(&mut self) -> Result<()> {
        if let Some(progress) = &mut self.progress {
            let position = progress.bundle(&self.alerter, true)?;
            self.inner.write(self.inner.batch_of(&[]), position)?;
        }
        self.warn();
        self.inner.finish()
    }
}

impl MatchingEncoder {
    /// Takes up reloaded rules at the start of a block. An empty block counts too.
    fn enter_block(&mut self) {
        if !std::mem::replace(&mut self.is_in_block, true) {
            let rules = self.detection.rules();
            if !Arc::ptr_eq(&rules, self.matcher.rules()) {
                self.matcher = RuleMatcher::new(rules, self.detection.redactor.clone());
            }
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
