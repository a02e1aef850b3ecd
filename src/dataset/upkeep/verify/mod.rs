//! `dataset verify`.
//!
//! Writers and compactions go on while the dataset is listed, so one round of checks can miss a
//! file or a record that is about to be there. Work that is under way looks different in the next
//! round. A finding therefore counts only if three rounds make it. Later rounds read only what is
//! new.

mod chains;
mod files;
mod heads;
mod report;
mod settings;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use self::files::FileHashes;
use self::heads::ExpectedHeads;
use self::report::VerifyReport;
use super::{TimeBounds, open, print};
use crate::dataset::manifest::{
    DatasetSnapshot, Finding, Inventory, ManifestHistory, PublicKey, place_of,
};
use crate::storage;
use crate::sys::exit::Done;

const MIN_ROUNDS: usize = 3;

/// How long a file is waited for whose old record has only just been published.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_secs(2);

pub struct VerifyConfig {
    /// The keys to check signatures with. If there are none, signatures are not checked.
    pub keys: Vec<PublicKey>,
    pub period: TimeBounds,
    pub heads: Vec<PathBuf>,
    pub save_heads: Option<PathBuf>,
    pub as_json: bool,
}

/// What one round of checks has found.
#[derive(Default)]
struct VerifyRound {
    /// Any finding makes the exit status 1. Notes do not.
    findings: Vec<Finding>,
    notes: Vec<Finding>,
    /// A writer seems to be catching up after an outage, and may be uploading a missing file.
    is_worth_waiting: bool,
}

impl VerifyRound {
    fn add(&mut self, is_note: bool, finding: Finding) {
        if is_note { self.notes.push(finding) } else { self.findings.push(finding) }
    }
}

impl VerifyConfig {
    pub fn run(&self, location: &Path) -> Result<Done> {
        let expected = heads::read(&self.heads, self.save_heads.as_deref())?;
        // With heads, a dataset of which nothing is left has findings.
        let store = if expected.is_empty() { open(location)? } else { storage::open(location)? };
        let place = place_of(&store.describe(""));
        let (mut history, mut hashes) = (ManifestHistory::default(), FileHashes::default());
        let (mut suspects, mut deadline) = (None::<HashSet<_>>, None);
        for number in 1.. {
            let snapshot =
                DatasetSnapshot::take(&store, &self.keys, |day| self.period.has_day(day), history)?;
            let heads = ExpectedHeads::partition(&expected, &snapshot.history, &place);
            if number == 1 {
                let is_saved = |path| Some(path) == self.save_heads.as_ref();
                heads.require_own(self.heads.iter().all(is_saved))?;
            }
            let inventory = Inventory::new(&store, &snapshot);
            let mut round = VerifyRound::default();
            let totals = files::check(&inventory, &self.period, &mut hashes, &mut round)?;
            chains::check(&inventory, &self.period, &mut round);
            heads.check(&mut round);

            // A chain's messages change as it grows, so they are no part of a finding's identity.
            let identity = |finding: &Finding| (finding.kind, finding.path.clone());
            if let Some(suspects) = &suspects {
                round.findings.retain(|finding| suspects.contains(&identity(finding)));
            }
            suspects = Some(round.findings.iter().map(identity).collect());
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + LONGEST_WAIT);
            let waits = round.is_worth_waiting && Instant::now() < deadline;
            if round.findings.is_empty() || (number >= MIN_ROUNDS && !waits) {
                let report = VerifyReport::new(self, &inventory, totals, round, heads.own.len());
                print(&if self.as_json { report.json()? } else { report.text()? })?;
                if let Some(path) = &self.save_heads {
                    heads.save(path)?;
                }
                return Ok(if report.ok { Done::Clean } else { Done::WithFindings });
            }
            if waits {
                std::thread::sleep(PAUSE);
            }
            history = snapshot.history;
        }
        unreachable!("the rounds have no end but a return")
    }
}
