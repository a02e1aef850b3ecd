//! Objects in a bucket as inputs.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};

use super::datasets::{InputListing, Manifests};
use super::listed::Missed;
use super::order::{in_read_order, is_hidden};
use super::parquet::day_may_match;
use super::ranges::{FIRST_READ, as_io_error};
use super::read_ahead::ReadAhead;
use super::reading::Reading;
use super::{Input, Location};
use crate::dataset::{day_of_key, manifest};
use crate::parquet::{Footer, RandomAccess, StorageError};
use crate::pipeline::Cancelled;
use crate::select::Selectors;
use crate::storage::bucket::{self, Bucket, BucketObject, PendingRead};
use crate::sys::signals::Stop;
use crate::sys::threads::in_parallel;

/// An object that is read through is fetched in parts of this size, and this many at once.
const PART_BYTES: u64 = 4 << 20;
const PARTS_AT_ONCE: usize = 3;

/// `convert` reads only the first block of an input that it has already, so one small part comes
/// before those.
const SECOND_PART_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Remote {
    bucket: Arc<Bucket>,
    pub(super) object: BucketObject,
    /// What is fetched ahead. Only the clone that a source reads has it.
    read_ahead: Option<Arc<ReadAhead>>,
}

/// The object with this URL, or else those below it, by the rules for folders.
pub fn find(url: &str, selectors: &Selectors, manifests: &mut Manifests) -> Result<Vec<Input>> {
    let bucket = Bucket::new(url)?;
    let names_object = url.trim_end_matches('/').matches('/').count() > 2 && !url.ends_with('/');
    let is_empty = |top: &bucket::BucketListing| top.objects.is_empty() && top.folders.is_empty();
    let top = match bucket.list_level("") {
        Ok(top) if !is_empty(&top) || !names_object => top,
        // The right to read one object does not include the right to list.
        _ if names_object && let Ok(Some(object)) = bucket.find("") => {
            return Ok(inputs_of(url, bucket, vec![object]));
        }
        other => other?,
    };
    if is_empty(&top) {
        let gone = manifests.gone_with(Path::new(url));
        ensure!(!gone.is_empty(), "there is nothing at {url}");
        return Ok(gone);
    }

    let first_listing = Cell::new(Some(top));
    manifests.list_current(|| {
        let top = first_listing.take().map_or_else(|| bucket.list_level(""), Ok)?;
        let days = top.folders.iter().filter(|folder| day_of_key(folder).is_some());
        let days = days.filter(|folder| day_may_match(folder, selectors));
        let day_folders = days.map(|folder| bucket.url(folder).into()).collect();
        let mut datasets = datasets_of(&bucket, top.folders.iter());
        let objects = list_below(&bucket, top, selectors)?;
        datasets.extend(datasets_of(&bucket, objects.iter().map(|object| &object.key)));
        Ok(InputListing { inputs: inputs_of(url, bucket.clone(), objects), day_folders, datasets })
    })
}

/// The URLs of the datasets whose manifests these keys belong to.
fn datasets_of<'a>(bucket: &Bucket, keys: impl Iterator<Item = &'a String>) -> Vec<PathBuf> {
    let dataset_of = |key: &'a String| {
        let (dataset, _) = key.split_once(&format!("{}/", manifest::FOLDER))?;
        let is_folder = dataset.is_empty() || dataset.ends_with('/');
        (is_folder && !dataset.split('/').any(is_hidden)).then_some(dataset)
    };
    let datasets: BTreeSet<&str> = keys.filter_map(dataset_of).collect();
    datasets.into_iter().map(|dataset| bucket.url(dataset).into()).collect()
}

/// Lists the objects below the top level. In a dataset, the manifest and unwanted days are left
/// out, as the manifest can have more objects than all the days.
fn list_below(
    bucket: &Bucket,
    top: bucket::BucketListing,
    selectors: &Selectors,
) -> Result<Vec<BucketObject>> {
    let bucket::BucketListing { mut objects, folders } = top;
    let mut folders: Vec<&str> = folders.iter().map(String::as_str).collect();
    if !folders.contains(&&*format!("{}/", manifest::FOLDER)) {
        return if folders.is_empty() { Ok(objects) } else { bucket.list("") };
    }
    folders.retain(|folder| !is_hidden(folder));
    if folders.iter().all(|folder| day_may_match(folder, selectors)) {
        folders.retain(|folder| !folder.starts_with("date="));
        folders.push("date=");
    } else {
        folders.retain(|folder| day_may_match(folder, selectors));
    }
    let listed =
        in_parallel(&folders, bucket::REQUESTS_AT_ONCE, |start| bucket.list_by_start(start))?;
    objects.extend(listed.into_iter().flatten());
    Ok(objects)
}

/// The objects directly in a folder.
pub fn in_folder(bucket: &Bucket, folder: &str) -> Result<Vec<Input>> {
    Ok(inputs_of(&bucket.url(""), bucket.clone(), bucket.list_level(folder)?.objects))
}

fn inputs_of(url: &str, mut bucket: Bucket, objects: Vec<BucketObject>) -> Vec<Input> {
    bucket.patience = bucket::PATIENCE;
    let bucket = Arc::new(bucket);
    let input = |object: BucketObject| {
        let mut input = Remote::new(bucket.clone(), object).into_input();
        if !input.in_folder {
            input.name_in_folder = url.rsplit('/').next().unwrap_or_default().to_owned();
        }
        input
    };
    // Consoles make an empty object to stand for a folder.
    let files = objects.into_iter().filter(|object| object.size > 0 || object.key.is_empty());
    in_read_order(files.map(|object| (object.key.clone(), input(object))).collect())
}

impl RandomAccess for Remote {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        Ok(self.read_ranges(&[range])?.remove(0))
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, StorageError> {
        let Self { bucket, object, read_ahead } = self;
        let fetched = |range: &Range<u64>| match read_ahead {
            _ if range.is_empty() => Some(Bytes::new()),
            ahead => ahead.as_ref()?.get(range),
        };
        let fetched = Vec::from_iter(ranges.iter().map(fetched));
        // Only a read in the background can go on beside others, or be cancelled.
        let in_background = ranges.len() > 1 || self.stop().is_some();
        let start = |(range, fetched): (&Range<u64>, &Option<Bytes>)| {
            (in_background && fetched.is_none()).then(|| bucket.start_read(object, range.clone()))
        };
        let pending = Vec::from_iter(ranges.iter().zip(&fetched).map(start));
        let finish =
            |((range, fetched), pending): ((&Range<u64>, Option<Bytes>), Option<PendingRead>)| {
                match fetched.or_else(|| pending?.wait_for(range, self.stop())) {
                    Some(bytes) => Ok(bytes),
                    None if self.stop().is_some_and(Stop::is_set) => Err(Cancelled.into()),
                    None => bucket.read_range(object, range.clone()).map_err(Missed::or_other),
                }
            };
        ranges
            .iter()
            .zip(fetched)
            .zip(pending)
            .map(finish)
            .collect::<Result<_>>()
            .map_err(StorageError)
    }
}

impl Remote {
    pub(super) fn new(bucket: Arc<Bucket>, object: BucketObject) -> Self {
        Self { bucket, object, read_ahead: None }
    }

    pub(super) fn name(&self) -> Arc<str> {
        self.bucket.url(&self.object.key).into()
    }

    pub(super) fn into_input(self) -> Input {
        Input {
            name: self.name(),
            name_in_folder: self.object.key.clone(),
            size: Some(self.object.size),
            modified: Some(self.object.modified),
            in_folder: !self.object.key.is_empty(),
            location: Location::Bucket(self),
        }
    }

    fn stop(&self) -> Option<&Stop> {
        self.read_ahead.as_ref()?.stop()
    }
}

/// Reads an object from an offset on, part by part, so that a broken connection costs one part.
pub struct RemoteReader {
    remote: Remote,
    fetched: Bytes,
    parts_read: usize,
    pending: VecDeque<PendingRead>,
    /// The first byte that has not been requested.
    offset: u64,
}

impl RemoteReader {
    pub fn new(remote: Remote, offset: u64) -> Self {
        Self { remote, fetched: Bytes::new(), parts_read: 0, pending: VecDeque::new(), offset }
    }

    /// Returns the next part, which is empty at the object's end. After a failure, the same part is
    /// still the next one.
    fn next_part(&mut self) -> Result<Bytes, StorageError> {
        let Remote { bucket, object, read_ahead } = &self.remote;
        if self.parts_read < 2 {
            let length = match self.parts_read {
                0 => read_ahead.as_ref().map_or(FIRST_READ, |ahead| ahead.first_part_end()),
                _ => SECOND_PART_BYTES,
            };
            let part =
                self.remote.read_range(self.offset..object.size.min(self.offset + length))?;
            self.offset += part.len() as u64;
            return Ok(part);
        }
        while self.pending.len() < PARTS_AT_ONCE && self.offset < object.size {
            let end = object.size.min(self.offset + PART_BYTES);
            self.pending.push_back(bucket.start_read(object, self.offset..end));
            self.offset = end;
        }
        let Some(next) = self.pending.front() else { return Ok(Bytes::new()) };
        let part = match next.wait_for(&next.range, self.remote.stop()) {
            Some(part) => part,
            None => self.remote.read_range(next.range.clone())?,
        };
        self.pending.pop_front();
        Ok(part)
    }
}

impl Read for RemoteReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() {
            // Even an empty slice keeps the memory of its part.
            self.fetched = Bytes::new();
            self.fetched = self.next_part().map_err(as_io_error)?;
            self.parts_read += 1;
        }
        (&mut self.fetched).reader().read(into)
    }
}

impl Input {
    /// Gives an object in a bucket its place among those that are fetched before their turn.
    pub(super) fn enqueue_read_ahead(&mut self, reading: &Arc<Reading>) {
        let footer = self.version().and_then(|version| reading.footers.get(&version));
        if let Location::Bucket(Remote { bucket, object, read_ahead }) = &mut self.location
            && object.size > 0
        {
            *read_ahead =
                Some(ReadAhead::enqueue(bucket.clone(), object.clone(), reading.clone(), footer));
        }
    }

    /// The same input, without a hold on what has been fetched ahead.
    pub(super) fn without_read_ahead(&self) -> Self {
        let mut input = self.clone();
        if let Location::Bucket(remote) = &mut input.location {
            remote.read_ahead = None;
        }
        input
    }

    /// The footer of an object of which only some columns are fetched ahead.
    pub(super) fn footer_read_ahead(&self) -> Option<Arc<Footer>> {
        let Location::Bucket(remote) = &self.location else { return None };
        remote.read_ahead.as_ref()?.footer()
    }

    /// The cause, if it is known beforehand that this input cannot be read.
    pub(super) fn why_unreadable(&self) -> Option<String> {
        match &self.location {
            Location::Bucket(Remote { bucket, object, .. }) => {
                bucket.check_key(&object.key).err().map(|cause| cause.to_string())
            }
            Location::Unreadable(cause) => Some(cause.clone()),
            Location::Stdin | Location::File(_) | Location::Member(_) | Location::CloudWatch(_) => {
                None
            }
        }
    }
}
