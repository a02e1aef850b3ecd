//! Hands events that have been through the pipeline already to a sink, on the caller's thread.

use anyhow::Result;

use super::{BLOCK_BYTES, Encoder, Kept, Sink};

pub struct DirectWriter<'a, S: Sink> {
    sink: &'a mut S,
    encoder: S::Encoder,
    /// The size of the events that the encoder holds.
    bytes: usize,
}

impl<'a, S: Sink> DirectWriter<'a, S> {
    pub fn new(sink: &'a mut S) -> Self {
        Self { encoder: sink.encoder(), sink, bytes: 0 }
    }

    pub fn push(&mut self, event: &Kept) -> Result<()> {
        self.encoder.push(event);
        self.bytes += event.json.len();
        if self.bytes >= BLOCK_BYTES { self.write_batch() } else { Ok(()) }
    }

    fn write_batch(&mut self) -> Result<()> {
        self.bytes = 0;
        if let Some(deferred_work) = self.sink.write(self.encoder.take().0, None)? {
            deferred_work();
        }
        Ok(())
    }

    /// Writes the last batch, and finishes the sink.
    pub fn finish(mut self) -> Result<()> {
        self.write_batch()?;
        self.sink.finish()
    }
}
