//! One chain as it was found: whether its records link up, and who signed them.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::finding::{Finding, Kind};
use super::hash::Sha256;
use super::head::Head;
use super::keys::PublicKey;
use super::record::{FOLDER, Record, RecordKey};
use super::root::{Entry, Root};
use super::writer::IDLE_INTERVAL;

/// A compaction of a million files would make a record of this size.
const MAX_RECORD_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// No key was given.
    Unchecked,
    Signed,
    /// It is unsigned, but a signed record holds its hash.
    Covered,
    Unsigned,
    UnknownKey,
    BadSignature,
}

impl Trust {
    pub fn holds(self) -> bool {
        matches!(self, Self::Unchecked | Self::Signed | Self::Covered)
    }
}

#[derive(Debug)]
pub struct StoredRecord {
    pub entry: Entry,
    pub sha256: Sha256,
    pub record: Record,
    pub trust: Trust,
    /// The next record names another one as its predecessor.
    pub is_disowned: bool,
}

impl StoredRecord {
    /// `None` if the file is gone. The inner error says why it is no record of its chain.
    pub fn read(root: &Root, entry: &Entry) -> Result<Option<Result<Self>>> {
        Ok(root.read(entry, MAX_RECORD_BYTES)?.map(|bytes| Self::parse(entry, &bytes)))
    }

    fn parse(entry: &Entry, bytes: &[u8]) -> Result<Self> {
        let (record, sha256) = (Record::parse(bytes)?, Sha256::of(bytes));
        let stored = Self {
            entry: entry.clone(),
            sha256,
            record,
            trust: Trust::Unchecked,
            is_disowned: false,
        };
        let Record { writer, sequence, .. } = &stored.record;
        ensure!(
            chain_of(&entry.key) == writer && sequence_of(&entry.key) == Some(*sequence),
            "it is out of place: it says that it is record {sequence} of {writer}"
        );
        ensure!(
            RecordKey::of(&stored.head()).as_str() == entry.key,
            "it was changed or renamed: its name does not fit its SHA-256"
        );
        Ok(stored)
    }

    pub fn head(&self) -> Head {
        let Record { writer, sequence, .. } = &self.record;
        Head { writer: writer.clone(), sequence: *sequence, sha256: self.sha256 }
    }

    /// Why it is not trusted, if it is not.
    pub fn distrust(&self) -> Option<Finding> {
        let key = self.record.key.unwrap_or_default().short();
        let (kind, message) = match self.trust {
            Trust::Unchecked | Trust::Signed | Trust::Covered => return None,
            Trust::Unsigned => (Kind::Unsigned, "it is unsigned".to_owned()),
            Trust::UnknownKey => {
                (Kind::UnknownKey, format!("it is signed with key {key}, which was not given"))
            }
            Trust::BadSignature => {
                (Kind::BadSignature, format!("it is wrongly signed for key {key}"))
            }
        };
        Some(Finding::new(kind, &*self.entry.key, message))
    }

    /// By the record's own time, which only its signer can set.
    pub fn is_older_than(&self, age: Duration) -> bool {
        let elapsed = Duration::try_from(Timestamp::now().duration_since(self.record.time));
        elapsed.is_ok_and(|elapsed| elapsed > age)
    }

    /// By the store's time. A record can be published hours after it was made.
    pub fn was_stored_within(&self, root: &Root, age: Duration) -> bool {
        let modified = root.modified(&self.entry);
        modified.is_some_and(|time| !time.elapsed().is_ok_and(|elapsed| elapsed > age))
    }

    fn is_signed_by(&self, root: &Root, key: &PublicKey) -> Result<bool> {
        let bytes = root.read(&self.entry, MAX_RECORD_BYTES)?.unwrap_or_default();
        Ok(Sha256::of(&bytes) == self.sha256 && Record::is_signed_by(&bytes, key))
    }
}

/// The name of the chain whose folder holds a key.
pub fn chain_of(key: &str) -> &str {
    let below = key.strip_prefix(FOLDER).unwrap_or(key).trim_start_matches('/');
    below.rsplit_once('/').map_or("", |(chain, _)| chain)
}

fn sequence_of(key: &str) -> Option<u64> {
    key.rsplit('/').next()?.split(['-', '.']).next()?.parse().ok()
}

#[derive(Debug, Default)]
pub struct Chain {
    pub name: String,
    /// By number. In a fork, several have one number.
    pub records: Vec<StoredRecord>,
    /// The files that are no records of it, and the places where it does not link up.
    pub faults: Vec<Finding>,
    /// `seal` has accepted the chain as it is up to this number.
    pub accepted: u64,
}

impl Chain {
    pub fn folder(&self) -> String {
        format!("{FOLDER}/{}", self.name)
    }

    pub fn is_of_a_day(&self) -> bool {
        self.name.contains('/')
    }

    pub fn head(&self) -> Head {
        self.records.last().map(StoredRecord::head).unwrap_or_default()
    }

    pub fn numbered(&self, sequence: u64) -> &[StoredRecord] {
        let start = self.records.partition_point(|stored| stored.record.sequence < sequence);
        let end = self.records.partition_point(|stored| stored.record.sequence <= sequence);
        &self.records[start..end]
    }

    pub fn has(&self, head: &Head) -> bool {
        self.numbered(head.sequence).iter().any(|stored| stored.sha256 == head.sha256)
    }

    /// The records that share their number with another.
    pub fn forks(&self) -> impl Iterator<Item = &[StoredRecord]> {
        let by_number = self.records.chunk_by(|a, b| a.record.sequence == b.record.sequence);
        by_number.filter(|same| same.len() > 1)
    }

    /// It is a `tail` or `serve` that has not closed, and has missed an idle record by a whole
    /// interval.
    pub fn is_silent(&self) -> bool {
        self.records.last().is_some_and(|last| {
            last.record.command.is_live()
                && !last.record.closes
                && last.is_older_than(2 * IDLE_INTERVAL)
        })
    }

    pub(super) fn check_links(&mut self) {
        self.records.sort_by_key(|stored| (stored.record.sequence, stored.record.time));
        let mut unreadable: Vec<_> =
            self.faults.iter().filter_map(|fault| sequence_of(&fault.path)).collect();
        unreadable.sort_unstable();
        let mut expected = 1;
        for index in 0..self.records.len() {
            let StoredRecord { entry, record, .. } = &self.records[index];
            let (key, sequence) = (entry.key.clone(), record.sequence);
            let before = self.numbered(sequence - 1);
            let links = before.iter().any(|before| Some(before.sha256) == record.previous);
            // A record that cannot be read has been reported already.
            while expected < sequence && unreadable.binary_search(&expected).is_ok() {
                expected += 1;
            }
            if expected < sequence {
                let message = match sequence - 1 {
                    last if last == expected => format!("record {last} before it is missing"),
                    last => format!("records {expected} to {last} before it are missing"),
                };
                self.faults.push(Finding::new(Kind::BrokenChain, key, message));
            } else if !before.is_empty() && !links {
                let message = format!("record {} is not the one that it follows", sequence - 1);
                self.faults.push(Finding::new(Kind::BrokenChain, key, message));
                self.records[index - 1].is_disowned = true;
            }
            expected = sequence.saturating_add(1);
        }
    }

    /// The trust in each record. A writer takes its predecessor's hash from its own state, so one
    /// signature proves all the records that lead up to it, and theirs need not be computed.
    /// `compact` and `prune` take that hash from the store, so theirs prove only themselves.
    pub(super) fn check_signatures(&self, root: &Root, keys: &[PublicKey]) -> Result<Vec<Trust>> {
        let mut trust = vec![Trust::Unchecked; self.records.len()];
        let mut proved = None;
        for (index, stored) in self.records.iter().enumerate().rev() {
            let is_proved = proved == Some(stored.sha256);
            let key = keys.iter().find(|key| Some(key.fingerprint) == stored.record.key);
            trust[index] = match (stored.record.key, key) {
                (None, _) if is_proved => Trust::Covered,
                (None, _) => Trust::Unsigned,
                (Some(_), None) => Trust::UnknownKey,
                (_, Some(key)) if is_proved || stored.is_signed_by(root, key)? => Trust::Signed,
                (_, Some(_)) => Trust::BadSignature,
            };
            if !self.is_of_a_day() && (is_proved || trust[index] == Trust::Signed) {
                proved = stored.record.previous;
            }
        }
        Ok(trust)
    }

    /// Takes a `seal`'s word for the chain up to `head`.
    pub(super) fn accept(&mut self, head: &Head) {
        if !self.has(head) {
            return;
        }
        self.accepted = self.accepted.max(head.sequence);
        let mut proved = Some(head.sha256);
        let mut unsigned = Vec::new();
        for stored in self.records.iter_mut().rev() {
            if proved == Some(stored.sha256) {
                proved = stored.record.previous;
                // Anyone can put an unsigned record after a signed one.
                if stored.record.key.is_some() {
                    unsigned.clear();
                } else if stored.trust == Trust::Unsigned {
                    unsigned.push(stored);
                }
            }
        }
        unsigned.into_iter().for_each(|stored| stored.trust = Trust::Covered);
    }
}
