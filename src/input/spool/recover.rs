//! Opens the spool after a stop or a crash.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::frame::{self, FrameRead};
use super::{Consumer, RecentBatches, Space, Spool, overflow, recent, segment_start};
use crate::state::State;
use crate::sys::disk::{self, FileMode, HeldFile};
use crate::sys::plural::counted;

const FORMAT: &str = "2";

impl Spool {
    /// Opens or creates the spool of `state`, and tells `recent` of the recent batches in it.
    pub fn open(
        state: Arc<State>,
        consumers: Vec<Consumer>,
        limit: u64,
        recent: &mut RecentBatches,
    ) -> Result<Arc<Self>> {
        let folder = Self::folder_in(&state);
        disk::create_folder(&folder, FileMode::PRIVATE)?;
        check_format(&folder)?;
        let opened =
            File::open(&folder).with_context(|| format!("cannot open {}", folder.display()));
        let spool = Self {
            space: Space::new(&folder, limit, consumers.len()),
            held_folder: HeldFile::new(folder.clone(), opened?)?,
            folder,
            state,
            synced: Default::default(),
            consumers,
            damage: Default::default(),
        };

        let mut starts = Vec::new();
        for path in disk::list(&spool.folder)? {
            starts.extend(segment_start(&path));
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(overflow::PREFIX) {
                disk::remove(&path)?;
            }
        }
        for consumer in &spool.consumers {
            let mut synced = spool.synced();
            synced.end = synced.end.max(consumer.committed()?);
        }
        for (index, &start) in starts.iter().enumerate() {
            let path = spool.segment_path(start);
            let up_to_next = starts.get(index + 1).map(|next| next - start);
            let length = recover_file(&path, up_to_next, recent)
                .with_context(|| format!("cannot recover {}", path.display()))?;
            let mut synced = spool.synced();
            if length == 0 && up_to_next.is_none() {
                disk::remove(&path)?;
            } else {
                synced.segments.insert(start, spool.space.claim(length));
            }
            synced.end = synced.end.max(start + length);
        }
        // The last process may have been killed before it synced what this one is about to rely on.
        disk::sync(&spool.folder)?;
        disk::sync(spool.state.folder())?;
        let end = spool.synced().end;
        spool.consumers.iter().try_for_each(|consumer| consumer.begin(end))?;
        Ok(Arc::new(spool))
    }
}

fn check_format(folder: &Path) -> Result<()> {
    let path = folder.join("format");
    match disk::read(&path)?.as_deref().map(<[u8]>::trim_ascii) {
        None | Some(b"1") => disk::replace(&path, format!("{FORMAT}\n").as_bytes()),
        Some(format) if format == FORMAT.as_bytes() => Ok(()),
        Some(format) => bail!(
            "{} has spool format {}; this audit-proc reads up to format {FORMAT}. Run the version \
             that wrote it, or use another --state-dir",
            folder.display(),
            format.escape_ascii()
        ),
    }
}

/// Returns how many of a segment's bytes count. `up_to_next` is the distance to the next segment.
fn recover_file(
    path: &Path,
    up_to_next: Option<u64>,
    recent: &mut RecentBatches,
) -> io::Result<u64> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    let metadata = file.metadata()?;
    let is_recent = recent::time_left(&metadata).is_some();
    if let Some(up_to_next) = up_to_next {
        let length = metadata.len().min(up_to_next);
        if is_recent {
            scan(&file, length, recent)?;
        }
        return Ok(length);
    }

    let length = scan(&file, metadata.len(), recent)?;
    if length < metadata.len() {
        let (path, torn) = (path.display(), metadata.len() - length);
        tracing::warn!("{path}: trimmed {} of a write that was cut off", counted(torn, "byte"));
        file.set_len(length)?;
    }
    file.sync_all().map(|()| length)
}

/// Remembers the batches in a file, and returns its length without a torn end.
fn scan(file: &File, length: u64, recent: &mut RecentBatches) -> io::Result<u64> {
    let (mut rest, mut payload) = (0..length, Vec::new());
    while !rest.is_empty() {
        let at = rest.start;
        payload.clear();
        match frame::read(file, &mut rest, &mut payload)? {
            FrameRead::Frame(Some(id)) if !recent.contains(id) => recent.insert(id),
            FrameRead::Frame(_) | FrameRead::Damaged => {}
            FrameRead::Torn => return Ok(at),
        }
    }
    Ok(length)
}
