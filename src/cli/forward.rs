//! The options of an HTTP output.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::units;
use super::value_enum::value_enum;
pub use crate::output::http::Payload;
use crate::output::http::{
    AwsService, CredentialFiles, HttpConfig, Protocol, Receiver, RequestCompression,
};
use crate::run::Destination;

/// Splunk Cloud and nginx take no more by default.
const DEFAULT_BATCH_BYTES: usize = 1_000_000;
const MAX_BATCH_BYTES: u64 = 64 << 20;
/// An event's own fields need most of this, even with every value cut.
const MIN_EVENT_BYTES: u64 = 1000;
const DEFAULT_BATCH_TIME: Duration = Duration::from_millis(500);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(60);

/// Alerts wait less for their batch, since they are few and somebody is waiting for them.
const ALERT_BATCH_TIME: Duration = Duration::from_millis(20);

/// Where `filter` and `detect` write.
#[derive(clap::Args)]
pub struct StoredOutputArgs {
    /// Send to this http:// or https:// receiver, or - for stdout
    #[arg(long, short, value_name = "URL", default_value = "-")]
    output: PathBuf,
    /// Give up once the receiver has been failing for this long [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = units::duration, help_heading = "HTTP output")]
    retry_for: Option<Duration>,
    #[command(flatten)]
    forward: ForwardArgs,
}

impl StoredOutputArgs {
    /// Opens the receiver, and returns it with how long an outage may last. `None` means stdout.
    pub fn receiver(&self, payload: Payload) -> Result<Option<(Receiver, Duration)>> {
        match Destination::parse(&self.output)? {
            Destination::Stdout => {
                if let Some(flag) = self.forward.given_flag() {
                    bail!("{flag} needs --output with an http:// or https:// URL");
                }
                ensure!(self.retry_for.is_none(), "--retry-for needs --output with a URL");
                Ok(None)
            }
            Destination::Http(url) => {
                let receiver = Receiver::open(&url, &self.forward.config(payload)?)?;
                Ok(Some((receiver, self.retry_for.unwrap_or(DEFAULT_RETRY_FOR))))
            }
            _ if payload == Payload::Alerts => bail!(
                "the --output of `detect` is an http:// or https:// URL; use `> FILE` for a file"
            ),
            _ => bail!(
                "the --output of `filter` is an http:// or https:// URL; use `> FILE` for JSON \
                 lines, or `convert` for Parquet"
            ),
        }
    }
}

// No flag has a default that clap knows of, so that `given_flag` can tell which were given.
#[derive(clap::Args)]
#[command(next_help_heading = "HTTP output")]
pub struct ForwardArgs {
    /// What the receiver at the URL speaks [default: jsonl]
    #[arg(long, value_enum)]
    protocol: Option<Protocol>,
    /// Send this file's token as `Authorization: Bearer`, or `Splunk` for splunk
    #[arg(long, value_name = "FILE")]
    output_token_file: Option<PathBuf>,
    /// Send this file's headers, one `Name: value` to a line
    #[arg(long, value_name = "FILE")]
    output_header_file: Option<PathBuf>,
    /// Sign requests with the AWS credentials, for Amazon OpenSearch
    #[arg(long, value_enum, value_name = "SERVICE")]
    aws_sigv4: Option<AwsService>,
    /// Trust only these CAs, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    output_ca: Option<PathBuf>,
    /// A client certificate for mutual TLS, in PEM
    #[arg(long, value_name = "FILE")]
    output_cert: Option<PathBuf>,
    /// The key of --output-cert, in PEM
    #[arg(long, value_name = "FILE")]
    output_key: Option<PathBuf>,
    /// The most bytes in a request, before compression [default: 1MB]
    #[arg(long, value_name = "SIZE", value_parser = batch_size)]
    batch_size: Option<usize>,
    /// Send a larger event without its bodies, and keep it whole with the rejects [default: 256kB;
    /// 999kB for splunk, 10MB for opensearch]
    #[arg(long, value_name = "SIZE", value_parser = event_size)]
    max_event_size: Option<usize>,
    /// Send a batch at the latest this long after its first event [default: 500ms; 20ms for alerts]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    batch_time: Option<Duration>,
    /// The time limit of one request [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    output_timeout: Option<Duration>,
    /// How requests are compressed [default: gzip, but none for webhook and falco]
    #[arg(long, value_enum)]
    compression: Option<RequestCompression>,
    /// Neither mend nor shorten events; for another audit-proc serve
    #[arg(long)]
    verbatim: bool,
}

value_enum!(Protocol {
    /// JSON lines: Vector, Fluent Bit, VictoriaLogs
    JsonLines = "jsonl",
    /// An EventList, as kube-apiserver sends it: Falco, audit-proc serve
    Webhook = "webhook",
    /// The bulk API of OpenSearch and Elasticsearch, to the index or data stream in the URL
    OpenSearch = "opensearch",
    /// Splunk's HTTP Event Collector
    Splunk = "splunk",
    /// OTLP/HTTP logs: the OpenTelemetry Collector, Loki
    Otlp = "otlp",
    /// Alerts only, as Falco posts them: Falcosidekick
    Falco = "falco",
});

value_enum!(AwsService {
    /// A domain of Amazon OpenSearch Service
    OpenSearch = "es",
    /// A collection of OpenSearch Serverless, which gets no document IDs
    OpenSearchServerless = "aoss",
});

value_enum!(RequestCompression {
    Gzip = "gzip",
    None = "none",
});

fn batch_size(text: &str) -> Result<usize, String> {
    match units::size(text)? {
        bytes @ ..=MAX_BATCH_BYTES => Ok(bytes as usize),
        _ => Err(format!("expected at most {}MiB", MAX_BATCH_BYTES >> 20)),
    }
}

fn event_size(text: &str) -> Result<usize, String> {
    match units::size(text)? {
        bytes @ MIN_EVENT_BYTES.. => Ok(usize::try_from(bytes).unwrap_or(usize::MAX)),
        _ => Err(format!("expected at least {MIN_EVENT_BYTES} bytes")),
    }
}

impl ForwardArgs {
    pub fn config(&self, payload: Payload) -> Result<HttpConfig> {
        let protocol = self.protocol.unwrap_or(Protocol::JsonLines);
        ensure!(
            !self.verbatim || self.max_event_size.is_none(),
            "--verbatim never shortens an event, so it cannot go with --max-event-size"
        );
        ensure!(
            self.aws_sigv4.is_none() || protocol == Protocol::OpenSearch,
            "--aws-sigv4 is only for --protocol opensearch"
        );
        let is_alerts = payload == Payload::Alerts;
        if protocol == Protocol::Falco {
            ensure!(is_alerts, "protocol falco is for alerts; see `detect` and --detect");
        } else if protocol == Protocol::Webhook {
            ensure!(!is_alerts, "protocol webhook is for events, not for alerts");
        }
        let batch_time = if is_alerts { ALERT_BATCH_TIME } else { DEFAULT_BATCH_TIME };
        // No record fits into a batch of no bytes, so each is sent alone.
        let batch_bytes = match protocol {
            Protocol::Falco => 0,
            _ => self.batch_size.unwrap_or(DEFAULT_BATCH_BYTES),
        };
        let compression = self.compression.unwrap_or(match protocol {
            // Neither kube-apiserver nor Falco compresses, so their receivers do not expect it.
            Protocol::Webhook | Protocol::Falco => RequestCompression::None,
            _ => RequestCompression::Gzip,
        });
        Ok(HttpConfig {
            protocol,
            payload,
            credentials: CredentialFiles {
                token: self.output_token_file.clone(),
                headers: self.output_header_file.clone(),
                ca: self.output_ca.clone(),
                certificate: self.output_cert.clone(),
                key: self.output_key.clone(),
            },
            aws_sigv4: self.aws_sigv4,
            batch_bytes,
            max_event_bytes: self.max_event_size.unwrap_or(protocol.default_max_event_bytes()),
            batch_time: self.batch_time.unwrap_or(batch_time),
            timeout: self.output_timeout.unwrap_or(DEFAULT_TIMEOUT),
            compression,
            verbatim: self.verbatim,
        })
    }

    /// One of these flags that was given, with its dashes, for refusing it with other outputs.
    pub fn given_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--protocol", self.protocol.is_some()),
            ("--output-token-file", self.output_token_file.is_some()),
            ("--output-header-file", self.output_header_file.is_some()),
            ("--aws-sigv4", self.aws_sigv4.is_some()),
            ("--output-ca", self.output_ca.is_some()),
            ("--output-cert", self.output_cert.is_some()),
            ("--output-key", self.output_key.is_some()),
            ("--batch-size", self.batch_size.is_some()),
            ("--max-event-size", self.max_event_size.is_some()),
            ("--batch-time", self.batch_time.is_some()),
            ("--output-timeout", self.output_timeout.is_some()),
            ("--compression", self.compression.is_some()),
            ("--verbatim", self.verbatim),
        ];
        flags.into_iter().find(|&(_, is_given)| is_given).map(|(name, _)| name)
    }
}
