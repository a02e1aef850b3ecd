//! Hashes that are stored, in the place of texts that are too long or too secret for that.

/// Hashes `text` to sixteen hex digits. State folders store these, so the result must never change.
pub fn short_hash(text: impl AsRef<[u8]>) -> String {
    blake3::hash(text.as_ref()).to_hex()[..16].to_owned()
}

/// A collision-resistant hash of several texts, each prefixed with its length. State folders store
/// such keys, and the IDs of alerts are made of them, so what goes into one must never change.
pub fn key_of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> u128 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
    }
    u128::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"))
}
