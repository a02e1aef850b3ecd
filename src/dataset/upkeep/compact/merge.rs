//! Turns the rows of many files into few files, in time order, and proves that no row has changed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::repeats::{Repeats, hash_row};
use crate::dataset::manifest::RecordedFile;
use crate::dataset::upkeep::file_copy::FileCopy;
use crate::dataset::{Delivery, FileName, ParquetSettings, ParquetSink};
use crate::event::Event;
use crate::pipeline::{DirectWriter, Kept, Positions};
use crate::query::sort::Sorter;
use crate::sys::disk::FileMode;

/// The size limit of a merged file, which is the writers' default for `--max-file-size`.
pub const MAX_FILE_SIZE: u64 = 128 << 20;
const SORT_MEMORY: usize = 32 << 20;

pub struct Merge {
    /// Sorts the rows by event time.
    sorter: Sorter<1>,
    rows: u64,
}

/// The new files in a local folder.
pub struct Merged {
    folder: PathBuf,
    pub files: Vec<RecordedFile>,
    pub duplicates: u64,
}

impl Merge {
    pub fn new() -> Self {
        Self { sorter: Sorter::new(SORT_MEMORY, None), rows: 0 }
    }

    /// Adds a file's rows, and returns how many it has.
    pub fn add(&mut self, file: FileCopy) -> Result<u64> {
        let before = self.rows;
        file.for_each_event(|cluster, json| {
            self.rows += 1;
            let time = Event::parse(json)?.time().unwrap_or(i64::MIN);
            self.sorter.push([time], cluster, json)
        })?;
        Ok(self.rows - before)
    }

    /// Writes the merged files to `folder`. The rows go straight to the sink, because the pipeline
    /// would unwrap an event that looks like a provider's envelope, and its blocks cannot mix
    /// clusters.
    pub fn write(self, folder: &Path, mode: FileMode, dedupe: bool) -> Result<Merged> {
        let mut merged = Merged { folder: folder.to_owned(), files: Vec::new(), duplicates: 0 };
        let settings = ParquetSettings {
            cluster: None,
            mode,
            max_file_size: Some(MAX_FILE_SIZE),
            flush_interval: None,
        };
        let mut sink = ParquetSink::new(settings, &mut merged);
        let (mut writer, mut written) = (DirectWriter::new(&mut sink), blake3::Hasher::new());
        let mut keep = |cluster: Option<&Arc<str>>, event: &Event| {
            let mut kept = Kept::unchanged(event);
            kept.cluster = cluster;
            hash_row(&mut written, kept.cluster_name(), event.as_bytes()).update(b"\n");
            writer.push(&kept)
        };
        let mut repeats = Repeats::new(dedupe, &mut keep);
        self.sorter.finish(&mut |row| repeats.push(row))?;
        let duplicates = repeats.finish()?;
        writer.finish()?;
        drop(sink);
        merged.duplicates = duplicates;

        // The inputs are about to be deleted, so nothing is taken on trust.
        let rows: u64 = merged.files.iter().map(|file| file.rows).sum();
        ensure!(
            rows + duplicates == self.rows && merged.read_back()? == written.finalize(),
            "the merged files do not give back the rows that went in"
        );
        Ok(merged)
    }
}

impl Merged {
    pub fn path(&self, name: &FileName) -> PathBuf {
        self.folder.join(name.staged())
    }

    fn read_back(&self) -> Result<blake3::Hash> {
        let mut hash = blake3::Hasher::new();
        for file in &self.files {
            let path = self.path(&file.path);
            let cannot = || format!("cannot read {}", path.display());
            let copy = FileCopy::Disk(File::open(&path).with_context(cannot)?, file.size);
            let add = |cluster: Option<&str>, json: &[u8]| {
                hash_row(&mut hash, cluster, json).update(b"\n");
                Ok(())
            };
            copy.for_each_event(add).with_context(cannot)?;
        }
        Ok(hash.finalize())
    }
}

impl Delivery for &mut Merged {
    fn destination(&self) -> String {
        self.folder.display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.path(name)
    }

    fn commit(&mut self, files: Vec<RecordedFile>, _: Positions) -> Result<()> {
        self.files.extend(files);
        Ok(())
    }
}
