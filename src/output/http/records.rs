//! Events in a protocol's encoding, back to back, as they go into a request's body.

use std::ops::Range;
use std::sync::Arc;

/// The group that a record belongs to. Each run of records of one group needs its own envelope.
/// OTLP groups by hour, and the other protocols always use `None`.
pub type RecordStream = Option<i64>;

#[derive(Debug, Default, Clone)]
pub struct OutgoingRecords {
    bytes: Vec<u8>,
    entries: Vec<RecordEntry>,
    /// The size of the original events that are held beside changed records.
    original_bytes: usize,
    /// How often a record has another stream than the one before it.
    stream_changes: usize,
}

#[derive(Debug, Clone)]
struct RecordEntry {
    /// Where the record ends in `bytes`. It starts at the end of the one before.
    end: usize,
    event: EventBytes,
    stream: RecordStream,
    /// Which of the events sent by this run it is, counted from 1. It is 0 until it is queued.
    number: u64,
}

/// How to get the event back from its record, should it go to the rejects.
#[derive(Debug, Clone)]
pub enum EventBytes {
    /// All but the event's opening brace lies in this range of the record.
    AfterBrace(Range<usize>),
    /// The record holds a changed event, and this is the original.
    Changed(Arc<[u8]>, RecordChanges),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordChanges {
    /// Whether the event was rewritten for strict JSON readers.
    pub is_mended: bool,
    pub is_shortened: bool,
    pub layout: RecordLayout,
}

impl RecordChanges {
    pub const NONE: Self =
        Self { is_mended: false, is_shortened: false, layout: RecordLayout::Json };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordLayout {
    Json,
    /// The event is one string. This is the second try after it did not fit an index's mapping.
    AsText,
}

#[derive(Clone, Copy)]
pub struct OutgoingRecord<'a> {
    pub bytes: &'a [u8],
    pub event: &'a EventBytes,
    pub stream: RecordStream,
    pub number: u64,
}

impl OutgoingRecord<'_> {
    /// The event as the pipeline gave it, and so after redaction.
    pub fn original(&self) -> Vec<u8> {
        match self.event {
            EventBytes::AfterBrace(range) => [b"{", &self.bytes[range.clone()]].concat(),
            EventBytes::Changed(event, _) => event.to_vec(),
        }
    }

    pub fn changes(&self) -> RecordChanges {
        match self.event {
            EventBytes::AfterBrace(_) => RecordChanges::NONE,
            EventBytes::Changed(_, changes) => *changes,
        }
    }
}

impl OutgoingRecords {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn original_bytes(&self) -> usize {
        self.original_bytes
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + size_of_val(&self.entries[..]) + self.original_bytes
    }

    /// How many envelopes a request needs for these records and then one of `stream`.
    pub fn envelopes_with(&self, stream: RecordStream) -> usize {
        1 + self.stream_changes + usize::from(self.ends_in_other_than(stream))
    }

    fn ends_in_other_than(&self, stream: RecordStream) -> bool {
        self.entries.last().is_some_and(|last| last.stream != stream)
    }

    /// Adds the record that `write` appends.
    pub fn write(
        &mut self,
        number: u64,
        write: impl FnOnce(&mut Vec<u8>) -> (EventBytes, RecordStream),
    ) {
        let (event, stream) = write(&mut self.bytes);
        if let EventBytes::Changed(original, _) = &event {
            self.original_bytes += original.len();
        }
        self.stream_changes += usize::from(self.ends_in_other_than(stream));
        self.entries.push(RecordEntry { end: self.bytes.len(), event, stream, number });
    }

    pub fn push(&mut self, record: OutgoingRecord) {
        self.write(record.number, |out| {
            out.extend_from_slice(record.bytes);
            (record.event.clone(), record.stream)
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = OutgoingRecord<'_>> {
        let mut start = 0;
        self.entries.iter().map(move |&RecordEntry { end, ref event, stream, number }| {
            let bytes = &self.bytes[std::mem::replace(&mut start, end)..end];
            OutgoingRecord { bytes, event, stream, number }
        })
    }

    /// The bytes of each run of records that have the same stream.
    pub fn by_stream(&self) -> impl Iterator<Item = (RecordStream, &[u8])> {
        let mut start = 0;
        self.entries.chunk_by(|one, next| one.stream == next.stream).filter_map(move |run| {
            let last = run.last()?;
            Some((last.stream, &self.bytes[std::mem::replace(&mut start, last.end)..last.end]))
        })
    }

    pub fn halves(&self) -> [Self; 2] {
        let half = self.len() / 2;
        [self.iter().take(half).collect(), self.iter().skip(half).collect()]
    }
}

impl<'a> FromIterator<OutgoingRecord<'a>> for OutgoingRecords {
    fn from_iter<I: IntoIterator<Item = OutgoingRecord<'a>>>(all: I) -> Self {
        let mut records = Self::default();
        all.into_iter().for_each(|record| records.push(record));
        records
    }
}
