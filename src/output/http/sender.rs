//! Sends batches one after the other, until each of their events is accepted or with the rejects.
//!
//! A receiver with a wrong setup may blame every event. So a refused event is only *in doubt* until
//! the receiver has shown that it takes something else: another event, or failing that a [`trials`]
//! request. Until then no position moves past it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::HttpOutput;
use super::answer::{DeliveryFailure, FailureKind, RecordFate, RequestVerdict};
use super::encoder::RecordEncoder;
use super::queue::{Queue, QueuedBatch};
use super::records::{OutgoingRecords, RecordLayout};
use super::requester::Requester;
use super::retry_policy::RetryPolicy;
use super::tally::{RefusedEvent, Sent};
use super::trial::trials;
use crate::sys::guard::OnDrop;

/// After so many refusals in a row, a trial is quicker than halving the rest of a batch.
const LONG_RUN_OF_REFUSALS: usize = 16;

pub type SenderThread = std::thread::JoinHandle<(Sent, Result<()>)>;

pub struct Sender {
    output: Arc<HttpOutput>,
    queue: Arc<Queue>,
    requester: Requester,
    /// Whether the receiver works but is refusing a run of events. An accepted trial sets this, and
    /// a failed trial or a batch without refusals clears it. While it is set, trials are made only
    /// at the end of a batch, so that few of them are left in the receiver.
    is_in_refused_run: bool,
}

impl Sender {
    /// Starts a sender on a thread of its own. The thread gives its counts even after a failure.
    pub fn spawn(
        output: Arc<HttpOutput>,
        queue: Arc<Queue>,
        retry_policy: RetryPolicy,
    ) -> Result<SenderThread> {
        let requester = Requester::new(output.clone(), retry_policy);
        let mut sender = Self { output, queue, requester, is_in_refused_run: false };
        let span = tracing::Span::current();
        let thread = std::thread::Builder::new().spawn(move || {
            let result = span.in_scope(|| sender.run());
            (sender.requester.tally.sent, result)
        });
        thread.context("cannot start a thread")
    }

    /// Sends batches until the queue is closed and empty, or the retry policy gives up.
    fn run(&mut self) -> Result<()> {
        let queue = self.queue.clone();
        let _abandon = OnDrop(|| queue.abandon());
        while let Some(batch) = queue.next() {
            if !batch.records.is_empty() {
                self.settle(&batch)?;
            }
            if let Some(checkpoints) = &self.output.checkpoints {
                batch.positions.values().for_each(|at| checkpoints.note_delivered(at.clone()));
            }
        }
        Ok(())
    }

    /// Sends a batch, and then its parts, until each event is accepted or kept with the rejects.
    fn settle(&mut self, batch: &QueuedBatch) -> Result<()> {
        // This is a stack: the last part is sent next.
        let mut unsettled = Vec::new();
        let mut in_doubt = Vec::new();
        let (mut has_refused, mut has_taken_since_refusal) = (false, false);
        let mut sent_bytes = batch.records.bytes().len();
        let body = batch.body(&self.output.receiver).clone();
        let mut outcome = self.requester.send_body(&batch.records, body)?;
        loop {
            if outcome.is_too_large {
                self.queue.note_too_large(sent_bytes);
            }
            unsettled.extend(outcome.again.into_iter().rev());
            has_refused |= outcome.refused_any;
            if outcome.took_any {
                has_taken_since_refusal = has_refused;
                self.send_a_last_time(std::mem::take(&mut in_doubt))?;
                self.requester.tally.refuse(outcome.singled_out)?;
            } else {
                in_doubt.extend(outcome.singled_out);
            }

            let (is_at_end, is_long_run) =
                (unsettled.is_empty(), in_doubt.len() >= LONG_RUN_OF_REFUSALS);
            if is_at_end && has_taken_since_refusal && !is_long_run {
                // The receiver took the rest of the refused batch, so these events are at fault.
                self.requester.tally.refuse(std::mem::take(&mut in_doubt))?;
            } else if is_at_end || is_long_run && !self.is_in_refused_run {
                unsettled.extend(self.hold(std::mem::take(&mut in_doubt))?);
            }

            let Some(records) = unsettled.pop() else { break };
            sent_bytes = records.bytes().len();
            outcome = self.requester.send(&records)?;
        }
        self.is_in_refused_run &= has_refused;
        Ok(())
    }

    /// Waits until the receiver takes the first event in doubt, or a trial. Returns the events that
    /// must then be sent in the ordinary way.
    fn hold(&mut self, in_doubt: Vec<RefusedEvent>) -> Result<Option<OutgoingRecords>> {
        let Some((first, others)) = in_doubt.split_first() else { return Ok(None) };
        while let Some(refusal) = self.send_alone(first)? {
            let Some((failure, retry_after)) = self.run_trials(&refusal)? else {
                self.is_in_refused_run = true;
                self.send_a_last_time(in_doubt)?;
                return Ok(None);
            };
            self.is_in_refused_run = false;
            self.requester.pause(&failure, retry_after)?;
        }
        let mut again = OutgoingRecords::default();
        for refusal in others {
            self.encode(refusal).iter().for_each(|record| again.push(record));
        }
        Ok(Some(again).filter(|again| !again.is_empty()))
    }

    /// Returns why the events must wait and for how long, or `None` if a trial was accepted.
    fn run_trials(
        &mut self,
        refusal: &RefusedEvent,
    ) -> Result<Option<(DeliveryFailure, Option<Duration>)>> {
        let accepted = self.requester.last_accepted.as_ref();
        for trial in trials(self.output.receiver.config(), &refusal.event, accepted) {
            let body = self.output.receiver.body(&trial.records);
            let (verdict, retry_after) = self.requester.post(body, trial.records.len())?;
            let is_accepted = match verdict {
                RequestVerdict::Accepted => true,
                RequestVerdict::Failed(failure) => return Ok(Some((failure, retry_after))),
                RequestVerdict::Each(fates) => matches!(fates[..], [RecordFate::Accepted]),
                _ => false,
            };
            if is_accepted {
                let (url, number) = (self.output.receiver.shown_url(), refusal.number);
                tracing::info!("{url}:{number}: the receiver refuses it, but took {}", trial.name);
                self.requester.note_success();
                return Ok(None);
            }
        }
        let cause = format!(
            "refuses everything; check its settings, --protocol, --compression and the \
             Content-Type. It {}",
            refusal.cause
        );
        Ok(Some((FailureKind::Setup.because(cause), None)))
    }

    /// Sends refused events once more before they are rejected, since the receiver may have been
    /// repaired after it refused them.
    fn send_a_last_time(&mut self, in_doubt: Vec<RefusedEvent>) -> Result<()> {
        let mut refused = Vec::new();
        for refusal in in_doubt {
            refused.extend(self.send_alone(&refusal)?);
        }
        self.requester.tally.refuse(refused)
    }

    /// Sends one refused event again. Returns the new refusal, or `None` if it was accepted.
    fn send_alone(&mut self, earlier: &RefusedEvent) -> Result<Option<RefusedEvent>> {
        let mut outcome = self.requester.send(&self.encode(earlier))?;
        while let Some(again) = outcome.again.pop() {
            outcome = self.requester.send(&again)?;
        }
        Ok(outcome.singled_out.pop())
    }

    fn encode(&self, RefusedEvent { event, number, .. }: &RefusedEvent) -> OutgoingRecords {
        RecordEncoder::encode_one(self.output.receiver.config(), event, *number, RecordLayout::Json)
    }
}
