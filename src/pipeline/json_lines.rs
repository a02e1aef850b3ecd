//! The plainest encoder: each event's own bytes, on a line.

use super::{BLOCK_BYTES, Encoder, HUGE_BYTES, Kept};

#[derive(Debug, Default)]
pub struct JsonLines(pub Vec<u8>);

impl Encoder for JsonLines {
    type Batch = Vec<u8>;

    fn push(&mut self, event: &Kept) {
        let least = if self.0.capacity() == 0 { BLOCK_BYTES } else { 0 };
        self.0.reserve(least.max(event.json.len() + 1));
        self.0.extend_from_slice(event.json);
        self.0.push(b'\n');
    }

    fn take(&mut self) -> (Vec<u8>, usize) {
        let mut lines = std::mem::take(&mut self.0);
        // A search keeps few events of a block, and many such batches may be waiting.
        if lines.len() < BLOCK_BYTES / 8 {
            lines = lines.as_slice().to_vec();
        } else if (BLOCK_BYTES..HUGE_BYTES).contains(&lines.len()) {
            // Rows of Parquet may give more than a block, and the next ones will give as much.
            self.0.reserve(lines.len() + lines.len() / 8);
        }
        let bytes = lines.capacity();
        (lines, bytes)
    }
}
