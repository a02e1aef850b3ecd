//! Writes row groups into a file of format 1, and ends it with its aids, checksums and footer.

use std::io::{self, Write};

use anyhow::Result;
use parquet::file::writer::SerializedFileWriter;

use super::aids::AidsSummary;
use super::checksums;
use super::row_group::{PARQUET_SCHEMA, PROPERTIES, RowGroup};

pub struct FileWriter<W: Write> {
    writer: SerializedFileWriter<Diverted<W>>,
    chunk_checksums: Vec<u32>,
    /// These are stored after the chunks' checksums, where a reader that uses no filter passes over
    /// them.
    bloom_filter_checksums: Vec<u32>,
    /// The aids of all row groups stand together before the footer, so that one read gets them.
    aids: Vec<u8>,
    /// The length, the checksum and the summary of each row group's aids.
    aids_figures: Vec<u32>,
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
        let (chunk_checksums, bloom_filter_checksums, aids, aids_figures) = Default::default();
        Ok(Self { writer, chunk_checksums, bloom_filter_checksums, aids, aids_figures })
    }

    pub fn bytes_written(&self) -> u64 {
        (self.writer.bytes_written() + self.aids.len()) as u64
    }

    pub fn row_groups(&self) -> usize {
        self.writer.flushed_row_groups().len()
    }

    pub fn rows(&self) -> u64 {
        self.writer.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    pub fn append(&mut self, group: RowGroup) -> Result<()> {
        let (aids, AidsSummary { versions, incomplete_rows }) = group.aids;
        let (length, checksum) = (u32::try_from(aids.len())?, crc32fast::hash(&aids));
        self.aids_figures.extend([length, checksum, versions, incomplete_rows]);
        self.aids.extend(aids);
        let mut columns = self.writer.next_row_group()?;
        for chunk in group.chunks {
            self.chunk_checksums.push(chunk.checksum);
            if let Some(filter) = &chunk.summary.bloom_filter {
                let mut bytes = Vec::new();
                filter.write(&mut bytes)?;
                self.bloom_filter_checksums.push(crc32fast::hash(&bytes));
            }
            columns.append_column(&chunk.pages, chunk.summary)?;
        }
        columns.close()?;
        Ok(self.writer.flush()?)
    }

    pub fn finish(mut self) -> Result<W> {
        self.writer.flush()?;
        self.writer.inner_mut().kept_back = Some(Vec::new());
        let Diverted { mut out, kept_back } = self.writer.into_inner()?;
        let figures =
            [self.chunk_checksums, self.bloom_filter_checksums, self.aids_figures].concat();
        out.write_all(&checksums::insert(&kept_back.unwrap_or_default(), &self.aids, &figures)?)?;
        out.flush()?;
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use super::super::row_group::encode_row_groups;
    use super::super::rows::RowEncoder;
    use super::*;
    use crate::event::Event;
    use crate::pipeline::{Encoder, Kept};

    fn random_event(random: &mut fastrand::Rng) -> String {
        let (user, name, day) = (random.u32(..40), random.u32(..2000), random.u32(1..4));
        let groups = vec![format!("group-{}", user % 7); user as usize % 12];
        let mut event = serde_json::json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": random.u64(..).to_string(),
            "user": {"username": format!("user-{user}"), "groups": groups},
            "stageTimestamp": format!("2026-03-0{day}T00:00:00.000000Z"),
        });
        match random.u8(..4) {
            0 => event["objectRef"] = serde_json::json!({"name": format!("name-{name}")}),
            // Equal text in two fields, of which only the first fits its column.
            1 => event["sourceIPs"] = serde_json::json!([name.to_string()]),
            2 => event["userAgent"] = serde_json::json!([name.to_string()]),
            _ => event["requestObject"] = name.into(),
        }
        event.to_string()
    }

    /// Also returns the memory of each batch, by which the sink cuts row groups.
    fn file_of(blocks: &[Vec<String>], workers: usize, seed: u64) -> (Vec<u8>, Vec<usize>) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut encoders: Vec<_> =
            (0..workers).map(|_| RowEncoder::new(Some("c".into()))).collect();
        // With several inputs, a worker need not have its blocks in the order of the output.
        let mut order = Vec::from_iter(0..blocks.len());
        random.shuffle(&mut order);
        let mut batches = std::collections::BTreeMap::new();
        for index in order {
            let encoder = &mut encoders[random.usize(..workers)];
            for line in &blocks[index] {
                encoder.push(&Kept::unchanged(&Event::parse(line.as_bytes()).unwrap()));
            }
            batches.insert(index, encoder.take());
        }
        let (batches, memory): (Vec<_>, _) = batches.into_values().unzip();
        let mut writer = FileWriter::new(Vec::new()).unwrap();
        for batches in batches.chunks(25) {
            for group in encode_row_groups(batches, true).unwrap() {
                writer.append(group).unwrap();
            }
        }
        (writer.finish().unwrap(), memory)
    }

    #[test]
    fn a_file_does_not_depend_on_which_worker_had_which_block() {
        let mut random = fastrand::Rng::with_seed(1);
        let block = |_| (0..random.usize(..50)).map(|_| random_event(&mut random)).collect();
        let blocks: Vec<_> = (0..60).map(block).collect();
        let with_little_shared = file_of(&blocks, 1000, 0);
        for workers in [1, 2, 5] {
            assert!(file_of(&blocks, workers, workers as u64) == with_little_shared, "{workers}");
        }
    }
}
