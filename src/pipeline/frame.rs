//! Events as a question sees them: a few columns of small integers. A dataset makes a frame from its
//! own columns, and the engine makes one from any other events.

use std::fmt;
use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::request::StageLinks;

#[derive(Default)]
pub struct Frame {
    /// The stage of each row, and which rows are one request.
    pub links: StageLinks,
    /// The size of each event as a JSON line.
    pub bytes: Vec<u32>,
    /// How many more events the rows stand for, if the question lets stages be folded into their ends.
    pub folded: usize,
    /// The receive times and the stage times in microseconds, if the question needs them.
    pub times: [Vec<Option<i64>>; 2],
    /// The microseconds from each row's receive time to its stage time, if the question needs them.
    /// Those of long-running requests may be cut short.
    pub durations: Vec<u64>,
    /// The values of each of the question's facets.
    pub facets: Vec<FacetColumn>,
    /// A span that has the receive time of every open row, and of every end without a number.
    pub received: Option<(i64, i64)>,
    pub unnumbered: Option<UnnumberedEnds>,
}

/// Ends that lack a stage, but whose audit IDs have not been read. In a log without RequestReceived
/// that is every end, and nothing will turn up for them.
pub struct UnnumberedEnds {
    /// The bit of each phase that one of them lacks.
    pub lacking: u32,
    /// Reads a frame of just these rows, with their numbers.
    pub revisit: Box<dyn FnOnce() -> Result<Frame> + Send>,
}

impl fmt::Debug for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "a frame of {} rows", self.len())
    }
}

impl Frame {
    /// Stands for a missing time, or for a clock that was set back.
    pub const NO_DURATION: u64 = u64::MAX;

    #[inline]
    pub fn duration_between([received, staged]: [Option<i64>; 2]) -> u64 {
        let duration = || staged?.checked_sub(received?)?.try_into().ok();
        duration().unwrap_or(Self::NO_DURATION)
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// When the event happened: its stage time, else its receive time.
    #[inline]
    pub fn time(&self, row: usize) -> Option<i64> {
        let [received, staged] = &self.times;
        staged.get(row)?.or(received[row])
    }
}

/// One facet of all rows.
#[derive(Default)]
pub struct FacetColumn {
    /// For each row, the ID of its value.
    pub ids: Vec<u32>,
    pub values: FacetValues,
}

impl FacetColumn {
    #[inline]
    pub fn value(&self, row: usize) -> &[u8] {
        self.values.get(self.ids[row])
    }
}

/// Distinct values, numbered in the order in which they came. The empty one is always number 0.
#[derive(Clone)]
pub struct FacetValues {
    bytes: Vec<u8>,
    /// Where each value starts in `bytes`, and then where the last one ends.
    starts: Vec<usize>,
    ids: HashTable<u32>,
    hasher: RandomState,
}

impl Default for FacetValues {
    fn default() -> Self {
        let (bytes, ids, hasher) = Default::default();
        Self { bytes, starts: vec![0, 0], ids, hasher }
    }
}

impl FacetValues {
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        &self.bytes[self.starts[id as usize]..self.starts[id as usize + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.starts.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }

    /// Roughly the bytes of memory that they take.
    pub fn memory(&self) -> usize {
        self.bytes.capacity() + 2 * size_of_val(&*self.starts)
    }

    /// The ID of the value that `write` appends to its buffer.
    #[inline]
    pub fn id_of(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let Self { bytes, starts, ids, hasher } = self;
        let start = bytes.len();
        write(bytes);
        if bytes.len() == start {
            return 0;
        }
        let value = |id: &u32| &bytes[starts[*id as usize]..starts[*id as usize + 1]];
        let hash = hasher.hash_one(&bytes[start..]);
        if let Some(&id) = ids.find(hash, |id| *value(id) == bytes[start..]) {
            bytes.truncate(start);
            return id;
        }
        let id = starts.len() as u32 - 1;
        ids.insert_unique(hash, id, |id| hasher.hash_one(value(id)));
        starts.push(bytes.len());
        id
    }

    /// Forgets all values, and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.starts.truncate(2);
        self.ids.clear();
    }
}

/// Rows that the selectors have matched, and that the sink does not need.
#[derive(Debug, Default, Clone, Copy)]
pub struct PassedOver {
    pub rows: u64,
    /// Their first and last time, if the sink needs times.
    pub times: Option<(i64, i64)>,
}
