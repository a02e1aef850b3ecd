//! Delivery for `convert` into a dataset, which can be run again and adds no duplicates.
//!
//! The commit records are in the dataset itself ([`crate::dataset::converted`]), because the next run may be on another
//! machine. There is no lock: a record takes the next free number, and a run that finds its number
//! taken by a record about one of its own inputs gives up.

mod resume;
mod run_folder;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};

use self::resume::{Claims, Resuming};
use self::run_folder::RunFolder;
use crate::dataset::converted::{ConvertRecord, ConvertedLog};
use crate::dataset::store::{STAGING, Store};
use crate::dataset::{Delivery, FileName, WrittenFile};
use crate::pipeline::{Positions, Source};
use crate::source::files::Input;
use crate::sys::{disk, failpoint};

/// An uploaded file waits for its record for minutes at most. Older ones are from a dead run.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// One run of `convert` into a dataset.
#[derive(Clone)]
pub struct Conversion(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    folder: RunFolder,
    /// A hash of all that decides which events are kept, and how.
    settings: String,
    cluster: Option<String>,
    log: Mutex<ConvertedLog>,
    claims: Mutex<Claims>,
}

impl Conversion {
    /// Reads the records, and finishes or clears away what runs that died have left.
    pub fn start(store: Arc<dyn Store>, settings: String, cluster: Option<String>) -> Result<Self> {
        // In this order: a run that is found dead here can add no record after the log is read.
        let dead = RunFolder::of_dead_runs(&*store)?;
        let staged = store.list(STAGING)?;
        let log = ConvertedLog::read(&*store)?;
        let is_remote = store.local_staging()?.is_none();
        for (key, written) in staged.iter().filter(|(key, _)| run_folder::holds(key)) {
            if let Some(name) = log.final_name(key.rsplit('/').next().unwrap_or_default()) {
                store.rename(key, name.as_str())?;
            } else if is_remote && written.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                store.delete(key)?;
            }
        }
        dead.iter().for_each(RunFolder::remove);

        let folder = RunFolder::create(&*store)?;
        let (log, claims) = (Mutex::new(log), Mutex::default());
        Ok(Self(Arc::new(Shared { store, folder, settings, cluster, log, claims })))
    }

    /// Sources for the events of `inputs` that the dataset does not have yet. They prune no rows,
    /// because an input is known by its first record and its position by a count of records.
    pub fn sources(&self, inputs: Vec<Input>) -> Vec<Box<dyn Source>> {
        let source = |input: Input| match input.size {
            // Stdin and pipes cannot be read twice.
            None => input.source(),
            Some(_) => Box::new(Resuming::new(input, self.0.clone())),
        };
        inputs.into_iter().map(source).collect()
    }

    /// The inputs that were put off because another one starts with the same record. What they add
    /// is known once that one has been committed.
    pub fn take_postponed(&self) -> Vec<Input> {
        self.0.claims().next_round()
    }

    /// How many inputs had nothing new.
    pub fn unchanged_inputs(&self) -> usize {
        self.0.claims().unchanged
    }

    /// Removes the staged files that no record names, for a run that ends early.
    pub fn abandon(&self) {
        self.0.folder.remove_unless_committing();
    }
}

impl Shared {
    fn log(&self) -> MutexGuard<'_, ConvertedLog> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn claims(&self) -> MutexGuard<'_, Claims> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Puts a finished file where any later run can find it.
    fn stage(&self, file: &Path, name: &FileName) -> Result<()> {
        if self.folder.is_in_dataset() {
            ensure!(file.exists(), "{} has been removed", file.display());
            return disk::sync(disk::parent(file));
        }
        self.store.move_in(file, &self.folder.key(name))
    }
}

impl Delivery for Conversion {
    fn destination(&self) -> String {
        self.0.folder.path().display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.0.folder.path().join(name.staged())
    }

    fn commit(&mut self, files: Vec<WrittenFile>, reached: Positions) -> Result<()> {
        let files: Vec<_> = files.into_iter().map(|file| file.name).collect();
        let Shared { store, folder, .. } = &*self.0;
        for name in &files {
            self.0.stage(&self.staging_path(name), name)?;
        }
        failpoint::reach("files-staged");

        let inputs = reached.into_iter().map(|(id, at)| Ok((id.to_string(), at.value.decode()?)));
        let inputs = inputs.collect::<Result<BTreeMap<_, _>>>()?;
        folder.while_committing(|| {
            self.0
                .log()
                .append(&**store, ConvertRecord::new(folder.id(), files.clone(), inputs))?;
            failpoint::reach("record-saved");
            for name in &files {
                store.rename(&folder.key(name), name.as_str())?;
                failpoint::reach("file-published");
            }
            Ok(())
        })
    }
}
