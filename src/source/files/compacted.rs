//! Of a dataset's files, those that hold each event once, even while a compaction is under way.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::civil::Date;

use super::Input;
use crate::dataset::manifest::{Root, edited_days, files_to_read, origins, read_day_chain};
use crate::dataset::{FileName, day_folder, day_of_key};
use crate::sys::{disk, s3};

/// A listing that has met a compaction is repeated. After this many, a file is really missing.
const ATTEMPTS: usize = 4;

/// What has been found in a folder or under an S3 prefix.
#[derive(Default)]
pub struct Listing {
    pub inputs: Vec<Input>,
    /// The `date=` folders. One that is being compacted may show no file at all.
    pub day_folders: Vec<PathBuf>,
}

/// The day of a dataset whose compaction has written a file.
#[derive(Debug, Clone)]
pub struct CompactedDay {
    root: Root,
    date: Date,
}

/// What one day's records say of its listed files, which are given by their places in the listing.
#[derive(Default)]
struct DayView {
    hidden: Vec<usize>,
    compacted: Vec<usize>,
    /// An input that says why the day's events may not be there once each.
    fault: Option<Input>,
}

/// Lists until the files and the manifest agree.
pub fn list_current(list: impl Fn() -> Result<Listing>) -> Result<Vec<Input>> {
    let mut attempts_left = ATTEMPTS;
    loop {
        let Listing { mut inputs, day_folders } = list()?;
        let faults = keep_current(&mut inputs, day_folders)?;
        attempts_left -= 1;
        if faults.is_empty() || attempts_left == 0 {
            inputs.extend(faults);
            return Ok(inputs);
        }
    }
}

/// For files that were named one by one, as by a shell's glob. They need not be all of their day,
/// so one is left out only if those that stand in for it were named too.
pub fn drop_named_twice(inputs: &mut Vec<Input>) -> Result<()> {
    keep_current(inputs, Vec::new()).map(drop)
}

/// Returns an input for each day whose files do not fit its records. All of those are kept.
fn keep_current(inputs: &mut Vec<Input>, day_folders: Vec<PathBuf>) -> Result<Vec<Input>> {
    let mut places: HashMap<PathBuf, Vec<usize>> =
        day_folders.into_iter().map(|folder| (folder, Vec::new())).collect();
    for (place, input) in inputs.iter().enumerate().filter(|(_, it)| it.name.ends_with(".parquet"))
    {
        places.entry(disk::parent(input.path()).to_owned()).or_default().push(place);
    }
    let mut datasets: BTreeMap<PathBuf, BTreeMap<Date, Vec<usize>>> = BTreeMap::new();
    for (folder, places) in places {
        if let Some((dataset, date)) = dataset_and_day(&folder) {
            datasets.entry(dataset).or_default().entry(date).or_default().extend(places);
        }
    }

    let (mut hidden, mut faults) = (BTreeSet::new(), Vec::new());
    for (dataset, days) in datasets {
        let Some((root, edited)) = open_manifest(&dataset)? else { continue };
        let days: Vec<_> = days.into_iter().filter(|(date, _)| edited.contains(date)).collect();
        let views =
            root.in_parallel(&days, |(date, places)| view_day(&root, *date, places, inputs))?;
        for ((date, _), view) in days.iter().zip(views) {
            for place in view.compacted {
                inputs[place].compacted_day =
                    Some(CompactedDay { root: root.clone(), date: *date });
            }
            hidden.extend(view.hidden);
            faults.extend(view.fault);
        }
    }
    let mut places = 0..;
    inputs.retain(|_| places.next().is_some_and(|place| !hidden.contains(&place)));
    Ok(faults)
}

fn dataset_and_day(folder: &Path) -> Option<(PathBuf, Date)> {
    let by_name = |folder: &Path| {
        Some((disk::parent(folder).to_owned(), day_of_key(folder.file_name()?.to_str()?)?))
    };
    // A day's folder may have been named as `.`, or by a link.
    by_name(folder).or_else(|| by_name(&folder.canonicalize().ok()?))
}

/// `None` for a reader that has the right to a day's files, but not to the manifest.
fn open_manifest(dataset: &Path) -> Result<Option<(Root, HashSet<Date>)>> {
    let mut root = Root::open(dataset)?;
    root.wait_out_outages();
    match edited_days(&root) {
        Ok(days) => Ok(Some((root, days))),
        Err(error) if s3::is_outage(&error) => Err(error),
        Err(error) => {
            tracing::warn!("{error:#}; a day that is being compacted may give its events twice");
            Ok(None)
        }
    }
}

fn view_day(root: &Root, date: Date, places: &[usize], inputs: &[Input]) -> Result<DayView> {
    let fault = |key: &str, cause: String| DayView {
        fault: Some(Input::unreadable(&root.describe(key), cause)),
        ..DayView::default()
    };
    let records = match read_day_chain(root, date) {
        Ok(records) => records,
        Err(error) if s3::is_outage(&error) => return Err(error),
        Err(error) => {
            let cause = format!("{error:#}; the day's events may be missing or there twice");
            return Ok(fault(&day_folder(date), cause));
        }
    };
    let keys: Vec<String> = places.iter().map(|&place| key_of(&inputs[place], date)).collect();
    let current = match files_to_read(&keys.iter().map(String::as_str).collect(), &records) {
        Ok(current) => current,
        Err(key) => {
            let cause = "the manifest lists it, but it is not there; `dataset verify` says more";
            return Ok(fault(&key, cause.to_owned()));
        }
    };
    let added = records.iter().flat_map(|stored| &stored.record.added);
    let added: HashSet<_> = added.map(|file| file.path.as_str()).collect();
    let mut view = DayView::default();
    for (&place, key) in places.iter().zip(&keys) {
        if !current.contains(key.as_str()) {
            view.hidden.push(place);
        } else if added.contains(key.as_str()) {
            view.compacted.push(place);
        }
    }
    Ok(view)
}

fn key_of(input: &Input, date: Date) -> String {
    format!("{}/{}", day_folder(date), input.path().file_name().unwrap_or_default().display())
}

impl Input {
    /// If a compaction has written this file: the files that it was made of.
    pub fn compacted_from(&self) -> Result<HashSet<FileName>> {
        let Some(CompactedDay { root, date }) = &self.compacted_day else {
            return Ok(HashSet::new());
        };
        Ok(origins(&key_of(self, *date), &read_day_chain(root, *date)?))
    }
}
