//! Counts what has become of events. Those that were refused or shortened go to the rejects.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::HttpOutput;
use super::records::{OutgoingRecord, OutgoingRecords, RecordLayout};
use crate::pipeline::Reject;

/// How many events a run has sent, by outcome.
#[derive(Debug, Default, Clone, Copy)]
pub struct Sent {
    pub accepted: u64,
    pub refused: u64,
    /// Accepted after a rewrite for strict JSON readers.
    pub mended: u64,
    /// Accepted without their bodies, or with less still, since they were over the size limit.
    pub shortened: u64,
    /// Accepted as text, since they did not fit an index's mapping.
    pub as_text: u64,
}

/// An event that the receiver has refused by name, or when it was sent alone.
pub struct RefusedEvent {
    pub event: Vec<u8>,
    pub number: u64,
    /// The cause in the receiver's own words, which are not yet safe to show.
    pub cause: String,
}

impl RefusedEvent {
    pub fn of(record: OutgoingRecord, cause: String) -> Self {
        Self { event: record.original(), number: record.number, cause }
    }
}

pub struct DeliveryTally {
    pub output: Arc<HttpOutput>,
    pub sent: Sent,
}

impl DeliveryTally {
    pub fn accept<'a>(&mut self, records: impl Iterator<Item = OutgoingRecord<'a>>) -> Result<()> {
        let HttpOutput { receiver, rejects, health, .. } = &*self.output;
        let mut shortened = Vec::new();
        for record in records {
            let changes = record.changes();
            self.sent.accepted += 1;
            self.sent.mended += u64::from(changes.is_mended);
            self.sent.as_text += u64::from(changes.layout == RecordLayout::AsText);
            if changes.is_shortened {
                let limit = receiver.config().max_event_bytes;
                let cause =
                    format!("sent shortened, as it is over --max-event-size ({limit} bytes)");
                shortened.push(Reject::new(record.number, cause, &record.original()));
            }
        }
        rejects.report(receiver.shown_url(), &shortened)?;
        self.sent.shortened += shortened.len() as u64;
        health.shortened_events.fetch_add(shortened.len() as u64, Relaxed);
        Ok(())
    }

    pub fn refuse(&mut self, refusals: Vec<RefusedEvent>) -> Result<()> {
        self.keep_refused(refusals.len() as u64, refusals)
    }

    /// Keeps all of `records`, since the receiver has refused `count` of them and not said which.
    pub fn refuse_some(
        &mut self,
        records: &OutgoingRecords,
        count: u64,
        cause: &str,
    ) -> Result<()> {
        let all = records.len() as u64;
        let cause = format!("refused {count} of {all}, perhaps this event: {cause}");
        self.sent.accepted += all - count;
        let refusals = records.iter().map(|record| RefusedEvent::of(record, cause.clone()));
        self.keep_refused(count, refusals.collect())
    }

    fn keep_refused(&mut self, count: u64, refusals: Vec<RefusedEvent>) -> Result<()> {
        let HttpOutput { receiver, rejects, health, .. } = &*self.output;
        let reject = |RefusedEvent { event, number, cause }| {
            let cause = format!("the receiver {}", receiver.safe_to_show(&cause));
            Reject::new(number, cause, &event)
        };
        rejects.report(receiver.shown_url(), &Vec::from_iter(refusals.into_iter().map(reject)))?;
        self.sent.refused += count;
        health.refused_events.fetch_add(count, Relaxed);
        Ok(())
    }
}
