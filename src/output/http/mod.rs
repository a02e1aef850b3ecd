//! Forwards events to a receiver over HTTP, at least once and in order.
//!
//! ```text
//! workers: mend, shorten, encode -> queue: batches by size and time -> sender: one request at a time
//! ```
//!
//! A protocol only lays out records and reads answers. The sender does all retrying and splitting.

mod answer;
mod config;
mod credentials;
mod encoder;
mod forwarder;
mod protocol;
mod queue;
mod receiver;
mod records;
mod requester;
mod retry_policy;
mod sender;
mod shorten;
mod strict_json;
mod tally;
mod trial;

pub use config::{CredentialFiles, HttpConfig, Payload, Protocol, RequestCompression};
pub use forwarder::{Forwarder, LiveForwarder};
pub use receiver::Receiver;
