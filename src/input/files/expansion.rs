//! The limits on what tar, zip and compression within compression may expand to.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::listed::Missed;
use crate::input::ByteReader;

/// Logs shrink to a tenth or a hundredth. A run of one byte shrinks to a thousandth in each layer.
const MAX_RATIO: u64 = 500;
const ALWAYS_ALLOWED: u64 = 1 << 30;

const MAX_MEMBERS: u64 = 250_000;

/// Counts how far an input has expanded. It is shared by the input and all that is found in it.
#[derive(Debug, Default)]
pub struct Expansion {
    stored: AtomicU64,
    expanded: AtomicU64,
    members: AtomicU64,
    is_refused: AtomicBool,
}

impl Expansion {
    /// Counts bytes of the outermost input.
    pub fn add_stored(&self, bytes: u64) {
        self.stored.fetch_add(bytes, Relaxed);
    }

    pub fn add_member(&self) -> io::Result<()> {
        self.members.fetch_add(1, Relaxed);
        self.check()
    }

    /// Notes that the user has been told of the limit.
    pub fn note_refusal(&self) {
        self.is_refused.store(true, Relaxed);
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused.load(Relaxed)
    }

    fn check(&self) -> io::Result<()> {
        let allowed = self.stored.load(Relaxed).saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED);
        let is_within =
            self.expanded.load(Relaxed) <= allowed && self.members.load(Relaxed) <= MAX_MEMBERS;
        if is_within { Ok(()) } else { Err(Missed::Expands.into()) }
    }

    /// Counts what `reader` gives, and makes it fail past the limit.
    pub fn limit(self: &Arc<Self>, reader: ByteReader) -> ByteReader {
        Box::new(LimitedReader { reader, expansion: self.clone() })
    }
}

struct LimitedReader {
    reader: ByteReader,
    expansion: Arc<Expansion>,
}

impl Read for LimitedReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.expansion.check()?;
        let read = self.reader.read(into)?;
        self.expansion.expanded.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}
