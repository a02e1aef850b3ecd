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

use std::path::PathBuf;

use anyhow::Result;

use super::manifest::RecordedFile;
use super::name::FileName;
use crate::pipeline::Positions;

/// Steps 2 and 3, which differ in where the record is kept.
pub trait Delivery: Send {
    /// Where the files are written, for messages.
    fn destination(&self) -> String;

    /// Where to write the file that is to be published as `name`.
    fn staging_path(&self, name: &FileName) -> PathBuf;

    /// Commits staged files, which are complete and synced, with the positions that they reach.
    fn commit(&mut self, files: Vec<RecordedFile>, reached: Positions) -> Result<()>;

    /// Does work that was put off. The sink calls this on every write, and an error ends the run.
    fn poll(&mut self) -> Result<()> {
        Ok(())
    }

    /// The sink calls this after the last commit.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
