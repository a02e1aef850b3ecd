//! The inputs that were named at the start, in a form that answers questions quickly.
//!
//! Parquet is read where it lies, and listed anew for each query. Logs are converted once.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::gaps::ReadingGaps;
use crate::dataset::write::SingleFile;
use crate::dataset::{ParquetSettings, ParquetSink};
use crate::input::files::{self, Input, Location};
use crate::pipeline::{Pipeline, RouteConfig, Sink, Totals};
use crate::run::queries::Queries;
use crate::run::{Processing, progress};
use crate::select::{SelectorValues, Selectors};
use crate::sys::disk::FileMode;
use crate::sys::exit::Done;
use crate::sys::signals::Stop;

pub struct Archive {
    /// The inputs as they were typed, for the commands that the page shows.
    pub named: Vec<PathBuf>,
    /// What the command line has said of selectors, policy, redaction and threads.
    pub scope: Processing,
    /// The datasets among the inputs, and the file of the converted logs.
    stored: Vec<PathBuf>,
    conversion: Option<LogConversion>,
    queries: Queries,
}

struct LogConversion {
    progress: RunProgress,
    gaps: ReadingGaps,
    result: OnceLock<Result<(), String>>,
    stop: Stop,
}

/// How far a run has got through its inputs.
pub struct RunProgress {
    totals: Arc<Totals>,
    size: Option<u64>,
}

#[derive(Serialize)]
pub struct ProgressJson {
    events: u64,
    /// From 0 to 1, if the size of the inputs is known.
    share: Option<f64>,
}

impl RunProgress {
    pub fn of(pipeline: &Pipeline, inputs: &[Input]) -> Self {
        let wanted = inputs.iter().filter(|input| input.may_match(&pipeline.processor.selectors));
        Self { totals: pipeline.totals.clone(), size: wanted.map(|input| input.size).sum() }
    }

    pub fn now(&self) -> ProgressJson {
        let tally = self.totals.get();
        let share = self.size.map(|size| (tally.stored_bytes as f64 / size.max(1) as f64).min(1.0));
        ProgressJson { events: tally.read(), share }
    }
}

impl Archive {
    /// Checks the inputs and the options, and starts to convert the logs into `folder`.
    pub fn open(named: &[PathBuf], scope: &Processing, folder: &Path) -> Result<Arc<Self>> {
        ensure!(
            !named.is_empty() || !std::io::stdin().is_terminal(),
            "no input; name a file, a folder or a bucket, or pipe a log in"
        );
        let named = if named.is_empty() { vec!["-".into()] } else { named.to_vec() };
        let (selectors, mut stored, mut logs) = (scope.processor()?.selectors, vec![], vec![]);
        for argument in &named {
            let kind = if is_parquet(argument, &selectors)? { &mut stored } else { &mut logs };
            kind.push(argument.clone());
        }
        let converted = folder.join("logs.parquet");
        let run = (!logs.is_empty()).then(|| open_logs(&logs, scope)).transpose()?;
        stored.extend(run.iter().map(|_| converted.clone()));
        let archive = Arc::new(Self {
            named,
            scope: Processing { rejects: None, ..scope.clone() },
            stored,
            conversion: run.as_ref().map(|(inputs, pipeline)| LogConversion {
                progress: RunProgress::of(pipeline, inputs),
                gaps: ReadingGaps::watch(pipeline),
                result: OnceLock::new(),
                stop: Stop::default(),
            }),
            queries: Queries::keeping(),
        });
        if let Some((inputs, pipeline)) = run {
            let file = SingleFile::new(&converted, false, FileMode::PRIVATE)?;
            let archive = archive.clone();
            let convert = move || {
                archive.conversion.as_ref().inspect(|it| it.run(&pipeline, &inputs, file));
            };
            std::thread::Builder::new().spawn(convert).context("cannot start a thread")?;
        }
        Ok(archive)
    }

    /// How far the conversion has got, or `None` once queries can be answered.
    pub fn converting(&self) -> Result<Option<ProgressJson>> {
        let Some(conversion) = &self.conversion else { return Ok(None) };
        match conversion.result.get() {
            None => Ok(Some(conversion.progress.now())),
            Some(Ok(())) => Ok(None),
            Some(Err(cause)) => bail!("cannot convert the logs: {cause}"),
        }
    }

    /// What queries are to read in the place of the named inputs.
    pub fn stored(&self) -> Result<&[PathBuf]> {
        ensure!(self.converting()?.is_none(), "the logs are still being converted");
        Ok(&self.stored)
    }

    /// Runs a query, and returns a sentence for each thing that makes its answer partial.
    pub fn read(
        &self,
        processing: &Processing,
        sink: &mut impl Sink,
        stop: &Stop,
    ) -> Result<Vec<String>> {
        let (inputs, pipeline) = processing.open(self.stored()?)?;
        let gaps = ReadingGaps::watch(&pipeline);
        self.queries.run(&pipeline, &inputs, sink, Some(stop))?;
        Ok(self.remarks(&gaps))
    }

    /// What the conversion could not read, and what a query could not.
    pub fn remarks(&self, of_query: &ReadingGaps) -> Vec<String> {
        let of_conversion = self.conversion.as_ref().map(|conversion| &conversion.gaps);
        of_conversion.into_iter().chain([of_query]).filter_map(ReadingGaps::remark).collect()
    }

    /// Stops the conversion, and says how it went. It is not waited for, as it may wait for stdin.
    pub fn close(&self) -> Result<Done> {
        self.converting()?;
        let Some(conversion) = &self.conversion else { return Ok(Done::Clean) };
        conversion.stop.set();
        Ok(if conversion.gaps.remark().is_some() { Done::WithFindings } else { Done::Clean })
    }
}

impl LogConversion {
    fn run(&self, pipeline: &Pipeline, inputs: &[Input], file: SingleFile) {
        let (started, mode) = (std::time::Instant::now(), FileMode::PRIVATE);
        let settings =
            ParquetSettings { cluster: None, mode, max_file_size: None, flush_interval: None };
        let mut sink = ParquetSink::new(settings, file);
        let result = Queries::default().run(pipeline, inputs, &mut sink, Some(&self.stop));
        pipeline.rejects.report_count();
        match &result {
            Ok(()) => _ = progress::summarise(pipeline, started, false),
            Err(_) if self.stop.is_set() => {}
            Err(error) => tracing::error!("{error:#}"),
        }
        self.result.get_or_init(|| result.map_err(|error| format!("{error:#}")));
    }
}

/// Logs are converted whole and as they are. Rules and `history` look at events before redaction,
/// and at those before `--since`, and would otherwise differ from the commands.
fn open_logs(logs: &[PathBuf], scope: &Processing) -> Result<(Vec<Input>, Pipeline)> {
    let mut route = RouteConfig::default();
    // CloudWatch is too slow to be read beyond the period.
    if logs.iter().any(|log| files::is_metered(log)) {
        let SelectorValues { since, until, .. } = scope.route.selectors;
        route.selectors = SelectorValues { since, until, ..SelectorValues::default() };
    }
    Processing { route, ..scope.clone() }.open_unredacted(logs)
}

/// Whether `argument` has nothing but Parquet files that can be read in place.
fn is_parquet(argument: &Path, selectors: &Selectors) -> Result<bool> {
    // Opening a pipe for a look would end its writer.
    if argument.metadata().is_ok_and(|it| !it.is_dir() && !it.is_file()) {
        return Ok(false);
    }
    let inputs = files::find_for(&[argument.to_owned()], selectors)?;
    Ok(inputs.iter().all(|input| match input.location {
        Location::Unreadable(_) => true,
        Location::Member(_) => false,
        _ => input.name.ends_with(".parquet"),
    }))
}
