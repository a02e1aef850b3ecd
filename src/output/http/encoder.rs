//! The half of an HTTP output that runs on every worker.

use std::borrow::Cow;

use super::config::{AwsService, HttpConfig, Payload, Protocol};
use super::records::{EventBytes, OutgoingRecords, RecordChanges, RecordLayout};
use super::shorten::shorten;
use super::strict_json::StrictJsonRewriter;
use crate::pipeline::{Encoder, Kept};

pub struct RecordEncoder {
    protocol: Protocol,
    payload: Payload,
    max_event_bytes: usize,
    takes_ids: bool,
    /// Is `None` if events are sent verbatim, in which case they are not shortened either.
    rewriter: Option<StrictJsonRewriter>,
    records: OutgoingRecords,
}

impl RecordEncoder {
    pub fn new(config: &HttpConfig) -> Self {
        let HttpConfig { protocol, payload, max_event_bytes, verbatim, .. } = *config;
        let rewriter = (!verbatim).then(StrictJsonRewriter::default);
        let takes_ids = config.aws_sigv4 != Some(AwsService::OpenSearchServerless);
        Self {
            protocol,
            payload,
            max_event_bytes,
            takes_ids,
            rewriter,
            records: OutgoingRecords::default(),
        }
    }

    /// Encodes a single event, for when the sender has to send it again or in another layout.
    pub fn encode_one(
        config: &HttpConfig,
        event: &[u8],
        number: u64,
        layout: RecordLayout,
    ) -> OutgoingRecords {
        let mut encoder = Self::new(config);
        encoder.write(&Kept::unscanned(event, None), number, layout);
        encoder.records
    }

    fn write(&mut self, kept: &Kept, number: u64, layout: RecordLayout) {
        let original = kept.json.trim_ascii();
        let mut json = Cow::Borrowed(original);
        let mut changes = RecordChanges { is_mended: false, is_shortened: false, layout };
        if let Some(rewriter) = &mut self.rewriter {
            json = rewriter.rewrite(original);
            changes.is_mended = matches!(json, Cow::Owned(_));
            // The rewrite comes before shortening, because it can make an event longer.
            changes.is_shortened = json.len() > self.max_event_bytes;
            if changes.is_shortened {
                json = shorten(&json, self.max_event_bytes, self.payload).into();
            }
        }
        self.records.write(number, |out| {
            let start = out.len();
            let stream = self.protocol.write_record(out, kept, &json, changes, self.takes_ids);
            let event = if changes == RecordChanges::NONE {
                let end = out.len() - start - self.protocol.trailer().len();
                EventBytes::AfterBrace(end + 1 - json.len()..end)
            } else {
                EventBytes::Changed(original.into(), changes)
            };
            (event, stream)
        });
    }
}

impl Encoder for RecordEncoder {
    type Batch = OutgoingRecords;

    fn push(&mut self, kept: &Kept) {
        self.write(kept, 0, RecordLayout::Json);
    }

    fn take(&mut self) -> (OutgoingRecords, usize) {
        let records = std::mem::take(&mut self.records);
        let memory = records.memory();
        (records, memory)
    }
}
