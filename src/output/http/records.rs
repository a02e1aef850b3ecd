//! Events in a protocol's encoding, back to back, as they go into a request's body.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Records {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Debug, Clone)]
struct Entry {
    /// Where the record ends in `bytes`. It starts at the end of the one before.
    end: usize,
    event: EventBytes,
    /// Which of the events sent by this run it is, counted from 1. It is 0 until it is queued.
    number: u64,
}

/// How to get the event back from its record, should the receiver refuse it.
#[derive(Debug, Clone)]
pub enum EventBytes {
    /// All but the event's opening brace lies in this range of the record.
    AfterBrace(Range<usize>),
    /// The record holds a mended event, and this is the original.
    Mended(Box<[u8]>),
    /// The record is the second try, as text, of this event.
    AsText(Box<[u8]>),
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub bytes: &'a [u8],
    pub event: &'a EventBytes,
    pub number: u64,
}

impl Record<'_> {
    /// The event as the pipeline gave it.
    pub fn original(&self) -> Vec<u8> {
        match self.event {
            EventBytes::AfterBrace(range) => [b"{", &self.bytes[range.clone()]].concat(),
            EventBytes::Mended(event) | EventBytes::AsText(event) => event.to_vec(),
        }
    }
}

impl Records {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn memory(&self) -> usize {
        let originals = self.entries.iter().map(|entry| match &entry.event {
            EventBytes::AfterBrace(_) => 0,
            EventBytes::Mended(event) | EventBytes::AsText(event) => event.len(),
        });
        self.bytes.capacity() + size_of_val(&self.entries[..]) + originals.sum::<usize>()
    }

    /// Adds the record that `write` appends.
    pub fn write(&mut self, number: u64, write: impl FnOnce(&mut Vec<u8>) -> EventBytes) {
        let event = write(&mut self.bytes);
        self.entries.push(Entry { end: self.bytes.len(), event, number });
    }

    pub fn push(&mut self, record: Record) {
        self.write(record.number, |out| {
            out.extend_from_slice(record.bytes);
            record.event.clone()
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let mut start = 0;
        self.entries.iter().map(move |entry| {
            let bytes = &self.bytes[start..entry.end];
            start = entry.end;
            Record { bytes, event: &entry.event, number: entry.number }
        })
    }

    pub fn halves(&self) -> [Self; 2] {
        let mut halves = [Self::default(), Self::default()];
        for (index, record) in self.iter().enumerate() {
            halves[usize::from(index >= self.len() / 2)].push(record);
        }
        halves
    }
}
