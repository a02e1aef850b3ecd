//! A sink that runs the rules, and passes their alerts on to another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::value::RawValue;

use super::detection::Detection;
use super::encoder::MatchingEncoder;
use super::format::AlertWriter;
use super::judge::Judge;
use crate::detect::{Alerter, AlerterMemory, MatchedEvents};
use crate::event::Event;
use crate::pipeline::{
    Batch, BodyUse, Bundle, DeferredWork, Encoder, Kept, Needs, Pipeline, Position, Positions,
    Sink, Source,
};
use crate::state::State;

/// Large windows and baselines are saved less often, so that saving takes a small share of the disk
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
    pub judge: Judge<'a>,
    inner: &'a mut S,
    writer: AlertWriter,
    /// Is `None` unless the output saves its position.
    progress: Option<AlertProgress>,
    /// Whether warnings are logged as they arise. A run over stored input logs them at its end.
    warns_at_once: bool,
}

/// A position is saved only together with the alerter's memory as it was there. With an earlier one a
/// restart would miss requests, and with a later one it would not raise an undelivered alert again.
#[derive(Default)]
struct AlertProgress {
    positions: Positions,
    /// Whether `positions` has changed since it was last passed to the inner sink.
    has_new_position: bool,
    /// The alerter's memory as it was last serialised, with its version at that time.
    windows: Option<(u64, Arc<RawValue>)>,
    /// The earliest time for the next save, unless a position demands a commit.
    not_before: Option<Instant>,
}

impl<'a, S: AlertSink> Detecting<'a, S> {
    /// Makes a sink for input that ends, which saves neither positions nor windows.
    pub fn new(detection: &'a Arc<Detection>, inner: &'a mut S) -> Self {
        Self {
            judge: Judge::new(detection),
            inner,
            writer: AlertWriter::new(detection.format),
            progress: None,
            warns_at_once: false,
        }
    }

    /// Makes a sink for live input. It restores the windows and the baseline that `state` has saved.
    pub fn live(
        detection: &'a Arc<Detection>,
        inner: &'a mut S,
        state: Option<&State>,
    ) -> Result<Self> {
        let mut live = Self { warns_at_once: true, ..Self::new(detection, inner) };
        let Some(state) = state else { return Ok(live) };
        if let Some(saved) = &state.record().windows {
            let folder = state.folder().display();
            let cannot = || format!("cannot read the windows and the baseline in {folder}");
            live.judge.alerter =
                Alerter::restore(AlerterMemory::restore(saved).with_context(cannot)?);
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
}

impl AlertProgress {
    /// Returns the positions and the windows as one position for the inner sink, if it is time to
    /// save them. `is_due` overrides the limits on how often that happens.
    fn bundle(&mut self, memory: &AlerterMemory, is_due: bool) -> Result<Option<Position>> {
        let started = Instant::now();
        let is_too_soon = !is_due && self.not_before.is_some_and(|at| started < at);
        if !self.has_new_position || is_too_soon {
            return Ok(None);
        }
        let windows = match self.windows.take() {
            Some((version, unchanged)) if version == memory.version() => unchanged,
            _ => memory.save()?.into(),
        };
        let writing = Duration::from_secs_f64(windows.get().len() as f64 / SAVED_BYTES_A_SECOND);
        self.not_before = Some(started + writing.max(started.elapsed() * PAUSE_PER_SAVING_TIME));
        self.windows = Some((memory.version(), windows.clone()));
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
        self.judge.detection.needs()
    }

    fn encoder(&self) -> MatchingEncoder {
        MatchingEncoder::new(self.judge.detection, None)
    }

    fn write(
        &mut self,
        matched: MatchedEvents,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        if let Some((position, time)) = position.as_ref().zip(matched.first_time) {
            self.judge.alerter.memory().note_log(&position.stream, time);
        }
        let alerts = self.judge.raise(matched).alerts;
        if self.warns_at_once {
            self.judge.warn();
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
        self.inner.write(batch, progress.bundle(self.judge.alerter.memory(), is_due)?)
    }

    fn finish(&mut self) -> Result<()> {
        if let Some(progress) = &mut self.progress {
            let position = progress.bundle(self.judge.alerter.memory(), true)?;
            self.inner.write(self.inner.batch_of(&[]), position)?;
        }
        self.judge.warn();
        self.inner.finish()
    }
}
