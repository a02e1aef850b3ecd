//! Forwards events to a receiver over HTTP, at least once and in order.
//!
//! ```text
//! workers                       -> queue                    -> sender
//! strict JSON, shorten, encode     batches by size and time    one request at a time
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
mod sigv4;
mod strict_json;
mod tally;
mod trial;

use std::sync::Arc;

pub use config::{AwsService, CredentialFiles, HttpConfig, Payload, Protocol, RequestCompression};
pub use forwarder::{Forwarder, LiveForwarder};
pub use receiver::Receiver;

use super::checkpoints::Checkpoints;
use super::health::OutputHealth;
use crate::pipeline::Rejects;

/// What the parts of one HTTP output share. It outlives each run of the sender.
struct HttpOutput {
    receiver: Receiver,
    /// Gets the events that the receiver refuses for good, and the whole of shortened ones.
    rejects: Arc<Rejects>,
    health: Arc<OutputHealth>,
    /// Is `None` if the output saves no position.
    checkpoints: Option<Checkpoints>,
}
