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
    /// For messages.
    fn destination(&self) -> String;

    /// Where to write the file that is to be published as `name`.
    fn staging_path(&self, name: &FileName) -> PathBuf;

    /// Takes the files of one commit, and the positions that they reach.
    fn commit(&mut self, files: Vec<RecordedFile>, reached: Positions) -> Result<()>;

    /// Is called on every write, for work that was put off. An error ends the run.
    fn poll(&mut self) -> Result<()> {
        Ok(())
    }

    /// Is called after the last commit.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
