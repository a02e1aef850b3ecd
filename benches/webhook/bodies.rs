//! The events that are sent, each time with a new `auditID`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

pub const BATCH_EVENTS: usize = 400;
pub const EVENT_HEADER: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","#;

const ID_KEY: &[u8] = br#""auditID":""#;
const ID_BYTES: usize = 36;

/// More than a row group holds. It is a prime, so that no body gets the same IDs again soon.
const IDS: usize = 1_000_003;

/// Random UUIDs, made ahead, since the sender's time is taken from the server's.
pub struct Ids(Vec<u8>);

impl Ids {
    pub fn new() -> Self {
        let (mut random, mut text) = (fastrand::Rng::with_seed(0), Vec::new());
        for _ in 0..IDS {
            let mut id = format!("{:032x}0000", random.u128(..)).into_bytes();
            for (dash, spare) in [(8, 32), (13, 33), (18, 34), (23, 35)] {
                id[spare] = std::mem::replace(&mut id[dash], b'-');
            }
            text.extend_from_slice(&id);
        }
        Self(text)
    }
}

/// Events in a row, and where their audit IDs are.
#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    pub ids: Vec<usize>,
}

impl Body {
    pub fn event_list<'a>(items: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        let start = br#"{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":["#;
        let mut body = Self { bytes: start.to_vec(), ids: Vec::new() };
        items.for_each(|item| body.push(&[item, b","]));
        body.bytes.pop();
        body.bytes.extend_from_slice(b"]}\n");
        body
    }

    pub fn log_lines<'a>(items: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        let mut body = Self::default();
        items.for_each(|item| body.push(&[EVENT_HEADER, &item[1..], b"\n"]));
        body
    }

    fn push(&mut self, parts: &[&[u8]]) {
        let event = parts.concat();
        let key = memchr::memmem::find(&event, ID_KEY).expect("every item has an ID");
        self.ids.push(self.bytes.len() + key + ID_KEY.len());
        self.bytes.extend_from_slice(&event);
    }

    /// Becomes a copy of `model` with the IDs from number `first` on, in the buffers it has.
    pub fn renew(&mut self, model: &Self, ids: &Ids, first: usize) {
        self.bytes.clone_from(&model.bytes);
        self.ids.clone_from(&model.ids);
        for (index, &at) in self.ids.iter().enumerate() {
            let from = (first + index) % IDS * ID_BYTES;
            self.bytes[at..at + ID_BYTES].copy_from_slice(&ids.0[from..from + ID_BYTES]);
        }
    }
}

/// The log's events that have a UUID, as a server sends them at the `Metadata` level.
pub fn items(program: &Path, log: &Path) -> Result<Vec<Vec<u8>>> {
    let mut filter = Command::new(program);
    let output = filter.args(["filter", "--policy", "builtin:metadata"]).arg(log).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let has_uuid = regex::bytes::Regex::new(r#"^"level":"\w+","auditID":"[0-9a-f-]{36}""#)?;
    let items = output.stdout.split(|&byte| byte == b'\n').filter_map(|line| {
        let rest = line.strip_prefix(EVENT_HEADER)?;
        has_uuid.is_match(rest).then(|| [b"{", rest].concat())
    });
    let items: Vec<_> = items.collect();
    ensure!(!items.is_empty(), "no events in the log");
    Ok(items)
}
