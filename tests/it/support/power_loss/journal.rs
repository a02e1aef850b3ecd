//! What has been synced, kept in a folder that the test and the preloaded library share.
//!
//! `file-<inode>` is a file's content at its last sync. `folder-<inode>-<birth>` is a folder's
//! entries at its last sync, as lines of `<snapshot name> <entry name>`. `pin-<inode>` is a hard link
//! that keeps the inode's number from being used again.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// In the journal: `<call> <errno> <part of a path>` makes those calls fail while it is there.
pub const FAULT_FILE: &str = "fault";

pub fn snapshot_name(metadata: &Metadata) -> String {
    if !metadata.is_dir() {
        return format!("file-{}", metadata.ino());
    }
    // A folder cannot be pinned, so a new one may get the number of one that was removed.
    let birth = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("folder-{}-{}", metadata.ino(), birth.unwrap_or_default().as_nanos())
}

/// Notes that the file or folder at `path` is now on the disk as it is. `path` may be a link in
/// `/proc/self/fd`. One process makes one call at a time.
pub fn record(journal: &Path, path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    let content = if metadata.is_dir() {
        // An entry may be renamed while it is looked at.
        (0..100).find_map(|_| entries(journal, path).ok()).ok_or(io::ErrorKind::NotFound)?
    } else {
        let name = fs::canonicalize(path);
        // A file that has lost its name is either pinned already or in no folder's snapshot.
        if name.and_then(|name| pin(journal, &name)).is_err()
            && !journal.join(format!("pin-{}", metadata.ino())).exists()
        {
            return Ok(());
        }
        fs::read(path)?
    };
    fs::write(scratch(journal)?, content)?;
    fs::rename(scratch_name(journal), journal.join(snapshot_name(&metadata)))
}

fn entries(journal: &Path, folder: &Path) -> io::Result<Vec<u8>> {
    let mut lines = String::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_folder = entry.file_type()?.is_dir();
        let metadata = if is_folder { entry.metadata()? } else { pin(journal, &entry.path())? };
        lines += &format!("{} {}\n", snapshot_name(&metadata), entry.file_name().display());
    }
    Ok(lines.into_bytes())
}

fn pin(journal: &Path, file: &Path) -> io::Result<Metadata> {
    let link = scratch(journal)?;
    fs::hard_link(file, &link)?;
    let metadata = link.symlink_metadata()?;
    fs::rename(link, journal.join(format!("pin-{}", metadata.ino())))?;
    Ok(metadata)
}

fn scratch_name(journal: &Path) -> PathBuf {
    journal.join(format!("scratch-{}", std::process::id()))
}

/// A name that is free. Renaming a link onto its twin leaves both, so it may not be.
fn scratch(journal: &Path) -> io::Result<PathBuf> {
    match fs::remove_file(scratch_name(journal)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(scratch_name(journal)),
    }
}
