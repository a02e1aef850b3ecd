//! Cuts the wait between polls short when a quiet log is written to. Nothing depends on it: some
//! file systems send no change events, and a process may be refused its watches.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// Each change event makes us look at every log, so more logs than this are only polled.
const MAX_WATCHED: usize = 64;

pub struct Waker {
    paths: Vec<PathBuf>,
    watcher: Option<RecommendedWatcher>,
    is_listening: bool,
    changes: Receiver<()>,
    /// Keeps `changes` open when there is no watcher.
    _sender: SyncSender<()>,
}

impl Waker {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let (_sender, changes) = sync_channel(1);
        let sender = _sender.clone();
        let on_change = move |_| sender.try_send(()).unwrap_or_default();
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let is_watched = paths.len() <= MAX_WATCHED;
        let watcher = is_watched.then(|| RecommendedWatcher::new(on_change, config).ok()).flatten();
        Self { paths, watcher, is_listening: false, changes, _sender }
    }

    /// Starts or stops watching the logs. A busy log is not watched, since each of its writes would
    /// wake a thread. Nor is its folder, which may hold other busy logs.
    pub fn listen(&mut self, listen: bool) {
        let Some(watcher) = self.watcher.as_mut().filter(|_| listen != self.is_listening) else {
            return;
        };
        self.is_listening = listen;
        for path in &self.paths {
            let mode = RecursiveMode::NonRecursive;
            if listen { watcher.watch(path, mode) } else { watcher.unwatch(path) }.ok();
        }
    }

    pub fn wait(&self, at_most: Duration) {
        self.changes.recv_timeout(at_most).ok();
    }
}
