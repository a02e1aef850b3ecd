//! How finished files reach their destination exactly once.
//!
//! Every command that writes a dataset follows one rule:
//!
//! 1. Write and sync the Parquet files under staging names.
//! 2. Atomically save one record with their final names and the input position they reach.
//! 3. Publish them. Start-up repeats this step if it was cut short.
//!
//! Before step 2 a crash loses only staged files, whose events are read again. After it, the files
//! are certain to be published and their events are never read again.

pub mod converted;
pub mod disk;
pub mod failpoint;
mod kept_rejects;
mod name;
mod printed;
mod single_file;
mod state;
pub mod store;
mod stream;

use std::path::PathBuf;

use anyhow::Result;

pub use disk::FileMode;
pub use kept_rejects::KeptRejects;
pub use name::{FileName, random_id};
pub use printed::print;
pub use single_file::SingleFile;
pub use state::State;
pub use stream::{Backoff, Dataset, deliver};

use crate::pipeline::Positions;

/// Steps 2 and 3, which differ in where the record is kept.
pub trait Delivery: Send {
    /// For messages.
    fn destination(&self) -> String;

    /// Where to write the file that is to be published as `name`.
    fn staging_path(&self, name: &FileName) -> PathBuf;

    /// Takes files that are complete and synced, and the positions that they reach.
    fn commit(&mut self, files: Vec<FileName>, reached: Positions) -> Result<()>;

    /// Is called often, for work that was put off.
    fn tick(&mut self) {}

    /// Is called after the last commit.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The format number of a record. It is read first, since a later format may have any other shape.
fn format_of(record: &[u8]) -> serde_json::Result<u32> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    serde_json::from_slice(record).map(|Versioned { format }| format)
}
