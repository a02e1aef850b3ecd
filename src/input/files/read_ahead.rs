//! Fetches the next objects on S3 while earlier ones are read, so that their round trips overlap.
//!
//! Sources are made in the order in which they will be read, and each joins one queue. Whenever one
//! starts to be read, those at the front of the queue are requested, as far as the limits allow.
//! What a source has been sent counts towards the limits until the source is dropped.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use bytes::Bytes;

use crate::storage::s3::{Bucket, PendingRead, REQUESTS_AT_ONCE, S3Object};
use crate::sys::guard::lock;

/// Up to this size, sending all of an object takes less time than one more round trip.
const SMALL_OBJECT_BYTES: u64 = 2 << 20;

/// This much of a larger object's start tells what it is, and of its end holds most footers.
const EDGE_BYTES: u64 = 64 << 10;

const MOST_HELD_BYTES: u64 = 16 << 20;

static QUEUE: Mutex<VecDeque<Weak<ReadAhead>>> = Mutex::new(VecDeque::new());
static HELD_OBJECTS: AtomicUsize = AtomicUsize::new(0);
static HELD_BYTES: AtomicU64 = AtomicU64::new(0);

/// What is fetched of one object before it is asked for.
#[derive(Debug)]
pub struct ReadAhead {
    bucket: Arc<Bucket>,
    object: S3Object,
    /// The requests, once they have been made.
    parts: OnceLock<Vec<PendingRead>>,
}

impl ReadAhead {
    /// Puts an object in the queue, without making a request yet.
    pub fn enqueue(bucket: Arc<Bucket>, object: S3Object) -> Arc<Self> {
        let this = Arc::new(Self { bucket, object, parts: OnceLock::new() });
        lock(&QUEUE).push_back(Arc::downgrade(&this));
        this
    }

    /// The end of the part at the object's start.
    pub fn first_part_end(&self) -> u64 {
        if self.object.size <= SMALL_OBJECT_BYTES { self.object.size } else { EDGE_BYTES }
    }

    fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let S3Object { key, size, .. } = &self.object;
        let footer = (*size > SMALL_OBJECT_BYTES && key.ends_with(".parquet"))
            .then(|| size - EDGE_BYTES..*size);
        std::iter::once(0..self.first_part_end()).chain(footer)
    }

    fn bytes(&self) -> u64 {
        self.ranges().map(|range| range.end - range.start).sum()
    }

    fn request(&self) -> &[PendingRead] {
        self.parts.get_or_init(|| {
            HELD_OBJECTS.fetch_add(1, Ordering::Relaxed);
            HELD_BYTES.fetch_add(self.bytes(), Ordering::Relaxed);
            self.ranges().map(|range| self.bucket.start_read(&self.object, range)).collect()
        })
    }

    /// `None` if the range is not fetched ahead, or if that has failed.
    ///
    /// The object that is being read is requested whatever the limits say, so none waits for room.
    pub fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let parts = self.request();
        request_next_objects();
        parts.iter().find_map(|part| part.wait_for(range))
    }
}

fn request_next_objects() {
    let mut queue = lock(&QUEUE);
    while let Some(front) = queue.front() {
        if let Some(next) = front.upgrade().filter(|next| next.parts.get().is_none()) {
            if HELD_OBJECTS.load(Ordering::Relaxed) >= REQUESTS_AT_ONCE
                || HELD_BYTES.load(Ordering::Relaxed) + next.bytes() > MOST_HELD_BYTES
            {
                return;
            }
            next.request();
        }
        queue.pop_front();
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        if self.parts.get().is_some() {
            HELD_OBJECTS.fetch_sub(1, Ordering::Relaxed);
            HELD_BYTES.fetch_sub(self.bytes(), Ordering::Relaxed);
        }
    }
}
