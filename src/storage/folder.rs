//! A store on a file system.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use walkdir::WalkDir;

use super::{STAGING, Storage, Store, StoreEntry};
use crate::sys::disk::{self, FileMode};
use crate::sys::random::random_id;
use crate::untrusted::printable;

#[derive(Debug, Clone)]
pub struct Folder {
    root: PathBuf,
    mode: FileMode,
    /// A writer acts on what it reads, so it first makes that last: its author may have died
    /// unsynced.
    syncs_reads: bool,
}

impl Folder {
    pub fn for_reading(root: &Path) -> Store {
        Arc::new(Self { root: root.to_owned(), mode: FileMode::PRIVATE, syncs_reads: false })
    }

    /// Creates the folder if it is not there.
    pub fn for_writing(root: &Path, mode: FileMode) -> Result<Store> {
        let store = Self { root: root.to_owned(), mode, syncs_reads: true };
        store.local_staging()?;
        // Whoever made the dataset's folder may have been killed before syncing it. A folder that
        // this user cannot read was not made by such a process.
        for folder in std::path::absolute(root)?.ancestors().skip(1) {
            disk::sync(folder).ok();
        }
        Ok(Arc::new(store))
    }

    fn entry(&self, path: &Path) -> StoreEntry {
        let below = &path.as_os_str().as_encoded_bytes()[self.root.as_os_str().len()..];
        StoreEntry {
            key: String::from_utf8_lossy(below).trim_start_matches('/').to_owned(),
            object: None,
        }
    }

    /// Passes on what was found at `key`, once a writer can rely on it.
    fn made_lasting<T>(&self, key: &str, found: Option<T>) -> Result<Option<T>> {
        if self.syncs_reads && found.is_some() {
            disk::sync(disk::parent(&self.root.join(key)))?;
        }
        Ok(found)
    }

    fn cannot_read(&self, key: &str) -> String {
        format!("cannot read {}", self.describe(key))
    }

    /// Syncs even a folder that was there: whoever made it may have been killed before doing so.
    fn ensure_folder(&self, folder: &Path) -> Result<()> {
        disk::create_folder(folder, self.mode)?;
        disk::sync(disk::parent(folder))
    }

    /// A dataset that was moved away or unmounted must not be begun anew by one stray file.
    fn path_to_write(&self, key: &str) -> Result<PathBuf> {
        ensure!(self.root.is_dir(), "{} is gone", self.root.display());
        Ok(self.root.join(key))
    }
}

impl Storage for Folder {
    fn describe(&self, key: &str) -> String {
        let path = if key.is_empty() { self.root.clone() } else { self.root.join(key) };
        printable(&path.to_string_lossy()).into_owned()
    }

    fn local_path(&self) -> Option<&Path> {
        Some(&self.root)
    }

    fn calls_at_once(&self) -> usize {
        crate::sys::threads::cpus().get()
    }

    fn patient(&self) -> Store {
        Arc::new(self.clone())
    }

    fn writable(&self, like: &str) -> Result<Store> {
        Self::for_writing(&self.root, self.mode_of(like))
    }

    fn mode_of(&self, key: &str) -> FileMode {
        let mode = self.root.join(key).metadata().map_or(0, |file| file.permissions().mode());
        FileMode(mode & 0o066 | 0o600)
    }

    /// Links are followed, as readers follow them. Other writers rename and remove while this runs.
    fn list(&self, folder: &str) -> Result<Vec<StoreEntry>> {
        let mut files = Vec::new();
        for found in WalkDir::new(self.root.join(folder)).follow_links(true).min_depth(1) {
            match found.map_err(walkdir::Error::into_io_error) {
                Ok(file) if file.file_type().is_file() => files.push(self.entry(file.path())),
                Err(Some(error)) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot list {}", self.describe(folder)));
                }
                _ => {}
            }
        }
        files.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(files)
    }

    fn list_level(&self, folder: &str) -> Result<(Vec<StoreEntry>, Vec<String>)> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for path in disk::list(&self.root.join(folder))? {
            if path.is_dir() {
                folders.push(self.entry(&path).key);
            } else if path.is_file() {
                files.push(self.entry(&path));
            }
        }
        Ok((files, folders))
    }

    fn has_name_starting(&self, folder: &str, start: &str) -> Result<bool> {
        let start = format!("{folder}/{start}");
        Ok(self.list(folder)?.iter().any(|entry| entry.key.starts_with(&start)))
    }

    fn find(&self, key: &str) -> Result<Option<StoreEntry>> {
        let found = disk::if_found(self.root.join(key).metadata());
        let found = found.with_context(|| self.cannot_read(key))?;
        self.made_lasting(key, found.map(|_| StoreEntry { key: key.to_owned(), object: None }))
    }

    fn modified(&self, entry: &StoreEntry) -> Option<SystemTime> {
        self.root.join(&entry.key).metadata().ok()?.modified().ok()
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.made_lasting(key, disk::read(&self.root.join(key))?)
    }

    fn read_pieces(
        &self,
        entry: &StoreEntry,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let cannot = || self.cannot_read(&entry.key);
        let file = disk::if_found(File::open(self.root.join(&entry.key)));
        let Some(file) = file.with_context(cannot)? else { return Ok(false) };
        let mut file = BufReader::with_capacity(64 << 10, file);
        while let piece @ [_, ..] = file.fill_buf().with_context(cannot)? {
            let length = piece.len();
            take(piece)?;
            file.consume(length);
        }
        Ok(true)
    }

    fn read_part(&self, entry: &StoreEntry, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = File::open(self.root.join(&entry.key))
            .and_then(|it| it.read_exact_at(&mut bytes, range.start));
        read.map(|()| bytes.into()).with_context(|| self.cannot_read(&entry.key))
    }

    fn local_staging(&self) -> Result<Option<PathBuf>> {
        let staging = self.root.join(STAGING);
        self.ensure_folder(&staging).map(|()| Some(staging))
    }

    fn move_in(&self, file: &Path, key: &str) -> Result<()> {
        let target = self.path_to_write(key)?;
        self.ensure_folder(disk::parent(&target))?;
        match disk::rename_if_absent(file, &target) {
            Ok(true) => Ok(()),
            Err(error) if !target.exists() => Err(error),
            // An earlier try got this far, or another process has finished it.
            _ => disk::sync(disk::parent(&target)).and_then(|()| disk::remove(file)),
        }
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.move_in(&self.root.join(from), to)
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let draft = self.root.join(STAGING).join(format!("{}.draft", random_id()?));
        disk::write_new(&draft, bytes, self.mode)?;
        self.move_in(&draft, key)?;
        self.read(key)?.with_context(|| format!("{} is gone", self.describe(key)))
    }

    /// An empty file cannot be torn, so it needs no draft, and each folder is synced once.
    fn create_empty(&self, keys: &[String]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for key in keys {
            let path = self.path_to_write(key)?;
            disk::create_folder(disk::parent(&path), self.mode)?;
            if let Err(error) = disk::create_file(&path, self.mode)
                && !path.exists()
            {
                return Err(error);
            }
            folders.extend(Path::new(key).ancestors().skip(1));
        }
        folders.iter().try_for_each(|folder| disk::sync(&self.root.join(folder)))
    }

    fn delete(&self, key: &str) -> Result<()> {
        disk::remove(&self.root.join(key))
    }
}
