//! The Parquet sink: gathers rows into row groups, row groups into files, and files into commits.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ring::digest;

use crate::dataset::manifest::RecordedFile;
use crate::dataset::{Delivery, FileName};
use crate::parquet::{
    EncodeJob, Encoded, FileWriter, MAX_ENCODED_DAYS, RowEncoder, RowGroup, Rows, span_of_both,
};
use crate::pipeline::{DeferredWork, Position, Positions, Sink};
use crate::sys::disk::{self, FileMode};
use crate::sys::failpoint;

/// A row group is closed when it reaches either of these limits. Each worker can be encoding one.
const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_MEMORY: usize = 32 << 20;

/// Files are committed at this many row groups, because the footers of open files stay in memory.
/// Input that jumps between days makes many row groups.
const MAX_OPEN_ROW_GROUPS: usize = 900;

/// About what one row group adds to a file's footer.
const FOOTER_BYTES: u64 = 6000;

#[derive(Debug, Clone)]
pub struct ParquetSettings {
    pub cluster: Option<Arc<str>>,
    pub mode: FileMode,
    /// `None` writes all rows to one file, whatever their day and size.
    pub max_file_size: Option<u64>,
    /// How long anything may wait for its commit.
    pub flush_interval: Option<Duration>,
}

/// Writes Parquet files, and hands them to the [`Delivery`] `D` to be committed.
pub struct ParquetSink<D> {
    settings: ParquetSettings,
    delivery: D,
    gathering: Gathered,
    /// The row groups that are being encoded, in input order, each with the position at its end.
    encoding: VecDeque<(Arc<Mutex<EncodeJob>>, Positions)>,
    /// The files that are being written, by day.
    files: BTreeMap<i64, OpenFile>,
    /// The files that are complete and synced, and wait for the next commit.
    finished: Vec<RecordedFile>,
    /// The position at the end of what `files` and `finished` hold.
    reached: Positions,
    uncommitted_since: Option<Instant>,
}

#[derive(Default)]
struct Gathered {
    batches: Vec<Rows>,
    rows: usize,
    memory: usize,
    reached: Positions,
}

struct OpenFile {
    name: FileName,
    writer: FileWriter<Appender>,
    times: Option<(i64, i64)>,
}

impl OpenFile {
    fn size(&self) -> u64 {
        self.writer.bytes_written() + FOOTER_BYTES * self.writer.row_groups() as u64
    }
}

/// Appends to a file without keeping it open, since more days may be open than a process may have
/// file descriptors.
struct Appender {
    path: PathBuf,
    buffer: Vec<u8>,
    /// The length and the hash of all that was written.
    size: u64,
    sha256: digest::Context,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= 1 << 20 {
            self.flush()?;
        }
        self.buffer.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
        self.sha256.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        OpenOptions::new().append(true).open(&self.path)?.write_all(&buffer)
    }
}

impl<D: Delivery> ParquetSink<D> {
    pub fn new(settings: ParquetSettings, delivery: D) -> Self {
        Self {
            settings,
            delivery,
            gathering: Gathered::default(),
            encoding: VecDeque::new(),
            files: BTreeMap::new(),
            finished: Vec::new(),
            reached: Positions::new(),
            uncommitted_since: None,
        }
    }

    fn is_dataset(&self) -> bool {
        self.settings.max_file_size.is_some()
    }

    fn close_row_group(&mut self) -> DeferredWork {
        let Gathered { batches, reached, .. } = std::mem::take(&mut self.gathering);
        let job = Arc::new(Mutex::new(EncodeJob::Waiting { batches, by_day: self.is_dataset() }));
        self.encoding.push_back((job.clone(), reached));
        Box::new(move || {
            // If the sink has panicked in this job, the run is ending anyway.
            if let Ok(mut job) = job.lock() {
                job.run();
            }
        })
    }

    /// Appends the row groups that are ready, or with `wait`, all of them.
    fn append_encoded(&mut self, wait: bool) -> Result<()> {
        let is_due = |(job, _): &mut (Arc<Mutex<EncodeJob>>, _)| wait || EncodeJob::has_ended(job);
        while let Some((job, reached)) = self.encoding.pop_front_if(is_due) {
            let Encoded { groups, mut rest } = EncodeJob::take_result(&job)?;
            if self.would_overflow(&groups) || !rest.is_empty() {
                self.commit_files()?;
            }
            self.append(groups)?;
            // No position lies between these days, so their files wait for one commit.
            while !rest.is_empty() {
                self.finish_files()?;
                self.append(rest.encode_days(MAX_ENCODED_DAYS)?)?;
            }
            self.reached.extend(reached);
        }
        Ok(())
    }

    fn append(&mut self, groups: Vec<RowGroup>) -> Result<()> {
        for group in groups {
            let file = self.file(group.day)?;
            file.times = file.times.into_iter().chain(group.times).reduce(span_of_both);
            file.writer.append(group).with_context(|| self.cannot_write())?;
        }
        Ok(())
    }

    fn would_overflow(&self, groups: &[RowGroup]) -> bool {
        let Some(limit) = self.settings.max_file_size else { return false };
        let open: usize = self.files.values().map(|file| file.writer.row_groups()).sum();
        let too_big = |group: &RowGroup| {
            let file = self.files.get(&group.day);
            file.is_some_and(|file| file.size() + group.bytes() + FOOTER_BYTES > limit)
        };
        open + groups.len() > MAX_OPEN_ROW_GROUPS || groups.iter().any(too_big)
    }

    fn file(&mut self, day: i64) -> Result<&mut OpenFile> {
        match self.files.entry(day) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(place) => {
                let name = FileName::new(day)?;
                let path = self.delivery.staging_path(&name);
                disk::create_file(&path, self.settings.mode)?;
                let sha256 = digest::Context::new(&digest::SHA256);
                let writer =
                    FileWriter::new(Appender { path, buffer: Vec::new(), size: 0, sha256 })?;
                Ok(place.insert(OpenFile { name, writer, times: None }))
            }
        }
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.delivery.destination())
    }

    fn finish_files(&mut self) -> Result<()> {
        for OpenFile { name, writer, times } in std::mem::take(&mut self.files).into_values() {
            let rows = writer.rows();
            let file = writer.finish().with_context(|| self.cannot_write())?;
            failpoint::reach("file-written");
            disk::sync(&file.path)?;
            let sha256 = file.sha256.finish().into();
            self.finished.push(RecordedFile { path: name, size: file.size, sha256, rows, times });
        }
        Ok(())
    }

    /// A position covers the files of all days, so all of them are committed together.
    fn commit_files(&mut self) -> Result<()> {
        self.finish_files()?;
        if self.finished.is_empty() && self.reached.is_empty() {
            return Ok(());
        }
        self.delivery.commit(std::mem::take(&mut self.finished), std::mem::take(&mut self.reached))
    }

    fn commit_everything(&mut self) -> Result<()> {
        drop(self.close_row_group());
        self.append_encoded(true)?;
        if !self.is_dataset() {
            // An input without events still gives a file, with the schema and no rows.
            self.file(0)?;
        }
        self.uncommitted_since = None;
        self.commit_files()
    }
}

impl<D: Delivery> Sink for ParquetSink<D> {
    type Encoder = RowEncoder;

    fn encoder(&self) -> RowEncoder {
        RowEncoder::new(self.settings.cluster.clone())
    }

    fn write(&mut self, batch: Rows, position: Option<Position>) -> Result<Option<DeferredWork>> {
        if batch.len() > 0 || position.is_some() {
            self.uncommitted_since.get_or_insert_with(Instant::now);
        }
        let is_asked_for = position.as_ref().is_some_and(|position| position.commit_now);
        let gathered = &mut self.gathering;
        gathered.reached.extend(position.map(|position| (position.stream.clone(), position)));
        if batch.len() > 0 {
            gathered.rows += batch.len();
            gathered.memory += batch.memory();
            gathered.batches.push(batch);
        }
        // Rows only shrink when they are encoded, so a row group of this size fits in a file.
        let fits_file = self.settings.max_file_size.unwrap_or(u64::MAX);
        let is_full = gathered.rows >= ROW_GROUP_ROWS
            || gathered.memory as u64 >= fits_file.min(ROW_GROUP_MEMORY as u64);

        self.delivery.poll()?;
        let waited = self.uncommitted_since.map(|since| since.elapsed());
        let is_due =
            waited.zip(self.settings.flush_interval).is_some_and(|(waited, limit)| waited >= limit);
        if is_due || is_asked_for {
            return self.commit_everything().map(|()| None);
        }
        self.append_encoded(false)?;
        Ok(is_full.then(|| self.close_row_group()))
    }

    fn finish(&mut self) -> Result<()> {
        self.commit_everything()?;
        self.delivery.finish()
    }
}
