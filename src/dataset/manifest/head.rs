//! The last record of a chain. A copy kept elsewhere shows later whether the chain was cut.

use std::fmt;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hash::Sha256;
use super::identity::DatasetId;
use super::keys::{PublicKey, SigningKey};

/// Identifies the last record of a chain. The default is the head of a chain without records.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChainHead {
    pub writer: String,
    /// The record's number in its chain, from 1.
    pub sequence: u64,
    /// The hash of the record's whole file.
    pub sha256: Sha256,
    /// The dataset that the record names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset: Option<DatasetId>,
    /// This is set only in the state of a `tail` or `serve` that signs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_signature: Option<StateSignature>,
}

/// Ties a state's head to its positions. Without it, whoever can write the state could cut the
/// chain back or skip events, and the next start would sign on from there.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateSignature {
    /// The signer's key, in base64 like the signature. It is stored because the next start may have
    /// another key.
    public_key: String,
    signature: String,
}

impl ChainHead {
    /// The text that a state's signature covers. It starts as no record does, so the signature of a
    /// state cannot pass for that of a record, nor the reverse.
    fn state_text(&self, positions: &Value) -> Vec<u8> {
        let Self { writer, sequence, sha256, dataset, .. } = self;
        let state = json!([writer, sequence, sha256, dataset, positions]);
        format!("audit-proc state {state}").into_bytes()
    }

    pub fn sign_state(&mut self, positions: &Value, key: Option<&SigningKey>) {
        self.state_signature = key.map(|key| StateSignature {
            public_key: BASE64_STANDARD.encode(key.public_key().bytes),
            signature: BASE64_STANDARD.encode(key.sign(&self.state_text(positions))),
        });
    }

    /// The fingerprint of the key that has signed this head together with these positions.
    pub fn state_key(&self, positions: &Value) -> Option<Sha256> {
        let StateSignature { public_key, signature } = self.state_signature.as_ref()?;
        let key = PublicKey::new(&BASE64_STANDARD.decode(public_key).ok()?);
        let signature = BASE64_STANDARD.decode(signature).ok()?;
        key.has_signed(&self.state_text(positions), &signature).then_some(key.fingerprint)
    }

    /// The head as it is logged or saved, away from its dataset.
    pub fn kept(&self, origin: Option<HeadOrigin>) -> KeptHead {
        let (writer, sequence, sha256) = (self.writer.clone(), self.sequence, self.sha256);
        KeptHead { head: Self { writer, sequence, sha256, ..Self::default() }, origin }
    }
}

impl fmt::Display for ChainHead {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "manifest-head={}:{}:{}", self.writer, self.sequence, self.sha256)
    }
}

/// Which dataset a head was taken from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeadOrigin {
    pub dataset: DatasetId,
    /// A hash of the dataset's location, from [`super::identity::place_of`].
    pub place: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeptHead {
    pub head: ChainHead,
    /// `None` in the logs and files of releases whose datasets had no name.
    pub origin: Option<HeadOrigin>,
}

impl fmt::Display for KeptHead {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.head.fmt(out)?;
        match &self.origin {
            Some(HeadOrigin { dataset, place }) => write!(out, " dataset={dataset}@{place}"),
            None => Ok(()),
        }
    }
}

impl KeptHead {
    /// The heads that are displayed anywhere in `text`, which may be a log in any format.
    pub fn find_all(text: &[u8]) -> impl Iterator<Item = Self> {
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            let head = r"manifest-head=([\w/-]+):(\d+):([0-9a-f]{64})";
            Regex::new(&format!("(?-u){head}(?: dataset=([0-9a-f-]+)@([0-9a-f]{{16}}))?"))
                .expect("it is valid")
        });
        HEAD.captures_iter(text).filter_map(|found| {
            let part = |index| std::str::from_utf8(found.get(index)?.as_bytes()).ok();
            let head = ChainHead {
                writer: part(1)?.to_owned(),
                sequence: part(2)?.parse().ok()?,
                sha256: part(3)?.to_owned().try_into().ok()?,
                ..ChainHead::default()
            };
            let dataset = part(4).and_then(|id| id.to_owned().try_into().ok());
            let place = part(5).map(str::to_owned);
            let origin = dataset.zip(place).map(|(dataset, place)| HeadOrigin { dataset, place });
            Some(Self { head, origin })
        })
    }
}
