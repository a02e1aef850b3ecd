//! Sends one request until the receiver judges it, and sorts its events by that answer.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use tokio::runtime::Runtime;

use super::HttpOutput;
use super::answer::{DeliveryFailure, FailureKind, PostResult, RecordFate, RequestVerdict};
use super::encoder::RecordEncoder;
use super::records::{OutgoingRecord, OutgoingRecords, RecordLayout};
use super::retry_policy::RetryPolicy;
use super::tally::{DeliveryTally, RefusedEvent, Sent};

/// Drives the connections of all outputs, also between requests, so that one that the receiver has
/// closed is not used again.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
});

/// What is left of a request once its accepted events have been counted.
#[derive(Default)]
pub struct SendOutcome {
    pub took_any: bool,
    /// Whether the receiver blamed the request or an event in it.
    pub refused_any: bool,
    pub is_too_large: bool,
    /// The events that the receiver refused by name, or when they were sent alone.
    pub singled_out: Vec<RefusedEvent>,
    /// The parts that must still be sent, in order.
    pub again: Vec<OutgoingRecords>,
}

pub struct Requester {
    output: Arc<HttpOutput>,
    retry_policy: RetryPolicy,
    has_warned_of_mapping: bool,
    pub tally: DeliveryTally,
    /// The last record that the receiver accepted, which a trial may send again.
    pub last_accepted: Option<OutgoingRecords>,
}

impl Requester {
    pub fn new(output: Arc<HttpOutput>, retry_policy: RetryPolicy) -> Self {
        let tally = DeliveryTally { output: output.clone(), sent: Sent::default() };
        Self { output, retry_policy, has_warned_of_mapping: false, tally, last_accepted: None }
    }

    pub fn send(&mut self, records: &OutgoingRecords) -> Result<SendOutcome> {
        self.send_body(records, self.output.receiver.body(records))
    }

    /// A refused request is halved until the events at fault are alone. That takes about
    /// 2 log2(n) requests for each of them, and under 2n for a batch of n. No lower limit is set,
    /// since a caller could then get other callers' events rejected along with its own.
    pub fn send_body(&mut self, records: &OutgoingRecords, body: Bytes) -> Result<SendOutcome> {
        loop {
            let (verdict, retry_after) = self.post(body.clone(), records.len())?;
            let mut outcome = SendOutcome::default();
            match verdict {
                RequestVerdict::Failed(failure) => {
                    self.pause(&failure, retry_after)?;
                    continue;
                }
                RequestVerdict::Each(fates) => {
                    return self.sort_by_fate(records, fates, retry_after);
                }
                RequestVerdict::Accepted => {
                    outcome.took_any = true;
                    self.accept(records.iter())?;
                }
                RequestVerdict::PartlyRefused { count, cause } => {
                    outcome.took_any = true;
                    self.tally.refuse_some(records, count, &cause)?;
                }
                RequestVerdict::TooLarge(_) | RequestVerdict::Refused(_) if records.len() > 1 => {
                    outcome.refused_any = true;
                    outcome.is_too_large = matches!(verdict, RequestVerdict::TooLarge(_));
                    outcome.again.extend(records.halves());
                }
                RequestVerdict::TooLarge(cause) | RequestVerdict::Refused(cause) => {
                    outcome.refused_any = true;
                    let only = records.iter().next();
                    outcome.singled_out.extend(only.map(|record| RefusedEvent::of(record, cause)));
                }
            }
            if outcome.took_any {
                self.note_success();
            }
            return Ok(outcome);
        }
    }

    /// Makes one request, whose events are not counted.
    pub fn post(&mut self, body: Bytes, count: usize) -> Result<PostResult> {
        let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start HTTP: {error}"))?;
        let HttpOutput { receiver, health, .. } = &*self.output;
        runtime.block_on(self.retry_policy.wait_for(receiver.post(body, count))).ok_or_else(|| {
            health.note_failure();
            anyhow!("{} does not answer", receiver.shown_url())
        })
    }

    fn sort_by_fate(
        &mut self,
        records: &OutgoingRecords,
        fates: Vec<RecordFate>,
        retry_after: Option<Duration>,
    ) -> Result<SendOutcome> {
        let mut outcome = SendOutcome::default();
        let (mut accepted, mut again) = (Vec::new(), OutgoingRecords::default());
        let mut first_failure = None;
        for (record, fate) in records.iter().zip(fates) {
            outcome.refused_any |=
                matches!(fate, RecordFate::Unmappable(_) | RecordFate::Refused(_));
            match fate {
                RecordFate::Accepted => accepted.push(record),
                RecordFate::Unread => again.push(record),
                RecordFate::Failed(failure) => {
                    again.push(record);
                    first_failure.get_or_insert(failure);
                }
                RecordFate::Unmappable(cause) if record.changes().layout == RecordLayout::Json => {
                    self.push_as_text(&mut again, record, &cause);
                }
                RecordFate::Unmappable(cause) | RecordFate::Refused(cause) => {
                    outcome.singled_out.push(RefusedEvent::of(record, cause));
                }
            }
        }
        outcome.took_any = !accepted.is_empty();
        outcome.again.extend(Some(again).filter(|again| !again.is_empty()));
        self.accept(accepted.into_iter())?;
        if let Some(failure) = first_failure {
            if outcome.took_any {
                self.retry_policy.note_progress();
            }
            self.pause(&failure, retry_after)?;
        } else if outcome.took_any {
            self.note_success();
        }
        Ok(outcome)
    }

    fn accept<'a>(&mut self, records: impl Iterator<Item = OutgoingRecord<'a>>) -> Result<()> {
        let mut last = None;
        self.tally.accept(records.inspect(|record| last = Some(*record)))?;
        if let Some(last) = last {
            self.last_accepted = Some(OutgoingRecords::from_iter([last]));
        }
        Ok(())
    }

    fn push_as_text(&mut self, again: &mut OutgoingRecords, record: OutgoingRecord, cause: &str) {
        let receiver = &self.output.receiver;
        if !std::mem::replace(&mut self.has_warned_of_mapping, true) {
            let (url, cause) = (receiver.shown_url(), receiver.safe_to_show(cause));
            tracing::warn!(
                "{url} {cause}; such events are sent again as text, in eventText. Is the index \
                 template installed?"
            );
        }
        let (config, event) = (receiver.config(), record.original());
        let as_text =
            RecordEncoder::encode_one(config, &event, record.number, RecordLayout::AsText);
        as_text.iter().for_each(|record| again.push(record));
    }

    pub fn note_success(&mut self) {
        self.output.health.note_success();
        if self.retry_policy.note_progress() {
            tracing::info!("{} takes events again", self.output.receiver.shown_url());
        }
    }

    /// Waits for the next try, or returns the failure if there is to be none.
    pub fn pause(
        &mut self,
        failure: &DeliveryFailure,
        retry_after: Option<Duration>,
    ) -> Result<()> {
        let mut cause = self.output.receiver.safe_to_show(&failure.cause);
        if failure.kind == FailureKind::Credentials {
            self.output.health.note_refused_credentials();
            cause = format!("refused the credentials. It {cause}");
        } else {
            self.output.health.note_failure();
        }
        let message = format!("{} {cause}", self.output.receiver.shown_url());
        self.retry_policy.pause(failure.kind, &message, retry_after)
    }
}
