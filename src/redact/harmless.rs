//! The values in which this thread has lately found no credential. The replicas of a workload share
//! their `env` and `args`, and each update of an object repeats them, so a comparison often spares
//! the guard its rules.

use std::cell::RefCell;

use xxhash_rust::xxh3::xxh3_64;

/// Together these bound the memory of one thread to 4 MiB.
const SLOTS: usize = 2048;
const MAX_VALUE_BYTES: usize = 2048;

/// A value's end is not known at the lookup, so its slot is a hash of this many leading bytes.
const HASHED_BYTES: usize = 128;

#[derive(Clone, Default)]
struct HarmlessValue {
    /// The kind of field that the value was checked as. Other fields have other rules.
    field: u8,
    value: Vec<u8>,
}

thread_local! {
    static KNOWN: RefCell<Vec<HarmlessValue>> = RefCell::new(vec![HarmlessValue::default(); SLOTS]);
}

/// The cache slot of the value that `text` starts with.
#[derive(Clone, Copy)]
pub struct HarmlessPlace<'a> {
    index: usize,
    field: u8,
    text: &'a [u8],
}

impl<'a> HarmlessPlace<'a> {
    pub fn of(field: u8, text: &'a [u8]) -> Self {
        Self { index: xxh3_64(&text[..text.len().min(HASHED_BYTES)]) as usize % SLOTS, field, text }
    }

    /// The value's length, if it has been remembered.
    pub fn known_length(self) -> Option<usize> {
        KNOWN.with_borrow(|slots| {
            let HarmlessValue { field, value } = &slots[self.index];
            let is_same = *field == self.field && !value.is_empty() && self.text.starts_with(value);
            is_same.then_some(value.len())
        })
    }

    pub fn remember(self, length: usize) {
        // A number or a word could be the start of a longer one.
        if length <= MAX_VALUE_BYTES && matches!(self.text[0], b'[' | b'{' | b'"') {
            KNOWN.with_borrow_mut(|slots| {
                slots[self.index] =
                    HarmlessValue { field: self.field, value: self.text[..length].into() };
            });
        }
    }
}
