//! The pieces of split entries that wait for their rest. They are not acknowledged meanwhile, so a
//! crash loses none.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::client::{Message, PieceOfEntry};

/// Past this many bytes, the entries that have waited longest are given up.
const MAX_WAITING_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct WaitingPieces {
    /// By [`PieceOfEntry::entry`]: when its first piece came, and its pieces by their index.
    entries: HashMap<(String, usize), (Instant, BTreeMap<usize, Message>)>,
    bytes: usize,
}

pub enum PieceAdded {
    Waits,
    /// The piece has been delivered again, and this is its earlier delivery.
    Replaces(Message),
    /// These are all pieces of the entry, in order.
    Completes(Vec<Message>),
}

fn memory(message: &Message) -> usize {
    1024 + message.data.len()
}

impl WaitingPieces {
    pub fn add(
        &mut self,
        PieceOfEntry { entry, index }: PieceOfEntry,
        message: Message,
    ) -> PieceAdded {
        let new = || (Instant::now(), BTreeMap::new());
        let (_, pieces) = self.entries.entry(entry.clone()).or_insert_with(new);
        self.bytes += memory(&message);
        if let Some(earlier) = pieces.insert(index, message) {
            self.bytes -= memory(&earlier);
            PieceAdded::Replaces(earlier)
        } else if pieces.len() == entry.1 {
            PieceAdded::Completes(self.remove(&entry))
        } else {
            PieceAdded::Waits
        }
    }

    /// Takes out the pieces that have waited for longer than `limit`, or have to make room.
    pub fn take_overdue(&mut self, limit: Duration) -> Vec<Message> {
        let is_overdue = |since: &Instant| since.elapsed() > limit;
        if self.bytes <= MAX_WAITING_BYTES && !self.entries.values().any(|it| is_overdue(&it.0)) {
            return Vec::new();
        }
        let mut by_age = Vec::from_iter(self.entries.iter().map(|(key, it)| (it.0, key.clone())));
        by_age.sort();
        let mut overdue = Vec::new();
        for (since, entry) in by_age {
            if is_overdue(&since) || self.bytes > MAX_WAITING_BYTES {
                overdue.extend(self.remove(&entry));
            }
        }
        overdue
    }

    fn remove(&mut self, entry: &(String, usize)) -> Vec<Message> {
        let pieces = self.entries.remove(entry).into_iter().flat_map(|it| it.1.into_values());
        let pieces = Vec::from_iter(pieces);
        self.bytes -= pieces.iter().map(memory).sum::<usize>();
        pieces
    }
}
