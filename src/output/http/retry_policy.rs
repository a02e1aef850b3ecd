//! How long the sender goes on trying, and its pauses between tries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::answer::FailureKind;
use crate::output::live::PolicyChanged;
use crate::pipeline::{PipelineSettings, Processor};
use crate::sys::backoff::Backoff;
use crate::sys::signals::Stop;

/// After a stop, requests that fail or hang may take this long in all, pauses included.
const TIME_AFTER_STOP: Duration = Duration::from_secs(4);
const RETRIES_AFTER_STOP: u32 = 3;
const PAUSE_AFTER_STOP: Duration = Duration::from_millis(200);

const LOOK_FOR_STOP_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct RetryPolicy {
    stop: Stop,
    /// If set, an outage may last this long, and any other failure ends the run at once.
    outage_limit: Option<Duration>,
    /// The processor whose policy may be reloaded, and its settings when the sender started.
    watched: Option<(Arc<Processor>, PipelineSettings)>,
    backoff: Backoff,
    failing_since: Option<Instant>,
    /// The time spent on failed requests and pauses since the stop.
    spent_after_stop: Duration,
    retries_after_stop: u32,
    /// How long the last request was waited for after the stop.
    last_wait_after_stop: Duration,
}

impl RetryPolicy {
    /// Retries until `stop` is set. This suits a live source, whose events wait on disk meanwhile.
    pub fn until(stop: Stop) -> Self {
        Self { stop, ..Self::default() }
    }

    /// Ends an outage's wait with [`PolicyChanged`] once `processor` has another policy.
    pub fn or_policy_change(self, processor: &Arc<Processor>) -> Self {
        Self { watched: Some((processor.clone(), processor.settings())), ..self }
    }

    /// Retries only outages, for up to `limit`. This suits a command that somebody is waiting for.
    pub fn for_outages_of(limit: Duration) -> Self {
        Self { outage_limit: Some(limit), ..Self::default() }
    }

    /// Waits for `request`, unless it hangs after a stop.
    pub async fn wait_for<T>(&mut self, request: impl Future<Output = T>) -> Option<T> {
        let mut request = std::pin::pin!(request);
        let mut stopped_at = None;
        loop {
            if self.stop.is_set() {
                stopped_at.get_or_insert_with(Instant::now);
            }
            let result = tokio::time::timeout(LOOK_FOR_STOP_EVERY, &mut request).await.ok();
            self.last_wait_after_stop = stopped_at.map_or(Duration::ZERO, |at| at.elapsed());
            if result.is_some()
                || self.last_wait_after_stop > TIME_AFTER_STOP - self.spent_after_stop
            {
                return result;
            }
        }
    }

    /// Notes that the receiver has settled events. Returns whether it had been failing.
    pub fn note_progress(&mut self) -> bool {
        self.backoff = Backoff::default();
        self.failing_since.take().is_some()
    }

    /// Logs a failure and waits for the next try, or returns the failure if there is to be none.
    pub fn pause(
        &mut self,
        kind: FailureKind,
        message: &str,
        retry_after: Option<Duration>,
    ) -> Result<()> {
        let now = Instant::now();
        let failing_for = now - *self.failing_since.get_or_insert(now);
        let asked_for = retry_after.unwrap_or_default();
        let mut pause = with_jitter(self.backoff.next_pause());
        if let Some(limit) = self.outage_limit {
            ensure!(kind == FailureKind::Outage, "{message}");
            let left = limit.saturating_sub(failing_for);
            if left.is_zero() || asked_for > left {
                bail!("{message}; giving up, as the outage outlasts --retry-for ({limit:?})");
            }
            pause = pause.min(left);
        }
        pause = pause.max(asked_for);
        if !self.stop.is_set() {
            tracing::error!("{message}; the events are held, trying again in {pause:.1?}");
            if !self.stop.wait(pause) {
                let is_outdated =
                    self.watched.as_ref().is_some_and(|(it, old)| it.settings() != *old);
                ensure!(!is_outdated, PolicyChanged);
                return Ok(());
            }
        }

        let pause = PAUSE_AFTER_STOP.max(asked_for.saturating_sub(now.elapsed()));
        let spent = self.spent_after_stop + self.last_wait_after_stop + pause;
        ensure!(
            self.retries_after_stop < RETRIES_AFTER_STOP && spent < TIME_AFTER_STOP,
            "{message}"
        );
        self.retries_after_stop += 1;
        self.spent_after_stop = spent;
        std::thread::sleep(pause);
        Ok(())
    }
}

/// Lengthens a pause by up to a quarter, so that the senders of many nodes do not retry in step.
fn with_jitter(pause: Duration) -> Duration {
    let fraction = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    pause.mul_f64(1.0 + fraction / 4.0)
}
