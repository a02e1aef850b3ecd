//! One commit of `convert`, in both formats. `docs/convert.md` describes them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::dataset::FileName;
use crate::dataset::manifest::RecordKey;
use crate::sys::hash::key_of;
use crate::sys::stored_format::format_of;

pub const FORMAT: u32 = 2;

/// How many prefixes are kept at which no input ends any more. Without a limit, a log that is
/// converted every minute would make each record longer than the last.
const OUTGROWN_PREFIXES_KEPT: usize = 32;

/// One commit of `convert`: its files, and how far they reach in each input.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ConvertRecord {
    pub format: u32,
    /// The name of the run, which is also that of the folder in which its files are staged.
    pub run: String,
    pub files: Vec<FileName>,
    /// The commit's manifest record, in full, so that whoever publishes the files can publish it
    /// too.
    pub manifest: Option<PendingManifestRecord>,
    /// Whether its run redacted. `None` in the records of releases that did so only on request.
    pub redacts: Option<bool>,
    /// The logs that this commit has advanced, by [`log_key`].
    pub logs: BTreeMap<String, ConvertedLog>,
    /// What a record of format 1 has in place of `logs`, by a hash of first line and cluster.
    #[serde(skip)]
    pub format_1_inputs: BTreeMap<String, Format1Position>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PendingManifestRecord {
    pub key: RecordKey,
    pub text: String,
}

/// All that the dataset holds of the inputs that start with one event, for one cluster. A record
/// repeats what earlier ones said of it, so only the latest is ever read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ConvertedLog {
    pub cluster: String,
    /// A hash of the policy, selectors and redaction.
    pub settings: String,
    /// The converted prefixes, by their number of records and then by the hash of those records.
    pub prefixes: BTreeMap<u64, BTreeMap<String, PrefixUse>>,
    /// The inputs that were read to their end, each with a hash of its name, size and time.
    pub whole: BTreeMap<String, String>,
}

/// The records of an input from its first event up to some point.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputPrefix {
    pub records: u64,
    pub hash: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PrefixUse {
    /// The inputs that were converted up to here and no further.
    pub inputs: BTreeSet<String>,
    /// The dataset also holds a longer prefix that starts with this one.
    pub continued: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Format1Position {
    pub name: String,
    pub settings: String,
    /// The number of converted lines, counted from the first one that is not blank.
    pub records: u64,
    /// The length and hash of the last of these lines.
    pub last_length: usize,
    pub last_hash: String,
    /// If the input was read to its end: a hash of its name, size and time of change.
    pub whole: Option<String>,
}

#[derive(Deserialize)]
struct Format1Record {
    run: String,
    files: Vec<FileName>,
    inputs: BTreeMap<String, Format1Position>,
}

/// The hash that records use for everything except an [`InputPrefix`]. It must never change.
pub fn hash(parts: &[&[u8]]) -> String {
    // The digits are those of the hash's bytes in order, and the key is read as little-endian.
    format!("{:032x}", key_of(parts).swap_bytes())
}

/// The key of a log. It starts with the hash of the first event, so that one look-up finds the log
/// for all clusters.
pub fn log_key(first_event: &str, cluster: &str) -> String {
    format!("{first_event}-{}", &hash(&[cluster.as_bytes()])[..16])
}

/// The start of the index keys for an input of format 1, or for its `whole`. No hash starts with
/// `v`, so in a dataset without such records the look-up ends at the index's root.
pub fn format_1_key(hash: &str) -> String {
    format!("v{hash}-")
}

impl ConvertRecord {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let unreadable = "it is no record of `convert`";
        let record = match format_of(text).context(unreadable)? {
            FORMAT => serde_json::from_slice(text).context(unreadable)?,
            1 => {
                let Format1Record { run, files, inputs } =
                    serde_json::from_slice(text).context(unreadable)?;
                Self { format: 1, run, files, format_1_inputs: inputs, ..Self::default() }
            }
            format => bail!(NewerFormat(format)),
        };
        // A record must not be able to point outside the dataset.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        ensure!(record.run.bytes().all(is_plain), "{:?} is no name of a run", record.run);
        Ok(record)
    }

    /// The hash of the settings of each of its inputs.
    pub fn settings(&self) -> impl Iterator<Item = &str> {
        let old = self.format_1_inputs.values().map(|position| &*position.settings);
        self.logs.values().map(|log| &*log.settings).chain(old)
    }

    /// The keys under which the index is to find this record. In format 2 a later record takes over
    /// the key. In format 1 each record has only one position, so its keys end in its number.
    pub fn index_keys(&self, number: u64) -> Vec<String> {
        let mut keys: Vec<String> = self.logs.keys().cloned().collect();
        for (id, position) in &self.format_1_inputs {
            for hash in std::iter::once(id).chain(&position.whole) {
                keys.push(format!("{}{number}", format_1_key(hash)));
            }
        }
        keys
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it has format {0}, and this audit-proc reads formats 1 and {FORMAT}; use a newer one")]
pub struct NewerFormat(u32);

impl ConvertedLog {
    /// Notes that the input `name` has gone on from the prefix `from` to the prefix `to`.
    pub fn advance(&mut self, name: &str, from: Option<&InputPrefix>, to: &InputPrefix) {
        if let Some(from) = from.filter(|from| from.records < to.records) {
            let passed = self.prefix_use(from);
            passed.continued = true;
            passed.inputs.remove(name);
        }
        self.prefix_use(to).inputs.insert(name.to_owned());
    }

    fn prefix_use(&mut self, prefix: &InputPrefix) -> &mut PrefixUse {
        self.prefixes.entry(prefix.records).or_default().entry(prefix.hash.clone()).or_default()
    }

    /// Forgets the shortest of the prefixes at which no known input ends any more. They would only
    /// serve to recognise an old copy of a log.
    pub fn forget_outgrown(&mut self) {
        let mut outgrown = 0;
        for by_hash in self.prefixes.values_mut().rev() {
            by_hash.retain(|_, prefix| {
                outgrown += usize::from(prefix.inputs.is_empty());
                !prefix.inputs.is_empty() || outgrown <= OUTGROWN_PREFIXES_KEPT
            });
        }
        self.prefixes.retain(|_, by_hash| !by_hash.is_empty());
    }

    /// The name of an input that reaches furthest, for messages.
    pub fn name(&self) -> &str {
        let uses = self.prefixes.values().rev().flat_map(BTreeMap::values);
        uses.flat_map(|prefix| &prefix.inputs).next().map_or("", String::as_str)
    }
}
