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

#[derive(Debug, Clone)]
pub struct CredentialFiles {
    pub token: Option<PathBuf>,
    pub headers: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct HttpConfig {
    pub protocol: Protocol,
    pub payload: Payload,
    pub credentials: CredentialFiles,
    /// The most bytes in a request before compression. A larger event is sent alone.
    pub batch_bytes: usize,
    /// A longer event is shortened, unless it is sent verbatim.
    pub max_event_bytes: usize,
    /// How long an event waits for others to fill its batch.
    pub batch_time: Duration,
    /// For one request, from connecting to the end of the answer.
    pub timeout: Duration,
    pub compression: RequestCompression,
    /// Whether events keep their bytes even if they are large, or a strict JSON reader would refuse them.
    pub verbatim: bool,
}
