//! Decides where an input starts, from what the dataset and this run hold of it already.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use super::format_1::{self, Candidate};
use super::prefix::longest_converted;
use super::{Shared, lock};
use crate::dataset::converted::{ConvertedLog, Prefix, format_1_key, hash, log_key, record_key};
use crate::source::files::Input;
use crate::sys::untrusted::printable;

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
    /// Each with its place among the inputs.
    pub postponed: Vec<(usize, Input)>,
    pub unchanged: usize,
}

/// What the start of an input says about it.
pub struct Opening<'a> {
    pub input: &'a Input,
    pub first_event: &'a str,
    /// Its first line that is not blank, which is what format 1 knows it by.
    pub first_line: &'a [u8],
    /// The number of records before its first event.
    pub preamble: u64,
    pub cluster: &'a str,
}

pub enum Start {
    /// It has not changed since it was read to its end.
    Unchanged,
    Postponed,
    Read(Plan),
}

pub struct Plan {
    pub key: String,
    pub log: Arc<Mutex<ConvertedLog>>,
    /// How many records from the first event on are in the dataset already.
    pub converted: u64,
    /// The longest prefix that a record of format 2 has of it.
    pub from: Option<Prefix>,
    /// For the user, should the input have any records after those.
    pub warning: Option<String>,
}

/// Lets an input that has not changed since it was read to its end be passed over unread.
pub fn version(Input { name, size, modified, .. }: &Input) -> String {
    let modified = modified.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let (size, modified) = (size.unwrap_or(0), modified.unwrap_or_default().as_nanos());
    hash(&[name.as_bytes(), &size.to_le_bytes(), &modified.to_le_bytes()])
}

impl Opening<'_> {
    pub fn decide(&self, run: &Shared, may_postpone: bool) -> Result<Start> {
        let key = log_key(self.first_event, self.cluster);
        let Some(shared_log) = self.claim(run, &key, may_postpone)? else {
            return Ok(Start::Postponed);
        };
        let log = lock(&shared_log)?;
        self.check_settings(run, &log.settings, log.name())?;
        let version = version(self.input);
        if log.whole.get(&*self.input.name) == Some(&version) {
            return Ok(Start::Unchanged);
        }

        let old_id = hash(&[self.first_line, self.cluster.as_bytes()]);
        let mut warning = None;
        for found in lock(&run.records)?.find(&format_1_key(&version))? {
            let Some(record) = found.record else {
                warning = Some(self.record_is_gone(run, found.number));
                continue;
            };
            match record.format_1_inputs.get(&old_id) {
                Some(old) if old.whole.as_ref() == Some(&version) => {
                    self.check_settings(run, &old.settings, &old.name)?;
                    return Ok(Start::Unchanged);
                }
                _ => warning = Some(self.other_cluster(&self.input.name, "another --cluster")),
            }
        }

        let from = longest_converted(self.input, self.preamble, &log)?;
        warning = match &from {
            _ if log.prefixes.is_empty() => self.warning_from_index(run, &key)?.or(warning),
            Some(from) if !log.prefixes[&from.records][&from.hash].continued => None,
            _ => Some(self.starts_like(log.name())),
        };
        drop(log);
        let converted = from.as_ref().map_or(0, |from| from.records);
        let mut plan = Plan { key, log: shared_log, converted, from, warning };
        self.consult_format_1(run, &old_id, &mut plan)?;
        Ok(Start::Read(plan))
    }

    fn claim(
        &self,
        run: &Shared,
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

    fn check_settings(&self, run: &Shared, recorded: &str, recorded_as: &str) -> Result<()> {
        ensure!(
            recorded == run.settings,
            "{} is in this dataset already (as {}), with another policy, other selectors or other \
             redaction; use the same ones, or another --output",
            printable(&self.input.name),
            printable(recorded_as)
        );
        Ok(())
    }

    /// An input that is new under `key` may be known for another cluster, or have been known once.
    fn warning_from_index(&self, run: &Shared, key: &str) -> Result<Option<String>> {
        for found in lock(&run.records)?.find(self.first_event)? {
            let log = found.record.as_ref().and_then(|record| record.logs.get(&found.key));
            if let Some(log) = log {
                let cluster = match log.cluster.as_str() {
                    "" => "no --cluster".to_owned(),
                    name => format!("--cluster {}", printable(name)),
                };
                return Ok(Some(self.other_cluster(log.name(), &cluster)));
            }
            if found.key == key {
                return Ok(Some(self.record_is_gone(run, found.number)));
            }
        }
        Ok(None)
    }

    fn consult_format_1(&self, run: &Shared, id: &str, plan: &mut Plan) -> Result<()> {
        let starts_with_event = self.preamble == 0;
        let mut candidates = Vec::new();
        for found in lock(&run.records)?.find(&format_1_key(id))? {
            let Some(record) = found.record else { continue };
            if let Some(position) = record.format_1_inputs.get(id).cloned()
                && position.records > self.preamble + plan.converted
            {
                candidates.push(Candidate { number: found.number, record, position });
            }
        }
        let Some(any) = candidates.last() else { return Ok(()) };
        if starts_with_event {
            self.check_settings(run, &any.position.settings, &any.position.name)?;
        }

        let stored = &mut *lock(&run.format_1_events)?;
        let resumption =
            format_1::resume(self.input, starts_with_event, &candidates, &*run.store, stored)?;
        if let Some((candidate, records)) = resumption.found {
            self.check_settings(run, &candidate.position.settings, &candidate.position.name)?;
            plan.converted = plan.converted.max(records.saturating_sub(self.preamble));
            plan.warning = None;
        } else if starts_with_event && plan.from.is_none() {
            plan.warning = Some(self.starts_like(&any.position.name));
        }
        if let Some(candidate) = resumption.unproven {
            plan.warning = Some(self.starts_like(&candidate.position.name));
        }
        Ok(())
    }

    fn starts_like(&self, other: &str) -> String {
        format!(
            "{} starts like {}, which is in this dataset, but is shorter or goes on differently; \
             it is converted all the same, so events that they share can be there twice",
            printable(&self.input.name),
            printable(other)
        )
    }

    fn other_cluster(&self, recorded_as: &str, cluster: &str) -> String {
        format!(
            "{} is in this dataset already (as {}), with {cluster}; it is added again for this \
             cluster, so its events are there twice",
            printable(&self.input.name),
            printable(recorded_as)
        )
    }

    fn record_is_gone(&self, run: &Shared, number: u64) -> String {
        format!(
            "{} was converted before, but {} is gone; it is added again, so those of its events \
             that the dataset still has are there twice",
            printable(&self.input.name),
            run.store.describe(&record_key(number))
        )
    }
}
