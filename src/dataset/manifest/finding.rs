//! What a check of a dataset has to say.

use serde::Serialize;

use super::hash::Sha256;
use super::record::RecordedFile;

/// `docs/dataset.md` explains each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Missing => "missing",
            Self::Unlisted => "unlisted",
            Self::Unpublished => "unpublished",
            Self::Leftover => "leftover",
            Self::BadRecord => "bad-record",
            Self::BrokenChain => "broken-chain",
            Self::ForkedChain => "forked-chain",
            Self::BadSignature => "bad-signature",
            Self::UnknownKey => "unknown-key",
            Self::Unsigned => "unsigned",
            Self::Foreign => "foreign",
            Self::ChangedState => "changed-state",
            Self::RolledBack => "rolled-back",
            Self::WriterRemoved => "writer-removed",
            Self::Gap => "gap",
            Self::NotClosed => "not-closed",
            Self::Restarted => "restarted",
            Self::Unfinished => "unfinished",
            Self::Sealed => "sealed",
            Self::Pruned => "pruned",
        }
    }
}

impl Serialize for FindingKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Its texts come from the dataset, and are not yet printable.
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

    /// Takes the size and hash that a listed file was found to have, if it was found.
    pub fn unless_same(file: &RecordedFile, found: Option<(u64, Sha256)>) -> Option<Self> {
        let key = file.path.as_str();
        match found {
            None => Some(Self::new(FindingKind::Missing, key, "it is not there")),
            Some(found) if found == (file.size, file.sha256) => None,
            Some((size, sha256)) => {
                let message = format!(
                    "it has {size} bytes with SHA-256 {}..., and its record says {} with {}...",
                    sha256.short(),
                    file.size,
                    file.sha256.short()
                );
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
        let text = format!("{}: {}: {}", self.kind.name(), self.path, self.message);
        out.write_str(&crate::untrusted::printable(&text))
    }
}
