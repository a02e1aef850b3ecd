//! The one loop that keeps an output going through faults.

use anyhow::Result;

use super::outputs::Output;
use crate::output::{Fatal, PolicyChanged};
use crate::pipeline::Source;
use crate::sys::backoff::Backoff;
use crate::sys::signals::Stop;

/// Runs a live source into `output` until the source ends, which it must do once `stop` is set.
///
/// A fault is handled like a crash: all that is not committed is thrown away, and after a pause
/// `open` is asked for a new source at the committed position. So there is one way to recover,
/// and the crash tests cover it. An error after `stop`, or without a saved position, is returned.
pub fn deliver(
    output: &mut Output,
    stop: &Stop,
    first_source: Box<dyn Source>,
    mut open: impl FnMut() -> Result<Box<dyn Source>>,
) -> Result<()> {
    let Output { delivery, pipeline, state, health, .. } = output;
    let Some(state) = state else { return delivery.run(pipeline, first_source) };
    let mut first_source = Some(first_source);
    let mut backoff = Backoff::default();
    loop {
        let committed_before = state.last_commit();
        let result = delivery.recover().and_then(|()| {
            let source = first_source.take().map_or_else(&mut open, Ok)?;
            delivery.run(pipeline, source)
        });
        let Err(error) = result else { return Ok(()) };
        if error.is::<Fatal>() {
            return Err(error);
        }
        if stop.is_set() {
            return Err(error
                .context("stopped before the last commit; a restart goes on from the one before"));
        }
        if error.is::<PolicyChanged>() {
            tracing::info!("{error}, so they are read again");
            continue;
        }
        if state.last_commit() != committed_before {
            backoff = Backoff::default();
        }
        health.note_failure();
        let pause = backoff.next_pause();
        tracing::error!("{error:#}; the position is kept, trying again in {pause:.1?}");
        stop.wait(pause);
    }
}
