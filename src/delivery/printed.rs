//! Delivery to stdout, at least once: a position is saved only after its events were written.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::{Backoff, State, disk};
use crate::output::{Stdout, StdoutEncoder, Style};
use crate::pipeline::{Chore, Pipeline, Position, Positions, Sink, Source};
use crate::signals::Stop;

/// What a crash can repeat.
const COMMIT_EVERY: Duration = Duration::from_millis(500);

/// Unlike the usual closed stdout, this is a failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed; a restart goes on from the saved position")]
struct ReaderGone;

/// The counterpart of [`super::deliver`] for stdout. Commits are made on a thread of their own, so
/// that a slow disk does not delay events.
pub fn print(
    pipeline: &Pipeline,
    state: &State,
    style: Style,
    stop: &Stop,
    mut open: impl FnMut() -> Result<Box<dyn Source>>,
) -> Result<()> {
    let stdout = io::stdout().as_fd().try_clone_to_owned().context("cannot write to stdout")?;
    let printer = Printer { stdout: stdout.into(), state, style, stop, written: Mutex::default() };
    let mut source = Ok(open()?);
    let mut backoff = Backoff::default();
    loop {
        match source.and_then(|source| printer.run(pipeline, source)) {
            Err(error) if !stop.is_set() && !error.is::<ReaderGone>() => {
                pause_after(&error, &mut backoff, stop);
            }
            result => return result,
        }
        source = printer.commit().and_then(|()| open());
    }
}

/// Returns whether the pause was ended by `stop`.
fn pause_after(error: &anyhow::Error, backoff: &mut Backoff, stop: &Stop) -> bool {
    let pause = backoff.next_pause();
    tracing::error!("{error:#}; trying again in {pause:.1?}");
    stop.wait(pause)
}

struct Printer<'a> {
    stdout: File,
    state: &'a State,
    style: Style,
    stop: &'a Stop,
    /// Reached, and not committed yet.
    written: Mutex<Positions>,
}

impl Printer<'_> {
    fn run(&self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let ended = Stop::default();
        let keep_committing = || {
            let mut backoff = Backoff::default();
            while !ended.wait(COMMIT_EVERY) {
                match self.commit() {
                    Ok(()) => backoff = Backoff::default(),
                    Err(error) => _ = pause_after(&error, &mut backoff, &ended),
                }
            }
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, keep_committing)?;
            let result = pipeline.run(vec![source], &mut &*self);
            ended.set();
            result
        })?;
        self.commit()
    }

    fn written(&self) -> MutexGuard<'_, Positions> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn commit(&self) -> Result<()> {
        let mut reached = std::mem::take(&mut *self.written());
        if reached.is_empty() {
            return Ok(());
        }
        let synced = disk::sync_foreign(&self.stdout).context("cannot sync stdout");
        synced.and_then(|()| self.state.commit_positions(&reached)).inspect_err(|_| {
            let mut written = self.written();
            reached.append(&mut written);
            *written = reached;
        })
    }
}

impl Sink for &Printer<'_> {
    type Encoder = StdoutEncoder;

    const STREAMS_TO_STDOUT: bool = true;

    fn encoder(&self) -> StdoutEncoder {
        Stdout(self.style).encoder()
    }

    /// After a fault it goes on at the very byte where it stopped, so no line is torn.
    fn write(&mut self, lines: Vec<u8>, position: Option<Position>) -> Result<Option<Chore>> {
        let (mut rest, mut backoff) = (&lines[..], Backoff::default());
        while !rest.is_empty() {
            match (&self.stdout).write(rest) {
                Ok(0) => bail!(ReaderGone),
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => bail!(ReaderGone),
                Err(error) => {
                    let error = anyhow::Error::new(error).context("cannot write to stdout");
                    if pause_after(&error, &mut backoff, self.stop) {
                        return Err(error);
                    }
                }
            }
        }
        self.written().extend(position.map(|position| (position.stream.clone(), position)));
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
