//! The name of a dataset, which its records carry so that they are of no use in another.
//!
//! `_dataset/id.json` only lets writers agree on the name. It needs no signature, because signed
//! records hold the name: whoever changes it makes them all foreign.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::hash::Sha256;
use crate::sys::random::random_id;
use crate::sys::stored_format::format_of;

pub const IDENTITY_KEY: &str = "_dataset/id.json";
const FORMAT: u32 = 1;

/// Random hex digits. In a dataset that is older than its name, a dash and a hash of
/// [`Identity::inherited`] follow, so that a signed record vouches for that list too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DatasetId(Box<str>);

impl DatasetId {
    /// Whether the dataset had records before it had a name.
    pub fn has_inherited(&self) -> bool {
        self.0.contains('-')
    }
}

/// IDs are read from records and shown in messages unescaped, so only plain text is accepted.
impl TryFrom<String> for DatasetId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let fits = is_plain && (1..=64).contains(&text.len());
        if fits { Ok(Self(text.into())) } else { Err("expected the ID of a dataset") }
    }
}

impl fmt::Display for DatasetId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    format: u32,
    pub id: DatasetId,
    /// The chains that were there when the dataset was named. Their first records have format 1,
    /// which names no dataset.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub inherited: BTreeSet<String>,
}

impl Identity {
    pub fn new(inherited: BTreeSet<String>) -> Result<Self> {
        let mut id = random_id()?;
        if !inherited.is_empty() {
            id = format!("{id}-{}", hash_of(&inherited));
        }
        Ok(Self { format: FORMAT, id: DatasetId(id.into()), inherited })
    }

    /// Rebuilds an identity whose file is lost. `inherited` is kept only if it is the list that
    /// `id` was made with.
    pub fn recovered(id: DatasetId, inherited: BTreeSet<String>) -> Self {
        let mut identity = Self { format: FORMAT, id, inherited };
        if !identity.has_its_own_list() {
            identity.inherited.clear();
        }
        identity
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let unreadable = "it does not hold the ID of a dataset";
        let format = format_of(bytes).context(unreadable)?;
        ensure!(
            format == FORMAT,
            "it has format {format}, and this audit-proc reads format {FORMAT}"
        );
        let identity: Self = serde_json::from_slice(bytes).context(unreadable)?;
        ensure!(identity.has_its_own_list(), "its list of inherited chains was changed");
        Ok(identity)
    }

    fn has_its_own_list(&self) -> bool {
        let expected = self.id.0.split_once('-').map(|(_, hash)| hash);
        self.inherited.is_empty() || expected == Some(&hash_of(&self.inherited))
    }
}

fn hash_of(chains: &BTreeSet<String>) -> String {
    let text: String = chains.iter().map(|name| format!("{}:{name}", name.len())).collect();
    Sha256::of(text.as_bytes()).to_string()[..32].to_owned()
}

/// A short hash of a dataset's real path or URL. Heads carry it to tell a dataset that lies
/// elsewhere from one that was deleted and begun anew in the same place.
pub fn place_of(location: &str) -> String {
    let real = Path::new(location)
        .canonicalize()
        .ok()
        .filter(|_| !crate::storage::bucket::is_url(location));
    let real = real.map(|path| path.to_string_lossy().into_owned());
    Sha256::of(real.as_deref().unwrap_or(location).trim_end_matches('/').as_bytes()).short()
}
