//! Gathers figures about events on the pipeline's threads, in bounded memory.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::AddAssign;

use anyhow::Result;
use foldhash::fast::RandomState;

use crate::event::{Event, Stage};
use crate::json::{Edits, Value};
use crate::pipeline::{BLOCK_BYTES, Chore, Encoder, Kept, Position, Sink};
use crate::policy::{Policy, has_user};

/// Takes notes on each block of events, which are then added up in input order.
pub trait Survey: Sync {
    type Notes: Default + Send + AddAssign;

    fn note(&self, event: &Event, scale: &mut Scale, notes: &mut Self::Notes);
}

/// A survey as a sink.
pub struct Surveying<'a, S: Survey> {
    survey: &'a S,
    scale: Scale,
    pub notes: S::Notes,
}

impl<'a, S: Survey> Surveying<'a, S> {
    pub fn new(survey: &'a S) -> Self {
        Self { survey, scale: Scale::default(), notes: S::Notes::default() }
    }
}

impl<S: Survey> Encoder for Surveying<'_, S> {
    type Batch = S::Notes;

    fn push(&mut self, event: &Kept) {
        self.survey.note(&event.event(), &mut self.scale, &mut self.notes);
    }

    /// Notes take less room than the block they are about.
    fn take(&mut self) -> (S::Notes, usize) {
        (std::mem::take(&mut self.notes), BLOCK_BYTES)
    }
}

impl<S: Survey> Sink for Surveying<'_, S> {
    type Encoder = Self;

    const JUDGES_EVENTS: bool = true;

    fn encoder(&self) -> Self {
        Self::new(self.survey)
    }

    fn write(&mut self, notes: S::Notes, _: Option<Position>) -> Result<Option<Chore>> {
        self.notes += notes;
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Weighs events as `filter` would write them.
#[derive(Default)]
pub struct Scale {
    edits: Edits,
    edited: Vec<u8>,
}

impl Scale {
    /// The bytes of the line written for `event` when it matches `rule`, if one is written.
    pub fn kept_bytes(&mut self, policy: &Policy, rule: usize, event: &Event) -> Option<u64> {
        if !policy.effect(rule).plan_edits(event, &mut self.edits) {
            return None;
        }
        if self.edits.is_empty() {
            return Some(line_bytes(event));
        }
        self.edited.clear();
        self.edits.apply(event.as_bytes(), &mut self.edited);
        Some(self.edited.len() as u64 + 1)
    }
}

pub fn line_bytes(event: &Event) -> u64 {
    event.as_bytes().len() as u64 + 1
}

/// Whether this is the last event of its request. A failed login has no later stage.
pub fn ends_request(event: &Event) -> bool {
    match event.stage() {
        Some(Stage::RequestReceived) => false,
        Some(Stage::ResponseStarted) => !has_user(event),
        _ => true,
    }
}

pub fn text(value: Option<Value<'_>>) -> Cow<'_, str> {
    value.and_then(Value::as_str).unwrap_or_default()
}

/// The most keys that a [`Breakdown`] holds, and the longest: together about 50 MB.
const MAX_KEYS: usize = 100_000;
const MAX_KEY_BYTES: usize = 512;

/// Cannot occur in UTF-8.
const SEPARATOR: u8 = 0xff;

/// Sums by a key of `N` strings. Callers choose those, so what does not fit is summed as the rest.
pub struct Breakdown<V, const N: usize> {
    sums: HashMap<Box<[u8]>, V, RandomState>,
    pub rest: Option<V>,
}

impl<V, const N: usize> Default for Breakdown<V, N> {
    fn default() -> Self {
        Self { sums: HashMap::default(), rest: None }
    }
}

impl<V: Default + AddAssign, const N: usize> Breakdown<V, N> {
    pub fn add(&mut self, key: [&str; N], value: V) {
        let mut joined = [SEPARATOR; MAX_KEY_BYTES];
        let mut length = 0;
        for part in key {
            let Some(room) = joined.get_mut(length..length + part.len()) else {
                return *self.rest.get_or_insert_default() += value;
            };
            room.copy_from_slice(part.as_bytes());
            length += part.len() + 1;
        }
        let joined = &joined[..length - 1];
        match self.sums.get_mut(joined) {
            Some(sum) => *sum += value,
            None => drop(self.sums.insert(joined.into(), value)),
        }
    }

    /// In the order of the keys.
    pub fn rows(&self) -> Vec<([&str; N], &V)> {
        let mut rows = Vec::from_iter(self.sums.iter().map(|(key, sum)| {
            let mut parts = key.split(|&byte| byte == SEPARATOR).flat_map(str::from_utf8);
            (std::array::from_fn(|_| parts.next().unwrap_or_default()), sum)
        }));
        rows.sort_unstable_by_key(|&(key, _)| key);
        rows
    }
}

/// A key that is turned away once is turned away for good, so each sum is complete.
impl<V: Default + AddAssign, const N: usize> AddAssign for Breakdown<V, N> {
    fn add_assign(&mut self, more: Self) {
        let is_full = self.sums.len() >= MAX_KEYS;
        for (key, value) in more.sums {
            match self.sums.get_mut(&key) {
                Some(sum) => *sum += value,
                None if is_full => *self.rest.get_or_insert_default() += value,
                None => drop(self.sums.insert(key, value)),
            }
        }
        if let Some(rest) = more.rest {
            *self.rest.get_or_insert_default() += rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_a_breakdown_is_still_counted() {
        let mut total = Breakdown::<u64, 2>::default();
        (0..MAX_KEYS).for_each(|key| total.add([&key.to_string(), ""], 1));
        let mut more = Breakdown::default();
        more.add(["0", ""], 10);
        more.add(["", "new"], 100);
        more.add(["0", &"long".repeat(200)], 1000);
        total += more;
        let rows = total.rows();
        assert_eq!((rows.len(), rows[0], total.rest), (MAX_KEYS, (["0", ""], &11), Some(1100)));
    }
}
