//! Writes numbered events to a log, and rotates it in the ways that servers and logrotate do.

use std::fs::{self, File, OpenOptions};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::LOG;
use crate::support::{Folder, event};

pub struct Server {
    pub folder: Folder,
    pub live: PathBuf,
    /// The number of the next event.
    pub written: u64,
    /// Not in append mode, like a file that kube-apiserver has made by rotation.
    file: File,
    rotations: u64,
}

/// The event with this number, which is as many seconds after noon.
pub fn line(number: u64) -> String {
    let time = jiff::Timestamp::from_second(1_772_366_400 + number as i64).unwrap();
    format!("{}\n", event(number, json!({"stageTimestamp": format!("{time:.6}")})))
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes the archive under its final name, in two steps, and then removes the plain file.
pub fn compress(plain: &Path) -> PathBuf {
    let (path, bytes) = (plain.with_added_extension("gz"), gzipped(&fs::read(plain).unwrap()));
    let mut archive = File::create(&path).unwrap();
    bytes.chunks(bytes.len() / 2).for_each(|part| archive.write_all(part).unwrap());
    fs::remove_file(plain).unwrap();
    path
}

impl Server {
    pub fn new() -> Self {
        let folder = Folder::new();
        folder.write(LOG, "");
        let live = folder.path(LOG);
        Self { file: File::create(&live).unwrap(), folder, live, written: 0, rotations: 0 }
    }

    pub fn with_events(count: u64) -> Self {
        let mut server = Self::new();
        server.write(count);
        server
    }

    pub fn write(&mut self, count: u64) {
        for _ in 0..count {
            let line = self.next_line();
            self.write_bytes(line);
        }
    }

    pub fn next_line(&mut self) -> String {
        self.written += 1;
        line(self.written - 1)
    }

    pub fn write_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.file.write_all(bytes.as_ref()).unwrap();
    }

    /// Goes on at the end of whatever is at the live path now. Returns the file it had open.
    pub fn reopen(&mut self) -> File {
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).truncate(false).open(&self.live).unwrap();
        file.seek(SeekFrom::End(0)).unwrap();
        std::mem::replace(&mut self.file, file)
    }

    /// As kube-apiserver does it. Returns the backup.
    pub fn rotate(&mut self) -> PathBuf {
        self.rotations += 1;
        let (seconds, millis) = (self.rotations / 1000, self.rotations % 1000);
        let name = format!("audit-2026-03-01T12-00-{seconds:02}.{millis:03}.log");
        let backup = self.live.with_file_name(name);
        fs::rename(&self.live, &backup).unwrap();
        self.reopen();
        backup
    }

    /// Renumbers the backups as logrotate does, and returns the free name `audit.log.1`.
    pub fn renumber(&mut self) -> PathBuf {
        self.rotations += 1;
        let name =
            |number: u64, suffix| self.live.with_added_extension(format!("{number}{suffix}"));
        for number in (1..self.rotations).rev() {
            for suffix in ["", ".gz"].into_iter().filter(|suffix| name(number, *suffix).exists()) {
                fs::rename(name(number, suffix), name(number + 1, suffix)).unwrap();
            }
        }
        name(1, "")
    }

    pub fn rotate_by_number(&mut self) -> PathBuf {
        let backup = self.renumber();
        fs::rename(&self.live, &backup).unwrap();
        self.reopen();
        backup
    }

    /// The next write leaves a run of NULs before it, unless the server reopens the file first.
    pub fn copy_and_truncate(&mut self) -> PathBuf {
        let backup = self.renumber();
        fs::copy(&self.live, &backup).unwrap();
        self.file.set_len(0).unwrap();
        backup
    }

    pub fn cut_to(&mut self, length: usize) {
        self.file.set_len(length as u64).unwrap();
        self.reopen();
    }
}
