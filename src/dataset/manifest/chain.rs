//! One chain as it was found: whether its records link up, and who signed them.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::finding::{Finding, FindingKind};
use super::hash::Sha256;
use super::head::ChainHead;
use super::identity::Identity;
use super::keys::PublicKey;
use super::record::{FOLDER, ManifestRecord, RecordKey};
use super::writer::IDLE_INTERVAL;
use crate::storage::{Store, StoreEntry};

/// A compaction of a million files would make a record of this size.
const MAX_RECORD_BYTES: usize = 256 << 20;

/// Whether a record is believed, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// No key was given.
    Unchecked,
    Signed,
    /// It is unsigned or names no dataset, but a trusted `seal` holds its hash.
    Accepted,
    Unsigned,
    UnknownKey,
    BadSignature,
    /// It is a record of another dataset, whoever has signed it.
    Foreign,
}

impl Trust {
    pub fn is_trusted(self) -> bool {
        matches!(self, Self::Unchecked | Self::Signed | Self::Accepted)
    }
}

/// A record as it was read from the store, with the results of its checks.
#[derive(Debug)]
pub struct StoredRecord {
    pub entry: StoreEntry,
    pub sha256: Sha256,
    pub record: ManifestRecord,
    /// The trust that the record's own signature gives it.
    pub signature: Trust,
    /// The trust that is left once the dataset's ID and the seals are taken into account.
    pub trust: Trust,
    /// The next record names another one as its predecessor.
    pub is_disowned: bool,
}

impl StoredRecord {
    /// `None` if the file is gone. The inner error says why it is no record of its chain.
    ///
    /// The signature is checked if there are `keys`. It speaks only for its own record, since a
    /// writer takes the hash of the one before from a file that others may have written.
    pub fn read(
        store: &Store,
        entry: &StoreEntry,
        keys: &[PublicKey],
    ) -> Result<Option<Result<Self>>> {
        Ok(store.read_up_to(entry, MAX_RECORD_BYTES)?.map(|bytes| Self::parse(entry, &bytes, keys)))
    }

    fn parse(entry: &StoreEntry, bytes: &[u8], keys: &[PublicKey]) -> Result<Self> {
        let (record, sha256) = (ManifestRecord::parse(bytes)?, Sha256::of(bytes));
        let signature = match keys.iter().find(|key| Some(key.fingerprint) == record.key) {
            Some(key) if ManifestRecord::is_signed_by(bytes, key) => Trust::Signed,
            Some(_) => Trust::BadSignature,
            None if keys.is_empty() => Trust::Unchecked,
            None if record.key.is_some() => Trust::UnknownKey,
            None => Trust::Unsigned,
        };
        let (entry, trust) = (entry.clone(), signature);
        let stored = Self { entry, sha256, record, signature, trust, is_disowned: false };
        let key = &stored.entry.key;
        let ManifestRecord { writer, sequence, .. } = &stored.record;
        ensure!(
            chain_of(key) == writer && sequence_of(key) == Some(*sequence),
            "it is out of place: it says that it is record {sequence} of {writer}"
        );
        ensure!(
            RecordKey::of(&stored.head()).as_str() == key,
            "it was changed or renamed: its name does not fit its SHA-256"
        );
        Ok(stored)
    }

    pub fn head(&self) -> ChainHead {
        self.record.head(self.sha256)
    }

    /// A finding that says why the record is not trusted, or `None` if it is trusted.
    pub fn trust_finding(&self) -> Option<Finding> {
        let key = self.record.key.unwrap_or_default().short();
        let finding = |kind, message: &str| Some(Finding::new(kind, &*self.entry.key, message));
        match (self.trust, &self.record.dataset) {
            (Trust::Unchecked | Trust::Signed | Trust::Accepted, _) => None,
            (Trust::Foreign, Some(other)) => finding(
                FindingKind::Foreign,
                &format!("it was written for another dataset, {other}"),
            ),
            (Trust::Foreign, None) => finding(
                FindingKind::Foreign,
                "it names no dataset, and its chain was not here when this one was named",
            ),
            (Trust::Unsigned, _) => finding(FindingKind::Unsigned, "it is unsigned"),
            (Trust::UnknownKey, _) => finding(
                FindingKind::UnknownKey,
                &format!("it is signed with key {key}, which was not given"),
            ),
            (Trust::BadSignature, _) => {
                finding(FindingKind::BadSignature, &format!("it is wrongly signed for key {key}"))
            }
        }
    }

    /// Compares the time in the record, which only its signer can set.
    pub fn is_older_than(&self, age: Duration) -> bool {
        let elapsed = Duration::try_from(Timestamp::now().duration_since(self.record.time));
        elapsed.is_ok_and(|elapsed| elapsed > age)
    }

    /// Compares the store's time for the file, since a record can be published hours after it was
    /// made.
    pub fn was_stored_within(&self, store: &Store, age: Duration) -> bool {
        let modified = store.modified(&self.entry);
        modified.is_some_and(|time| !time.elapsed().is_ok_and(|elapsed| elapsed > age))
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

/// The records of one writer, or of one day's compactions and prunes.
#[derive(Debug, Default)]
pub struct Chain {
    pub name: String,
    /// Sorted by sequence number. In a fork, several records have the same number.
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

    pub fn head(&self) -> ChainHead {
        self.records.last().map(StoredRecord::head).unwrap_or_default()
    }

    pub fn trusted(&self) -> impl DoubleEndedIterator<Item = &StoredRecord> {
        self.records.iter().filter(|stored| stored.trust.is_trusted())
    }

    pub fn numbered(&self, sequence: u64) -> &[StoredRecord] {
        let start = self.records.partition_point(|stored| stored.record.sequence < sequence);
        let end = self.records.partition_point(|stored| stored.record.sequence <= sequence);
        &self.records[start..end]
    }

    pub fn has(&self, head: &ChainHead) -> bool {
        self.numbered(head.sequence).iter().any(|stored| stored.sha256 == head.sha256)
    }

    /// The records that share their number with another.
    pub fn forks(&self) -> impl Iterator<Item = &[StoredRecord]> {
        let by_number = self.records.chunk_by(|a, b| a.record.sequence == b.record.sequence);
        by_number.filter(|same| same.len() > 1)
    }

    /// Whether the chain is that of a `tail` or `serve` that has not closed, and whose idle record
    /// is overdue by a whole interval.
    pub fn is_silent(&self) -> bool {
        self.records.last().is_some_and(|last| {
            last.record.command.is_live()
                && !last.record.closes
                && last.is_older_than(2 * IDLE_INTERVAL)
        })
    }

    /// Whether its writer went on from a state that the signer of the record before had not signed.
    pub fn follows_changed_state(&self, stored: &StoredRecord) -> bool {
        let ManifestRecord { opens, command, sequence, previous, state_key, .. } = &stored.record;
        let expects_another = |before: &StoredRecord| {
            Some(before.sha256) == *previous
                && before.record.format > 1
                && before.record.key.is_some()
                && before.record.key != *state_key
        };
        *opens && command.is_live() && self.numbered(sequence - 1).iter().any(expects_another)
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
                self.faults.push(Finding::new(FindingKind::BrokenChain, key, message));
            } else if !before.is_empty() && !links {
                let message = format!("record {} is not the one that it follows", sequence - 1);
                self.faults.push(Finding::new(FindingKind::BrokenChain, key, message));
                self.records[index - 1].is_disowned = true;
            }
            expected = sequence.saturating_add(1);
        }
    }

    /// Withdraws the trust in the records that were not written for this dataset.
    pub(super) fn check_dataset(&mut self, identity: &Identity) {
        let is_inherited = identity.inherited.contains(&self.name);
        let mut claimed = None;
        for stored in self.records.iter_mut().rev() {
            let is_own = match &stored.record.dataset {
                Some(dataset) => *dataset == identity.id,
                // A state can be made to point at any chain, and format 1 has no signed state.
                None => is_inherited || stored.record.format > 1 && claimed == Some(stored.sha256),
            };
            if !is_own {
                stored.trust = Trust::Foreign;
            } else if stored.trust.is_trusted() {
                claimed = stored.record.previous;
            }
        }
    }

    /// The indexes of the untrusted records up to `head` that a `seal` may accept.
    ///
    /// Anyone can append an unsigned record to a signed chain, so unsigned records that follow
    /// signed ones are left out. Only a dataset that is older than its ID can have chains that name
    /// no dataset.
    pub fn acceptable(&self, head: &ChainHead, identity: Option<&Identity>) -> Vec<usize> {
        let takes_nameless = identity.is_some_and(|identity| identity.id.has_inherited());
        let mut proved = Some(head.sha256);
        let mut linked: Vec<_> = (0..self.records.len()).rev().collect();
        linked.retain(|&place| {
            let stored = &self.records[place];
            let is_linked = proved == Some(stored.sha256);
            proved = if is_linked { stored.record.previous } else { proved };
            is_linked
        });
        let signed = || linked.iter().filter(|&&place| self.records[place].record.key.is_some());
        // A live writer of format 1 could run without its key for a while. A day's editors could
        // not.
        let last_allowed =
            if self.is_of_a_day() { signed().min() } else { signed().max() }.copied();
        linked.retain(|&place| {
            let StoredRecord { record, trust, .. } = &self.records[place];
            let is_nameless = *trust == Trust::Foreign && record.dataset.is_none();
            (*trust == Trust::Unsigned || is_nameless && takes_nameless)
                && (record.key.is_some() || last_allowed.is_none_or(|last| place < last))
        });
        linked
    }

    /// Accepts the chain up to `head`, as a `seal` record asks.
    pub(super) fn accept(&mut self, head: &ChainHead, identity: Option<&Identity>) {
        if !self.has(head) {
            return;
        }
        self.accepted = self.accepted.max(head.sequence);
        for place in self.acceptable(head, identity) {
            let stored = &mut self.records[place];
            stored.trust = match stored.signature {
                untrusted @ (Trust::UnknownKey | Trust::BadSignature) => untrusted,
                _ => Trust::Accepted,
            };
        }
    }
}
