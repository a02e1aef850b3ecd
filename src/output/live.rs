//! What `tail` and `serve` ask of an output.

use anyhow::Result;

use crate::pipeline::{Pipeline, Source};

/// An output that saves its position, and can go on from there after a fault.
pub trait LiveOutput: Send {
    /// Settles what the last run left, so that the saved position is the one to go on from.
    fn recover(&mut self) -> Result<()>;

    /// Delivers the events of `source` until it ends.
    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()>;
}

/// A fault of an output that no further try will cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// An output holds events that have met a policy which is no longer in force. It is run again from
/// its saved position, so that they meet the new one.
#[derive(Debug, thiserror::Error)]
#[error("the policy was reloaded while events were held")]
pub struct PolicyChanged;
