//! FilterLogEvents and DescribeLogGroups, for the cluster `prod`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Bound;

use serde_json::{Value, json};

use super::http::{Answer, Request, Service};
use super::{Faults, now_millis};

const GROUP: &str = "/aws/eks/prod/cluster";
const PAGE_BYTES: usize = 1 << 20;

pub struct CloudWatch {
    /// By time and ID: the stream, and the message as a JSON string.
    events: BTreeMap<(i64, u64), (&'static str, String)>,
    next_id: u64,
    pub events_in_page: usize,
    /// Tests move its clock in the place of waiting. It is never ahead of the real one.
    pub clock_behind: i64,
    pub created: i64,
    pub retention_days: Option<i64>,
    pub denied: Option<&'static str>,
    pub faults: Faults,
    pub calls: usize,
    pub events_sent: usize,
    /// The period of each FilterLogEvents that was answered with its last page.
    pub periods: Vec<(i64, i64)>,
    pub last_authorization: String,
}

impl Default for CloudWatch {
    fn default() -> Self {
        Self {
            events: BTreeMap::new(),
            next_id: 0,
            events_in_page: 10_000,
            clock_behind: 0,
            created: now_millis() - 100 * 86_400_000,
            retention_days: None,
            denied: None,
            faults: Faults::default(),
            calls: 0,
            events_sent: 0,
            periods: Vec::new(),
            last_authorization: String::new(),
        }
    }
}

fn error(status: u16, kind: &str) -> Option<Answer> {
    Some(Answer::new(status, json!({"__type": kind, "message": "as the test says"}).to_string()))
}

impl CloudWatch {
    pub fn now(&self) -> i64 {
        now_millis() - self.clock_behind
    }

    pub fn put(&mut self, time: i64, message: &str) {
        let streams = ["kube-apiserver-audit-0a", "kube-apiserver-audit-1b"];
        self.put_in(streams[self.next_id as usize % 2], time, message);
    }

    pub fn put_in(&mut self, stream: &'static str, time: i64, message: &str) {
        self.next_id += 1;
        self.events.insert((time, self.next_id), (stream, Value::from(message).to_string()));
    }

    /// About how many full pages all events make.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn pages_needed(&self) -> usize {
        const AROUND_MESSAGE_BYTES: usize = 180;
        let sizes = self.events.values().map(|(_, message)| message.len() + AROUND_MESSAGE_BYTES);
        sizes.sum::<usize>().div_ceil(PAGE_BYTES)
    }

    fn filter(&mut self, request: &Value) -> Option<Answer> {
        if request["logGroupName"] != GROUP {
            return error(400, "ResourceNotFoundException");
        }
        let (start, end) = (request["startTime"].as_i64()?, request["endTime"].as_i64()?);
        let kept_from = self.retention_days.map_or(0, |days| self.now() - days * 86_400_000);
        let token = request["nextToken"].as_str();
        if start > end || token.is_some() && self.faults.strikes("expired token") {
            return error(400, "InvalidParameterException");
        }
        let mut from: (i64, u64) =
            token.map_or(Some((start, 0)), |it| serde_json::from_str(it).ok())?;
        let room = if self.faults.strikes("empty page") { 0 } else { self.events_in_page };
        let prefix = request["logStreamNamePrefix"].as_str().unwrap_or_default();
        let later = self.events.range((Bound::Included(from), Bound::Unbounded));
        let mut matching = later
            .take_while(|((time, _), _)| *time <= end)
            .filter(|((time, _), (stream, _))| *time >= kept_from && stream.starts_with(prefix))
            .peekable();
        let (mut events, mut count) = (String::new(), 0);
        while count < room
            && events.len() < PAGE_BYTES
            && let Some((&(time, id), (stream, message))) = matching.next()
        {
            let comma = if count > 0 { "," } else { "" };
            write!(
                events,
                r#"{comma}{{"logStreamName":"{stream}","timestamp":{time},"message":{message},"ingestionTime":{time},"eventId":"{id:056}"}}"#
            )
            .unwrap();
            (from, count) = ((time, id + 1), count + 1);
        }
        self.events_sent += count;
        let mut token = String::new();
        if room == 0 || matching.peek().is_some() {
            token = format!(r#","nextToken":"{}""#, json!(from));
        } else {
            self.periods.push((start, end));
        }
        Some(Answer::new(200, format!(r#"{{"events":[{events}],"searchedLogStreams":[]{token}}}"#)))
    }
}

impl Service for CloudWatch {
    fn answer(&mut self, request: &Request) -> Option<Answer> {
        self.calls += 1;
        self.last_authorization.clone_from(request.headers.get("authorization")?);
        let action = request.headers["x-amz-target"].strip_prefix("Logs_20140328.")?;
        let body: Value = serde_json::from_slice(&request.body).ok()?;
        let answer = if self.denied == Some(action) {
            error(400, "AccessDeniedException")
        } else if self.faults.strikes("throttling") {
            error(400, "ThrottlingException")
        } else if self.faults.strikes("expired credentials") {
            error(400, "ExpiredTokenException")
        } else if action == "FilterLogEvents" {
            self.filter(&body).filter(|_| !self.faults.strikes("lost reply"))
        } else {
            let group = json!({"logGroupName": GROUP, "creationTime": self.created, "retentionInDays": self.retention_days});
            let groups = Vec::from_iter(
                GROUP.starts_with(body["logGroupNamePrefix"].as_str()?).then_some(group),
            );
            Some(Answer::new(200, json!({"logGroups": groups}).to_string()))
        };
        answer.map(|answer| answer.with_time("date", self.now()))
    }
}
