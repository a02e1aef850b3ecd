//! Joins the pipeline to the sender, for `filter` and for the live commands.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::HttpOutput;
use super::encoder::RecordEncoder;
use super::queue::Queue;
use super::receiver::Receiver;
use super::records::OutgoingRecords;
use super::retry_policy::RetryPolicy;
use super::sender::{Sender, SenderThread};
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
    output: Arc<HttpOutput>,
    queue: Arc<Queue>,
    sender: Option<SenderThread>,
    sent: Sent,
}

impl Forwarder {
    /// Starts a forwarder for inputs that end. It fails once an outage has lasted `retry_for`, and
    /// at once if the credentials or the URL are wrong.
    pub fn new(receiver: Receiver, pipeline: &Pipeline, retry_for: Duration) -> Result<Self> {
        let rejects = pipeline.rejects.clone();
        let output = HttpOutput { receiver, rejects, health: Arc::default(), checkpoints: None };
        Self::start(Arc::new(output), RetryPolicy::for_outages_of(retry_for))
    }

    fn start(output: Arc<HttpOutput>, retry_policy: RetryPolicy) -> Result<Self> {
        let queue = Arc::new(Queue::new(output.receiver.config()));
        let sender = Some(Sender::spawn(output.clone(), queue.clone(), retry_policy)?);
        Ok(Self { output, queue, sender, sent: Sent::default() })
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

    /// What has become of the events. The counts are zero until [`Self::drain`] has returned.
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
        RecordEncoder::new(self.output.receiver.config())
    }

    fn write(
        &mut self,
        records: OutgoingRecords,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        match self.queue.push(&records, position) {
            Ok(None) => Ok(None),
            Ok(Some(batch)) => {
                let output = self.output.clone();
                Ok(Some(Box::new(move || _ = batch.body(&output.receiver))))
            }
            Err(abandoned) => self.drain().and(Err(abandoned)),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.drain()
    }
}

impl AlertSink for Forwarder {
    /// Encodes alerts like events, since the protocols only need a record to be a JSON object.
    fn batch_of(&self, lines: &[Vec<u8>]) -> OutgoingRecords {
        let mut encoder = self.encoder();
        lines.iter().for_each(|line| encoder.push(&Kept::unchanged(&Event::parse_edited(line))));
        encoder.take().0
    }
}

/// The HTTP output of `tail` and `serve`. It holds its events through any failure, until a stop.
pub struct LiveForwarder {
    output: Arc<HttpOutput>,
    detection: Option<Arc<Detection>>,
    stop: Stop,
}

impl LiveForwarder {
    pub fn new(
        receiver: Receiver,
        detection: Option<Arc<Detection>>,
        state: Option<Arc<State>>,
        health: Arc<OutputHealth>,
        rejects: Arc<Rejects>,
        stop: Stop,
    ) -> Self {
        // What a receiver has accepted is its own to keep, so there is nothing to sync.
        let checkpoints = state.map(|state| Checkpoints::new(state, || Ok(())));
        let output = Arc::new(HttpOutput { receiver, rejects, health, checkpoints });
        Self { output, detection, stop }
    }
}

impl LiveOutput for LiveForwarder {
    fn recover(&mut self) -> Result<()> {
        self.output.checkpoints.as_ref().map_or(Ok(()), Checkpoints::save)
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let mut retry_policy = RetryPolicy::until(self.stop.clone());
        let checkpoints = self.output.checkpoints.as_ref();
        if checkpoints.is_some() {
            retry_policy = retry_policy.or_policy_change(&pipeline.processor);
        }
        let mut sink = Forwarder::start(self.output.clone(), retry_policy)?;
        let (detection, state) = (self.detection.as_ref(), checkpoints.map(Checkpoints::state));
        let deliver =
            || Detecting::deliver(detection, &mut sink, state, pipeline, source).and(sink.drain());
        let Some(checkpoints) = checkpoints else { return deliver() };
        // The progress made before a failure is saved too, or a restart would repeat it.
        checkpoints.while_saving(deliver).inspect_err(|_| _ = checkpoints.save())
    }
}
