//! One commit of `convert`: the staged files, their record of the manifest, and the record that
//! makes both count.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::run_folder::staged_key;
use super::{Committed, ConvertRun, InputProgress, lock, publish};
use crate::dataset::FileName;
use crate::dataset::converted::{ConvertRecord, ConvertedLog, FORMAT, PendingManifestRecord};
use crate::dataset::manifest::{
    AdmissionRequest, ChainHead, HeadOrigin, ManifestRecord, Omissions, RecordedFile, SignedRecord,
    mark_signed, place_of,
};
use crate::sys::{disk, failpoint};

impl ConvertRun {
    pub(super) fn new_log(&self, cluster: &str) -> ConvertedLog {
        let (cluster, settings) = (cluster.to_owned(), self.settings.clone());
        ConvertedLog { cluster, settings, ..ConvertedLog::default() }
    }

    fn admit(&self) -> Result<&HeadOrigin> {
        if let Some(origin) = self.origin.get() {
            return Ok(origin);
        }
        let request =
            AdmissionRequest { signs: self.manifest.key.is_some(), ..AdmissionRequest::default() };
        let dataset = request.admit(&self.store)?;
        let place = place_of(&self.store.describe(""));
        Ok(self.origin.get_or_init(|| HeadOrigin { dataset, place }))
    }

    /// Logs a note if this run redacts and the last one did not. This comes before the run's first
    /// record, which then keeps the next run from logging it again.
    fn log_if_redaction_begins(&self) -> Result<()> {
        let Some(last) = lock(&self.records)?.last_record() else { return Ok(()) };
        // The releases that did not record it redacted only on request.
        let was_asked_for =
            || self.route.asks_for_redaction() || last.settings().any(|it| it == self.settings);
        if self.route.redacts() && !last.redacts.unwrap_or_else(was_asked_for) {
            tracing::info!(
                "this dataset was begun without redaction, and is redacted from here on; \
                 --no-redact keeps events whole"
            );
        }
        Ok(())
    }

    /// Saves `record` under the next free number, unless another run has meanwhile committed some
    /// of the same inputs or events.
    fn append(&self, record: &Arc<ConvertRecord>) -> Result<u64> {
        let mut records = lock(&self.records)?;
        loop {
            if let Some(number) = records.try_append(record)? {
                return Ok(number);
            }
            let others = records.take_unconfirmed();
            publish::others(&self.store, &others)?;
            let files = Vec::from_iter(others.values().flat_map(|other| &other.files));
            ensure!(
                !lock(&self.held)?.shares_events_with(&files)?,
                "another `convert` has meanwhile written some of the same events to this dataset; \
                 run again to add what is still missing"
            );
        }
    }

    pub(super) fn manifest_record(
        &self,
        head: &ChainHead,
        files: &[RecordedFile],
        omissions: &Omissions,
        closes: bool,
    ) -> Result<SignedRecord> {
        let dataset = &self.admit()?.dataset;
        if head.sequence == 0 && self.manifest.key.is_some() {
            mark_signed(&self.store)?;
        }
        let record = self.manifest.next_record(head, Some(dataset), files, omissions);
        ManifestRecord { closes, ..record }.sign(self.manifest.key.as_ref())
    }

    /// Puts a finished file where any later run can find it.
    pub(super) fn stage(&self, file: &Path, name: &FileName) -> Result<()> {
        if self.folder.in_dataset {
            ensure!(file.exists(), "{} has been removed", file.display());
            return disk::sync(disk::parent(file));
        }
        self.store.move_in(file, &staged_key(&self.folder.id(), name))
    }

    /// What the dataset holds of the inputs' logs once their progress is committed.
    fn logs_after(
        &self,
        inputs: &[(Arc<str>, InputProgress)],
    ) -> Result<BTreeMap<String, ConvertedLog>> {
        let mut records = lock(&self.records)?;
        let mut logs = BTreeMap::new();
        for (_, progress) in inputs {
            let log = match logs.entry(progress.key.clone()) {
                Entry::Occupied(log) => log.into_mut(),
                Entry::Vacant(place) => {
                    let log = records.log(&progress.key)?;
                    place.insert(log.unwrap_or_else(|| self.new_log(&progress.cluster)))
                }
            };
            progress.apply_to(log);
        }
        logs.values_mut().for_each(ConvertedLog::forget_outgrown);
        Ok(logs)
    }

    pub(super) fn commit(&self, committed: &mut Committed, files: &[RecordedFile]) -> Result<()> {
        let mut inputs = Vec::new();
        for (stream, position) in &committed.unsaved {
            let mut progress: InputProgress = position.value.decode()?;
            if let Some(earlier) = committed.reached.get(stream) {
                progress.from = Some(earlier.clone());
            }
            inputs.push((stream.clone(), progress));
        }
        if files.is_empty() && !inputs.iter().any(|(_, progress)| progress.has_news) {
            return Ok(());
        }

        if !committed.has_records {
            self.admit()?;
            self.log_if_redaction_begins()?;
        }

        let omissions = committed.unrecorded.of_commit(files);
        let mut head = committed.head.clone();
        let mut manifest = None;
        if !files.is_empty() || omissions.has_any() {
            let signed = self.manifest_record(&head, files, &omissions, false)?;
            head = signed.head;
            manifest =
                Some(PendingManifestRecord { key: signed.key, text: signed.bytes.try_into()? });
        }
        let record = Arc::new(ConvertRecord {
            format: FORMAT,
            run: self.folder.id(),
            files: files.iter().map(|file| file.path.clone()).collect(),
            manifest,
            redacts: Some(self.route.redacts()),
            logs: self.logs_after(&inputs)?,
            format_1_inputs: BTreeMap::new(),
        });
        self.folder.while_committing(|| {
            let number = self.append(&record)?;
            failpoint::reach("record-saved");
            publish::own(&self.store, number, &record)
        })?;

        committed.has_records = true;
        committed.head = head;
        committed.unrecorded.mark_recorded(&omissions);
        committed.unsaved.clear();
        committed.reached.extend(inputs.into_iter().map(|(stream, it)| (stream, it.reached)));
        Ok(())
    }
}
