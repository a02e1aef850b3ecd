//! Events on stdout, in one of the [`StdoutStyle`]s.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::alerts::{AlertSink, Detecting, Detection};
use super::checkpoints::Checkpoints;
use super::health::OutputHealth;
use super::live::{Fatal, LiveOutput};
use super::style::{StdoutEncoder, StdoutStyle};
use crate::pipeline::{DeferredWork, Pipeline, Position, Sink, Source};
use crate::state::State;
use crate::sys::backoff::Backoff;
use crate::sys::signals::Stop;
use crate::sys::stdout::{StdoutClosed, sync_stdout, write_and_advance, write_stdout};

pub struct Stdout<'a> {
    style: StdoutStyle,
    /// What is written before the first event. It is empty once it has been written.
    header: Vec<u8>,
    /// If set, a failed write is tried again until a stop, and positions are noted.
    resumable: Option<&'a ResumableStdout>,
}

impl Stdout<'_> {
    pub fn new(style: StdoutStyle) -> Self {
        Self { style, header: Vec::new(), resumable: None }
    }

    /// Writes the style's header before the first event.
    pub fn with_header(style: StdoutStyle) -> Self {
        Self { header: style.header(), ..Self::new(style) }
    }
}

impl Sink for Stdout<'_> {
    type Encoder = StdoutEncoder;

    const STREAMS_TO_STDOUT: bool = true;

    fn encoder(&self) -> StdoutEncoder {
        StdoutEncoder::with_capacity(self.style.clone(), 0)
    }

    /// Writes a batch. A retry goes on at the byte where the write failed, so no line is torn.
    fn write(
        &mut self,
        lines: Vec<u8>,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        if !lines.is_empty() {
            write_stdout(&std::mem::take(&mut self.header))?;
        }
        let (mut rest, mut backoff) = (&lines[..], Backoff::default());
        while let Err(error) = write_and_advance(&mut rest) {
            let Some(resumable) = self.resumable else { return Err(error) };
            resumable.health.note_failure();
            if error.is::<StdoutClosed>() {
                // The supervisor must notice, so this is a failure, unlike after `| head`.
                bail!(Fatal("stdout was closed; a restart goes on from the saved position".into()));
            }
            if backoff.log_and_pause(&error, &resumable.stop) {
                return Err(error);
            }
        }
        if let Some(resumable) = self.resumable {
            resumable.health.note_success();
            if let Some(position) = position {
                resumable.checkpoints.note_delivered(position);
            }
        }
        Ok(None)
    }

    /// A reader of CSV expects the header even if there are no rows.
    fn finish(&mut self) -> Result<()> {
        if matches!(self.style, StdoutStyle::Csv(_)) { write_stdout(&self.header) } else { Ok(()) }
    }
}

impl AlertSink for Stdout<'_> {
    fn batch_of(&self, lines: &[Vec<u8>]) -> Vec<u8> {
        let mut batch = lines.join(&b'\n');
        batch.extend((!lines.is_empty()).then_some(b'\n'));
        batch
    }
}

/// Stdout without a saved position, and so with nothing to recover.
pub struct LiveStdout {
    pub style: StdoutStyle,
    pub detection: Option<Arc<Detection>>,
}

impl LiveOutput for LiveStdout {
    fn recover(&mut self) -> Result<()> {
        Ok(())
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let mut sink = Stdout::new(self.style.clone());
        Detecting::deliver(self.detection.as_ref(), &mut sink, None, pipeline, source)
    }
}

/// Stdout with a saved position.
pub struct ResumableStdout {
    plain: LiveStdout,
    checkpoints: Checkpoints,
    health: Arc<OutputHealth>,
    stop: Stop,
}

impl ResumableStdout {
    pub fn new(
        plain: LiveStdout,
        state: Arc<State>,
        health: Arc<OutputHealth>,
        stop: Stop,
    ) -> Self {
        Self { plain, checkpoints: Checkpoints::new(state, sync_stdout), health, stop }
    }
}

impl LiveOutput for ResumableStdout {
    fn recover(&mut self) -> Result<()> {
        self.checkpoints.save()
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let mut sink = Stdout { resumable: Some(self), ..Stdout::new(self.plain.style.clone()) };
        let (detection, state) = (self.plain.detection.as_ref(), Some(self.checkpoints.state()));
        self.checkpoints
            .while_saving(|| Detecting::deliver(detection, &mut sink, state, pipeline, source))
    }
}
