//! The half of an HTTP output that runs on every worker.

use std::borrow::Cow;

use super::config::{HttpConfig, Protocol};
use super::mend::Mender;
use super::records::{EventBytes, Records};
use crate::pipeline::{Encoder, Kept};

pub struct RecordEncoder {
    protocol: Protocol,
    mender: Option<Mender>,
    records: Records,
}

impl RecordEncoder {
    pub fn new(config: &HttpConfig) -> Self {
        let mender = (!config.verbatim).then(Mender::default);
        Self { protocol: config.protocol, mender, records: Records::default() }
    }
}

impl Encoder for RecordEncoder {
    type Batch = Records;

    fn push(&mut self, kept: &Kept) {
        let original = kept.json.trim_ascii();
        let json = match &mut self.mender {
            Some(mender) => mender.mend(original),
            None => Cow::Borrowed(original),
        };
        self.records.write(0, |out| {
            let start = out.len();
            let trailer = self.protocol.write_record(out, kept, &json);
            match json {
                Cow::Owned(_) => EventBytes::Mended(original.into()),
                Cow::Borrowed(_) => {
                    let end = out.len() - start - trailer;
                    EventBytes::AfterBrace(end + 1 - json.len()..end)
                }
            }
        });
    }

    fn take(&mut self) -> (Records, usize) {
        let records = std::mem::take(&mut self.records);
        let memory = records.memory();
        (records, memory)
    }
}
