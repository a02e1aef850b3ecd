//! A short name for a text that is too long, or too secret, to be stored.

/// Sixteen hex digits. State folders store these, so the result must never change.
pub fn short_hash(text: impl AsRef<[u8]>) -> String {
    blake3::hash(text.as_ref()).to_hex()[..16].to_owned()
}
