//! The two calls to CloudWatch Logs, within its quota.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use crate::cloud::api::{ApiClient, ApiFailure, values_of};
use crate::cloud::aws::{AwsAccount, is_region};
use crate::cloud::{runtime, variable};
use crate::input::cloud::{DAY_MILLIS, now_millis};
use crate::json::{Kind, Value};
use crate::pipeline::{Block, Cancelled};
use crate::sys::backoff::Backoff;
use crate::sys::guard::lock;
use crate::sys::hash::key_of;
use crate::sys::signals::Stop;
use crate::untrusted::printable;

const STREAM_PREFIX: &str = "kube-apiserver-audit";

/// The smallest regional quota is 5 calls a second. The rest is room for jitter.
const DEFAULT_CALLS_A_SECOND: f64 = 4.8;
const RATE_VARIABLE: &str = "AUDIT_PROC_CLOUDWATCH_CALLS_PER_SECOND";

/// The earliest time for the next call. The quota is the account's, so all groups share this.
static NEXT_TURN: Mutex<Option<Instant>> = Mutex::new(None);

const TIMEOUT: Duration = Duration::from_secs(60);

/// A failure is passed over in silence for this long. Before the first answer it is not waited out
/// any longer, since a wrong address is likelier than an outage.
const HICCUP: Duration = Duration::from_secs(3);

/// CloudWatch takes events that are up to this much older than their group.
const OLDEST_EVENT_MILLIS: i64 = 14 * DAY_MILLIS;

#[derive(Debug)]
pub struct LogGroup {
    /// `eks://CLUSTER`
    pub url: Arc<str>,
    name: String,
    account: AwsAccount,
    region: String,
    endpoint: String,
    api: ApiClient,
    between_calls: Duration,
    has_answered: AtomicBool,
    /// How far this machine's clock is ahead of CloudWatch's, in milliseconds.
    clock_ahead: AtomicI64,
}

pub struct LogEvent {
    /// CloudWatch's time of the event, in milliseconds.
    pub time: i64,
    /// A hash of its stream and ID. It only has to differ from those of events close in time.
    pub id: u64,
    message: Vec<u8>,
}

pub struct LogPage {
    pub events: Vec<LogEvent>,
    pub next_token: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupFacts {
    pub creation_time: i64,
    retention_in_days: Option<u16>,
}

/// How long a call goes on trying, unless it is cancelled.
#[derive(Clone)]
pub struct CallLimits {
    pub patience: Duration,
    pub cancelled: Stop,
}

impl GroupFacts {
    /// The time before which events have expired.
    pub fn expired_before(&self, now: i64) -> Option<i64> {
        self.retention_in_days.map(|days| now - i64::from(days) * DAY_MILLIS)
    }

    /// No event of the group is older than this.
    pub fn earliest_event(&self) -> i64 {
        self.creation_time.saturating_sub(OLDEST_EVENT_MILLIS).max(0)
    }
}

impl LogEvent {
    pub fn write_line(&self, block: &mut Block) {
        block.extend(&self.message);
        block.extend(b"\n");
    }
}

impl LogGroup {
    pub fn open(url: &str) -> Result<Arc<Self>> {
        let cluster = url.trim_start_matches("eks://").trim_end_matches('/');
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ensure!(
            !cluster.is_empty() && cluster.bytes().all(is_in_name),
            "{}: expected eks://CLUSTER, with the name that `aws eks list-clusters` shows",
            printable(url)
        );
        let account = AwsAccount::from_environment()?;
        let region = account.region.clone().filter(|region| is_region(region));
        let region = region.with_context(|| format!("{url} needs its region; set AWS_REGION"))?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = account.endpoint("CloudWatch", "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS")?;
        let endpoint = endpoint.unwrap_or_else(|| format!("https://logs.{region}.{domain}"));
        let endpoint = reqwest::Url::parse(&endpoint).context("CloudWatch's endpoint is no URL")?;
        let rate = variable(RATE_VARIABLE).map_or(Ok(DEFAULT_CALLS_A_SECOND), |rate| rate.parse());
        let rate = rate.ok().filter(|rate| *rate >= 0.01);
        let rate = rate.with_context(|| format!("{RATE_VARIABLE} must be 0.01 or more"))?;
        Ok(Arc::new(Self {
            url: format!("eks://{cluster}").into(),
            name: format!("/aws/eks/{cluster}/cluster"),
            account,
            region,
            endpoint: endpoint.into(),
            api: ApiClient::new(TIMEOUT)?,
            between_calls: Duration::from_secs_f64(1.0 / rate),
            has_answered: false.into(),
            clock_ahead: 0.into(),
        }))
    }

    /// The present, in milliseconds. A clock that is ahead must not cut the allowance for lateness.
    pub(super) fn now(&self) -> i64 {
        now_millis() - self.clock_ahead.load(Relaxed)
    }

    pub(super) fn facts(&self, limits: &CallLimits) -> Result<GroupFacts> {
        // Groups come in the order of their names, so the one with the very name is the first.
        let request = json!({"logGroupNamePrefix": self.name});
        let facts = self.call("DescribeLogGroups", &request, limits, |answer| {
            let is_own =
                |group: &Value| group.get("logGroupName").is_some_and(|it| it.is(&self.name));
            match answer.get("logGroups")?.items().find(is_own) {
                Some(group) => serde_json::from_slice(group.raw()).ok().map(Some),
                None => Some(None),
            }
        })?;
        facts.with_context(|| self.missing())
    }

    pub(super) fn page(
        &self,
        times: &Range<i64>,
        token: Option<&str>,
        limits: &CallLimits,
    ) -> Result<LogPage> {
        let mut request = json!({
            "logGroupName": self.name, "logStreamNamePrefix": STREAM_PREFIX,
            "startTime": times.start, "endTime": times.end - 1,
        });
        if let Some(token) = token {
            request["nextToken"] = token.into();
        }
        let mut page = self.call("FilterLogEvents", &request, limits, parse_page)?;
        // An event at the edge of two slices must come from only one of them.
        page.events.retain(|event| times.contains(&event.time));
        Ok(page)
    }

    fn call<T>(
        &self,
        action: &str,
        request: &serde_json::Value,
        limits: &CallLimits,
        parse: impl Fn(Value) -> Option<T>,
    ) -> Result<T> {
        let (body, mut backoff) = (Bytes::from(request.to_string()), Backoff::default());
        let mut failing_since = None;
        loop {
            ensure!(!limits.cancelled.wait(self.take_turn()), Cancelled);
            let answer = runtime()?.block_on(self.send(action, body.clone())).and_then(|answer| {
                Ok(Value::parse(&answer).ok().and_then(&parse).ok_or_else(ApiFailure::garbled)?)
            });
            let error = match answer {
                Ok(parsed) => return Ok(parsed),
                Err(error) => self.explain(action, error),
            };
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            let patience = if self.has_answered.load(Relaxed) { limits.patience } else { HICCUP };
            if !ApiFailure::of(&error).is_some_and(ApiFailure::may_pass) || failing_for > patience {
                return Err(error);
            }
            let pause = backoff.next_pause();
            if failing_for > HICCUP {
                tracing::warn!("{error:#}; trying again in {pause:.1?}");
            }
            limits.cancelled.wait(pause);
        }
    }

    /// Returns the wait for the next free turn.
    fn take_turn(&self) -> Duration {
        let (mut next, now) = (lock(&NEXT_TURN), Instant::now());
        let own = next.map_or(now, |next| next.max(now));
        *next = Some(own + self.between_calls);
        own - now
    }

    async fn send(&self, action: &str, body: Bytes) -> Result<Bytes> {
        let mut request = hyper::Request::post(&self.endpoint)
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("Logs_20140328.{action}"))
            .body(body.into())?;
        self.account.sign(&mut request, "logs", &self.region).await?;
        let sent_at = now_millis();
        let answer = self.api.send(request).await;
        let has_answered = answer.as_ref().err().is_none_or(|failure| failure.status.is_some());
        self.has_answered.fetch_or(has_answered, Relaxed);
        let answer = answer?;
        if let Some(date) = answer.date {
            // The date is cut to whole seconds, and servers renew it only once in each.
            self.clock_ahead.store((sent_at - date.as_millisecond() - 2000).max(0), Relaxed);
        }
        Ok(answer.body)
    }

    fn explain(&self, action: &str, error: anyhow::Error) -> anyhow::Error {
        let Self { url, name, .. } = self;
        let context = match ApiFailure::of(&error) {
            Some(failure) if failure.is_denial() => {
                format!("cannot read {url}: access denied; this needs logs:{action} on {name}")
            }
            Some(failure) if failure.code == "ResourceNotFoundException" => self.missing(),
            _ => format!("cannot read {url}"),
        };
        error.context(context)
    }

    fn missing(&self) -> String {
        let Self { url, name, region, .. } = self;
        format!(
            "cannot read {url}: there is no log group {name} in {region}; check the name and \
             AWS_REGION, and turn on the cluster's audit logging"
        )
    }
}

fn parse_page(answer: Value) -> Option<LogPage> {
    let [events, token] = values_of(answer, ["events", "nextToken"]);
    let events = events.filter(|events| events.kind() == Kind::Array)?.items().map(parse_event);
    let events = events.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    let next_token = token.and_then(Value::as_str).filter(|token| !token.is_empty());
    Some(LogPage { events, next_token: next_token.map(String::from) })
}

/// The inner `None` stands for an event of another stream, as some emulators ignore the prefix.
fn parse_event(event: Value) -> Option<Option<LogEvent>> {
    let [time, id, stream, message] =
        values_of(event, ["timestamp", "eventId", "logStreamName", "message"]);
    let stream = stream?.as_bytes()?;
    if !stream.starts_with(STREAM_PREFIX.as_bytes()) {
        return Some(None);
    }
    let mut message = message?.as_bytes()?.into_owned();
    message.truncate(message.trim_ascii_end().len());
    if memchr::memchr(b'\n', &message).is_some() {
        message.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
    }
    Some(Some(LogEvent {
        time: time?.as_i64()?,
        id: key_of([&*stream, id?.raw()]) as u64,
        message,
    }))
}
