//! The options of every command that runs the pipeline.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::num::NonZeroUsize;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::selectors::SelectorArgs;
use crate::delivery::disk;
use crate::input::{Input, Location};
use crate::pipeline::{Pipeline, Processor, Reject, RejectKeeper, Rejects};
use crate::redact::Redactor;

#[derive(clap::Args)]
#[command(next_help_heading = "Processing")]
pub struct ProcessingArgs {
    /// An audit Policy: a file, or builtin:default, security, metadata or everything
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Remove credentials from what is written
    #[arg(long)]
    pub redact: bool,
    /// Also remove what this matches within JSON strings; implies --redact
    #[arg(long, value_name = "REGEX")]
    pub redact_pattern: Vec<String>,
    /// Worker threads [default: the CPUs this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Append the bytes of every record that could not be read to this file
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    pub selectors: SelectorArgs,
}

impl ProcessingArgs {
    pub fn redacts(&self) -> bool {
        self.redact || !self.redact_pattern.is_empty()
    }

    /// A hash of all that decides which events are kept, and how. Datasets store it, so the same
    /// options must give the same hash in every release.
    pub fn fingerprint(&self, pipeline: &Pipeline) -> String {
        let mut settings = BTreeSet::from_iter(self.selectors.given());
        settings.extend(
            pipeline.processor.policy().map(|policy| format!("policy={}", policy.fingerprint())),
        );
        settings.extend(self.redacts().then(|| "redact".to_owned()));
        settings
            .extend(self.redact_pattern.iter().map(|pattern| format!("redact-pattern={pattern}")));
        blake3::hash(Vec::from_iter(settings).join("\0").as_bytes()).to_hex()[..32].to_owned()
    }

    /// `inputs` are only checked not to be the file for rejects, which would then never end.
    pub fn pipeline(&self, inputs: &[Input]) -> Result<Pipeline> {
        self.build(inputs, Rereadable::Yes)
    }

    /// For input that is gone once a position past it has been committed.
    pub fn live_pipeline(&self, inputs: &[Input]) -> Result<Pipeline> {
        self.build(inputs, Rereadable::No)
    }

    fn build(&self, inputs: &[Input], input: Rereadable) -> Result<Pipeline> {
        let redactor = self.redacts().then(|| Redactor::new(&self.redact_pattern)).transpose()?;
        let processor = Processor::new(self.selectors.resolve()?, redactor);
        if let Some(name) = &self.policy {
            processor.set_policy(crate::policy::load(name)?);
        }

        let rejects = Rejects::default();
        if let Some(path) = &self.rejects {
            ensure!(!is_input(path, inputs), "--rejects {} is also an input", path.display());
            rejects.keep_in(Box::new(RejectFile::open(path, input)?));
        }

        let threads = self.threads.and_then(|threads| NonZeroUsize::new(threads.into()));
        let threads = threads.or_else(|| std::thread::available_parallelism().ok());
        Ok(Pipeline {
            processor: Arc::new(processor),
            rejects: Arc::new(rejects),
            totals: Arc::default(),
            threads: threads.unwrap_or(NonZeroUsize::MIN),
        })
    }
}

/// Whether `path` is one of the input files, under any name.
pub fn is_input(path: &Path, inputs: &[Input]) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let own = identity(path);
    own.is_some()
        && inputs
            .iter()
            .any(|input| matches!(&input.location, Location::File(other) if identity(other) == own))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rereadable {
    Yes,
    No,
}

struct RejectFile {
    path: PathBuf,
    file: File,
    syncs: bool,
}

impl RejectFile {
    /// Appends, so that a restarted `tail` keeps what it set aside before.
    fn open(path: &Path, input: Rereadable) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
        let file = file.with_context(|| format!("cannot open {} for rejects", path.display()))?;
        let syncs = input == Rereadable::No && path.is_file();
        if syncs {
            disk::sync(disk::parent(&path.canonicalize()?))?;
        }
        Ok(Self { path: path.to_owned(), file, syncs })
    }
}

impl RejectKeeper for RejectFile {
    fn keep(&mut self, _origin: &str, rejects: &[Reject]) -> Result<()> {
        let mut out = std::io::BufWriter::new(&self.file);
        let written = rejects.iter().try_for_each(|reject| out.write_all(&reject.bytes));
        written
            .and_then(|()| out.flush())
            .and_then(|()| if self.syncs { self.file.sync_data() } else { Ok(()) })
            .with_context(|| format!("cannot write rejects to {}", self.path.display()))
    }
}
