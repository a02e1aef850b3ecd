//! Sends batches one after the other, until each of their events is accepted or with the rejects.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use tokio::runtime::Runtime;

use super::answer::{Failure, FailureKind, Fate, Verdict};
use super::patience::Patience;
use super::protocol::opensearch;
use super::queue::Queue;
use super::receiver::Receiver;
use super::records::{EventBytes, Record, Records};
use crate::output::checkpoints::Checkpoints;
use crate::output::health::OutputHealth;
use crate::pipeline::{Reject, Rejects};

/// Drives the connections of all outputs, also between requests, so that one that the receiver has
/// closed is not used again.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
});

#[derive(Debug, Default, Clone, Copy)]
pub struct Sent {
    pub accepted: u64,
    pub refused: u64,
    /// Changed for the sake of strict JSON readers.
    pub mended: u64,
    /// Sent again as text, since they did not fit an index's mapping.
    pub as_text: u64,
}

pub struct Sender {
    pub receiver: Arc<Receiver>,
    pub queue: Arc<Queue>,
    pub rejects: Arc<Rejects>,
    pub health: Arc<OutputHealth>,
    pub checkpoints: Option<Arc<Checkpoints>>,
    pub patience: Patience,
    pub sent: Sent,
}

impl Sender {
    /// Returns once the queue is closed and all of it is settled, or patience has run out.
    pub fn run(&mut self) -> Result<()> {
        let queue = self.queue.clone();
        let _abandon = queue.abandon_on_drop();
        while let Some(batch) = queue.next() {
            if !batch.records.is_empty() {
                let mended = |record: &Record| matches!(record.event, EventBytes::Mended(_));
                self.sent.mended += batch.records.iter().filter(mended).count() as u64;
                self.settle(&batch.records, batch.body(&self.receiver).clone())?;
            }
            if let Some(checkpoints) = &self.checkpoints {
                batch.positions.values().for_each(|at| checkpoints.note_delivered(at.clone()));
            }
        }
        Ok(())
    }

    /// A refused request is halved until the events at fault are alone. That takes about
    /// 2 log2(n) requests for each of them, and under 2n for a batch of n. No lower limit is set,
    /// since a caller could then get other callers' events rejected along with its own.
    fn settle(&mut self, records: &Records, body: Bytes) -> Result<()> {
        // The next to be sent is the last.
        let mut unsettled = self.send(records, body)?;
        unsettled.reverse();
        while let Some(records) = unsettled.pop() {
            let body = self.receiver.body(&records);
            unsettled.extend(self.send(&records, body)?.into_iter().rev());
        }
        Ok(())
    }

    /// Sends one body until the receiver judges it. Returns the parts that must still be sent.
    fn send(&mut self, records: &Records, body: Bytes) -> Result<Vec<Records>> {
        loop {
            let (verdict, retry_after) = self.post(body.clone(), records.len())?;
            let mut parts = Vec::new();
            match verdict {
                Verdict::Failed(failure) => {
                    self.pause(&failure, retry_after)?;
                    continue;
                }
                Verdict::Each(fates) => return self.settle_each(records, fates, retry_after),
                Verdict::Accepted => self.sent.accepted += records.len() as u64,
                Verdict::TooLarge(_) if records.len() > 1 => {
                    self.queue.note_too_large(records.bytes().len());
                    parts.extend(records.halves());
                }
                Verdict::Refused(_) if records.len() > 1 => parts.extend(records.halves()),
                Verdict::TooLarge(cause) | Verdict::Refused(cause) => {
                    self.refuse(records, 1, &cause)?;
                }
                Verdict::PartlyRefused { count, cause } => {
                    let all = records.len() as u64;
                    let cause = format!("refused {count} of {all}, perhaps this event: {cause}");
                    self.refuse(records, count.min(all), &cause)?;
                    self.sent.accepted += all.saturating_sub(count);
                }
            }
            self.note_success();
            return Ok(parts);
        }
    }

    fn post(&mut self, body: Bytes, count: usize) -> Result<(Verdict, Option<Duration>)> {
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start HTTP: {error}"))?;
        match runtime.block_on(self.patience.wait_for(self.receiver.post(body, count))) {
            Some(answer) => Ok(answer),
            None => {
                self.health.note_failure();
                bail!("{} does not answer", self.receiver.shown_url())
            }
        }
    }

    fn settle_each(
        &mut self,
        records: &Records,
        fates: Vec<Fate>,
        retry_after: Option<Duration>,
    ) -> Result<Vec<Records>> {
        let mut again = Records::default();
        let mut rejects = Vec::new();
        let mut first_failure = None;
        for (record, fate) in records.iter().zip(fates) {
            match fate {
                Fate::Accepted => self.sent.accepted += 1,
                Fate::Unread => again.push(record),
                Fate::Failed(failure) => {
                    again.push(record);
                    first_failure.get_or_insert(failure);
                }
                Fate::Unmappable(cause) if !matches!(record.event, EventBytes::AsText(_)) => {
                    self.push_as_text(&mut again, record, &cause);
                }
                Fate::Unmappable(cause) | Fate::Refused(cause) => {
                    rejects.push(reject(record, &self.receiver.safe_to_show(&cause)));
                }
            }
        }
        self.report(&rejects, rejects.len() as u64)?;
        match first_failure {
            None => self.note_success(),
            Some(failure) => {
                if again.len() < records.len() {
                    self.patience.note_progress();
                }
                self.pause(&failure, retry_after)?;
            }
        }
        Ok(if again.is_empty() { Vec::new() } else { vec![again] })
    }

    fn push_as_text(&mut self, again: &mut Records, record: Record, cause: &str) {
        if self.sent.as_text == 0 {
            tracing::warn!(
                "{} {}; such events are sent again as text, in eventText. Is the index template \
                 installed?",
                self.receiver.shown_url(),
                self.receiver.safe_to_show(cause)
            );
        }
        self.sent.as_text += 1;
        again.write(record.number, |out| {
            let original = record.original();
            opensearch::write_as_text(out, &original);
            EventBytes::AsText(original.into())
        });
    }

    /// Keeps all of `records` with the rejects, since `count` of them were refused.
    fn refuse(&mut self, records: &Records, count: u64, cause: &str) -> Result<()> {
        let cause = self.receiver.safe_to_show(cause);
        let rejects: Vec<_> = records.iter().map(|record| reject(record, &cause)).collect();
        self.report(&rejects, count)
    }

    fn report(&mut self, rejects: &[Reject], refused: u64) -> Result<()> {
        self.rejects.report(self.receiver.shown_url(), rejects)?;
        self.sent.refused += refused;
        self.health.refused_events.fetch_add(refused, Relaxed);
        Ok(())
    }

    fn note_success(&mut self) {
        self.health.note_success();
        if self.patience.note_progress() {
            tracing::info!("{} takes events again", self.receiver.shown_url());
        }
    }

    fn pause(&mut self, failure: &Failure, retry_after: Option<Duration>) -> Result<()> {
        let mut cause = self.receiver.safe_to_show(&failure.cause);
        if failure.kind == FailureKind::Credentials {
            self.health.note_refused_credentials();
            cause = format!("refused the credentials. It {cause}");
        } else {
            self.health.note_failure();
        }
        let message = format!("{} {cause}", self.receiver.shown_url());
        self.patience.pause(failure.kind, &message, retry_after)
    }
}

fn reject(record: Record, cause: &str) -> Reject {
    Reject::new(record.number, format!("the receiver {cause}"), &record.original())
}
