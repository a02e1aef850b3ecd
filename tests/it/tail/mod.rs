//! `audit-proc tail`.

pub mod crashes;
mod destinations;
mod following;
mod naming;
mod operating;
mod outputs;
#[cfg(target_os = "linux")]
mod power;
mod publishing;
mod redaction;
mod resuming;
pub mod server;

use std::ops::Range;

use server::Server;

use crate::support::running::Running;
use crate::support::{Output, dataset, events, wait_until};

const LOG: &str = "logs/audit.log";
const TO_DATASET: [&str; 6] = ["tail", LOG, "--output", "out", "--flush-interval", "20ms"];
const WITH_STATE: [&str; 4] = ["tail", LOG, "--state-dir", "state"];

/// The numbers of the whole lines in `text`, in their order.
fn numbers(text: &[u8]) -> Vec<u64> {
    let whole = text.iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
    events(&text[..whole])
        .iter()
        .map(|it| it["auditID"].as_str().unwrap().parse().unwrap())
        .collect()
}

impl Server {
    /// Returns once `tail` has taken its starting point.
    fn tail(&self, arguments: &[&str]) -> Running {
        let running = Running::start(&mut self.folder.command(arguments));
        running.wait_for("following ");
        running
    }

    #[track_caller]
    fn wait_until_printed(&self, running: &Running) {
        let last = self.written - 1;
        wait_until(&format!("{last} is printed"), || numbers(&running.stdout()).contains(&last));
    }

    /// Stops `tail` once it has printed the last event.
    #[track_caller]
    fn finish(&self, running: Running) -> Output {
        self.wait_until_printed(&running);
        running.terminate().exits(0)
    }

    /// Runs `tail` with state until it has printed the last event.
    #[track_caller]
    fn catch_up(&self, more_arguments: &[&str]) -> Output {
        self.finish(self.tail(&[&WITH_STATE, more_arguments].concat()))
    }

    fn stored(&self) -> Vec<u64> {
        dataset::numbers(&self.folder.path("out"))
    }

    #[track_caller]
    fn wait_until_stored(&self) {
        wait_until("the last event is stored", || {
            self.stored().last() == Some(&(self.written - 1))
        });
    }

    /// The numbers that the dataset lacks, and those that it has more than once.
    fn lost_and_doubled(&self) -> (Vec<u64>, Vec<u64>) {
        let stored = self.stored();
        let lost = (0..self.written).filter(|number| stored.binary_search(number).is_err());
        let doubled = stored.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        (lost.collect(), doubled.collect())
    }
}

impl Output {
    #[track_caller]
    fn printed(self, expected: impl IntoIterator<Item = u64>) -> Self {
        assert_eq!(numbers(&self.stdout), Vec::from_iter(expected), "stderr: {}", self.stderr);
        self
    }

    /// Just these events, with no complaint.
    #[track_caller]
    fn printed_quietly(self, expected: Range<u64>) {
        assert!(
            !self.stderr.contains("error") && !self.stderr.contains("warning"),
            "{}",
            self.stderr
        );
        self.printed(expected);
    }
}
