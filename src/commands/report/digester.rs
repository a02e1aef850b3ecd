//! The workers' half of the report: reduces each event to a row of a digest.

use foldhash::quality::RandomState;

use super::digest::{Digest, DigestBuilder, DigestRow};
use super::group_keys::{self, ListedRequest};
use super::latency::LatencySample;
use crate::detect::{MatchedEvents, RuleMatcher};
use crate::event::time::ServerTimes;
use crate::event::{Event, EventKey};
use crate::pipeline::{Encoder, Kept};
use crate::query::pairing::{BlockPairing, StageBatch, StageSums};
use crate::request::{Outcome, Phase, RequestKey, RequestStage};

pub struct Digester {
    hasher: RandomState,
    digest: DigestBuilder,
    matcher: RuleMatcher,
    pairing: BlockPairing,
    server_times: ServerTimes,
}

impl Digester {
    pub fn new(hasher: RandomState, matcher: RuleMatcher) -> Self {
        let (digest, pairing, server_times) = Default::default();
        Self { hasher, digest, matcher, pairing, server_times }
    }
}

impl Encoder for Digester {
    type Batch = (Digest, StageBatch, MatchedEvents);

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        // Rules see an event as it came, as they do in `detect`.
        let unredacted = kept.unredacted.map(Event::parse_edited);
        self.matcher.look_at(unredacted.as_ref().unwrap_or(event), kept.cluster_name());
        let request = ListedRequest::of(event, response_code(event));
        group_keys::collect(&request, &mut self.digest);
        let (received, staged) = times(event, &mut self.server_times);
        let stage =
            RequestStage::of(event, &RequestKey::received_at(event, received), &self.hasher);
        let has_ended = stage.phase == Phase::Ended;
        let latency = received.zip(staged).filter(|_| has_ended && !stage.is_long_running);
        let time = staged.or(received);
        self.pairing.push_event(stage, StageSums::of_event(0, time), event);
        self.digest.end_row(DigestRow {
            is_last: has_ended,
            has_ended,
            time,
            bytes: kept.json.len() as u32 + 1,
            latency: latency.and_then(|(from, to)| LatencySample::new(&request.verb, to - from)),
            ..unfinished_row(event, request.code)
        });
    }

    fn take(&mut self) -> (Self::Batch, usize) {
        let ((digest, digest_bytes), matched) = (self.digest.take(), self.matcher.take());
        let (stages, stage_bytes) = self.pairing.take();
        let bytes = digest_bytes + stage_bytes + matched.memory();
        ((digest, stages, matched), bytes)
    }
}

/// Counts a request that never ended, given its last event. Its bytes have been counted already.
pub fn add_unfinished(event: &Event, digest: &mut DigestBuilder) {
    let request = ListedRequest::of(event, response_code(event));
    group_keys::collect(&request, digest);
    digest.end_row(DigestRow { time: event.time(), ..unfinished_row(event, request.code) });
}

#[inline]
fn unfinished_row(event: &Event, code: u16) -> DigestRow {
    let has_failed = code >= 400 && Outcome::of(event).is_failure();
    DigestRow { is_last: true, has_failed, code, ..DigestRow::default() }
}

/// The receive time and the stage time, which are the same at the first stage.
#[inline]
fn times(event: &Event, server_times: &mut ServerTimes) -> (Option<i64>, Option<i64>) {
    let mut micros = |field| match event.get(field)?.raw() {
        [b'"', text @ .., b'"'] if let Some(time) = server_times.parse(text) => Some(time),
        _ => event.micros(field),
    };
    let received = micros(EventKey::RequestReceivedTimestamp);
    let is_same =
        event.get(EventKey::RequestReceivedTimestamp) == event.get(EventKey::StageTimestamp);
    (received, if is_same { received } else { micros(EventKey::StageTimestamp) })
}

#[inline]
fn response_code(event: &Event) -> u16 {
    match event.get(EventKey::ResponseStatus).map(|status| status.raw()) {
        None => 0,
        Some(br#"{"metadata":{},"code":200}"#) => 200,
        Some(_) => event.response_code().and_then(|code| code.try_into().ok()).unwrap_or(0),
    }
}
