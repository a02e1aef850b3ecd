//! The pauses between two tries of something that has failed.

use std::time::Duration;

use super::signals::Stop;

/// Pauses that double up to a limit.
#[derive(Debug, Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(200), Duration::from_secs(10));
        self.0
    }

    /// Logs `error` and waits for the next try. Returns whether `stop` ended the pause.
    pub fn log_and_pause(&mut self, error: &anyhow::Error, stop: &Stop) -> bool {
        let pause = self.next_pause();
        tracing::error!("{error:#}; trying again in {pause:.1?}");
        stop.wait(pause)
    }
}
