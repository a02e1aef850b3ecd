//! Lets `convert` warn of a log that `tail` has already put into the dataset.
//!
//! For each file that it reads, `tail` leaves an empty object `_followed/<hash of the first event>`.
//! These serve only that warning, so they are written on the side, and never hold `tail` up.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::Result;

use super::first_event::FirstEvent;
use crate::dataset::store::Store;
use crate::pipeline::{Block, Source};
use crate::source::files;
use crate::sys::backoff::Backoff;
use crate::sys::untrusted::printable;

const FOLDER: &str = "_followed";

/// In a longer outage, further markers are dropped.
const MAX_WAITING: usize = 10_000;

/// How often the writing of one marker is tried.
const MAX_TRIES: usize = 20;

/// How long the end of `tail` waits for the last markers.
const GRACE: Duration = Duration::from_secs(1);

/// How many blocks at the start of a file are searched for its first event.
const BLOCKS_SEARCHED: usize = 64;

/// Takes inputs as their names and the hashes of their first events.
pub fn warn_of_followed(store: &dyn Store, inputs: &[(&str, &str)]) -> Result<()> {
    let keys: Vec<_> = inputs.iter().map(|(_, id)| format!("{FOLDER}/{id}")).collect();
    for ((name, _), marker) in inputs.iter().zip(store.read_many(&keys)?) {
        if marker.is_some() {
            tracing::warn!(
                "`tail` has already read {} into this dataset, so the events that it stored are \
                 now there twice; `audit-proc dataset compact --dedupe` removes equal rows",
                printable(name)
            );
        }
    }
    Ok(())
}

/// Wraps the source of `tail`, and leaves a marker in `store` for each file that it reads.
pub fn mark_followed(source: Box<dyn Source>, store: Arc<dyn Store>) -> Box<dyn Source> {
    let (files, waiting) = mpsc::sync_channel(MAX_WAITING);
    let (running, ended) = mpsc::channel::<()>();
    let writer = std::thread::Builder::new().spawn(move || {
        let _running = running;
        write_markers(&*store, &waiting);
    });
    if let Err(error) = writer {
        tracing::warn!("`convert` will not be able to warn of logs that were followed: {error}");
        return source;
    }
    Box::new(Marking {
        source,
        files: Some(files),
        ended,
        seen: HashSet::new(),
        before_first_event: HashSet::new(),
    })
}

enum FollowedFile {
    WithFirstEvent(String),
    /// `tail` began in the middle of it.
    AtPath(PathBuf),
}

struct Marking {
    source: Box<dyn Source>,
    /// Is taken at the end, which ends the thread that writes the markers.
    files: Option<SyncSender<FollowedFile>>,
    ended: Receiver<()>,
    /// Both hold paths.
    seen: HashSet<Arc<str>>,
    before_first_event: HashSet<Arc<str>>,
}

impl Marking {
    fn new_file_in(&mut self, block: &Block) -> Option<FollowedFile> {
        let path = &block.origin;
        let is_new_path = self.seen.insert(path.clone());
        if self.before_first_event.remove(path) || block.lines.of(0) == 1 {
            let first = FirstEvent::find(block.bytes());
            if first.is_none() {
                self.before_first_event.insert(path.clone());
            }
            return first.map(|first| FollowedFile::WithFirstEvent(first.id));
        }
        is_new_path.then(|| FollowedFile::AtPath(PathBuf::from(&**path)))
    }
}

impl Source for Marking {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let has_more = self.source.read(block)?;
        if !block.bytes().is_empty()
            && let Some(file) = self.new_file_in(block)
            && let Some(files) = &self.files
        {
            files.try_send(file).ok();
        }
        Ok(has_more)
    }

    fn is_slow(&self) -> bool {
        self.source.is_slow()
    }
}

impl Drop for Marking {
    fn drop(&mut self) {
        self.files = None;
        self.ended.recv_timeout(GRACE).ok();
    }
}

fn write_markers(store: &dyn Store, files: &Receiver<FollowedFile>) {
    for file in files {
        let id = match file {
            FollowedFile::WithFirstEvent(id) => Some(id),
            FollowedFile::AtPath(path) => first_event_of(path),
        };
        let Some(id) = id else { continue };
        let mut backoff = Backoff::default();
        // The dataset's own uploads report why the store cannot be written.
        for _ in 0..MAX_TRIES {
            if store.create(&format!("{FOLDER}/{id}"), b"").is_ok() {
                break;
            }
            std::thread::sleep(backoff.next_pause());
        }
    }
}

fn first_event_of(path: PathBuf) -> Option<String> {
    let mut source = files::find(&[path]).ok()?.first()?.source();
    for _ in 0..BLOCKS_SEARCHED {
        let mut block = Block::default();
        if !source.read(&mut block).ok()? {
            break;
        }
        if let Some(first) = FirstEvent::find(block.bytes()) {
            return Some(first.id);
        }
    }
    None
}
