//! Reading a dataset's folder or S3 prefix. Unlike a [`Store`], this needs no right to write, and
//! creates and syncs nothing.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use ring::digest;
use walkdir::WalkDir;

use super::hash::Sha256;
use crate::dataset::store::{LocalStore, Store};
use crate::storage::s3::{self, Bucket, Listing, Object};
use crate::sys::disk::{self, FileMode};
use crate::sys::threads;
use crate::untrusted::printable;

const S3_RANGE: u64 = 2 << 20;

#[derive(Debug, Clone)]
pub enum Root {
    Local(PathBuf),
    S3(Arc<Bucket>),
}

/// A file that a listing has found. It may be gone by the time it is read.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    /// Local files are not looked at when they are listed, as that would double the cost.
    object: Option<Box<Object>>,
}

impl Entry {
    fn of_object(object: Object) -> Self {
        Self { key: object.key.clone(), object: Some(Box::new(object)) }
    }
}

impl Root {
    pub fn open(location: &Path) -> Result<Self> {
        let text = location.to_string_lossy();
        if text.starts_with("s3://") {
            return Ok(Self::S3(Arc::new(Bucket::new(&text)?)));
        }
        let cannot = || format!("cannot open the dataset {}", printable(&text));
        let is_folder = location.metadata().with_context(cannot)?.is_dir();
        ensure!(is_folder, "{}: a dataset is a folder or an s3:// prefix", cannot());
        Ok(Self::Local(location.to_owned()))
    }

    /// From now on an outage of S3 is waited out. At the start, a wrong address is likelier.
    pub fn wait_out_outages(&mut self) {
        if let Self::S3(bucket) = self {
            Arc::make_mut(bucket).patience = s3::PATIENCE;
        }
    }

    /// The path or URL of a key, made printable.
    pub fn describe(&self, key: &str) -> String {
        let place = match self {
            Self::Local(root) if key.is_empty() => root.display().to_string(),
            Self::Local(root) => root.join(key).display().to_string(),
            Self::S3(bucket) => bucket.url(key),
        };
        printable(&place).into_owned()
    }

    /// The store to write with. New files get the permissions of the file `like`.
    pub fn store(&self, like: &str) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Local(root) => Arc::new(LocalStore::open(root, self.mode_of(like))?),
            Self::S3(bucket) => bucket.clone(),
        })
    }

    pub fn mode_of(&self, key: &str) -> FileMode {
        let Self::Local(root) = self else { return FileMode::PRIVATE };
        let mode = root.join(key).metadata().map_or(0, |file| file.permissions().mode());
        FileMode(mode & 0o066 | 0o600)
    }

    /// The files directly in `folder`, and the keys of the folders in it.
    pub fn list_level(&self, folder: &str) -> Result<(Vec<Entry>, Vec<String>)> {
        let root = match self {
            Self::Local(root) => root,
            Self::S3(bucket) => {
                let Listing { objects, mut folders } = bucket.list_level(folder)?;
                // The nameless folder in `prefix//a` keeps its slash, to differ from the root.
                for key in folders.iter_mut().filter(|key| *key != "/") {
                    key.pop();
                }
                return Ok((entries_of(objects), folders));
            }
        };
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for path in disk::list(&root.join(folder))? {
            let key = key_of(root, &path);
            if path.is_dir() {
                folders.push(key);
            } else if path.is_file() {
                files.push(Entry { key, object: None });
            }
        }
        Ok((files, folders))
    }

    /// The files below `folder` at any depth. Links are followed, as readers follow them.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let root = match self {
            Self::Local(root) => root,
            Self::S3(bucket) => return Ok(entries_of(bucket.list(folder)?)),
        };
        let mut files = Vec::new();
        for found in WalkDir::new(root.join(folder)).follow_links(true).min_depth(1) {
            match found.map_err(walkdir::Error::into_io_error) {
                Ok(file) if file.file_type().is_file() => {
                    files.push(Entry { key: key_of(root, file.path()), object: None });
                }
                Err(Some(error)) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot list {}", self.describe(folder)));
                }
                _ => {}
            }
        }
        Ok(files)
    }

    pub fn find(&self, key: &str) -> Result<Option<Entry>> {
        match self {
            Self::S3(bucket) => Ok(bucket.find(key)?.map(Entry::of_object)),
            Self::Local(root) => {
                let found = disk::if_found(root.join(key).metadata());
                let found = found.with_context(|| self.cannot_read(key))?;
                Ok(found.map(|_| Entry { key: key.to_owned(), object: None }))
            }
        }
    }

    /// When the store says that it was written.
    pub fn modified(&self, entry: &Entry) -> Option<SystemTime> {
        match self {
            Self::Local(root) => root.join(&entry.key).metadata().ok()?.modified().ok(),
            Self::S3(_) => entry.object.as_ref().map(|object| object.modified),
        }
    }

    /// Hands a file to `take` piece by piece. Returns `false` if the file is gone.
    fn read_pieces(
        &self,
        entry: &Entry,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let cannot = || self.cannot_read(&entry.key);
        match (self, &entry.object) {
            (Self::Local(root), _) => {
                let file = disk::if_found(File::open(root.join(&entry.key)));
                let Some(file) = file.with_context(cannot)? else { return Ok(false) };
                let mut file = BufReader::with_capacity(64 << 10, file);
                loop {
                    let piece = file.fill_buf().with_context(cannot)?;
                    let length = piece.len();
                    if length == 0 {
                        return Ok(true);
                    }
                    take(piece)?;
                    file.consume(length);
                }
            }
            (Self::S3(bucket), Some(object)) => {
                for start in (0..object.size).step_by(S3_RANGE as usize) {
                    match bucket.read_range(object, start..object.size.min(start + S3_RANGE)) {
                        Ok(piece) => take(&piece)?,
                        Err(_) if bucket.find(&entry.key)?.is_none() => return Ok(false),
                        Err(error) => return Err(error),
                    }
                }
                Ok(true)
            }
            (Self::S3(_), None) => bail!("{}: it was not listed", cannot()),
        }
    }

    /// A file's content, or its first `limit` bytes.
    pub fn read(&self, entry: &Entry, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let read = self.read_pieces(entry, |piece| {
            bytes.extend_from_slice(&piece[..piece.len().min(limit - bytes.len())]);
            ensure!(bytes.len() < limit);
            Ok(())
        });
        Ok((bytes.len() == limit || read?).then_some(bytes))
    }

    /// A file's size and hash. `copy` gets the very bytes that were hashed.
    pub fn hash(&self, entry: &Entry, copy: &mut dyn io::Write) -> Result<Option<(u64, Sha256)>> {
        let (mut size, mut hash) = (0, digest::Context::new(&digest::SHA256));
        let is_there = self.read_pieces(entry, |piece| {
            size += piece.len() as u64;
            hash.update(piece);
            copy.write_all(piece).context("cannot write a temporary file")
        })?;
        Ok(is_there.then(|| (size, hash.finish().into())))
    }

    fn cannot_read(&self, key: &str) -> String {
        format!("cannot read {}", self.describe(key))
    }

    /// Runs `work` for every item, on as many threads as suit the store. Keeps the items' order.
    pub fn in_parallel<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = if matches!(self, Self::S3(_)) { s3::REQUESTS_AT_ONCE } else { cpus };
        threads::in_parallel(items, threads, work)
    }
}

fn key_of(root: &Path, path: &Path) -> String {
    let below = &path.as_os_str().as_encoded_bytes()[root.as_os_str().len()..];
    String::from_utf8_lossy(below).trim_start_matches('/').to_owned()
}

/// Consoles make an empty object to stand for a folder.
fn entries_of(objects: Vec<Object>) -> Vec<Entry> {
    let is_file = |object: &Object| {
        object.size > 0 || object.key.ends_with(".parquet") || object.key.ends_with(".jsonl")
    };
    objects.into_iter().filter(is_file).map(Entry::of_object).collect()
}
