//! SHA-256 hashes, written as `sha256sum` writes them.

use std::fmt;
use std::io::{self, Write};

use anyhow::Context;
use ring::digest;
use serde::{Deserialize, Serialize, Serializer};

use crate::storage::{Store, StoreEntry};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: &[u8]) -> Self {
        digest::digest(&digest::SHA256, bytes).into()
    }

    /// The first 16 digits, for names and messages.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl From<digest::Digest> for Sha256 {
    fn from(digest: digest::Digest) -> Self {
        Self(digest.as_ref().try_into().expect("only SHA-256 is computed"))
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl TryFrom<String> for Sha256 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // BLAKE3's hashes have the same length, so its hex code serves.
        let parsed = blake3::Hash::from_hex(text).map_err(|_| "expected 64 hex digits")?;
        Ok(Self(parsed.into()))
    }
}

impl Serialize for Sha256 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A file's size and hash, or `None` if it is gone. `copy` gets the very bytes that were hashed.
pub fn hash_file(
    store: &Store,
    entry: &StoreEntry,
    copy: &mut dyn Write,
) -> anyhow::Result<Option<(u64, Sha256)>> {
    let (mut size, mut hash) = (0, digest::Context::new(&digest::SHA256));
    let is_there = store.read_pieces(entry, &mut |piece| {
        size += piece.len() as u64;
        hash.update(piece);
        copy.write_all(piece).context("cannot write a temporary file")
    })?;
    Ok(is_there.then(|| (size, hash.finish().into())))
}

/// The size and hash of the object `key`, if there is one.
pub fn hash_at(store: &Store, key: &str) -> anyhow::Result<Option<(u64, Sha256)>> {
    store.find(key)?.map_or(Ok(None), |entry| hash_file(store, &entry, &mut io::sink()))
}
