//! Fetches the next objects in a bucket while earlier ones are read, so that their round trips
//! overlap.
//!
//! Sources are made in the order in which they will be read, and each joins one queue. Whenever one
//! starts to be read, those at the front of the queue are requested, as far as the limits allow.
//! What a source has been sent counts towards the limits until the source is dropped.
//!
//! A question on a few columns fetches a Parquet file in two steps: first its end, and then what its
//! footer says that the question needs.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use anyhow::anyhow;
use bytes::Bytes;

use super::reading::Reading;
use crate::parquet::{Footer, RandomAccess, StorageError, first_read, joined};
use crate::storage::bucket::{Bucket, BucketObject, PendingRead, REQUESTS_AT_ONCE};
use crate::sys::guard::lock;
use crate::sys::signals::Stop;

/// Up to this size, sending all of an object takes less time than one more round trip.
const SMALL_OBJECT_BYTES: u64 = 2 << 20;

/// This much of a larger object's start tells what it is.
const START_BYTES: u64 = 64 << 10;

/// The most requests for the columns of one object. Later row groups are fetched in their turn.
const MOST_COLUMN_READS: usize = 16;

const MOST_HELD_BYTES: u64 = 16 << 20;

static QUEUE: Mutex<VecDeque<Weak<ReadAhead>>> = Mutex::new(VecDeque::new());
/// The objects whose ends have been requested, and whose columns have not.
static AWAITING_FOOTERS: Mutex<Vec<Weak<ReadAhead>>> = Mutex::new(Vec::new());
static HELD_OBJECTS: AtomicUsize = AtomicUsize::new(0);
static HELD_BYTES: AtomicU64 = AtomicU64::new(0);

/// What is fetched of one object before it is asked for.
pub struct ReadAhead {
    bucket: Arc<Bucket>,
    object: BucketObject,
    reading: Arc<Reading>,
    /// Whether only some of its columns are needed.
    is_narrow: bool,
    /// The footer, if an earlier query has read it.
    known_footer: Option<Arc<Footer>>,
    /// The requests of the first step, once they have been made.
    parts: OnceLock<Vec<PendingRead>>,
    /// The footer and the requests of the second step.
    columns: OnceLock<(Option<Arc<Footer>>, Vec<PendingRead>)>,
}

impl std::fmt::Debug for ReadAhead {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("ReadAhead").finish_non_exhaustive()
    }
}

impl ReadAhead {
    /// Puts an object in the queue, without making a request yet.
    pub fn enqueue(
        bucket: Arc<Bucket>,
        object: BucketObject,
        reading: Arc<Reading>,
        known_footer: Option<Arc<Footer>>,
    ) -> Arc<Self> {
        let is_narrow =
            object.key.ends_with(".parquet") && reading.scan.parts_without_events().is_some();
        let (parts, columns) = Default::default();
        let this =
            Arc::new(Self { bucket, object, reading, is_narrow, known_footer, parts, columns });
        lock(&QUEUE).push_back(Arc::downgrade(&this));
        this
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.reading.scan.stop.as_ref()
    }

    /// The end of the part at the object's start.
    pub fn first_part_end(&self) -> u64 {
        if self.object.size <= SMALL_OBJECT_BYTES { self.object.size } else { START_BYTES }
    }

    fn first_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let BucketObject { key, size, .. } = &self.object;
        let is_whole = !self.is_narrow && *size <= SMALL_OBJECT_BYTES;
        let is_known = self.known_footer.is_some();
        let start = (is_whole || !self.is_narrow && !is_known).then(|| 0..self.first_part_end());
        let end = (key.ends_with(".parquet") && !is_whole && !is_known).then(|| first_read(*size));
        start.into_iter().chain(end)
    }

    fn start(&self, ranges: impl Iterator<Item = Range<u64>>) -> Vec<PendingRead> {
        let parts = Vec::from_iter(ranges.map(|range| self.bucket.start_read(&self.object, range)));
        HELD_BYTES
            .fetch_add(bytes_of(parts.iter().map(|part| part.range.clone())), Ordering::Relaxed);
        parts
    }

    fn request(&self) -> &[PendingRead] {
        self.parts.get_or_init(|| {
            HELD_OBJECTS.fetch_add(1, Ordering::Relaxed);
            self.start(self.first_ranges())
        })
    }

    /// Waits for the first step, and takes the second.
    fn request_columns(&self) -> &(Option<Arc<Footer>>, Vec<PendingRead>) {
        self.columns.get_or_init(|| {
            let read = || Footer::read(&FirstStep(self)).ok().map(Arc::new);
            let footer = self.known_footer.clone().or_else(read);
            let needed = footer.as_ref().and_then(|footer| {
                let of_group = |group| footer.ranges_for(group, &self.reading.scan);
                (0..footer.row_groups()).map(of_group).collect::<Option<Vec<_>>>()
            });
            let (mut ranges, mut bytes) = (Vec::new(), 0);
            for group in needed.unwrap_or_else(|| vec![Vec::from_iter(Some(0..self.object.size))]) {
                bytes += bytes_of(group.iter().cloned());
                let with_group = joined(ranges.iter().cloned().chain(group));
                if bytes > SMALL_OBJECT_BYTES || with_group.len() > MOST_COLUMN_READS {
                    break;
                }
                ranges = with_group;
            }
            let fetched_from = self.request().first().map_or(u64::MAX, |end| end.range.start);
            let ranges = ranges.into_iter().map(|range| range.start..range.end.min(fetched_from));
            (footer, self.start(ranges.filter(|range| !range.is_empty())))
        })
    }

    /// The footer, if only some columns are needed and it lies within the first step.
    pub fn footer(&self) -> Option<Arc<Footer>> {
        if !self.is_narrow {
            return None;
        }
        self.request();
        request_next_objects();
        self.request_columns().0.clone()
    }

    /// All requests, in the order of their ranges.
    ///
    /// The object that is being read is requested whatever the limits say, so none waits for room.
    fn requested(&self) -> impl Iterator<Item = &PendingRead> {
        let first = self.request();
        request_next_objects();
        let columns = if self.is_narrow { &self.request_columns().1[..] } else { &[] };
        request_next_columns();
        columns.iter().chain(first)
    }

    /// `None` if the range is not fetched ahead, or if that has failed.
    pub fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        from_parts(self.requested(), range, self.stop())
    }
}

/// Waits for a range that may lie across neighbouring parts.
fn from_parts<'a>(
    parts: impl Iterator<Item = &'a PendingRead>,
    range: &Range<u64>,
    stop: Option<&Stop>,
) -> Option<Bytes> {
    let (mut pieces, mut start) = (Vec::new(), range.start);
    for part in parts {
        if start < range.end && part.range.contains(&start) {
            let end = part.range.end.min(range.end);
            pieces.push((part, std::mem::replace(&mut start, end)..end));
        }
    }
    let pieces = pieces.into_iter().filter(|_| start == range.end);
    let mut pieces: Vec<Bytes> =
        pieces.map(|(part, it)| part.wait_for(&it, stop)).collect::<Option<_>>()?;
    if pieces.len() > 1 { Some(pieces.concat().into()) } else { pieces.pop() }
}

/// An object as far as the first step has fetched it.
struct FirstStep<'a>(&'a ReadAhead);

impl RandomAccess for FirstStep<'_> {
    fn size(&self) -> u64 {
        self.0.object.size
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        let bytes = from_parts(self.0.request().iter(), &range, self.0.stop());
        bytes.ok_or_else(|| StorageError(anyhow!("it has not been fetched")))
    }
}

fn bytes_of(ranges: impl Iterator<Item = Range<u64>>) -> u64 {
    ranges.map(|range| range.end - range.start).sum()
}

fn request_next_objects() {
    let mut queue = lock(&QUEUE);
    while let Some(front) = queue.front() {
        if let Some(next) = front.upgrade().filter(|next| next.parts.get().is_none()) {
            if HELD_OBJECTS.load(Ordering::Relaxed) >= REQUESTS_AT_ONCE
                || HELD_BYTES.load(Ordering::Relaxed) + bytes_of(next.first_ranges())
                    > MOST_HELD_BYTES
            {
                return;
            }
            next.request();
            lock(&AWAITING_FOOTERS).extend(next.is_narrow.then(|| front.clone()));
        }
        queue.pop_front();
    }
}

/// Takes the second step for each object whose first one has ended.
fn request_next_columns() {
    lock(&AWAITING_FOOTERS).retain(|waiting| {
        let Some(waiting) = waiting.upgrade() else { return false };
        let is_due = waiting.request().iter().all(PendingRead::has_ended)
            && HELD_BYTES.load(Ordering::Relaxed) < MOST_HELD_BYTES;
        if is_due {
            waiting.request_columns();
        }
        !is_due
    });
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        let columns = self.columns.get().map(|(_, parts)| parts);
        let parts = self.parts.get().into_iter().chain(columns).flatten();
        HELD_BYTES.fetch_sub(bytes_of(parts.map(|part| part.range.clone())), Ordering::Relaxed);
        HELD_OBJECTS.fetch_sub(self.parts.get().is_some().into(), Ordering::Relaxed);
    }
}
