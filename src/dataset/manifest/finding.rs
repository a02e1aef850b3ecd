//! The faults and notes that a check of a dataset reports.

use serde::Serialize;

use super::hash::Sha256;
use super::record::RecordedFile;
use crate::sys::plural::counted;
use crate::untrusted::printable;

/// The kinds of finding, which `docs/dataset.md` explains.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Changed,
    Missing,
    Unlisted,
    Unpublished,
    Leftover,
    BadRecord,
    BrokenChain,
    ForkedChain,
    BadSignature,
    UnknownKey,
    Unsigned,
    Foreign,
    ChangedState,
    RolledBack,
    WriterRemoved,
    Gap,
    NotClosed,
    Restarted,
    Unfinished,
    Sealed,
    Pruned,
}

/// One fault or note. Its texts come from the dataset, so only `Display` is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// The key of the file, record or chain.
    pub path: String,
    pub message: String,
}

impl Finding {
    pub fn new(kind: FindingKind, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, path: path.into(), message: message.into() }
    }

    pub fn unlisted(key: &str) -> Self {
        Self::new(FindingKind::Unlisted, key, "no record lists it")
    }

    /// Compares a listed file with the size and hash that were `found`, which is `None` if it is
    /// gone.
    pub fn unless_same(file: &RecordedFile, found: Option<(u64, Sha256)>) -> Option<Self> {
        let key = file.path.as_str();
        match found {
            None => Some(Self::new(FindingKind::Missing, key, "it is not there")),
            Some(found) if found == (file.size, file.sha256) => None,
            Some((size, sha256)) => {
                let found = format!("{} with SHA-256 {}...", counted(size, "byte"), sha256.short());
                let recorded = format!("{} with {}...", file.size, file.sha256.short());
                let message = format!("it has {found}, and its record says {recorded}");
                Some(Self::new(FindingKind::Changed, key, message))
            }
        }
    }

    pub fn is_change(&self) -> bool {
        self.kind == FindingKind::Changed
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        // A formatter is a serializer too, so the text has the same name as the JSON.
        self.kind.serialize(&mut *out)?;
        write!(out, ": {}: {}", printable(&self.path), printable(&self.message))
    }
}
