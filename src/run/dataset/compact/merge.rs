//! Turns the rows of many files into few files, in time order, and proves that no row has changed.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::dataset::{Delivery, FileName, ParquetSettings, ParquetSink, WrittenFile};
use crate::event::Event;
use crate::pipeline::{DirectWriter, Kept, Positions};
use crate::run::dataset::day_editor::STAGED_PREFIX;
use crate::run::dataset::events::FileCopy;
use crate::run::sort::{Row, Sorter};
use crate::sys::disk::{self, FileMode};

/// The writers' default for `--max-file-size`.
pub const MAX_FILE_SIZE: u64 = 128 << 20;
const SORT_MEMORY: usize = 32 << 20;

pub struct Merge {
    /// By time.
    sorter: Sorter<1>,
    rows: u64,
}

/// The new files in a local folder. They are removed when this is dropped, unless they were taken.
pub struct Merged {
    folder: PathBuf,
    pub files: Vec<WrittenFile>,
    pub duplicates: u64,
}

impl Merge {
    pub fn new() -> Self {
        Self { sorter: Sorter::new(SORT_MEMORY, None), rows: 0 }
    }

    /// Returns how many rows the file has.
    pub fn add(&mut self, file: FileCopy) -> Result<u64> {
        let before = self.rows;
        file.for_each_event(|cluster, json| {
            self.rows += 1;
            let time = Event::parse(json)?.time().unwrap_or(i64::MIN);
            self.sorter.push([time], cluster, json)
        })?;
        Ok(self.rows - before)
    }

    /// The rows go straight to the sink. The pipeline would unwrap an event that looks like some
    /// provider's envelope, and its blocks cannot mix clusters.
    pub fn write(self, folder: &Path, mode: FileMode, dedupe: bool) -> Result<Merged> {
        let mut merged = Merged { folder: folder.to_owned(), files: Vec::new(), duplicates: 0 };
        let settings = ParquetSettings {
            cluster: None,
            mode,
            max_file_size: Some(MAX_FILE_SIZE),
            flush_interval: None,
        };
        let mut sink = ParquetSink::new(settings, &mut merged);
        let (mut writer, mut written) = (DirectWriter::new(&mut sink), RowsHash::default());
        let (mut duplicates, mut same_time) = (0, SameTime::default());
        self.sorter.finish(&mut |row| {
            if dedupe && same_time.has_seen(row) {
                duplicates += 1;
                return Ok(());
            }
            let event = Event::parse(row.json)?;
            let mut kept = Kept::unchanged(&event);
            kept.cluster = row.cluster;
            written.add(row.cluster.map(|name| &**name), row.json);
            writer.push(&kept)
        })?;
        writer.finish()?;
        drop(sink);
        merged.duplicates = duplicates;

        // The inputs are about to be deleted, so nothing is taken on trust.
        let rows: u64 = merged.files.iter().map(|file| file.rows).sum();
        ensure!(
            rows + duplicates == self.rows && merged.read_back()? == written.0.finalize(),
            "the merged files do not give back the rows that went in"
        );
        Ok(merged)
    }
}

/// The rows that share the latest time. Equal rows have equal times, so they meet here.
#[derive(Default)]
struct SameTime {
    time: i64,
    rows: HashSet<(Option<Arc<str>>, blake3::Hash)>,
}

impl SameTime {
    fn has_seen(&mut self, row: Row<1>) -> bool {
        if row.key[0] != self.time {
            self.time = row.key[0];
            self.rows.clear();
            self.rows.shrink_to(16);
        }
        !self.rows.insert((row.cluster.cloned(), blake3::hash(row.json)))
    }
}

#[derive(Default)]
struct RowsHash(blake3::Hasher);

impl RowsHash {
    fn add(&mut self, cluster: Option<&str>, json: &[u8]) {
        let length = cluster.map_or(u64::MAX, |name| name.len() as u64);
        self.0.update(&length.to_le_bytes()).update(cluster.unwrap_or_default().as_bytes());
        self.0.update(json).update(b"\n");
    }
}

impl Merged {
    pub fn path(&self, name: &FileName) -> PathBuf {
        self.folder.join(format!("{STAGED_PREFIX}{}", name.staged()))
    }

    fn read_back(&self) -> Result<blake3::Hash> {
        let mut hash = RowsHash::default();
        for file in &self.files {
            let path = self.path(&file.name);
            let cannot = || format!("cannot read {}", path.display());
            let copy = FileCopy::Disk(File::open(&path).with_context(cannot)?, file.size);
            let add = |cluster: Option<&str>, json: &[u8]| {
                hash.add(cluster, json);
                Ok(())
            };
            copy.for_each_event(add).with_context(cannot)?;
        }
        Ok(hash.0.finalize())
    }
}

impl Delivery for &mut Merged {
    fn destination(&self) -> String {
        self.folder.display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.path(name)
    }

    fn commit(&mut self, files: Vec<WrittenFile>, _: Positions) -> Result<()> {
        self.files.extend(files);
        Ok(())
    }
}

impl Drop for Merged {
    /// What cannot be removed now is removed by a later compaction.
    fn drop(&mut self) {
        for file in &self.files {
            disk::remove(&self.path(&file.name)).ok();
        }
    }
}
