//! Builds the pipeline that a command runs.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::num::NonZeroUsize;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::policy_file;
use crate::input::files::{self, Input, Location};
use crate::pipeline::{Pipeline, Processor, Reject, RejectKeeper, Rejects, RouteConfig};
use crate::sys::{disk, threads};

#[derive(Debug, Default, Clone)]
pub struct Processing {
    pub route: RouteConfig,
    /// The number of workers. `None` means one for each CPU.
    pub threads: Option<NonZeroUsize>,
    /// A file for the bytes of the records that cannot be read.
    pub rejects: Option<PathBuf>,
}

impl Processing {
    /// Finds the inputs that `arguments` name, and builds the pipeline for them.
    pub fn open(&self, arguments: &[PathBuf]) -> Result<(Vec<Input>, Pipeline)> {
        self.open_with(self.processor()?, arguments)
    }

    fn open_with(
        &self,
        mut processor: Processor,
        arguments: &[PathBuf],
    ) -> Result<(Vec<Input>, Pipeline)> {
        processor.selectors.watch_misses(self.route.redactor()?);
        let inputs = files::find_for(arguments, &processor.selectors)?;
        let rejects = self.with_reject_file(Rejects::default(), &inputs, false)?;
        Ok((inputs, self.pipeline_of(processor, rejects)))
    }

    /// Like [`Self::open`], for a command that judges events as they came, and shows nothing of
    /// them that it has not redacted itself.
    pub fn open_unredacted(&self, arguments: &[PathBuf]) -> Result<(Vec<Input>, Pipeline)> {
        self.open_with(self.without_redaction().processor()?, arguments)
    }

    pub(super) fn without_redaction(&self) -> Self {
        Self { route: self.route.without_redaction(), ..self.clone() }
    }

    pub fn processor(&self) -> Result<Processor> {
        let route = &self.route;
        let mut processor = Processor::new(route.selectors.resolve()?, route.redactor()?);
        processor.redact_patterns = route.redact_patterns.len();
        if let Some(name) = &route.policy {
            processor.set_policy(policy_file::load(name)?);
        }
        Ok(processor)
    }

    /// Opens the rejects of `tail` or `serve`, whose input is gone once a position past it has been
    /// committed.
    pub(super) fn live_rejects(&self, inputs: &[Input]) -> Result<Rejects> {
        self.with_reject_file(Rejects::for_live_input(), inputs, true)
    }

    /// `inputs` are only checked not to be the file for rejects, which would then never end.
    fn with_reject_file(
        &self,
        rejects: Rejects,
        inputs: &[Input],
        is_live: bool,
    ) -> Result<Rejects> {
        if let Some(path) = &self.rejects {
            ensure!(!is_input(path, inputs), "--rejects {} is also an input", path.display());
            rejects.keep_in(Box::new(RejectFile::open(path, is_live)?));
        }
        Ok(rejects)
    }

    pub(super) fn pipeline_of(&self, processor: Processor, rejects: Rejects) -> Pipeline {
        Pipeline {
            processor: Arc::new(processor),
            rejects: Arc::new(rejects),
            totals: Arc::default(),
            threads: self.threads.unwrap_or_else(threads::cpus),
        }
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

struct RejectFile {
    path: PathBuf,
    file: File,
    syncs: bool,
}

impl RejectFile {
    /// Appends, so that a restarted `tail` keeps what it set aside before.
    fn open(path: &Path, is_live: bool) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
        let file = file.with_context(|| format!("cannot open {} for rejects", path.display()))?;
        let syncs = is_live && path.is_file();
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
