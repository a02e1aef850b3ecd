//! Decides where an input starts, from what the dataset and this run hold of it already.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use super::format_1::{self, Format1Candidate};
use super::prefix::longest_converted;
use super::{ConvertRun, lock};
use crate::dataset::converted::{ConvertedLog, InputPrefix, format_1_key, hash, log_key};
use crate::input::files::Input;
use crate::untrusted::printable;

pub const OTHER_CLUSTER_ADVICE: &str = "use the same --cluster, or another --output";

/// Which inputs this run has started on.
///
/// In the first round, inputs are read side by side, and one that starts with the same event as
/// another is postponed. In the second, those are read one after the other. Each can then rely on
/// what the earlier ones reached, as that is committed no later than its own events.
#[derive(Default)]
pub struct Claims {
    /// By key: what the dataset holds, and what the inputs that were read to their end have added.
    logs: HashMap<String, Arc<Mutex<ConvertedLog>>>,
    claimed: HashSet<String>,
    /// The inputs for the second round, each with its index among all inputs.
    pub postponed: Vec<(usize, Input)>,
    /// The skipped start of each resumed input, by the input's index.
    pub skipped_starts: HashMap<usize, SkippedStart>,
    pub unchanged: usize,
}

/// The first records of a resumed input, which the sink does not get to see.
pub struct SkippedStart {
    pub input: Input,
    pub records: u64,
}

/// What the start of an input says about it.
pub struct InputOpening<'a> {
    pub input: &'a Input,
    pub first_event: &'a str,
    /// Its first line that is not blank, which is what format 1 knows it by.
    pub first_line: &'a [u8],
    /// The number of records before its first event.
    pub preamble: u64,
    pub cluster: &'a str,
    /// The cluster comes from a Parquet input, and not from the command line.
    pub has_own_cluster: bool,
}

pub enum InputStart {
    /// It has not changed since it was read to its end.
    Unchanged,
    Postponed,
    Read(ReadPlan),
}

pub struct ReadPlan {
    pub key: String,
    pub log: Arc<Mutex<ConvertedLog>>,
    /// How many records from the first event on are in the dataset already.
    pub converted: u64,
    /// The longest prefix that a record of format 2 has of it.
    pub from: Option<InputPrefix>,
}

/// A hash of an input's name, size and time of change. An input that was read to its end is skipped
/// while this stays the same.
pub fn version(Input { name, size, modified, .. }: &Input) -> String {
    let modified = modified.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let (size, modified) = (size.unwrap_or(0), modified.unwrap_or_default().as_nanos());
    hash(&[name.as_bytes(), &size.to_le_bytes(), &modified.to_le_bytes()])
}

impl InputOpening<'_> {
    pub fn decide(&self, run: &ConvertRun, may_postpone: bool) -> Result<InputStart> {
        let key = log_key(self.first_event, self.cluster);
        let Some(shared_log) = self.claim(run, &key, may_postpone)? else {
            return Ok(InputStart::Postponed);
        };
        let log = lock(&shared_log)?;
        self.check_settings(run, &log.settings, log.name())?;
        let version = version(self.input);
        if log.whole.get(&*self.input.name) == Some(&version) {
            return Ok(InputStart::Unchanged);
        }

        let old_id = hash(&[self.first_line, self.cluster.as_bytes()]);
        let mut has_another_cluster = false;
        for found in lock(&run.records)?.find(&format_1_key(&version))? {
            let Some(record) = found.record else { continue };
            match record.format_1_inputs.get(&old_id) {
                Some(old) if old.whole.as_ref() == Some(&version) => {
                    self.check_settings(run, &old.settings, &old.name)?;
                    return Ok(InputStart::Unchanged);
                }
                _ => has_another_cluster = true,
            }
        }
        if has_another_cluster && log.prefixes.is_empty() {
            self.refuse_cluster(&self.input.name, "another --cluster")?;
        }

        let from = longest_converted(self.input, self.preamble, &log)?;
        let is_new = log.prefixes.is_empty();
        drop(log);
        let converted = from.as_ref().map_or(0, |from| from.records);
        let mut plan = ReadPlan { key, log: shared_log, converted, from };
        self.consult_format_1(run, &old_id, &mut plan)?;
        if is_new && plan.converted == 0 {
            self.check_cluster(run, &plan.key)?;
        }
        Ok(InputStart::Read(plan))
    }

    fn claim(
        &self,
        run: &ConvertRun,
        key: &str,
        may_postpone: bool,
    ) -> Result<Option<Arc<Mutex<ConvertedLog>>>> {
        let mut claims = lock(&run.claims)?;
        if !claims.claimed.insert(key.to_owned()) && may_postpone {
            return Ok(None);
        }
        if !claims.logs.contains_key(key) {
            let log = lock(&run.records)?.watch(key)?;
            let log = log.unwrap_or_else(|| run.new_log(self.cluster));
            claims.logs.insert(key.to_owned(), Arc::new(Mutex::new(log)));
        }
        Ok(claims.logs.get(key).cloned())
    }

    fn check_settings(&self, run: &ConvertRun, recorded: &str, recorded_as: &str) -> Result<()> {
        ensure!(
            recorded == run.settings || Some(recorded) == run.unredacted_settings.as_deref(),
            "{} is in this dataset already (as {}), with another policy, other selectors or other \
             redaction; use the same ones, or another --output",
            printable(&self.input.name),
            printable(recorded_as)
        );
        Ok(())
    }

    /// An input that is new under `key` may be known for another cluster.
    fn check_cluster(&self, run: &ConvertRun, key: &str) -> Result<()> {
        let found = lock(&run.records)?.find(self.first_event)?;
        if found.iter().any(|found| found.key == key) {
            return Ok(());
        }
        let mut logs = found.iter().filter_map(|it| it.record.as_ref()?.logs.get(&it.key));
        let Some(log) = logs.next() else { return Ok(()) };
        match log.cluster.as_str() {
            "" => self.refuse_cluster(log.name(), "no --cluster"),
            name => self.refuse_cluster(log.name(), &format!("--cluster {}", printable(name))),
        }
    }

    fn refuse_cluster(&self, recorded_as: &str, recorded_with: &str) -> Result<()> {
        ensure!(
            self.has_own_cluster,
            "{} is in this dataset already (as {}), with {recorded_with}; {OTHER_CLUSTER_ADVICE}",
            printable(&self.input.name),
            printable(recorded_as)
        );
        Ok(())
    }

    fn consult_format_1(&self, run: &ConvertRun, id: &str, plan: &mut ReadPlan) -> Result<()> {
        let starts_with_event = self.preamble == 0;
        let mut candidates = Vec::new();
        for found in lock(&run.records)?.find(&format_1_key(id))? {
            let Some(record) = found.record else { continue };
            if let Some(position) = record.format_1_inputs.get(id).cloned()
                && position.records > self.preamble + plan.converted
            {
                candidates.push(Format1Candidate { number: found.number, record, position });
            }
        }
        let Some(any) = candidates.last() else { return Ok(()) };
        if starts_with_event {
            self.check_settings(run, &any.position.settings, &any.position.name)?;
        }

        let stored = &mut *lock(&run.format_1_events)?;
        let found =
            format_1::resume(self.input, starts_with_event, &candidates, &run.store, stored)?;
        if let Some((candidate, records)) = found {
            self.check_settings(run, &candidate.position.settings, &candidate.position.name)?;
            plan.converted = plan.converted.max(records.saturating_sub(self.preamble));
        }
        Ok(())
    }
}
