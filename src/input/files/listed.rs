//! A local file as it was when the command started, whatever rotation does to it afterwards.
//!
//! The file is held open from the start, which carries it through renames and deletion. That does
//! not help against copy-and-truncate, and there may be more files than descriptors. So a
//! [`ContentSample`] of its bytes is kept too, to check every read by and to find those bytes
//! elsewhere.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::sample::{ContentSample, Located};
use super::successors::Successors;
use crate::input::ByteReader;
use crate::input::compression::is_damage;
use crate::input::local_file::FileStamp;
use crate::parquet::StorageError;
use crate::storage::bucket;
use crate::sys::disk::if_found;
use crate::sys::open_files;

/// At most this many files are held open, and never more than half of what the process may have.
const MAX_HELD: usize = 8192;

/// Why events that were there at the start cannot be read. The command goes on, and exits 1.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Missed {
    #[error(
        "it was deleted or truncated after the command started, and no copy of it was found; what \
         had not been read of it is missing"
    )]
    Gone,
    #[error(
        "files were rotated while they were being listed, so some may be missing or read twice"
    )]
    Unsettled,
    #[error(
        "it was removed or replaced after the command started, as `dataset compact` and `prune` \
         do; what had not been read of it is missing, so run again"
    )]
    Removed,
    #[error(
        "it expands to over 1 GiB and 500 times its size, or to over 250,000 files, which is the \
         limit; the rest is not read. If it really is a log, unpack it and name the folder"
    )]
    Expands,
    #[error("its archive is damaged or cut short here, so it may be wrong or incomplete")]
    Damaged,
    #[error(
        "it is in an archive storage class (InvalidObjectState, or BlobArchived), so its events \
         are missing; restore it and run again"
    )]
    Archived,
}

impl Missed {
    /// A bucket's errors about one object become [`Self::Removed`] or [`Self::Archived`].
    pub fn or_other(error: anyhow::Error) -> anyhow::Error {
        if bucket::is_gone(&error) {
            Self::Removed.into()
        } else if bucket::is_archived(&error) {
            Self::Archived.into()
        } else {
            error
        }
    }

    /// A decompressor's error becomes [`Self::Damaged`], which costs one input and not the run.
    pub fn unless_of_storage(error: io::Error) -> io::Error {
        let is_of_storage =
            error.get_ref().is_some_and(|it| it.is::<StorageError>() || it.is::<Self>());
        if is_of_storage || !is_damage(&error) { error } else { Self::Damaged.into() }
    }

    pub fn inside(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }

    pub fn cause_of(error: &anyhow::Error) -> Option<Self> {
        error.chain().find_map(|cause| match cause.downcast_ref::<io::Error>() {
            Some(error) => Self::inside(error),
            None => match cause.downcast_ref() {
                Some(StorageError(inner)) => Self::cause_of(inner),
                None => cause.downcast_ref().copied(),
            },
        })
    }
}

impl From<Missed> for io::Error {
    fn from(missed: Missed) -> Self {
        Self::other(missed)
    }
}

/// A local input file. It dereferences to the path that it was listed under, which may lead to
/// another file by now.
#[derive(Debug, Clone)]
pub struct ListedFile {
    path: PathBuf,
    content: FileHandle,
}

#[derive(Debug, Clone)]
enum FileHandle {
    Pinned(Arc<Pinned>),
    /// A pipe or a device, or a file that could not be opened. It is opened in its turn.
    ByName,
    /// The file lost its name before it could be opened. Another file may have that name by now.
    Moved,
}

/// What is kept of a file in order to find its bytes again after a rotation.
#[derive(Debug)]
struct Pinned {
    stamp: FileStamp,
    /// `None` for Parquet, which is never rotated, and of which a search reads only a few files.
    sample: Option<ContentSample>,
    _held: Option<HeldDescriptor>,
    /// The open file while it is held or read, so that all its readers see the same one.
    open: Mutex<Weak<File>>,
    successors: Arc<Successors>,
}

/// A descriptor that counts towards [`MAX_HELD`].
#[derive(Debug)]
struct HeldDescriptor {
    _file: Arc<File>,
}

static HELD: AtomicUsize = AtomicUsize::new(0);

impl HeldDescriptor {
    fn new(file: &Arc<File>) -> Option<Self> {
        // Under a very low limit, the workers and the output need every descriptor.
        let share = open_files::limit().saturating_sub(32) / 2;
        let is_allowed = HELD.fetch_add(1, Ordering::Relaxed) < MAX_HELD.min(share);
        // A refused descriptor is dropped here, which takes it off the count again.
        Some(Self { _file: file.clone() }).filter(|_| is_allowed)
    }
}

impl Drop for HeldDescriptor {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Ordering::Relaxed);
    }
}

impl std::ops::Deref for ListedFile {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl ListedFile {
    pub(super) fn new(path: PathBuf, metadata: &Metadata, successors: &Arc<Successors>) -> Self {
        let pinned = metadata.is_file().then(|| Pinned::new(&path, successors.clone()));
        // An error counts only if the file's turn comes, and opening it then gives it again.
        let content = match pinned {
            Some(Ok(pinned)) => FileHandle::Pinned(Arc::new(pinned)),
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => FileHandle::Moved,
            _ => FileHandle::ByName,
        };
        Self { path, content }
    }

    pub(super) fn renamed(&self, path: PathBuf) -> Self {
        Self { path, content: self.content.clone() }
    }

    fn pinned(&self) -> Option<&Arc<Pinned>> {
        match &self.content {
            FileHandle::Pinned(pinned) => Some(pinned),
            _ => None,
        }
    }

    /// Whether `now`, which is what its path leads to, is still this file. It may have grown.
    pub(super) fn is_still(&self, now: &FileStamp) -> bool {
        let Some(pinned) = self.pinned() else { return true };
        let is_alike = now.is_same_file(&pinned.stamp) || now.looks_like(&pinned.stamp);
        match &pinned.sample {
            _ if *now == pinned.stamp => true,
            // Some file systems make up inode numbers, and two backups can agree in all else.
            Some(sample) if !sample.is_empty() => is_alike && self.has(sample),
            Some(_) => now.looks_like(&pinned.stamp),
            None => is_alike,
        }
    }

    /// The file's stamp when it was opened.
    pub(super) fn stamp(&self) -> Option<FileStamp> {
        self.pinned().map(|pinned| pinned.stamp)
    }

    /// Whether `path` led to this file when it had the stamp `before`.
    pub(super) fn was(&self, before: &FileStamp) -> bool {
        let stamp = match &self.content {
            FileHandle::Pinned(pinned) => pinned.stamp,
            FileHandle::ByName => return true,
            FileHandle::Moved => return false,
        };
        stamp.is_same_file(before) && stamp.size >= before.size || stamp.looks_like(before)
    }

    /// Whether this is a copy of all of `original`, or of its start.
    pub(super) fn is_copy_of(&self, original: &Self) -> bool {
        let sample = self.pinned().and_then(|pinned| pinned.sample.as_ref());
        sample.is_some_and(|sample| !sample.is_empty() && original.has(sample))
    }

    fn has(&self, sample: &ContentSample) -> bool {
        File::open(&self.path).and_then(|file| sample.is_in(&Arc::new(file))).unwrap_or(false)
    }

    /// The bytes that the file had, and any that have been added to it.
    pub fn reader(&self) -> io::Result<ByteReader> {
        let pinned = match &self.content {
            FileHandle::Pinned(pinned) => pinned.clone(),
            FileHandle::ByName => return Ok(Box::new(self.open_by_name()?)),
            FileHandle::Moved => return Err(self.missed().into()),
        };
        // What is written to an empty file may be a copy of another input.
        if pinned.sample.as_ref().is_some_and(ContentSample::is_empty) {
            return Ok(Box::new(io::empty()));
        }
        let place = pinned.locate(&self.path, 0)?.ok_or_else(|| self.missed())?;
        Ok(Box::new(ListedReader { path: self.path.clone(), pinned, place, offset: 0 }))
    }

    /// Opens the file for reading at any offset, as Parquet needs. The descriptor is shared, so its
    /// own offset must not be used.
    pub fn open_stored(&self) -> io::Result<Arc<File>> {
        let Some(pinned) = self.pinned() else { return self.open_by_name().map(Arc::new) };
        match pinned.locate(&self.path, 0)? {
            Some(Located::Stored(file)) => Ok(file),
            _ => Err(self.missed().into()),
        }
    }

    fn missed(&self) -> Missed {
        if is_parquet(&self.path) { Missed::Removed } else { Missed::Gone }
    }

    fn open_by_name(&self) -> io::Result<File> {
        Ok(if_found(File::open(&self.path))?.ok_or_else(|| self.missed())?)
    }
}

impl Pinned {
    fn new(path: &Path, successors: Arc<Successors>) -> io::Result<Self> {
        let file = Arc::new(File::open(path)?);
        let stamp = FileStamp::of(&file.metadata()?);
        let sample =
            if is_parquet(path) { None } else { Some(ContentSample::of(&file, stamp.size)?) };
        let open = Mutex::new(Arc::downgrade(&file));
        Ok(Self { stamp, sample, _held: HeldDescriptor::new(&file), open, successors })
    }

    fn is_in(&self, file: &Arc<File>) -> io::Result<bool> {
        let now = FileStamp::of(&file.metadata()?);
        match &self.sample {
            Some(sample) => Ok(now == self.stamp || sample.is_in(file)?),
            None => Ok(now.is_same_file(&self.stamp) || now.size == self.stamp.size),
        }
    }

    /// Where the file's bytes from `offset` on are now.
    fn locate(&self, path: &Path, offset: u64) -> io::Result<Option<Located>> {
        let mut open = self.open.lock().expect("no reader has panicked");
        if let Some(file) = open.upgrade()
            && unless_stale(self.is_in(&file))?
        {
            return Ok(Some(Located::Stored(file)));
        }
        let located = match (if_found(File::open(path))?.map(Arc::new), &self.sample) {
            (Some(file), _) if self.is_in(&file)? => Some(Located::Stored(file)),
            (_, Some(sample)) => self.successors.find(path, sample, offset)?,
            (_, None) => None,
        };
        if let Some(Located::Stored(file)) = &located {
            *open = Arc::downgrade(file);
        }
        Ok(located)
    }
}

fn is_parquet(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "parquet")
}

/// On NFS, an open file does not outlive its deletion by another host.
fn unless_stale<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => Ok(T::default()),
        other => other,
    }
}

/// Reads a listed file, and goes on in its successor if it is rotated meanwhile.
struct ListedReader {
    path: PathBuf,
    pinned: Arc<Pinned>,
    place: Located,
    offset: u64,
}

impl Read for ListedReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let has_read_all = self.offset >= self.pinned.stamp.size;
        loop {
            let file = match &mut self.place {
                Located::Stored(file) => file,
                Located::Unpacked(text) => {
                    let missed =
                        |error| if is_damage(&error) { Missed::Gone.into() } else { error };
                    return text.read(into).map_err(missed);
                }
            };
            let read = unless_stale(file.read_at(into, self.offset))?;
            // The check comes after the read, so that no truncation can slip in between.
            if read == 0 && has_read_all || unless_stale(self.pinned.is_in(file))? {
                self.offset += read as u64;
                return Ok(read);
            }
            self.place = match self.pinned.locate(&self.path, self.offset)? {
                Some(place) => place,
                None if has_read_all => Located::Unpacked(Box::new(io::empty())),
                None => return Err(Missed::Gone.into()),
            };
        }
    }
}
