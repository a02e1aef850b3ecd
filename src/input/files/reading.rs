//! What the sources of one run share: what is needed of the events, and the footers that are known.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use foldhash::HashMap;

use crate::parquet::{Footer, KeptColumns};
use crate::pipeline::Scan;
use crate::sys::guard::lock;

#[derive(Default)]
pub struct Reading {
    pub scan: Scan,
    pub footers: Arc<Footers>,
    /// Only a program that stays open keeps columns.
    pub columns: Option<Arc<KeptColumns>>,
}

/// A file's name, size and time of modification. One that was changed has other ones.
pub(super) type FileVersion = (Arc<str>, u64, SystemTime);

/// The footers of the Parquet files that were opened last. By default it has room for those that
/// one run is reading, since a large file is read by several sources.
pub struct Footers {
    memory: usize,
    kept: Mutex<KeptFooters>,
}

#[derive(Default)]
struct KeptFooters {
    by_file: HashMap<FileVersion, Arc<Footer>>,
    /// The files, oldest first, each with the memory of its footer.
    order: VecDeque<(FileVersion, usize)>,
    memory: usize,
}

impl Default for Footers {
    fn default() -> Self {
        Self::within(1 << 20)
    }
}

impl Footers {
    /// The two latest footers are kept whatever `memory` they take.
    pub fn within(memory: usize) -> Self {
        Self { memory, kept: Mutex::default() }
    }

    pub(super) fn get(&self, file: &FileVersion) -> Option<Arc<Footer>> {
        lock(&self.kept).by_file.get(file).cloned()
    }

    pub(super) fn keep(&self, file: FileVersion, footer: &Arc<Footer>) {
        let kept = &mut *lock(&self.kept);
        if kept.by_file.insert(file.clone(), footer.clone()).is_none() {
            let memory = footer.memory();
            kept.order.push_back((file, memory));
            kept.memory += memory;
        }
        while kept.memory > self.memory
            && kept.order.len() > 2
            && let Some((oldest, memory)) = kept.order.pop_front()
        {
            kept.by_file.remove(&oldest);
            kept.memory -= memory;
        }
    }
}
