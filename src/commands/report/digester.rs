//! The workers' half of the report: boils each event down to a row of a digest.

use foldhash::quality::RandomState;

use super::digest::{Digest, DigestBuilder, Row};
use super::group_keys::{self, Request};
use super::latency::Sample;
use crate::detect::{Sightings, Spotter};
use crate::event::time::ServerTimes;
use crate::event::{Event, Field};
use crate::pipeline::{Encoder, Kept, Phase, RequestIdentity};
use crate::query::sighting::Sighting;

pub struct Digester {
    hasher: RandomState,
    digest: DigestBuilder,
    spotter: Spotter,
    server_times: ServerTimes,
}

impl Digester {
    pub fn new(hasher: RandomState, spotter: Spotter) -> Self {
        Self {
            digest: DigestBuilder::new(hasher.clone()),
            hasher,
            spotter,
            server_times: ServerTimes::default(),
        }
    }
}

impl Encoder for Digester {
    type Batch = (Digest, Sightings);

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        // Rules see an event as it came, as they do in `detect`.
        self.spotter.look_at(kept.unredacted.map(Event::parse_edited).as_ref().unwrap_or(event));
        let request = Request::of(event, response_code(event));
        group_keys::collect(&request, &mut self.digest);

        let (received, staged) = times(event, &mut self.server_times);
        let identity = RequestIdentity::received_at(event, received);
        let sighting = Sighting::of(event, &identity, &self.hasher);
        let has_latency = sighting.phase == Phase::Ended && !sighting.is_long_running;
        let latency = received.zip(staged).filter(|_| has_latency);
        self.digest.end_row(Row {
            sighting,
            time: staged.or(received),
            bytes: kept.json.len() as u32 + 1,
            code: request.code,
            latency: latency.and_then(|(from, to)| Sample::new(&request.verb, to - from)),
        });
    }

    fn take(&mut self) -> (Self::Batch, usize) {
        let ((digest, digest_bytes), sightings) = (self.digest.take(), self.spotter.take());
        let bytes = digest_bytes + sightings.memory();
        ((digest, sightings), bytes)
    }
}

/// The receive time and the stage time, which are the same at the first stage.
#[inline]
fn times(event: &Event, server_times: &mut ServerTimes) -> (Option<i64>, Option<i64>) {
    let mut micros = |field| match event.get(field)?.raw() {
        [b'"', text @ .., b'"'] if let Some(time) = server_times.parse(text) => Some(time),
        _ => event.micros(field),
    };
    let received = micros(Field::RequestReceivedTimestamp);
    let is_same = event.get(Field::RequestReceivedTimestamp) == event.get(Field::StageTimestamp);
    (received, if is_same { received } else { micros(Field::StageTimestamp) })
}

#[inline]
fn response_code(event: &Event) -> u16 {
    match event.get(Field::ResponseStatus).map(|status| status.raw()) {
        None => 0,
        Some(br#"{"metadata":{},"code":200}"#) => 200,
        Some(_) => event.response_code().and_then(|code| code.try_into().ok()).unwrap_or(0),
    }
}
