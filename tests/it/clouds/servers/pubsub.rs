//! The subscription `audit` of the project `shop`.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::http::{Answer, Request, Service};
use super::{Faults, now_millis, timestamp};

const PATH: &str = "/v1/projects/shop/subscriptions/audit";

#[derive(Default)]
pub struct PubSub {
    /// Each message as JSON.
    waiting: VecDeque<String>,
    /// By the number in its ack ID: a message that has been pulled, and its deadline.
    leased: BTreeMap<u64, (String, Instant)>,
    last_number: u64,
    /// Fewer than were asked for.
    pub most_in_pull: Option<usize>,
    pub retention_seconds: Option<u64>,
    pub is_denied: bool,
    pub is_deleted: bool,
    pub faults: Faults,
    pub acknowledged: usize,
    pub extensions: usize,
    pub last_authorization: Option<String>,
}

fn error(code: u16, status: &str) -> Option<Answer> {
    let error = json!({"error": {"code": code, "status": status, "message": "as the test says"}});
    Some(Answer::new(code, error.to_string()))
}

impl PubSub {
    pub fn publish(&mut self, data: &str) {
        for _ in 0..1 + usize::from(self.faults.strikes("published twice")) {
            self.last_number += 1;
            let (data, id, time) =
                (STANDARD.encode(data), self.last_number, timestamp(now_millis()));
            let message =
                format!(r#"{{"data":"{data}","messageId":"{id}","publishTime":"{time}"}}"#);
            if self.faults.strikes("out of order") {
                self.waiting.push_front(message);
            } else {
                self.waiting.push_back(message);
            }
        }
    }

    pub fn unacknowledged(&self) -> usize {
        self.waiting.len() + self.leased.len()
    }

    /// Spares a test the wait for the deadlines.
    pub fn end_leases(&mut self) {
        self.waiting.extend(std::mem::take(&mut self.leased).into_values().map(|it| it.0));
    }

    fn pull(&mut self, most: usize) -> String {
        let now = Instant::now();
        let overdue = self.leased.extract_if(.., |_, (_, deadline)| *deadline <= now);
        self.waiting.extend(overdue.map(|(_, (message, _))| message));
        let count = most.min(self.most_in_pull.unwrap_or(1000)).min(self.waiting.len());
        if count == 0 || self.faults.strikes("empty pull") {
            return "{}".into();
        }
        let mut answer = String::from(r#"{"receivedMessages":["#);
        for message in self.waiting.drain(..count) {
            self.last_number += 1;
            // The real ones are about this long.
            write!(answer, r#"{{"ackId":"{:0190}","message":{message}}},"#, self.last_number)
                .unwrap();
            self.leased.insert(self.last_number, (message, now + Duration::from_secs(10)));
        }
        answer.pop();
        answer + "]}"
    }
}

impl Service for PubSub {
    fn answer(&mut self, request: &Request) -> Option<Answer> {
        self.last_authorization = request.headers.get("authorization").cloned();
        let Some(verb) = request.path.strip_prefix(PATH).filter(|_| !self.is_deleted) else {
            return error(404, "NOT_FOUND");
        };
        if self.is_denied || verb.is_empty() && self.retention_seconds.is_none() {
            return error(403, "PERMISSION_DENIED");
        } else if let Some(seconds) = self.retention_seconds.filter(|_| verb.is_empty()) {
            return Some(Answer::new(
                200,
                format!(r#"{{"messageRetentionDuration":"{seconds}s"}}"#),
            ));
        } else if request.body.len() > 512 << 10 {
            return error(400, "INVALID_ARGUMENT");
        } else if self.faults.strikes("unavailable") {
            return error(503, "UNAVAILABLE");
        }
        let body: Value = serde_json::from_slice(&request.body).ok()?;
        let mut answer = String::from("{}");
        if verb == ":pull" {
            answer = self.pull(body["maxMessages"].as_u64()? as usize);
        }
        for ack_id in body["ackIds"].as_array().into_iter().flatten() {
            let number = ack_id.as_str()?.parse().ok()?;
            if verb == ":acknowledge" {
                let message = self.leased.remove(&number).map(|(message, _)| message);
                self.acknowledged += 1;
                self.waiting.extend(message.filter(|_| self.faults.strikes("redelivery")));
            } else if let Some((_, deadline)) = self.leased.get_mut(&number) {
                let seconds = body["ackDeadlineSeconds"].as_u64()?;
                *deadline = Instant::now() + Duration::from_secs(seconds);
                self.extensions += usize::from(seconds > 0);
            }
        }
        (!self.faults.strikes("lost reply")).then(|| Answer::new(200, answer))
    }
}
