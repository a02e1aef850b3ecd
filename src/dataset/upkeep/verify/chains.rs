//! Checks the chains themselves: links, signatures, gaps, and writers that have stopped.

use jiff::Timestamp;

use super::VerifyRound;
use crate::dataset::manifest::{
    Chain, Finding, FindingKind, IDLE_INTERVAL, Inventory, StoredRecord, Trust, WriterCommand,
};
use crate::dataset::upkeep::TimeBounds;
use crate::event::time;
use crate::pipeline::Gap;
use crate::sys::plural::counted;

const ACCEPTED: &str = "; accepted by `dataset seal`";

pub fn check(inventory: &Inventory, period: &TimeBounds, round: &mut VerifyRound) {
    round.findings.extend(inventory.snapshot.history.identity_fault.clone());
    for chain in inventory.snapshot.history.chains.values() {
        // A forged record could claim any time, so these hold whatever the period.
        round.findings.extend(chain.faults.iter().cloned());
        check_trust(chain, round);
        check_forks(chain, round);
        check_states(chain, round);
        if chain.is_of_a_day() {
            check_day(inventory, chain, round);
        } else {
            check_writer(chain, period, round);
        }
    }
}

impl VerifyRound {
    /// Adds a finding about `stored`, or only a note if `seal` has accepted the chain that far.
    fn add_acceptable(&mut self, chain: &Chain, stored: &StoredRecord, mut finding: Finding) {
        let is_accepted = stored.record.sequence <= chain.accepted;
        if is_accepted {
            finding.message += ACCEPTED;
        }
        self.add(is_accepted, finding);
    }
}

/// Reports untrusted records. Consecutive ones that fail in the same way make one finding.
fn check_trust(chain: &Chain, round: &mut VerifyRound) {
    let standing = |stored: &StoredRecord| (stored.trust, stored.signature, stored.record.key);
    for alike in chain.records.chunk_by(|a, b| standing(a) == standing(b)) {
        let first = &alike[0];
        let more = match alike.len() - 1 {
            0 => String::new(),
            count => format!(" (like the {} after it)", counted(count, "record")),
        };
        if let Some(mut finding) = first.trust_finding() {
            finding.message += &more;
            round.findings.push(finding);
        } else if first.trust == Trust::Accepted {
            let (kind, lack) = match first.signature {
                Trust::Unsigned => (FindingKind::Unsigned, "it is unsigned"),
                _ => (FindingKind::Foreign, "it names no dataset"),
            };
            let message = format!("{lack}{more}{ACCEPTED}");
            round.notes.push(Finding::new(kind, &*first.entry.key, message));
        }
    }
}

fn check_states(chain: &Chain, round: &mut VerifyRound) {
    for stored in chain.records.iter().filter(|stored| chain.follows_changed_state(stored)) {
        let message = format!(
            "at {:.0} its writer went on from a state that was edited, or was used with another \
             output; events or records before it may be missing",
            stored.record.time
        );
        let finding = Finding::new(FindingKind::ChangedState, &*stored.entry.key, message);
        round.add_acceptable(chain, stored, finding);
    }
}

fn check_forks(chain: &Chain, round: &mut VerifyRound) {
    let forks: Vec<_> = chain.forks().collect();
    for forks in forks.chunk_by(|a, b| a[0].record.sequence + 1 == b[0].record.sequence) {
        let (first, last) = (forks[0], forks[forks.len() - 1]);
        let message = format!(
            "{} has the same number; two writers have used copies of one state folder, \
             or one record is forged",
            first[1].entry.key
        );
        let finding = Finding::new(FindingKind::ForkedChain, &*first[0].entry.key, message);
        round.add_acceptable(chain, &last[0], finding);
    }
}

fn check_day(inventory: &Inventory, chain: &Chain, round: &mut VerifyRound) {
    for StoredRecord { entry, record, .. } in &chain.records {
        for input in &record.replaced {
            let key = input.path.as_str();
            let message = match inventory.listed.get(key).map(|listing| listing.file) {
                Some(file) if (file.sha256, file.rows) == (input.sha256, input.rows) => continue,
                Some(_) => format!("it has merged another {key} than was listed"),
                None => format!("it has merged {key}, which no record lists"),
            };
            round.findings.push(Finding::new(FindingKind::BadRecord, &*entry.key, message));
        }
        for name in &record.absent {
            let message = format!("it was gone before it expired at {:.0}", record.time);
            round.notes.push(Finding::new(FindingKind::Pruned, name.as_str(), message));
        }
        for (key, found) in &record.found {
            let what = match (inventory.listed.get(&**key), found) {
                (Some(listing), Some(found)) if listing.file.sha256 == *found => continue,
                (Some(_), Some(_)) => "it was changed before",
                (Some(_), None) => "it could not be read when",
                (None, _) => "no record listed it when",
            };
            let message = format!("{what} it expired at {:.0}", record.time);
            round.notes.push(Finding::new(FindingKind::Pruned, &**key, message));
        }
    }
    if let Some(last) = chain.records.last().filter(|last| !last.record.closes) {
        let (command, started) = (last.record.command.name(), last.record.time);
        let message = format!(
            "`dataset {command}` has been under way since {started:.0}; if it was stopped, run it again"
        );
        round.notes.push(Finding::new(FindingKind::Unfinished, chain.folder(), message));
    }
}

fn check_writer(chain: &Chain, period: &TimeBounds, round: &mut VerifyRound) {
    let span = |from: Timestamp, to: Timestamp| (from.as_microsecond(), to.as_microsecond());
    for stored in &chain.records {
        let (key, record) = (&*stored.entry.key, &stored.record);
        for gap in &record.gaps {
            let known =
                (gap.after.unwrap_or(i64::MIN), gap.before.unwrap_or(record.time.as_microsecond()));
            if period.overlaps((known.0.min(known.1), known.0.max(known.1))) {
                let finding = Finding::new(FindingKind::Gap, key, describe_gap(gap));
                round.add_acceptable(chain, stored, finding);
            }
        }
        if record.command == WriterCommand::Seal && !record.added.is_empty() {
            let (files, time) = (counted(record.added.len(), "file"), record.time);
            let message = format!(
                "{files} had no record until {time:.0}; nothing is proved of the time before"
            );
            round.notes.push(Finding::new(FindingKind::Sealed, key, message));
        }
    }
    for pair in chain.records.windows(2) {
        let (before, after) = (&pair[0].record, &pair[1].record);
        if before.closes
            || before.sequence + 1 != after.sequence
            || !period.overlaps(span(before.time, after.time))
        {
            continue;
        }
        let between = format!("between {:.0} and {:.0}", before.time, after.time);
        let pause = after.time.duration_since(before.time).unsigned_abs();
        if after.opens {
            let message = format!("it stopped without closing, and was started again, {between}");
            round.notes.push(Finding::new(FindingKind::Restarted, chain.folder(), message));
        } else if after.command.is_live() && pause > 2 * IDLE_INTERVAL {
            let message = format!("it added no record {between}, and then went on");
            round.notes.push(Finding::new(FindingKind::Restarted, chain.folder(), message));
        }
    }

    let Some(last) = chain.records.last().filter(|last| !last.record.closes) else { return };
    let (command, time) = (last.record.command, last.record.time);
    let name = command.name();
    if chain.is_silent() && period.overlaps(span(time, Timestamp::now())) {
        let message =
            format!("this `{name}` stopped without closing: it has been silent since {time:.0}");
        let finding = Finding::new(FindingKind::NotClosed, chain.folder(), message);
        round.add_acceptable(chain, last, finding);
    } else if period.overlaps(span(time, Timestamp::now())) {
        let message =
            format!("this `{name}` is running, or stopped without closing after {time:.0}");
        round.notes.push(Finding::new(FindingKind::NotClosed, chain.folder(), message));
    }
}

fn describe_gap(Gap { cause, after, before }: &Gap) -> String {
    let side = |word, micros: &Option<i64>| {
        micros.map(|micros| format!(" {word} {}", time::timestamp(micros)))
    };
    let sides: Vec<_> =
        [side("after", after), side("before", before)].into_iter().flatten().collect();
    format!("events may be missing{}: {cause}", sides.join(" and"))
}
