//! What differs between the protocols: the URL, the records, their envelope and the answer.

pub mod opensearch;
mod otlp;
mod record_time;
mod splunk;

use anyhow::Result;
use reqwest::Url;

use super::answer::{Answer, Verdict};
use super::config::Protocol;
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

    /// Appends the record of `kept`, whose mended text is `json`. The record holds all of `json`
    /// but perhaps its opening brace. Returns how many bytes follow that.
    pub(super) fn write_record(self, out: &mut Vec<u8>, kept: &Kept, json: &[u8]) -> usize {
        match self {
            Self::JsonLines | Self::Falco => {}
            Self::Webhook => out.push(b','),
            Self::OpenSearch => opensearch::write_start(out, &kept.event()),
            Self::Splunk => splunk::write_start(out, &kept.event()),
            Self::Otlp => otlp::write_start(out, &kept.event(), json.len()),
        }
        out.extend_from_slice(if self == Self::OpenSearch { &json[1..] } else { json });
        let trailer: &[u8] = match self {
            Self::JsonLines | Self::OpenSearch => b"\n",
            Self::Splunk => b"}\n",
            Self::Webhook | Self::Otlp | Self::Falco => b"",
        };
        out.extend_from_slice(trailer);
        trailer.len()
    }

    /// Calls `take` with the pieces of the body that holds `records`, which are one or more.
    pub(super) fn with_body<T>(self, records: &[u8], take: impl FnOnce(&[&[u8]]) -> T) -> T {
        match self {
            Self::JsonLines | Self::OpenSearch | Self::Splunk | Self::Falco => take(&[records]),
            // The first item needs no comma before it.
            Self::Webhook => take(&[EVENT_LIST_START, &records[1..], b"]}\n"]),
            Self::Otlp => take(&[&otlp::envelope(records.len()), records]),
        }
    }

    /// Reads the answer to a request of `count` events.
    pub(super) fn verdict(self, answer: &Answer, count: usize) -> Verdict {
        match self {
            Self::JsonLines | Self::Webhook | Self::Falco => answer.verdict_by_status(),
            Self::OpenSearch => opensearch::verdict(answer, count),
            Self::Splunk => splunk::verdict(answer, count),
            Self::Otlp => otlp::verdict(answer),
        }
    }
}
