//! What differs between the protocols: the URL, the records, their envelope and the answer.

mod opensearch;
mod otlp;
mod record_time;
mod splunk;

use std::borrow::Cow;

use anyhow::Result;
use reqwest::Url;

use super::answer::{HttpAnswer, RequestVerdict};
use super::config::Protocol;
use super::records::{OutgoingRecords, RecordChanges, RecordLayout, RecordStream};
use crate::output::alerts::AlertFormat;
use crate::pipeline::Kept;

/// No protocol's envelope is longer.
pub const MAX_ENVELOPE_BYTES: usize = 128;

const EVENT_LIST_START: &[u8] =
    br#"{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":["#;

impl Protocol {
    /// Where requests go, given the URL that the user wrote.
    pub(super) fn endpoint(self, mut url: Url) -> Result<Url> {
        match (self, url.path()) {
            (Self::OpenSearch, path) => url.set_path(&opensearch::bulk_path(path)?),
            (Self::Splunk, "/") => url.set_path("/services/collector/event"),
            (Self::Otlp, "/") => url.set_path("/v1/logs"),
            _ => {}
        }
        Ok(url)
    }

    pub fn alert_format(self) -> AlertFormat {
        if self == Self::Falco { AlertFormat::Falco } else { AlertFormat::Json }
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::JsonLines | Self::OpenSearch => "application/x-ndjson",
            Self::Webhook | Self::Splunk | Self::Falco => "application/json",
            Self::Otlp => "application/x-protobuf",
        }
    }

    /// The word before the token in `Authorization`.
    pub(super) fn token_scheme(self) -> &'static str {
        if self == Self::Splunk { "Splunk" } else { "Bearer" }
    }

    /// The largest event that the protocol's usual receivers take, with their default settings.
    pub fn default_max_event_bytes(self) -> usize {
        match self {
            // VictoriaLogs and Falco skip an event of 256 KiB, and answer with success. Loki
            // refuses one, but a collector in front of it has answered by then.
            Self::JsonLines | Self::Webhook | Self::Otlp | Self::Falco => 256_000,
            // Splunk Cloud takes requests of 1 MB.
            Self::Splunk => 999_000,
            // Amazon's smaller instances take requests of 10 MiB.
            Self::OpenSearch => 10_000_000,
        }
    }

    /// Appends the record for `kept`, whose text after the `changes` is `json`. Unless the record
    /// is laid out as text, it holds all of `json` but perhaps the opening brace.
    pub(super) fn write_record(
        self,
        out: &mut Vec<u8>,
        kept: &Kept,
        json: &[u8],
        changes: RecordChanges,
        takes_ids: bool,
    ) -> RecordStream {
        let mut stream = None;
        match self {
            Self::JsonLines | Self::Falco => {}
            Self::Webhook => out.push(b','),
            Self::OpenSearch => opensearch::write_start(out, &kept.event(), changes, takes_ids),
            Self::Splunk => splunk::write_start(out, &kept.event()),
            Self::Otlp => stream = otlp::write_start(out, &kept.event(), json.len()),
        }
        match (self, changes.layout) {
            (Self::OpenSearch, RecordLayout::Json) => out.extend_from_slice(&json[1..]),
            (Self::OpenSearch, RecordLayout::AsText) => opensearch::write_as_text(out, json),
            _ => out.extend_from_slice(json),
        }
        out.extend_from_slice(self.trailer());
        stream
    }

    /// What follows the event's text in a record.
    pub(super) fn trailer(self) -> &'static [u8] {
        match self {
            Self::JsonLines | Self::OpenSearch => b"\n",
            Self::Splunk => b"}\n",
            Self::Webhook | Self::Otlp | Self::Falco => b"",
        }
    }

    /// The pieces that make up the body of a request for `records`.
    pub(super) fn body_pieces(self, records: &OutgoingRecords) -> Vec<Cow<'_, [u8]>> {
        let bytes = records.bytes();
        match self {
            // Some servers refuse a request without a body, whatever else they would take.
            Self::JsonLines if records.is_empty() => vec![b"\n".into()],
            Self::JsonLines | Self::OpenSearch | Self::Splunk | Self::Falco => vec![bytes.into()],
            Self::Webhook => {
                // The first item needs no comma before it.
                let items = bytes.get(1..).unwrap_or_default();
                vec![EVENT_LIST_START.into(), items.into(), b"]}\n".into()]
            }
            Self::Otlp => records
                .by_stream()
                .flat_map(|(stream, run)| [otlp::envelope(stream, run).into(), run.into()])
                .collect(),
        }
    }

    /// Reads the answer to a request of `count` events.
    pub(super) fn verdict(self, answer: &HttpAnswer, count: usize) -> RequestVerdict {
        match self {
            Self::JsonLines | Self::Webhook | Self::Falco => answer.verdict_by_status(),
            Self::OpenSearch => opensearch::verdict(answer, count),
            Self::Splunk => splunk::verdict(answer, count),
            Self::Otlp => otlp::verdict(answer, count),
        }
    }
}
