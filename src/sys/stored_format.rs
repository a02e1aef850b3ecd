//! The format number that every stored JSON record carries.

/// The format number of a record. It is read first, since a later format may have any other shape.
pub fn format_of(record: &[u8]) -> serde_json::Result<u32> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    serde_json::from_slice(record).map(|Versioned { format }| format)
}
