//! The REST calls to a subscription.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use bytes::Bytes;
use hyper::Method;
use object_store::gcp::GcpCredentialProvider;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::json;

use crate::cloud::api::{ApiClient, ApiFailure, values_of};
use crate::cloud::{google, refuse_plain_http, runtime, variable};
use crate::event::time;
use crate::json::{Kind, Value};
use crate::sys::hash::key_of;
use crate::untrusted::printable;

/// The most that Pub/Sub gives in one pull. That many IDs also fit into a request of 512 kB.
pub const MESSAGES_IN_REQUEST: usize = 1000;

/// Pub/Sub holds a pull open for a while if it has no message.
const PULL_TIMEOUT: Duration = Duration::from_secs(120);
const TIMEOUT: Duration = Duration::from_secs(10);

const CONSUME: &str = "pubsub.subscriptions.consume (roles/pubsub.subscriber)";

pub struct Subscription {
    /// `pubsub://PROJECT/SUBSCRIPTION`
    pub url: Arc<str>,
    address: String,
    /// The emulator takes none.
    credentials: Option<GcpCredentialProvider>,
    pull_api: ApiClient,
    api: ApiClient,
}

/// What a message is known by when it comes again. Journals store these, so what goes into one must
/// never change.
pub type MessageKey = u128;

pub struct Message {
    pub ack_id: Arc<str>,
    pub key: MessageKey,
    /// In milliseconds.
    pub published: Option<i64>,
    pub data: Vec<u8>,
    pub piece: Option<PieceOfEntry>,
}

/// Which piece a message is of an entry that Cloud Logging has split.
#[derive(Clone)]
pub struct PieceOfEntry {
    /// The entry's `split.uid` and `split.totalSplits`.
    pub entry: (String, usize),
    pub index: usize,
}

impl Subscription {
    pub fn open(url: &str) -> Result<Arc<Self>> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'+');
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.~+%:".contains(&it))
        };
        let parts = Vec::from_iter(url.trim_start_matches("pubsub://").split_terminator('/'));
        let (project, name) = match parts[..] {
            [project, name] | ["projects", project, "subscriptions", name] => (project, name),
            _ => ("", ""),
        };
        ensure!(
            is_name(project) && is_name(name),
            "{}: expected pubsub://PROJECT/SUBSCRIPTION",
            printable(url)
        );
        let (endpoint, credentials) = match variable("PUBSUB_EMULATOR_HOST") {
            Some(host) => (format!("http://{}", host.trim_start_matches("http://")), None),
            None => {
                let endpoint = variable("CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB");
                refuse_plain_http("Pub/Sub", endpoint.as_deref(), "GOOGLE_ALLOW_HTTP")?;
                let endpoint = endpoint.unwrap_or("https://pubsub.googleapis.com".into());
                (endpoint, Some(google::credentials()?))
            }
        };
        let path = format!("v1/projects/{project}/subscriptions/{name}");
        let address =
            format!("{}/{}", endpoint.trim_end_matches('/'), utf8_percent_encode(&path, ESCAPED));
        address.parse::<hyper::Uri>().context("the endpoint of Pub/Sub is no URL")?;
        Ok(Arc::new(Self {
            url: format!("pubsub://{project}/{name}").into(),
            address,
            credentials,
            pull_api: ApiClient::new(PULL_TIMEOUT)?,
            api: ApiClient::new(TIMEOUT)?,
        }))
    }

    /// With `waits`, the server may hold the call until it has a message.
    pub(super) fn pull(&self, waits: bool) -> Result<Vec<Message>> {
        let mut request = json!({"maxMessages": MESSAGES_IN_REQUEST});
        if !waits {
            request["returnImmediately"] = true.into();
        }
        let answer =
            match self.post(if waits { &self.pull_api } else { &self.api }, "pull", &request) {
                // That is one way in which Pub/Sub ends a pull that has found nothing.
                Err(error)
                    if ApiFailure::of(&error).is_some_and(|it| it.code == "DEADLINE_EXCEEDED") =>
                {
                    return Ok(Vec::new());
                }
                answer => answer?,
            };
        let messages = || {
            let answer = Value::parse(&answer).ok().filter(|it| it.kind() == Kind::Object)?;
            let received = answer.get("receivedMessages").into_iter().flat_map(Value::items);
            received.map(parse_message).collect::<Option<_>>()
        };
        messages().ok_or_else(|| self.explain(ApiFailure::garbled().into(), CONSUME))
    }

    pub(super) fn acknowledge(&self, ack_ids: &[Arc<str>]) -> Result<()> {
        self.post(&self.api, "acknowledge", &json!({"ackIds": ack_ids})).map(drop)
    }

    /// A deadline of zero gives the messages back.
    pub(super) fn set_deadline(&self, ack_ids: &[Arc<str>], deadline: Duration) -> Result<()> {
        let request = json!({"ackIds": ack_ids, "ackDeadlineSeconds": deadline.as_secs()});
        self.post(&self.api, "modifyAckDeadline", &request).map(drop)
    }

    /// How long the subscription keeps a message. `None` if it does not say.
    pub(super) fn retention(&self) -> Result<Option<Duration>> {
        let answer = self.send(&self.api, Method::GET, "", String::new());
        let answer = answer.map_err(|error| self.explain(error, "pubsub.subscriptions.get"))?;
        let retention = || {
            let text = Value::parse(&answer).ok()?.get("messageRetentionDuration")?.as_str()?;
            Duration::try_from_secs_f64(text.strip_suffix('s')?.parse().ok()?).ok()
        };
        Ok(retention())
    }

    fn post(&self, api: &ApiClient, verb: &str, request: &serde_json::Value) -> Result<Bytes> {
        let answer = self.send(api, Method::POST, &format!(":{verb}"), request.to_string());
        answer.map_err(|error| self.explain(error, CONSUME))
    }

    fn send(&self, api: &ApiClient, method: Method, verb: &str, body: String) -> Result<Bytes> {
        runtime()?.block_on(async {
            let mut request = hyper::Request::builder()
                .method(method)
                .uri(format!("{}{verb}", self.address))
                .header("content-type", "application/json");
            if let Some(credentials) = &self.credentials {
                let token =
                    credentials.get_credential().await.map_err(|error| anyhow!("{error}"))?;
                request = request.header("authorization", format!("Bearer {}", token.bearer));
            }
            Ok(api.send(request.body(body.into())?).await?.body)
        })
    }

    fn explain(&self, error: anyhow::Error, permission: &str) -> anyhow::Error {
        let cause = match ApiFailure::of(&error).and_then(|failure| failure.status) {
            Some(401) => ": the Google Cloud credentials are wrong or have expired".to_owned(),
            Some(403) => format!(": access denied; this needs {permission}"),
            Some(404) => {
                ": no such subscription; by default, one expires after 31 idle days".into()
            }
            _ => String::new(),
        };
        error.context(format!("cannot read {}{cause}", self.url))
    }
}

fn parse_message(received: Value) -> Option<Message> {
    let [ack_id, message] = values_of(received, ["ackId", "message"]);
    let [data, id, published] = values_of(message?, ["data", "messageId", "publishTime"]);
    let data = data.map_or(Some(Default::default()), Value::as_bytes)?;
    // What is no base64 goes on as it is, to be rejected.
    let data = STANDARD.decode(&data).or_else(|_| URL_SAFE.decode(&data)).unwrap_or(data.into());

    // Logging may publish an entry twice, under two message IDs. It counts entries as the same if
    // they have the same project, time and insert ID.
    let keys = ["insertId", "timestamp", "logName", "operation", "split"];
    let fields = Value::parse(data.trim_ascii()).map_or([None; 5], |it| values_of(it, keys));
    let key = match fields {
        [Some(insert_id), Some(_), ..] if !insert_id.is("") => {
            key_of(fields.map(|field| field.map_or(&[][..], Value::raw)))
        }
        _ => key_of([id?.raw()]),
    };
    let piece = fields[4].and_then(parse_piece);
    let published = published.and_then(|it| time::parse(&it.as_bytes()?)).map(|it| it / 1000);
    Some(Message { ack_id: ack_id?.as_str()?.into(), key, published, data, piece })
}

fn parse_piece(split: Value) -> Option<PieceOfEntry> {
    // Protobuf's JSON leaves out a zero, and may write a number as a string.
    let number = |value: Value| {
        usize::try_from(value.as_i64().or_else(|| value.as_str()?.parse().ok())?).ok()
    };
    let [uid, index, total] = values_of(split, ["uid", "index", "totalSplits"]);
    let (index, total) = (index.map_or(Some(0), number)?, number(total?)?);
    let entry = (uid?.as_str()?.into_owned(), total);
    (total > 1 && index < total).then_some(PieceOfEntry { entry, index })
}
