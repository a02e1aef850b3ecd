//! Decides which output of the last run each output of this one goes on from.
//!
//! A position belongs to its destination. A name only decides where the destination does not.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::location::{STDOUT, canonical, without_query};
use crate::dataset::write::is_dataset_of;
use crate::state::CommitRecord;

/// An output of this run.
pub struct Wanted<'a> {
    pub name: Option<&'a str>,
    /// The destination, as [`CommitRecord::destination`] stores it.
    pub location: &'a str,
    /// The hash of the options, as [`CommitRecord::options`] stores it.
    pub options: &'a str,
    pub is_dataset: bool,
}

/// An output of the last run.
pub struct Former {
    pub name: Option<String>,
    pub record: Arc<CommitRecord>,
}

impl Former {
    pub fn has_name_of(&self, output: &Wanted) -> bool {
        self.name.as_deref() == output.name
    }

    /// Whether its chain and its waiting files are for the dataset of `output`.
    pub fn writes_dataset_of(&self, output: &Wanted, state_root: &Path) -> bool {
        output.is_dataset && is_dataset_of(state_root, &self.record, output.location)
    }

    fn led_to(&self, output: &Wanted) -> bool {
        self.record.destination.as_deref().map(canonical) == Some(canonical(output.location))
    }

    /// Format 2 did not record a URL's query, and a token in the query may have been renewed.
    fn led_to_address_of(&self, output: &Wanted) -> bool {
        let address = self.record.destination.as_deref().map(without_query);
        address == Some(without_query(output.location))
    }

    fn has_options_of(&self, output: &Wanted) -> bool {
        self.record.options.as_deref() == Some(output.options)
    }

    /// Whether it led to the dataset of `output` when that had another path, or is of format 1,
    /// which does not name its destination.
    fn seems_to_be(&self, output: &Wanted, state_root: &Path) -> bool {
        let record = &self.record;
        record.destination == record.dataset && self.writes_dataset_of(output, state_root)
    }

    /// A record of format 1 without any sign of a dataset was stdout's.
    fn seems_to_be_stdout(&self, state_root: &Path) -> bool {
        let record = &self.record;
        record.destination.is_none()
            && record.files.is_empty()
            && !state_root.join(&record.staging).exists()
    }
}

/// For each of `wanted`, the index of the one among `formers` that it succeeds.
pub fn predecessors(
    formers: &[Former],
    wanted: &[Wanted],
    take_over: Option<&str>,
    state_root: &Path,
) -> Result<Vec<Option<usize>>> {
    let is_chosen = |former: &Former, output: &Wanted| match (former.name.as_deref(), output.name) {
        (Some(name), None) | (None, Some(name)) => take_over == Some(name),
        _ => false,
    };
    // The surest sign comes first.
    let signs: [&Sign; 10] = [
        &is_chosen,
        &|it, output| it.led_to(output) && it.has_options_of(output) && it.has_name_of(output),
        &|it, output| it.led_to(output) && it.has_options_of(output),
        &|it, output| it.led_to(output) && it.has_name_of(output),
        &|it, output| it.led_to(output),
        &|it, output| it.led_to_address_of(output) && it.has_name_of(output),
        &|it, output| it.led_to_address_of(output),
        &|it, output| it.seems_to_be(output, state_root),
        &|it, output| it.has_name_of(output),
        &|it, output| {
            it.name.is_none() && output.location == STDOUT && it.seems_to_be_stdout(state_root)
        },
    ];
    let mut found = vec![None; wanted.len()];
    for sign in signs {
        let pairs = free_pairs(formers, wanted, &found, sign);
        for &(former, output) in &pairs {
            if pairs.iter().filter(|pair| pair.0 == former || pair.1 == output).count() == 1 {
                found[output] = Some(former);
            }
        }
    }

    let unclear = free_pairs(formers, wanted, &found, &Former::led_to_address_of);
    if let Some(&(former, output)) = unclear.first()
        && let (Some(old), Some(_)) = (&formers[former].name, wanted[output].name)
    {
        bail!(
            "several outputs lead to {}, and it is not clear which goes on from the output {old}; \
             start once with that name, and rename it afterwards",
            without_query(wanted[output].location)
        );
    }
    Ok(found)
}

/// Says whether an output looks like the successor of a former one.
type Sign<'a> = dyn Fn(&Former, &Wanted) -> bool + 'a;

/// The indexes of each former and each wanted output that show `sign`, and have no partner yet.
fn free_pairs(
    formers: &[Former],
    wanted: &[Wanted],
    found: &[Option<usize>],
    sign: &Sign,
) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for former in (0..formers.len()).filter(|&former| !found.contains(&Some(former))) {
        let free = (0..wanted.len()).filter(|&output| found[output].is_none());
        let fitting = free.filter(|&output| sign(&formers[former], &wanted[output]));
        pairs.extend(fitting.map(|output| (former, output)));
    }
    pairs
}
