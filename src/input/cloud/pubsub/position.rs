//! The position in a subscription: which messages have been stored, so that a redelivery is known.
//!
//! A message whose acknowledgement is in doubt, as after a crash, can come again at any time, and
//! is remembered for as long as Pub/Sub can keep it. One that was acknowledged comes again only
//! rarely and soon, so only the latest of those are remembered.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::client::MessageKey;
use crate::input::cloud::DAY_MILLIS;
use crate::input::spool::CloudPosition;

/// Acknowledged messages are forgotten by generation. Each takes 4.5 MB, and all but the latest are
/// full, so at least 900,000 messages are remembered.
const GENERATION_KEYS: usize = 225_000;
const GENERATIONS: usize = 5;

const LONGEST_RETENTION_MILLIS: i64 = 31 * DAY_MILLIS;

const KEYS_IN_ENTRY: usize = 50_000;

#[derive(Default)]
pub struct PubSubPosition {
    pub marks: Option<PubSubMarks>,
    /// The messages that are stored and perhaps not acknowledged, each with the time of that.
    in_doubt: HashMap<MessageKey, i64>,
    /// The latest generation is the first.
    acknowledged: [HashSet<MessageKey>; GENERATIONS],
}

/// All are in milliseconds.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PubSubMarks {
    /// Messages that were published before this are left out, for `--from end`.
    pub wanted_from: i64,
    /// Messages that were published before this have come, as far as one can tell.
    pub fetched_to: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PubSubChange {
    pub marks: Option<PubSubMarks>,
    /// When `stored` were stored, in milliseconds.
    pub time: i64,
    pub stored: MessageKeys,
    pub acknowledged: MessageKeys,
}

/// Is stored as base64 of the keys' bytes, little-endian.
#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct MessageKeys(pub Vec<MessageKey>);

impl From<MessageKeys> for String {
    fn from(keys: MessageKeys) -> Self {
        STANDARD.encode(Vec::from_iter(keys.0.into_iter().map(u128::to_le_bytes)).as_flattened())
    }
}

impl TryFrom<String> for MessageKeys {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text)?;
        Ok(Self(bytes.as_chunks().0.iter().copied().map(u128::from_le_bytes).collect()))
    }
}

impl PubSubPosition {
    pub fn has_stored(&self, key: MessageKey) -> bool {
        self.in_doubt.contains_key(&key) || self.acknowledged.iter().any(|keys| keys.contains(&key))
    }
}

impl CloudPosition for PubSubPosition {
    type Change = PubSubChange;

    fn apply(&mut self, change: PubSubChange) {
        self.marks = change.marks.or(self.marks);
        for key in change.acknowledged.0 {
            if self.acknowledged[0].len() >= GENERATION_KEYS {
                self.acknowledged.rotate_right(1);
                self.acknowledged[0].clear();
                self.in_doubt.retain(|_, time| *time > change.time - LONGEST_RETENTION_MILLIS);
            }
            self.in_doubt.remove(&key);
            self.acknowledged[0].insert(key);
        }
        self.in_doubt.extend(change.stored.0.into_iter().map(|key| (key, change.time)));
    }

    fn snapshot(&self) -> impl Iterator<Item = PubSubChange> {
        let mut keys = self.acknowledged.iter().rev().flatten().copied();
        let acknowledged = std::iter::from_fn(move || {
            let acknowledged = MessageKeys(keys.by_ref().take(KEYS_IN_ENTRY).collect());
            (!acknowledged.0.is_empty())
                .then(|| PubSubChange { acknowledged, ..Default::default() })
        });
        let mut by_time = BTreeMap::<i64, MessageKeys>::new();
        self.in_doubt.iter().for_each(|(key, time)| by_time.entry(*time).or_default().0.push(*key));
        let in_doubt = |(time, stored)| PubSubChange { time, stored, ..Default::default() };
        let marks = PubSubChange { marks: self.marks, ..Default::default() };
        [marks].into_iter().chain(acknowledged).chain(by_time.into_iter().map(in_doubt))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_in_doubt_outlasts_any_number_of_acknowledged_ones() {
        let (mut position, many) =
            (PubSubPosition::default(), (GENERATIONS * GENERATION_KEYS) as u128 + 10);
        position.apply(PubSubChange { stored: MessageKeys(vec![0, 1]), ..Default::default() });
        let acknowledged = MessageKeys((1..many).collect());
        position.apply(PubSubChange { acknowledged, time: DAY_MILLIS, ..Default::default() });

        let mut copy = PubSubPosition::default();
        position.snapshot().for_each(|change| copy.apply(change));
        for position in [position, copy] {
            let remembered = [0, 1, many - 900_000, many - 1, many];
            assert_eq!(
                remembered.map(|key| position.has_stored(key)),
                [true, false, true, true, false]
            );
        }
    }
}
