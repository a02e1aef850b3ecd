//! Events on stdout, as JSON lines or as text.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use super::text;
use crate::pipeline::{BLOCK_BYTES, Chore, Encoder, Kept, Position, Sink};

/// The reader has gone, as after `| head`. For most commands that is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct StdoutClosed;

/// Writes at once. Rust's own stdout would search every batch for its last newline.
pub fn write_stdout(bytes: &[u8]) -> Result<()> {
    static STDOUT: LazyLock<io::Result<File>> =
        LazyLock::new(|| io::stdout().as_fd().try_clone_to_owned().map(File::from));
    let failed = |error: &io::Error| match error.kind() {
        io::ErrorKind::BrokenPipe => StdoutClosed.into(),
        _ => anyhow!("cannot write to stdout: {error}"),
    };
    STDOUT.as_ref().map_err(failed)?.write_all(bytes).map_err(|error| failed(&error))
}

#[derive(Debug, Default)]
pub struct JsonLines(Vec<u8>);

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
        }
        let bytes = lines.capacity();
        (lines, bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Json,
    Text { colour: bool },
}

pub struct StdoutEncoder {
    style: Style,
    lines: JsonLines,
}

impl StdoutEncoder {
    /// Has room for `bytes` in its first batch.
    pub fn with_capacity(style: Style, bytes: usize) -> Self {
        Self { style, lines: JsonLines(Vec::with_capacity(bytes)) }
    }
}

impl Encoder for StdoutEncoder {
    type Batch = Vec<u8>;

    fn push(&mut self, event: &Kept) {
        match self.style {
            Style::Json => self.lines.push(event),
            Style::Text { colour } => text::write_line(&mut self.lines.0, &event.event(), colour),
        }
    }

    fn take(&mut self) -> (Vec<u8>, usize) {
        self.lines.take()
    }
}

pub struct Stdout(pub Style);

impl Sink for Stdout {
    type Encoder = StdoutEncoder;

    const STREAMS_TO_STDOUT: bool = true;

    fn encoder(&self) -> StdoutEncoder {
        StdoutEncoder::with_capacity(self.0, 0)
    }

    fn write(&mut self, lines: Vec<u8>, _: Option<Position>) -> Result<Option<Chore>> {
        write_stdout(&lines).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
