//! File operations that survive a power loss. A new or renamed file is only safe once its folder
//! has been synced too.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The permissions of new files. Folders get the same, and `x` wherever there is `r`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileMode(pub u32);

impl FileMode {
    pub const PRIVATE: Self = Self(0o600);

    fn of_folders(self) -> u32 {
        self.0 | (self.0 & 0o444) >> 2 | 0o700
    }
}

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Syncs a file or a folder.
pub fn sync(path: &Path) -> Result<()> {
    let synced = File::open(path).and_then(|file| file.sync_all());
    synced.with_context(|| format!("cannot sync {}", path.display()))
}

/// Syncs a file that the user chose. A pipe, a terminal or a read-only mount has nothing to sync.
pub fn sync_foreign(file: &File) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, ReadOnlyFilesystem, Unsupported};
    if !file.metadata()?.is_file() {
        return Ok(());
    }
    file.sync_data().or_else(|error| match error.kind() {
        InvalidInput | ReadOnlyFilesystem | Unsupported => Ok(()),
        _ => Err(error),
    })
}

/// Creates a folder and its missing parents, durably.
pub fn create_folder(path: &Path, mode: FileMode) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if !parent(path).exists() && parent(path) != path {
        create_folder(parent(path), mode)?;
    }
    match DirBuilder::new().mode(0o700).create(path) {
        Ok(()) => widen(path, mode.of_folders(), 0o700),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
    .with_context(|| format!("cannot create the folder {}", path.display()))?;
    sync(parent(path))
}

/// Creates a file that must not exist yet.
pub fn create_file(path: &Path, mode: FileMode) -> Result<File> {
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|file| widen(path, mode.0, 0o600).map(|()| file))
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Sets a mode that was asked for, which the umask must not narrow. Some volumes refuse any change
/// of mode, so none is made without need.
fn widen(path: &Path, wanted: u32, created_with: u32) -> io::Result<()> {
    if wanted == created_with {
        return Ok(());
    }
    // A folder's set-group-ID bit is inherited, and is how a group shares a dataset.
    let inherited = path.metadata()?.permissions().mode() & 0o2000;
    fs::set_permissions(path, Permissions::from_mode(wanted | inherited))
}

/// Writes and syncs a new file. After a failure, nothing of it is left.
pub fn write_new(path: &Path, bytes: &[u8], mode: FileMode) -> Result<()> {
    let mut file = create_file(path, mode)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    written
        .inspect_err(|_| drop(fs::remove_file(path)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Gives a private file new content. A crash leaves either the old content or the new.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let next = path.with_added_extension("next");
    remove(&next)?;
    write_new(&next, bytes, FileMode::PRIVATE)?;
    fs::rename(&next, path).with_context(|| format!("cannot replace {}", path.display()))?;
    sync(parent(path))
}

/// Renames a file unless the new name is taken, in which case it returns `false`.
pub fn rename_if_absent(from: &Path, to: &Path) -> Result<bool> {
    let cannot = || format!("cannot rename {} to {}", from.display(), to.display());
    let mut file = tempfile::TempPath::try_from_path(from).with_context(cannot)?;
    file.disable_cleanup(true);
    match file.persist_noclobber(to).map_err(|failure| failure.error) {
        Ok(()) => sync(parent(to)).map(|()| true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error).with_context(cannot),
    }
}

/// Removes a file, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    if_found(fs::remove_file(path)).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(())
}

/// A file's content, if there is such a file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    if_found(fs::read(path)).with_context(|| format!("cannot read {}", path.display()))
}

/// What a folder holds, in order of name. A missing folder is empty.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let entries = if_found(entries).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths: Vec<PathBuf> = entries.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

/// Locks a file, which is created if need be, until it is dropped or the process ends. `None` if
/// another process has the lock.
pub fn try_lock(path: &Path) -> Result<Option<File>> {
    let cannot = || format!("cannot lock {}", path.display());
    let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path);
    let file = file.with_context(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error).with_context(cannot),
    }
}

/// An open file or folder. While it is held, its inode cannot go to another.
pub struct HeldFile {
    path: PathBuf,
    file: File,
    identity: (u64, u64),
}

impl HeldFile {
    pub fn new(path: PathBuf, file: File) -> Result<Self> {
        let metadata =
            file.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path, file, identity: (metadata.dev(), metadata.ino()) })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether the path still leads to the held file.
    pub fn is_in_place(&self) -> bool {
        self.path.metadata().is_ok_and(|now| (now.dev(), now.ino()) == self.identity)
    }
}

/// The bytes that may still be written to the disk of `path`. Some file systems give no figures.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Tells the kernel that a synced file will not be read again, so that its pages serve the next
/// writes. Only a hint: a failure changes nothing.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn drop_cache(path: &Path) {
    #[cfg(target_os = "linux")]
    if let Ok(file) = File::open(path) {
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).ok();
    }
}
