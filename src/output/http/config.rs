//! The settings of an HTTP output.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    JsonLines,
    Webhook,
    OpenSearch,
    Splunk,
    Otlp,
    /// One alert to a request, as Falco posts them.
    Falco,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Payload {
    Events,
    Alerts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestCompression {
    None,
    Gzip,
}

/// The service of AWS that requests are signed for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AwsService {
    OpenSearch,
    /// Its collections for time series take no `_id`.
    OpenSearchServerless,
}

/// The files that an output authenticates with. `T` is a path, or what was read from it.
#[derive(Debug, Clone, PartialEq)]
pub struct CredentialFiles<T = PathBuf> {
    pub token: Option<T>,
    pub headers: Option<T>,
    pub ca: Option<T>,
    pub certificate: Option<T>,
    pub key: Option<T>,
}

#[derive(Debug, Clone)]
pub struct HttpConfig {
    pub protocol: Protocol,
    pub payload: Payload,
    pub credentials: CredentialFiles,
    pub aws_sigv4: Option<AwsService>,
    /// The most bytes in a request before compression. A larger event is sent alone.
    pub batch_bytes: usize,
    /// An event above this size is shortened, unless events are sent verbatim.
    pub max_event_bytes: usize,
    /// How long an event waits for others to fill its batch.
    pub batch_time: Duration,
    /// The time limit of one request, from connecting to the end of the answer.
    pub timeout: Duration,
    pub compression: RequestCompression,
    /// Whether events are sent unchanged, even if they are large or a strict JSON reader would
    /// refuse them.
    pub verbatim: bool,
}
