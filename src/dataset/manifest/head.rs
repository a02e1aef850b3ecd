//! The last record of a chain. A copy kept elsewhere shows later whether the chain was cut.

use std::fmt;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::hash::Sha256;

/// The default is the head of a chain that has no record yet.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Head {
    pub writer: String,
    /// The first record has 1.
    pub sequence: u64,
    /// Of the record's whole file.
    pub sha256: Sha256,
}

impl fmt::Display for Head {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "manifest-head={}:{}:{}", self.writer, self.sequence, self.sha256)
    }
}

impl Head {
    /// The heads that are displayed anywhere in `text`, which may be a log in any format.
    pub fn find_all(text: &[u8]) -> impl Iterator<Item = Self> {
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)manifest-head=([\w/-]+):(\d+):([0-9a-f]{64})").expect("it is valid")
        });
        HEAD.captures_iter(text).filter_map(|found| {
            let part = |index| std::str::from_utf8(&found[index]).ok();
            Some(Self {
                writer: part(1)?.to_owned(),
                sequence: part(2)?.parse().ok()?,
                sha256: part(3)?.parse().ok()?,
            })
        })
    }
}
