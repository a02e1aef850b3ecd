//! `audit-proc convert`.

use std::path::PathBuf;

use anyhow::Result;

use super::dataset::{DatasetArgs, Destination};
use super::processing::ProcessingArgs;
use super::{Done, progress};
use crate::delivery::SingleFile;
use crate::output::{ParquetSettings, ParquetSink};

#[derive(clap::Args)]
pub struct Convert {
    inputs: Vec<PathBuf>,
    #[arg(long, short)]
    output: PathBuf,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl Convert {
    pub fn run(self) -> Result<Done> {
        let inputs = crate::input::find(&self.inputs)?;
        let pipeline = self.processing.pipeline(&inputs)?;
        let file = SingleFile::new(&self.output, false, self.dataset.file_mode)?;
        let settings = ParquetSettings { max_file_size: None, ..self.dataset.settings() };
        progress::run_inputs(&pipeline, &inputs, &mut ParquetSink::new(settings, file))
    }
}
