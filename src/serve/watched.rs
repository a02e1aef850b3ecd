//! A value made from files, which is made again when they change.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::sys::guard::lock;

/// A failed reload is tried again after this, since its cause may pass, as a lack of descriptors
/// does.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A file's inode, size and change time, or `None` if it is missing. Links are followed, because
/// Kubernetes updates a mounted Secret by swapping one.
type ReloadStamp = Option<(u64, u64, i64, i64)>;

pub struct WatchedFiles<T> {
    paths: Vec<PathBuf>,
    load: Box<dyn Fn() -> Result<T> + Send + Sync>,
    current: Mutex<Current<T>>,
}

struct Current<T> {
    value: Arc<T>,
    stamps: Vec<ReloadStamp>,
    failed_at: Option<Instant>,
}

fn stamps(paths: &[PathBuf]) -> Vec<ReloadStamp> {
    let stamp = |file: std::fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| path.metadata().ok().map(stamp)).collect()
}

impl<T> WatchedFiles<T> {
    pub fn new(
        paths: Vec<PathBuf>,
        load: impl Fn() -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let current = Current { stamps: stamps(&paths), value: Arc::new(load()?), failed_at: None };
        Ok(Self { paths, load: Box::new(load), current: Mutex::new(current) })
    }

    /// Returns the value, reloaded if the files have changed. While they are unusable, as between a
    /// new certificate and its key, the old value stays.
    pub fn get(&self) -> Arc<T> {
        let mut current = lock(&self.current);
        let stamps = stamps(&self.paths);
        let has_changed = stamps != current.stamps;
        if has_changed || current.failed_at.is_some_and(|at| at.elapsed() > RETRY_AFTER) {
            match (self.load)() {
                Ok(value) => {
                    *current = Current { value: Arc::new(value), stamps, failed_at: None };
                    let paths = self.paths.iter().map(|path| path.display().to_string());
                    tracing::info!("reloaded {}", paths.collect::<Vec<_>>().join(", "));
                }
                Err(error) => {
                    (current.stamps, current.failed_at) = (stamps, Some(Instant::now()));
                    if has_changed {
                        tracing::error!("keeping the old credentials: {error:#}");
                    }
                }
            }
        }
        current.value.clone()
    }
}
