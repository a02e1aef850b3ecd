//! Reads a body, and gives up on a sender that is too slow.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::budget::Budget;
use super::refusal::RequestRefusal;

/// A sender that is slower than this, in bytes a second, falls behind.
const MIN_BYTES_A_SECOND: f64 = 256.0 * 1024.0;

/// A sender may fall behind by this much. The API server itself gives up after 30 s.
const MAX_LAG: Duration = Duration::from_secs(30);

/// A sender may fall behind by only this much while other requests lack the memory that it holds.
const MAX_LAG_IN_SHORTAGE: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(200);

pub struct Upload<'a> {
    body: &'a mut Incoming,
    max_bytes: u64,
    budget: &'a Budget,
    received: u64,
    /// The time spent waiting for the sender that its bytes have not made up for. A fast start
    /// earns no credit, and a trickle does not reset it.
    lag: Duration,
    has_ended: bool,
}

impl<'a> Upload<'a> {
    pub fn new(body: &'a mut Incoming, max_bytes: u64, budget: &'a Budget) -> Self {
        Self { body, max_bytes, budget, received: 0, lag: Duration::ZERO, has_ended: false }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended || self.body.is_end_stream()
    }

    /// The next bytes, which may be none.
    pub async fn next(&mut self) -> Result<Bytes, RequestRefusal> {
        let asked = Instant::now();
        let bytes = match tokio::time::timeout(POLL, self.body.frame()).await {
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(error))) => return Err(RequestRefusal::BrokeOff(error)),
            Ok(None) => {
                self.has_ended = true;
                return Ok(Bytes::new());
            }
            Err(_) => Bytes::new(),
        };
        self.received += bytes.len() as u64;
        let made_up = Duration::from_secs_f64(bytes.len() as f64 / MIN_BYTES_A_SECOND);
        self.lag = (self.lag + asked.elapsed()).saturating_sub(made_up);
        if self.received > self.max_bytes {
            Err(RequestRefusal::TooLarge(self.max_bytes))
        } else if self.has_ended() {
            Ok(bytes)
        } else if self.lag > MAX_LAG {
            Err(RequestRefusal::TooSlow)
        } else if self.lag > MAX_LAG_IN_SHORTAGE && self.budget.is_short() {
            Err(RequestRefusal::unavailable("the body is coming slowly, and others need its room"))
        } else {
            Ok(bytes)
        }
    }
}
