//! Writes row groups into a file of format 1, and ends it with its checksums and its footer.

use std::io::{self, Write};

use anyhow::Result;
use parquet::file::writer::SerializedFileWriter;

use super::checksums;
use super::row_group::{PARQUET_SCHEMA, PROPERTIES, RowGroup};

pub struct FileWriter<W: Write> {
    writer: SerializedFileWriter<Diverted<W>>,
    chunk_checksums: Vec<u32>,
}

/// Can keep the footer back from `out`, because the checksums go before it and also cover it.
struct Diverted<W> {
    out: W,
    kept_back: Option<Vec<u8>>,
}

impl<W: Write> Write for Diverted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.kept_back {
            Some(kept_back) => kept_back.write(bytes),
            None => self.out.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W: Write + Send> FileWriter<W> {
    pub fn new(out: W) -> Result<Self> {
        let (out, schema) = (Diverted { out, kept_back: None }, PARQUET_SCHEMA.root_schema_ptr());
        let writer = SerializedFileWriter::new(out, schema, PROPERTIES.clone())?;
        Ok(Self { writer, chunk_checksums: Vec::new() })
    }

    pub fn bytes_written(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn row_groups(&self) -> usize {
        self.writer.flushed_row_groups().len()
    }

    pub fn rows(&self) -> u64 {
        self.writer.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    pub fn append(&mut self, group: RowGroup) -> Result<()> {
        let mut columns = self.writer.next_row_group()?;
        for chunk in group.chunks {
            self.chunk_checksums.push(chunk.checksum);
            columns.append_column(&chunk.pages, chunk.summary)?;
        }
        columns.close()?;
        Ok(self.writer.flush()?)
    }

    pub fn finish(mut self) -> Result<W> {
        self.writer.flush()?;
        self.writer.inner_mut().kept_back = Some(Vec::new());
        let Diverted { mut out, kept_back } = self.writer.into_inner()?;
        out.write_all(&checksums::insert(&kept_back.unwrap_or_default(), &self.chunk_checksums)?)?;
        out.flush()?;
        Ok(out)
    }
}
