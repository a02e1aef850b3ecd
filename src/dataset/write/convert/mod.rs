//! Delivery for `convert` into a dataset, which can be run again and adds no duplicates.
//!
//! The commit records are in the dataset itself ([`crate::dataset::converted`]), because the next
//! run may be on another machine. There is no lock: a record takes the next free number, and a run
//! that finds its number taken by a record about one of its own inputs or events gives up.
//!
//! The records spare a run the reading of what was converted before ([`resume`]). Each event that
//! is read is then compared with those that the dataset has ([`new_events`], [`super::held`]).

mod commit;
mod first_event;
mod format_1;
mod new_events;
mod prefix;
mod publish;
mod resume;
mod run_folder;
mod start;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use self::format_1::StoredEvents;
use self::new_events::{AnnouncingSource, NewEventsSink};
use self::resume::ResumingSource;
use self::run_folder::RunFolder;
use self::start::Claims;
use super::held::HeldEvents;
use crate::dataset::converted::{ConvertRecords, ConvertedLog, FORMAT, InputPrefix};
use crate::dataset::manifest::{
    ChainHead, ChainWriter, HeadOrigin, RecordedFile, SignedRecord, SigningKey, Unrecorded,
    WriterCommand, refuse_if_signed,
};
use crate::dataset::{Delivery, FileName, ParquetSettings, ParquetSink, day_index};
use crate::input::files::Input;
use crate::pipeline::{Pipeline, Positions, RouteConfig, Sink, Source};
use crate::storage::Store;
use crate::sys::failpoint;

/// A run that finds this many records outside the index saves the index, even if it adds nothing.
const MAX_UNINDEXED_RECORDS: usize = 8;

pub struct ConversionConfig {
    pub route: RouteConfig,
    pub cluster: Option<String>,
    pub sign_key: Option<SigningKey>,
    /// The run's pipeline, whose settings and counts go into the manifest.
    pub pipeline: Pipeline,
}

/// One run of `convert` into a dataset.
#[derive(Clone)]
pub struct Conversion(Arc<ConvertRun>);

/// What the sources, the sink and the delivery of one run share.
struct ConvertRun {
    store: Store,
    folder: RunFolder,
    route: RouteConfig,
    /// A hash of all that decides which events are kept, and how.
    settings: String,
    /// The hash that the same command line had before redaction was the default, if that differs.
    unredacted_settings: Option<String>,
    cluster: Option<String>,
    /// The dataset's ID and place. They are fetched only before the first record, so that a run
    /// that adds nothing writes nothing.
    origin: OnceLock<HeadOrigin>,
    manifest: ChainWriter,
    pipeline: Pipeline,
    /// Lock order: whoever needs one of the other mutexes as well locks that one before this one.
    records: Mutex<ConvertRecords>,
    claims: Mutex<Claims>,
    format_1_events: Mutex<StoredEvents>,
    held: Mutex<HeldEvents>,
    committed: Mutex<Committed>,
}

/// What this run has saved so far.
struct Committed {
    has_records: bool,
    head: ChainHead,
    unrecorded: Unrecorded,
    /// The committed prefix of each input, by the stream name of its positions.
    reached: HashMap<Arc<str>, InputPrefix>,
    /// Positions that are not saved yet. Those of inputs with nothing new wait for a commit that
    /// adds something, so that a run that adds nothing writes nothing.
    unsaved: Positions,
}

/// The position of one input.
#[derive(Serialize, Deserialize)]
struct InputProgress {
    /// The key of its [`ConvertedLog`].
    key: String,
    cluster: String,
    name: String,
    /// The converted prefix that it goes on from.
    from: Option<InputPrefix>,
    reached: InputPrefix,
    /// Whether it has records that the dataset did not have.
    has_news: bool,
    /// Once it has been read to its end: a hash of its name, size and time of change.
    whole: Option<String>,
}

impl InputProgress {
    fn apply_to(&self, log: &mut ConvertedLog) {
        log.advance(&self.name, self.from.as_ref(), &self.reached);
        log.whole.extend(self.whole.clone().map(|version| (self.name.clone(), version)));
    }
}

/// Fails on a poisoned lock: the value may be half changed, so nothing more may be committed.
fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    mutex.lock().map_err(|_| anyhow!("a worker has failed"))
}

impl Conversion {
    /// Finds the last record, and finishes or clears away what runs that died have left. `reader`
    /// is the same dataset as `store`, opened so that it syncs nothing.
    pub fn start(store: Store, reader: Store, config: ConversionConfig) -> Result<Self> {
        // In this order: a run that is found dead here can add no record after they are read.
        let dead = RunFolder::of_dead_runs(&store)?;
        let mut records = ConvertRecords::open(store.clone())?;
        let unconfirmed = records.take_unconfirmed();
        publish::others(&store, &unconfirmed)?;

        if config.sign_key.is_none() {
            refuse_if_signed(&store)?;
        }

        let folder = RunFolder::create(&store)?;
        let has_finished_a_run = unconfirmed.values().any(|record| record.format == FORMAT);
        if has_finished_a_run || unconfirmed.len() >= MAX_UNINDEXED_RECORDS {
            records.save_index(&folder.id())?;
        }
        dead.iter().for_each(RunFolder::remove);

        let ConversionConfig { route, cluster, sign_key, pipeline } = config;
        let settings_of = |it: &RouteConfig| it.fingerprint(pipeline.processor.policy().as_deref());
        let may_have_been_off = route.redacts() && route.redact_patterns.is_empty();
        Ok(Self(Arc::new(ConvertRun {
            manifest: ChainWriter::new(&folder.id(), WriterCommand::Convert, sign_key)?,
            held: Mutex::new(HeldEvents::open(reader, &folder.path)?),
            store,
            folder,
            settings: settings_of(&route),
            unredacted_settings: may_have_been_off.then(|| settings_of(&route.without_redaction())),
            route,
            cluster,
            origin: OnceLock::new(),
            pipeline: pipeline.clone(),
            records: Mutex::new(records),
            claims: Mutex::default(),
            format_1_events: Mutex::default(),
            committed: Mutex::new(Committed {
                has_records: false,
                head: ChainHead::default(),
                unrecorded: Unrecorded::new(pipeline, Vec::new()),
                reached: HashMap::new(),
                unsaved: Positions::new(),
            }),
        })))
    }

    /// Sources for the events of `inputs` that the dataset does not have yet. They prune no rows,
    /// because an input is known by its first event and its position by a hash of all records.
    pub fn sources(&self, inputs: Vec<Input>) -> Vec<Box<dyn Source>> {
        let source = |(index, input): (usize, Input)| self.source(input, index, true);
        inputs.into_iter().enumerate().map(source).collect()
    }

    fn source(&self, input: Input, index: usize, is_first_round: bool) -> Box<dyn Source> {
        // Stdin and pipes cannot be read twice.
        let is_pipe = input.size.is_none();
        let source = if is_pipe {
            input.source()
        } else {
            Box::new(ResumingSource::new(input, index, self.0.clone(), is_first_round))
        };
        Box::new(AnnouncingSource::new(source, index, is_pipe))
    }

    /// The sink for one round of sources.
    pub fn sink(&self, settings: ParquetSettings) -> impl Sink + use<> {
        NewEventsSink::new(ParquetSink::new(settings, self.clone()), self.0.clone())
    }

    /// Sources for the inputs that [`Self::sources`] put off, because another one starts with the
    /// same event. They must be run after those have been committed.
    pub fn postponed_sources(&self) -> Result<Vec<Box<dyn Source>>> {
        let mut postponed = std::mem::take(&mut lock(&self.0.claims)?.postponed);
        postponed.sort_by_key(|(index, _)| *index);
        Ok(postponed.into_iter().map(|(index, input)| self.source(input, index, false)).collect())
    }

    /// How many inputs had nothing new.
    pub fn unchanged_inputs(&self) -> Result<usize> {
        Ok(lock(&self.0.claims)?.unchanged)
    }

    /// Closes the manifest's chain and brings the index up to date, after the last commit.
    pub fn close(&self) -> Result<()> {
        let ConvertRun { store, folder, .. } = &*self.0;
        let mut committed = lock(&self.0.committed)?;
        let omissions = committed.unrecorded.of_last_record();
        if committed.head.sequence > 0 || omissions.dropped > 0 {
            let SignedRecord { key, bytes, head } =
                self.0.manifest_record(&committed.head, &[], &omissions, true)?;
            day_index::create_record(store, key.as_str(), &bytes)?;
            tracing::info!("closed the manifest at {}", head.kept(self.0.origin.get().cloned()));
        }
        failpoint::reach("manifest-closed");

        let mut records = lock(&self.0.records)?;
        if committed.has_records || records.was_rebuilt {
            let unconfirmed = records.take_unconfirmed();
            if !unconfirmed.is_empty() {
                publish::others(store, &unconfirmed)?;
            }
            records.save_index(&folder.id())?;
        }
        Ok(())
    }

    /// Logs how far the manifest has got, for a run that has failed and cannot close it.
    pub fn log_head(&self) {
        if let Ok(committed) = lock(&self.0.committed)
            && committed.head.sequence > 0
        {
            let head = committed.head.kept(self.0.origin.get().cloned());
            tracing::info!("the manifest ends at {head}");
        }
    }

    /// Removes the staged files that no record names.
    pub fn abandon(&self) {
        self.0.folder.remove_unless_committing();
    }
}

impl Delivery for Conversion {
    fn destination(&self) -> String {
        self.0.folder.path.display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.0.folder.path.join(name.staged())
    }

    fn commit(&mut self, files: Vec<RecordedFile>, reached: Positions) -> Result<()> {
        let stage = |file: &RecordedFile| self.0.stage(&self.staging_path(&file.path), &file.path);
        self.0.store.in_parallel(&files, stage)?;
        failpoint::reach("files-staged");
        let mut committed = lock(&self.0.committed)?;
        committed.unsaved.extend(reached);
        self.0.commit(&mut committed, &files)
    }

    fn poll(&mut self) -> Result<()> {
        lock(&self.0.committed)?.unrecorded.note_block();
        Ok(())
    }
}
