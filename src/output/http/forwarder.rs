//! Joins the pipeline to the sender, for `filter` and for the live commands.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::encoder::RecordEncoder;
use super::queue::Queue;
use super::receiver::Receiver;
use super::records::OutgoingRecords;
use super::requester::Requester;
use super::retry_policy::RetryPolicy;
use super::sender::Sender;
use super::tally::Sent;
use crate::event::Event;
use crate::output::alerts::{AlertSink, Detecting, Detection};
use crate::output::checkpoints::Checkpoints;
use crate::output::health::OutputHealth;
use crate::output::live::LiveOutput;
use crate::pipeline::{DeferredWork, Encoder, Kept, Pipeline, Position, Rejects, Sink, Source};
use crate::state::State;
use crate::sys::signals::Stop;

/// A sink whose sender has a thread of its own, so that a batch leaves on time while every worker
/// waits for input.
pub struct Forwarder {
    receiver: Arc<Receiver>,
    queue: Arc<Queue>,
    sender: Option<JoinHandle<(Sent, Result<()>)>>,
    sent: Sent,
}

impl Forwarder {
    /// For inputs that end. It fails once an outage has lasted `retry_for`, and at once if the
    /// credentials or the URL are wrong.
    pub fn new(receiver: Receiver, pipeline: &Pipeline, retry_for: Duration) -> Result<Self> {
        let patience = RetryPolicy::for_outages_of(retry_for);
        Self::start(Arc::new(receiver), pipeline.rejects.clone(), Arc::default(), None, patience)
    }

    fn start(
        receiver: Arc<Receiver>,
        refused: Arc<Rejects>,
        health: Arc<OutputHealth>,
        checkpoints: Option<Arc<Checkpoints>>,
        patience: RetryPolicy,
    ) -> Result<Self> {
        let queue = Arc::new(Queue::new(receiver.config()));
        let requester = Requester::new(receiver.clone(), refused, health, patience);
        let mut sender = Sender::new(receiver.clone(), queue.clone(), requester, checkpoints);
        let span = tracing::Span::current();
        let thread = std::thread::Builder::new().spawn(move || {
            let result = span.in_scope(|| sender.run());
            (sender.sent(), result)
        });
        let sender = Some(thread.context("cannot start a thread")?);
        Ok(Self { receiver, queue, sender, sent: Sent::default() })
    }

    /// Sends what is still queued, and waits until the sender has ended. After an error of the
    /// input this delivers the events that came before it, as stdout would have.
    pub fn drain(&mut self) -> Result<()> {
        self.queue.close();
        let Some(sender) = self.sender.take() else { return Ok(()) };
        let (sent, result) = sender.join().map_err(|_| anyhow!("the sender has failed"))?;
        self.sent = sent;
        result
    }

    /// Is complete after [`Self::drain`].
    pub fn sent(&self) -> Sent {
        self.sent
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Sink for Forwarder {
    type Encoder = RecordEncoder;

    fn encoder(&self) -> RecordEncoder {
        RecordEncoder::new(self.receiver.config())
    }

    fn write(
        &mut self,
        records: OutgoingRecords,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        match self.queue.push(&records, position) {
            Ok(None) => Ok(None),
            Ok(Some(batch)) => {
                let receiver = self.receiver.clone();
                Ok(Some(Box::new(move || _ = batch.body(&receiver))))
            }
            Err(abandoned) => self.drain().and(Err(abandoned.into())),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.drain()
    }
}

impl AlertSink for Forwarder {
    /// The protocols ask no more of a record than that it is a JSON object.
    fn batch_of(&self, lines: &[Vec<u8>]) -> OutgoingRecords {
        let mut encoder = self.encoder();
        lines.iter().for_each(|line| encoder.push(&Kept::unchanged(&Event::parse_edited(line))));
        encoder.take().0
    }
}

/// The HTTP output of `tail` and `serve`. It holds its events through any failure, until a stop.
pub struct LiveForwarder {
    receiver: Arc<Receiver>,
    detection: Option<Arc<Detection>>,
    checkpoints: Option<Arc<Checkpoints>>,
    health: Arc<OutputHealth>,
    refused: Arc<Rejects>,
    stop: Stop,
}

impl LiveForwarder {
    /// `refused` gets the events that the receiver refuses for good, and the whole of shortened ones.
    pub fn new(
        receiver: Receiver,
        detection: Option<Arc<Detection>>,
        state: Option<Arc<State>>,
        health: Arc<OutputHealth>,
        refused: Arc<Rejects>,
        stop: Stop,
    ) -> Self {
        // What a receiver has accepted is its own to keep, so there is nothing to sync.
        let checkpoints = state.map(|state| Arc::new(Checkpoints::new(state, || Ok(()))));
        Self { receiver: Arc::new(receiver), detection, checkpoints, health, refused, stop }
    }
}

impl LiveOutput for LiveForwarder {
    fn recover(&mut self) -> Result<()> {
        self.checkpoints.as_ref().map_or(Ok(()), |checkpoints| checkpoints.save())
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let mut patience = RetryPolicy::until(self.stop.clone());
        if self.checkpoints.is_some() {
            patience = patience.or_policy_change(&pipeline.processor);
        }
        let mut sink = Forwarder::start(
            self.receiver.clone(),
            self.refused.clone(),
            self.health.clone(),
            self.checkpoints.clone(),
            patience,
        )?;
        let deliver = || {
            let state = self.checkpoints.as_deref().map(Checkpoints::state);
            let result =
                Detecting::deliver(self.detection.as_ref(), &mut sink, state, pipeline, source);
            result.and(sink.drain())
        };
        let Some(checkpoints) = &self.checkpoints else { return deliver() };
        // The progress made before a failure is saved too, or a restart would repeat it.
        checkpoints.while_saving(deliver).inspect_err(|_| _ = checkpoints.save())
    }
}
