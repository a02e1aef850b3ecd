//! Checks the files of a dataset against its manifest. The files that hold each event once are
//! read, even while a compaction is under way, and those that are gone are reported.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::civil::Date;

use super::Input;
use crate::dataset::manifest::{edited_days, files_to_read, read_day_chain};
use crate::dataset::missing::WriterRecords;
use crate::dataset::{FileName, UNDATED, day_folder, day_of_key, span_of_day};
use crate::select::Selectors;
use crate::storage::{self, Folder, Store, bucket};
use crate::sys::disk;

/// A listing is repeated if a compaction may have disturbed it. After this many attempts, a file
/// counts as really missing.
const ATTEMPTS: usize = 4;

/// What has been found in a folder, in an archive or under a bucket's prefix.
#[derive(Default)]
pub struct InputListing {
    pub inputs: Vec<Input>,
    /// The `date=` folders. One that is being compacted may show no file at all.
    pub day_folders: Vec<PathBuf>,
    /// The folders that have a manifest. Whole days may be gone from them.
    pub datasets: Vec<PathBuf>,
}

/// The manifests of the datasets that one command reads.
pub struct Manifests<'a> {
    selectors: &'a Selectors,
    /// For an archive: its name, and the folder into which its manifests were copied.
    copied: Option<(&'a Path, &'a Path)>,
    /// The writers' records by dataset. They are cached because a shell's glob can name hundreds of
    /// days of one dataset.
    writers: BTreeMap<PathBuf, WriterRecords>,
}

/// The part of one dataset that a listing has.
#[derive(Default)]
struct ListedDataset {
    is_whole: bool,
    /// Each day's files, by their places in the listing.
    days: BTreeMap<Date, Vec<usize>>,
}

/// What one day's own chain says of its listed files.
#[derive(Default)]
struct DayView {
    /// The keys of the files whose events are in others too.
    hidden: HashSet<String>,
    /// The keys of the files that are there, were removed on record, or are in `faults`.
    accounted_for: HashSet<String>,
    /// Each is a key, and why the day's events may not be there once each.
    faults: Vec<(String, String)>,
    has_unreadable_chain: bool,
}

impl<'a> Manifests<'a> {
    pub fn new(selectors: &'a Selectors) -> Self {
        Self { selectors, copied: None, writers: BTreeMap::new() }
    }

    pub fn of_archive(selectors: &'a Selectors, name: &'a Path, copy: &'a Path) -> Self {
        Self { copied: Some((name, copy)), ..Self::new(selectors) }
    }

    /// Lists until the files and the manifest agree.
    pub fn list_current(&mut self, list: impl Fn() -> Result<InputListing>) -> Result<Vec<Input>> {
        let mut attempts_left = ATTEMPTS;
        loop {
            let (mut inputs, faults) = self.keep_current(list()?, true)?;
            attempts_left -= 1;
            if faults.is_empty() || attempts_left == 0 {
                inputs.extend(faults);
                return Ok(inputs);
            }
        }
    }

    /// Drops files whose events are in other named files too. Files that were named one by one, as
    /// by a shell's glob, need not be all of their day, so one is dropped only if those that
    /// replace it were named.
    pub fn drop_named_twice(&mut self, inputs: Vec<Input>) -> Result<Vec<Input>> {
        Ok(self.keep_current(InputListing { inputs, ..InputListing::default() }, false)?.0)
    }

    /// If the missing `folder` was a day of a dataset, returns a fault for each file that is gone
    /// with it.
    pub fn gone_with(&mut self, folder: &Path) -> Vec<Input> {
        let listing =
            InputListing { day_folders: vec![folder.to_owned()], ..InputListing::default() };
        self.keep_current(listing, true).map(|(_, faults)| faults).unwrap_or_default()
    }

    /// Returns the inputs to read, and an input for each fault. With `has_whole_days`, a file that
    /// a writer has recorded for one of the listing's days must be in it.
    pub fn keep_current(
        &mut self,
        listing: InputListing,
        has_whole_days: bool,
    ) -> Result<(Vec<Input>, Vec<Input>)> {
        let (mut hidden, mut faults) = (HashSet::new(), Vec::new());
        for (dataset, listed) in by_dataset(&listing) {
            let root = self.open(&dataset)?;
            let keys_of = |(&day, places): (&Date, &Vec<usize>)| {
                (day, places.iter().map(|&place| key_of(&listing.inputs[place], day)).collect())
            };
            let keys = listed.days.iter().map(keys_of).collect();
            let check = has_whole_days.then_some(listed.is_whole);
            let views = match self.view_days(&dataset, &root, keys, check) {
                Err(error) if !bucket::is_outage(&error) => {
                    let cause = format!("{error:#}; events may be missing or there twice");
                    faults.push(Input::unreadable(&dataset.to_string_lossy(), cause));
                    continue;
                }
                views => views?,
            };
            for (day, view) in views {
                let places = listed.days.get(&day).into_iter().flatten();
                let is_hidden =
                    |at: &&usize| view.hidden.contains(&key_of(&listing.inputs[**at], day));
                hidden.extend(places.filter(is_hidden).copied());
                for (key, cause) in view.faults {
                    // The copy of an archive's manifest has a path that would mean nothing to the
                    // user.
                    let cause = cause.replace(&root.describe(""), &dataset.to_string_lossy());
                    faults.push(Input::unreadable(&dataset.join(key).to_string_lossy(), cause));
                }
            }
        }
        let inputs = listing.inputs.into_iter().enumerate();
        let current = inputs.filter(|(place, _)| !hidden.contains(place)).map(|(_, input)| input);
        Ok((current.collect(), faults))
    }

    fn open(&self, dataset: &Path) -> Result<Store> {
        let Some((archive, copy)) = self.copied else {
            return Ok(storage::open(dataset)?.patient());
        };
        let inside = dataset.strip_prefix(archive).unwrap_or(Path::new(""));
        Ok(Folder::for_reading(&copy.join(inside)))
    }

    /// Checks each day's listed keys against the manifest. `check` is `None` if writers' records
    /// are not to be consulted. Otherwise it says whether they are consulted for unlisted days too.
    fn view_days(
        &mut self,
        dataset: &Path,
        root: &Store,
        mut days: BTreeMap<Date, Vec<String>>,
        check: Option<bool>,
    ) -> Result<BTreeMap<Date, DayView>> {
        let edited = match edited_days(root) {
            // A reader may have the right to a day's files, but not to the manifest.
            Err(error) if !bucket::is_outage(&error) => {
                tracing::warn!(
                    "{error:#}; without the manifest, a file that is gone is not noticed, and a day \
                     that is being compacted may give its events twice"
                );
                return Ok(BTreeMap::new());
            }
            edited => edited?,
        };
        let view = |day: Date, keys: &[String]| view_day(root, day, keys, edited.contains(&day));
        let Some(is_whole) = check else {
            let days = Vec::from_iter(days);
            let views = root.in_parallel(&days, |(day, keys)| Ok((*day, view(*day, keys)?)))?;
            return Ok(views.into_iter().collect());
        };

        let period = self.selectors.time.as_ref();
        let is_wanted = |day: &Date| {
            let (first, last) = span_of_day(*day);
            *day == UNDATED
                || period.is_none_or(|period| period.start <= last && first < period.end)
        };
        let writers = match self.writers.entry(dataset.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(WriterRecords::open(root)?),
        };
        if is_whole && period.is_none() {
            writers.read_unindexed(None)?;
        } else {
            let wanted: Vec<Date> = days.keys().copied().filter(is_wanted).collect();
            let files: Vec<String> = wanted.iter().flat_map(|day| days[day].clone()).collect();
            writers.read_unindexed(Some((&wanted, &files)))?;
        }
        if is_whole {
            for day in writers.days().into_iter().chain(edited.iter().copied()).filter(is_wanted) {
                days.entry(day).or_default();
            }
        }

        let days = Vec::from_iter(days);
        let viewed = root.in_parallel(&days, |(day, keys)| {
            let mut view = view(*day, keys)?;
            let is_checked = is_wanted(day) && !view.has_unreadable_chain;
            if !is_wanted(day) {
                view.faults.clear();
            }
            let records = is_checked.then(|| writers.records_to_check(*day, &view.accounted_for));
            Ok((*day, view, records.transpose()?))
        })?;
        let (mut views, mut checked, mut records) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        for (day, view, to_check) in viewed {
            checked.extend(to_check.as_ref().map(|_| day));
            records.extend(to_check.into_iter().flatten());
            views.insert(day, view);
        }
        let is_unaccounted_for = |name: &FileName| {
            let day = name.day().filter(|day| checked.contains(day));
            day.is_some_and(|day| !views[&day].accounted_for.contains(name.as_str()))
        };
        for file in writers.missing(records, is_unaccounted_for)? {
            if let Some(view) = file.name.day().and_then(|day| views.get_mut(&day)) {
                view.faults.push((file.name.as_str().to_owned(), is_gone(&file.record)));
            }
        }
        Ok(views)
    }
}

fn is_gone(lister: &str) -> String {
    format!(
        "{lister} lists it, but it is not there, so its events are missing; `dataset verify` says more"
    )
}

fn by_dataset(listing: &InputListing) -> BTreeMap<PathBuf, ListedDataset> {
    let mut places: HashMap<&Path, Vec<usize>> =
        listing.day_folders.iter().map(|folder| (&**folder, Vec::new())).collect();
    for (place, input) in listing.inputs.iter().enumerate() {
        if input.name.ends_with(".parquet") {
            places.entry(disk::parent(input.path())).or_default().push(place);
        }
    }
    let mut datasets: BTreeMap<PathBuf, ListedDataset> = BTreeMap::new();
    for dataset in &listing.datasets {
        datasets.entry(dataset.clone()).or_default().is_whole = true;
    }
    for (folder, places) in places {
        if let Some((dataset, day)) = dataset_and_day(folder) {
            datasets.entry(dataset).or_default().days.entry(day).or_default().extend(places);
        }
    }
    datasets
}

fn dataset_and_day(folder: &Path) -> Option<(PathBuf, Date)> {
    let by_name = |folder: &Path| {
        Some((disk::parent(folder).to_owned(), day_of_key(folder.file_name()?.to_str()?)?))
    };
    // A day's folder may have been named as `.`, or by a link.
    by_name(folder).or_else(|| by_name(&folder.canonicalize().ok()?))
}

fn view_day(root: &Store, day: Date, keys: &[String], is_edited: bool) -> Result<DayView> {
    let mut view = DayView { accounted_for: keys.iter().cloned().collect(), ..DayView::default() };
    if !is_edited {
        return Ok(view);
    }
    let records = match read_day_chain(root, day) {
        Ok(records) => records,
        Err(error) if bucket::is_outage(&error) => return Err(error),
        Err(error) => {
            let cause = format!("{error:#}; the day's events may be missing or there twice");
            view.faults.push((day_folder(day), cause));
            return Ok(DayView { has_unreadable_chain: true, ..view });
        }
    };
    loop {
        match files_to_read(&view.accounted_for.iter().map(String::as_str).collect(), &records) {
            // While a file is gone, those that it has replaced may be all that is left of its
            // events.
            Ok(_) if !view.faults.is_empty() => break,
            Ok(current) => {
                view.hidden =
                    keys.iter().filter(|key| !current.contains(&***key)).cloned().collect();
                break;
            }
            Err(key) => {
                view.faults.push((key.clone(), is_gone("the manifest")));
                view.accounted_for.insert(key);
            }
        }
    }
    let removed = records.iter().flat_map(|stored| stored.record.removed());
    view.accounted_for.extend(removed.map(|name| name.as_str().to_owned()));
    Ok(view)
}

fn key_of(input: &Input, day: Date) -> String {
    format!("{}/{}", day_folder(day), input.path().file_name().unwrap_or_default().display())
}

/// Of the files that `list` finds in one day's folder, those that hold each event once, by key.
pub fn current_in_day(
    root: &Store,
    day: Date,
    list: impl Fn() -> Result<Vec<Input>>,
) -> Result<Vec<(String, Input)>> {
    let mut attempts_left = ATTEMPTS;
    loop {
        let inputs = list()?;
        let keys: Vec<String> = inputs.iter().map(|input| key_of(input, day)).collect();
        let view = view_day(root, day, &keys, true)?;
        attempts_left -= 1;
        if view.faults.is_empty() || attempts_left == 0 {
            let keyed = keys.into_iter().zip(inputs);
            return Ok(keyed.filter(|(key, _)| !view.hidden.contains(key)).collect());
        }
    }
}
