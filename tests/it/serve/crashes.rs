//! Every acknowledged event is stored exactly once, wherever the program is cut off.
//!
//! Senders number their events, and resend a batch until it is acknowledged, as the API server
//! does. `AUDIT_PROC_KILLS=200` makes the long run.

use std::sync::atomic::{AtomicU64, Ordering};

use super::*;
use crate::config::{WITH_CONFIG, received, two_datasets_and_a_failing_receiver};
use crate::forward::receiver::Receiver;
use crate::support::wait_until;

const SENDERS: u64 = 4;

/// Small enough for segments to roll over and be freed all the time.
const OPTIONS: [&str; 6] = ["-o", "out", "--flush-interval", "30ms", "--max-spool", "200KiB"];

struct Sender {
    random: fastrand::Rng,
    /// One batch in this many is large.
    large_one_in: u32,
    /// Its events up to here have been put in batches.
    numbers: Range<u64>,
    unacknowledged: Option<String>,
    /// Is sent again after a restart, as if the answer had been lost.
    last_acknowledged: Option<String>,
}

impl Sender {
    fn next_batch(&mut self) -> String {
        let numbers = self.numbers.end..self.numbers.end + self.random.u64(1..8);
        self.numbers.end = numbers.end;
        if self.random.u32(..self.large_one_in) == 0 {
            large_batch(numbers)
        } else {
            batch(numbers)
        }
    }

    /// Sends until the server is gone.
    fn run(&mut self, address: &str, acknowledged: &AtomicU64) -> std::io::Result<()> {
        // One connection only: once the server is gone, another test's may get its port.
        let mut stream = client::connect(address)?;
        let mut send = |body: &str| -> std::io::Result<bool> {
            let reply =
                client::exchange(&mut stream, &client::head(body.len(), ""), body.as_bytes())?;
            assert!(matches!(reply.status, 200 | 503), "{reply:?}");
            if reply.status != 200 {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            Ok(reply.status == 200)
        };
        if let Some(body) = &self.last_acknowledged {
            send(body)?;
        }
        loop {
            let body = self.unacknowledged.take().unwrap_or_else(|| self.next_batch());
            if send(self.unacknowledged.insert(body))? {
                self.last_acknowledged = self.unacknowledged.take();
                acknowledged.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}

struct Trial {
    folder: Folder,
    senders: Vec<Sender>,
    random: fastrand::Rng,
    /// With this, the server has a second dataset too.
    receiver: Option<Receiver>,
}

impl Trial {
    fn new(seed: u64, large_one_in: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let sender = |index| Sender {
            random: random.fork(),
            large_one_in,
            numbers: index << 32..index << 32,
            unacknowledged: None,
            last_acknowledged: None,
        };
        Self {
            folder: Folder::new(),
            senders: (0..SENDERS).map(sender).collect(),
            random,
            receiver: None,
        }
    }

    fn with_three_outputs(self) -> Self {
        let receiver = two_datasets_and_a_failing_receiver(&self.folder, ["out", "second"]);
        Self { receiver: Some(receiver), ..self }
    }

    /// Runs the server under load until it ends by itself, or has acknowledged `batches` and is
    /// killed. Returns its exit status.
    fn round(&mut self, command: &mut Command, batches: u64) -> Option<i32> {
        let mut running = Running::start(command);
        let address = |running: &Running| {
            Some(
                running
                    .stderr()
                    .split_once("listening on http://")?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        };
        wait_until("it listens or ends", || running.has_ended() || address(&running).is_some());
        let (address, acknowledged) = (address(&running), AtomicU64::new(0));
        let output = std::thread::scope(|scope| {
            for sender in &mut self.senders {
                scope.spawn(|| address.as_ref().map(|address| sender.run(address, &acknowledged)));
            }
            wait_until("it has done enough", || {
                running.has_ended() || acknowledged.load(Ordering::Relaxed) >= batches
            });
            running.kill()
        });
        let is_unexpected =
            |line: &str| line.contains("error") && !line.contains("events are held");
        assert!(!output.stderr.lines().any(is_unexpected), "{}", output.stderr);
        output.code
    }

    fn command(&self) -> Command {
        match self.receiver {
            None => command(&self.folder, &OPTIONS),
            Some(_) => {
                command(&self.folder, &[&WITH_CONFIG[..], &["--max-spool", "3MiB"]].concat())
            }
        }
    }

    /// Lets the senders finish, and compares what they sent with what each output has.
    #[track_caller]
    fn check(self) {
        self.receiver.iter().for_each(Receiver::accept);
        let server = Server::from(&mut self.command());
        for body in self.senders.iter().filter_map(|sender| sender.unacknowledged.as_ref()) {
            wait_until("the batch is taken", || server.post(body).status == 200);
        }
        wait_until("the spool is drained", || spool_files(&self.folder, ".seg").is_empty());
        server.stop();
        let sent: Vec<u64> = self.senders.into_iter().flat_map(|sender| sender.numbers).collect();
        assert!(!sent.is_empty());
        let compare = |got: Vec<u64>, output| {
            assert!(sent == got, "{} events were sent, and {output} has {}", sent.len(), got.len());
        };
        compare(stored(&self.folder), "the dataset");
        if let Some(receiver) = &self.receiver {
            compare(dataset::numbers(&self.folder.path("second")), "the second dataset");
            compare(received(receiver), "the receiver");
        }
    }
}

fn kills() -> u64 {
    std::env::var("AUDIT_PROC_KILLS").map_or(10, |kills| kills.parse().unwrap())
}

#[test]
fn kills_in_mid_stream_lose_and_repeat_nothing() {
    kill_in_mid_stream(Trial::new(1, 150), kills());
}

#[test]
fn kills_in_mid_stream_cost_none_of_three_outputs_an_event() {
    kill_in_mid_stream(Trial::new(1, 150).with_three_outputs(), kills().min(30));
}

fn kill_in_mid_stream(mut trial: Trial, kills: u64) {
    for _ in 0..kills {
        let batches = trial.random.u64(1..60);
        assert_eq!(trial.round(&mut trial.command(), batches), None);
    }
    trial.check();
}

#[cfg(debug_assertions)]
mod aborts {
    use super::*;

    const STEPS: &str = "segment-created spool-written spool-synced seen-written segment-removed \
        file-written files-staged before-record record-saved manifest-published file-published";
    const STEPS_OF_LARGE_BATCHES: &str = "overflow-written overflow-synced overflow-renamed";

    fn abort_at_each(mut trial: Trial, steps: &str, counts: std::ops::RangeInclusive<u64>) {
        for step in steps.split(' ') {
            for count in counts.clone() {
                let mut command = trial.command();
                command.env("AUDIT_PROC_ABORT_AT", format!("{step}:{count}"));
                assert_eq!(trial.round(&mut command, u64::MAX), Some(99), "{step}");
            }
        }
        trial.check();
    }

    /// The first commit of a run has no events, so each step is also cut off the second time.
    #[test]
    fn at_each_durable_step_lose_and_repeat_nothing() {
        abort_at_each(Trial::new(2, u32::MAX), STEPS, 1..=kills().div_ceil(50).max(2));
        abort_at_each(Trial::new(2, 8), STEPS_OF_LARGE_BATCHES, 1..=kills().div_ceil(50));
    }

    #[test]
    fn at_each_durable_step_cost_none_of_three_outputs_an_event() {
        abort_at_each(Trial::new(2, u32::MAX).with_three_outputs(), STEPS, 3..=3);
    }
}

#[cfg(target_os = "linux")]
mod power_loss {
    use super::*;
    use crate::support::power_loss::{Disk, Fault, Loss};

    #[test]
    fn loses_and_repeats_nothing() {
        cut_power_at_random(Trial::new(3, 100), kills(), 130);
    }

    #[test]
    fn costs_none_of_three_outputs_an_event() {
        cut_power_at_random(Trial::new(3, 100).with_three_outputs(), kills().min(30), 200);
    }

    /// The next commit syncs the staging folder, which the file has left by then.
    #[test]
    fn while_a_published_file_waits_for_the_sync_of_its_folder_loses_nothing() {
        let mut trial = Trial::new(4, u32::MAX);
        let disk = Disk::new(&trial.folder.path(""));
        for _ in 0..25 {
            disk.inject(Fault::SyncSlow, "out/date=");
            let (mut command, syncs) = (trial.command(), trial.random.u64(40..130));
            let command = disk.attach_until_sync(&mut command, syncs);
            assert_eq!(trial.round(command, u64::MAX), Some(99));
            disk.lose_power(Loss::NamesAndData);
        }
        trial.check();
    }

    fn cut_power_at_random(mut trial: Trial, cuts: u64, most_syncs: u64) {
        let disk = Disk::new(&trial.folder.path(""));
        for _ in 0..cuts {
            let (mut command, syncs) = (trial.command(), trial.random.u64(1..most_syncs));
            assert_eq!(
                trial.round(disk.attach_until_sync(&mut command, syncs), u64::MAX),
                Some(99)
            );
            // A third of the time only the process dies, and the next one inherits what is unsynced.
            let loss = trial.random.choice([None, Some(Loss::NamesAndData), Some(Loss::Data)]);
            loss.flatten().into_iter().for_each(|loss| disk.lose_power(loss));
        }
        trial.check();
    }

    #[test]
    fn right_after_the_answer_keeps_the_batch_only_thanks_to_the_syncs() {
        let survivors = |body: &str, unsynced| {
            let folder = Folder::new();
            let disk = Disk::new(&folder.path(""));
            let server = Server::from(disk.attach(&mut command(&folder, &["-o", "out"])));
            disk.inject(Fault::SyncIgnored, unsynced);
            server.store(body);
            server.running.kill();
            disk.lose_power(Loss::NamesAndData);
            Server::start(&folder, &["-o", "out"]).stop();
            stored(&folder).len()
        };
        assert_eq!(survivors(&batch(0..3), "nothing"), 3);
        assert_eq!(survivors(&large_batch(0..3), "nothing"), 3);
        assert_eq!(survivors(&batch(0..3), ".seg"), 0);
    }
}
