//! Writers, compactions and prunes that are cut off, in any order.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Archive, COMPACT, SIGN, TAIL, day_of};
use crate::support::running::Running;

const PRUNE: [&str; 6] =
    ["dataset", "prune", "out", "--before=2026-03-02", "--sign-key", "own.key"];

const COMPACT_STEPS: [&str; 4] =
    ["compact-files-staged", "compact-recorded", "compact-file-published", "compact-file-removed"];
const PRUNE_STEPS: [&str; 2] = ["prune-recorded", "prune-file-removed"];
const CONVERT_STEPS: [&str; 5] =
    ["files-staged", "record-saved", "manifest-published", "file-published", "manifest-closed"];

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn an_abort_at_any_step_of_a_compaction_shows_each_event_once_and_is_made_good() {
    let original = Archive::with_runs(2);
    for step in COMPACT_STEPS.iter().flat_map(|step| [format!("{step}:1"), format!("{step}:2")]) {
        let archive = original.copy();
        archive.run_until(&step, &COMPACT).exits(99);
        assert_eq!(archive.read(), Vec::from_iter(0..12), "{step}");
        assert_eq!(archive.assert_sound()["events"], 12, "{step}");
        archive.compact(&[]).exits(0);
        assert_eq!(archive.keys("date=").len(), 3, "{step}");
        archive.assert_whole();
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn an_abort_of_a_seal_is_made_good() {
    for step in ["seal-files-read", "seal-recorded"] {
        let archive = Archive::new();
        archive.folder.copy_fixture("converted-1/finished");
        let seal = [&["dataset", "seal", "out"][..], &SIGN].concat();
        archive.run_until(step, &seal).exits(99);
        archive.run(&seal, &[]).exits(0);
        assert_eq!(archive.assert_sound()["sealed_files"], 2);
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_writer_that_was_killed_does_not_miss_the_files_that_were_compacted_meanwhile() {
    let mut archive = Archive::with_runs(1);
    archive.write_live(3);
    archive.run_until("file-published:3", &TAIL).exits(99);
    archive.compact(&[]).exits(0);
    assert_eq!(archive.keys("date=").len(), 3);
    archive.tail(&[]).terminate().exits(0);
    archive.assert_whole();
}

/// A dataset, and what it must hold.
struct Model {
    archive: Archive,
    /// The events whose writers have ended in order since they were written.
    settled: BTreeSet<u64>,
    /// The others, which may or may not be there yet.
    pending: BTreeSet<u64>,
    unfinished_logs: Vec<String>,
}

impl Model {
    fn convert(&mut self, step: &str) {
        let log = self.archive.new_log();
        self.pending.extend(self.archive.written - 6..self.archive.written);
        let output =
            self.archive.run_until(step, &["convert", &log, "-o", "out", "--sign-key=own.key"]);
        assert!(matches!(output.code, Some(0 | 99)), "{}", output.stderr);
        self.unfinished_logs.push(log);
    }

    fn tail(&mut self, step: &str) {
        self.archive.write_live(3);
        self.pending.extend(self.archive.written - 3..self.archive.written);
        Running::start(self.archive.folder.command(&TAIL).env("AUDIT_PROC_ABORT_AT", step))
            .wait()
            .exits(99);
    }

    fn settle(&mut self) {
        for log in std::mem::take(&mut self.unfinished_logs) {
            self.archive.run(&["convert", &log, "-o", "out"], &SIGN).exits(0);
        }
        let running = self.archive.tail(&[]);
        self.pending.iter().for_each(|&number| self.archive.wait_until_read(number..number + 1));
        running.terminate().exits(0);
        self.settled.append(&mut self.pending);
    }

    fn prune(&mut self, step: &str) {
        self.settle();
        self.archive.run_until(step, &PRUNE);
        self.archive.assert_sound();
        self.archive.run(&PRUNE, &[]).exits(0);
        self.settled.retain(|&number| day_of(number) > 1);
    }

    fn check(&self, history: &[String]) {
        let mut read = self.archive.read();
        assert!(read.is_sorted_by(|a, b| a < b), "{history:?}: {read:?}");
        read.retain(|number| !self.pending.contains(number));
        assert_eq!(read, Vec::from_iter(self.settled.clone()), "{history:?}");
        assert_eq!(
            self.archive.findings(&["--heads=heads", "--save-heads=heads"]),
            [""; 0],
            "{history:?}"
        );
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn verify_passes_after_any_order_of_writes_kills_compactions_and_prunes() {
    for seed in 0..4 {
        let (mut random, mut history) = (Rng::with_seed(seed), Vec::new());
        let (archive, settled) = (Archive::with_runs(1), (0..6).collect());
        let mut model =
            Model { archive, settled, pending: BTreeSet::new(), unfinished_logs: Vec::new() };
        for _ in 0..25 {
            let action = random.usize(..8);
            let steps: &[&str] = match action {
                0 | 1 => &CONVERT_STEPS,
                2 | 3 => &["file-published"],
                4..=6 => &COMPACT_STEPS,
                _ => &PRUNE_STEPS,
            };
            let step = format!("{}:{}", steps[random.usize(..steps.len())], random.usize(1..=3));
            history.push(format!("{action} {step}"));
            match action {
                0 | 1 => model.convert(&step),
                2 | 3 => model.tail(&step),
                4 | 5 => {
                    assert!(matches!(model.archive.run_until(&step, &COMPACT).code, Some(0 | 99)))
                }
                6 => drop(model.archive.compact(&[]).exits(0)),
                _ => model.prune(&step),
            }
            model.check(&history);
        }
        model.settle();
        model.archive.compact(&[]).exits(0);
        model.check(&history);
        assert_eq!(
            crate::support::dataset::numbers(&model.archive.path("")),
            Vec::from_iter(model.settled)
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_power_loss_before_any_sync_of_a_compaction_or_a_prune_is_made_good() {
    use crate::support::power_loss::{Disk, Loss};
    use crate::support::run_command;

    let original = Archive::with_runs(2);
    let one_day = [&COMPACT[..], &["--until=2026-03-02"]].concat();
    for (command, left) in [(&one_day[..], 12), (&PRUNE, 8)] {
        for loss in [Loss::NamesAndData, Loss::Data] {
            for count in 1.. {
                let archive = original.copy();
                let disk = Disk::new(&archive.path(""));
                let mut cut_off = archive.folder.command(command);
                let code = run_command(disk.attach_until_sync(&mut cut_off, count), b"").code;
                disk.lose_power(loss);
                assert!(
                    archive.assert_sound()["events"].as_u64() >= Some(left),
                    "{loss:?} at sync {count}"
                );
                archive.run(command, &[]).exits(0);
                assert_eq!(archive.assert_sound()["events"], left, "{loss:?} at sync {count}");
                assert_eq!(crate::support::dataset::numbers(&archive.path("")).len() as u64, left);
                if code != Some(99) {
                    assert!(code == Some(0) && count > 5, "{code:?} at sync {count}");
                    break;
                }
            }
        }
    }
}
