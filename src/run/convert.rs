//! `convert`: stored events into one Parquet file, or into a dataset.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};

use super::destination::{DatasetConfig, Destination, Outages};
use super::location::real_path;
use super::processing::Processing;
use super::progress;
use crate::dataset::manifest::SigningKey;
use crate::dataset::write::SingleFile;
use crate::dataset::write::convert::{Conversion, ConversionConfig};
use crate::dataset::{ParquetSettings, ParquetSink};
use crate::input::files::Input;
use crate::pipeline::Pipeline;
use crate::storage::{self, bucket};
use crate::sys::disk;
use crate::sys::exit::{Done, EXIT_FAILED};
use crate::sys::signals::{self, Signal};

pub struct ConvertConfig {
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    /// Whether one file that exists may be replaced.
    pub force: bool,
    pub shard: Option<Shard>,
    pub dataset: DatasetConfig,
    pub processing: Processing,
}

#[derive(Debug, Clone, Copy)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    pub fn parse(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
        let shard = numbers
            .filter(|(index, count)| index < count)
            .map(|(index, count)| Self { index, count });
        shard.ok_or_else(|| "expected I/N with I from 0 to N-1, such as 0/4".into())
    }

    /// Goes by the name alone, so a file stays in its share when it grows, is compressed, gets
    /// neighbours, or is mounted elsewhere.
    fn takes(self, input: &Input) -> bool {
        let hash = blake3::hash(input.plain_name().as_bytes());
        let number = hash.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes);
        number % self.count == self.index
    }
}

impl ConvertConfig {
    pub fn run(self) -> Result<Done> {
        let destination = Destination::parse(&self.output)?;
        let resolved = |path: &Path| {
            let real = real_path(path).ok().filter(|_| !bucket::is_url(&path.to_string_lossy()));
            real.unwrap_or_else(|| path.to_owned())
        };
        for input in &self.inputs {
            let (output, shown) = (self.output.display(), input.display());
            let inside = resolved(&self.output).starts_with(resolved(input));
            ensure!(!inside, "the output {output} is inside the input {shown}; put it elsewhere");
            let inside = resolved(input).starts_with(resolved(&self.output));
            let own_files =
                inside && input.iter().any(|part| part.to_string_lossy().starts_with("date="));
            ensure!(
                !own_files,
                "the input {shown} is part of the output {output}; write to another dataset"
            );
        }
        let extension =
            self.output.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_of_a_file =
            ["csv", "tsv", "json", "jsonl", "ndjson", "log", "txt", "gz", "zst", "xlsx"]
                .contains(&&*extension);
        if is_of_a_file && !self.output.is_dir() {
            tracing::warn!(
                "{} will be a folder of Parquet files, as only a name that ends in .parquet gives one \
                 file; for text, use `filter`",
                self.output.display()
            );
        }
        let (mut inputs, pipeline) = self.processing.open(&self.inputs)?;
        if let Some(shard) = self.shard {
            ensure!(
                inputs.iter().all(|input| input.size.is_some()),
                "--shard needs files, not stdin, a pipe or eks://"
            );
            inputs.retain(|input| shard.takes(input));
        }
        match &destination {
            Destination::File(path) => self.write_file(&pipeline, &inputs, path),
            _ => self.write_dataset(&pipeline, inputs, &destination),
        }
    }

    fn write_file(&self, pipeline: &Pipeline, inputs: &[Input], path: &Path) -> Result<Done> {
        ensure!(
            self.dataset.sign_key.is_none(),
            "--sign-key signs the manifest of a dataset, and one .parquet file has none; name a \
             folder or a bucket's prefix"
        );
        let file = SingleFile::new(path, self.force, self.dataset.file_mode)?;
        let staged = file.staged().to_owned();
        on_interrupt(move || drop(disk::remove(&staged)))?;
        let settings = ParquetSettings { max_file_size: None, ..self.dataset.settings() };
        progress::run_inputs(pipeline, inputs, &mut ParquetSink::new(settings, file))
    }

    fn write_dataset(
        &self,
        pipeline: &Pipeline,
        mut inputs: Vec<Input>,
        destination: &Destination,
    ) -> Result<Done> {
        let started = Instant::now();
        let sign_key = self.dataset.sign_key.as_deref().map(SigningKey::load).transpose()?;
        let store = self.dataset.open_store(destination, Outages::Wait)?;
        if !store.check_create_is_exclusive()? {
            let danger = format!(
                "the server of {} ignores If-None-Match, so two `convert`s at the same time can \
                 duplicate or lose events",
                self.output.display()
            );
            ensure!(self.shard.is_none(), "{danger}; convert there without --shard");
            tracing::warn!("{danger}; run only one at a time");
        }
        inputs.retain(|input| input.may_match(&pipeline.processor.selectors));
        let config = ConversionConfig {
            route: self.processing.route.clone(),
            cluster: self.dataset.cluster.clone(),
            sign_key,
            pipeline: pipeline.clone(),
        };
        let root = storage::open(&self.output)?.patient();
        let conversion = Conversion::start(store, root, config)?;
        let interrupted = conversion.clone();
        on_interrupt(move || interrupted.abandon())?;

        let extent = progress::InputExtent::of(pipeline, &inputs);
        let result = progress::with_bar(pipeline, extent, true, || {
            let mut sink = conversion.sink(self.dataset.settings());
            pipeline.run(conversion.sources(inputs), &mut sink)?;
            let mut sink = conversion.sink(self.dataset.settings());
            pipeline.run(conversion.postponed_sources()?, &mut sink)
        });
        conversion.abandon();
        result.inspect_err(|_| conversion.log_head())?;
        conversion.close()?;
        match conversion.unchanged_inputs()? {
            0 => {}
            1 => tracing::info!("1 input was in the dataset already"),
            count => tracing::info!("{count} inputs were in the dataset already"),
        }
        Ok(progress::summarise(pipeline, started, true))
    }
}

/// Ends the program at once, since a worker may be waiting for stdin.
fn on_interrupt(clean_up: impl Fn() + Send + 'static) -> Result<()> {
    signals::listen(move |signal| {
        // Catching SIGHUP hides whether `nohup` had it ignored, so it always is.
        if signal == Signal::Stop {
            clean_up();
            tracing::error!("interrupted; no unfinished file is left");
            std::process::exit(EXIT_FAILED.into());
        }
    })
}
