//! Runs the pipeline over inputs that end, with a progress bar and a closing summary.

use std::io::{self, IsTerminal};
use std::os::unix::fs::FileTypeExt;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{DecimalBytes, HumanCount, ProgressBar, ProgressStyle};

use super::queries::Queries;
use crate::input::files::Input;
use crate::pipeline::{Pipeline, Sink, Totals};
use crate::sys::exit::Done;
use crate::sys::plural::counted;
use crate::sys::stdout::stdout_file;

const REDRAW_EVERY: Duration = Duration::from_millis(100);

const STEPS_OF_PERIOD: f64 = 1e6;

static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Takes the bar off the screen while `print` runs.
pub fn suspend<T>(print: impl FnOnce() -> T) -> T {
    match BAR.get() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

pub fn run_inputs<S: Sink>(pipeline: &Pipeline, inputs: &[Input], sink: &mut S) -> Result<Done> {
    let started = Instant::now();
    read_inputs(pipeline, inputs, sink)?;
    Ok(summarise(pipeline, started, !S::JUDGES_EVENTS))
}

/// Like [`run_inputs`], for a caller that has more to do before the summary.
pub fn read_inputs<S: Sink>(pipeline: &Pipeline, inputs: &[Input], sink: &mut S) -> Result<()> {
    // Events that scroll by on the same screen would tear the bar.
    let has_room = !(S::STREAMS_TO_STDOUT && stdout_may_reach_screen());
    let extent = InputExtent::of(pipeline, inputs);
    with_bar(pipeline, extent, has_room, || Queries::default().run(pipeline, inputs, sink, None))
}

/// How much there is to read.
pub struct InputExtent {
    /// The stored size, if that is known.
    size: Option<u64>,
    /// The inputs whose progress goes by time.
    by_time: Vec<Input>,
}

impl InputExtent {
    pub fn of(pipeline: &Pipeline, inputs: &[Input]) -> Self {
        let wanted = inputs.iter().filter(|input| input.may_match(&pipeline.processor.selectors));
        let by_time = inputs.iter().filter(|input| input.share_read().is_some()).cloned().collect();
        Self { size: wanted.map(|input| input.size).sum(), by_time }
    }
}

pub fn with_bar(
    pipeline: &Pipeline,
    extent: InputExtent,
    has_room: bool,
    run: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (running, ended) = mpsc::channel::<()>();
    let result = std::thread::scope(|scope| {
        if has_room && io::stderr().is_terminal() {
            scope.spawn(move || show_bar(&pipeline.totals, extent, &ended));
        }
        let _running = running;
        run()
    });
    pipeline.rejects.report_count();
    result
}

/// A pipe often ends in `jq`, `less` or `head`.
fn stdout_may_reach_screen() -> bool {
    let is_pipe =
        stdout_file().is_ok_and(|it| it.metadata().is_ok_and(|it| it.file_type().is_fifo()));
    is_pipe || io::stdout().is_terminal()
}

fn show_bar(
    totals: &Totals,
    InputExtent { size, by_time }: InputExtent,
    ended: &mpsc::Receiver<()>,
) {
    let (bar, template) = match size {
        // Such inputs are so slow that the others do not count.
        _ if !by_time.is_empty() => (
            ProgressBar::new(by_time.len() as u64 * STEPS_OF_PERIOD as u64),
            "{wide_bar} {percent:>3}%  {msg}  {eta} left",
        ),
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar} {percent:>3}%  {decimal_bytes_per_sec}  {msg}  {eta} left",
        ),
        None => (ProgressBar::no_length(), "{decimal_bytes}  {decimal_bytes_per_sec}  {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = BAR.get_or_init(|| bar.with_style(style));
    loop {
        let tally = totals.get();
        let share: f64 = by_time.iter().filter_map(|input| input.share_read()).sum();
        let steps = (share * STEPS_OF_PERIOD) as u64;
        bar.set_position(if by_time.is_empty() { tally.stored_bytes } else { steps });
        bar.set_message(format!("events: {}", HumanCount(tally.read())));
        if ended.recv_timeout(REDRAW_EVERY) != Err(RecvTimeoutError::Timeout) {
            return bar.finish_and_clear();
        }
    }
}

pub fn summarise(pipeline: &Pipeline, started: Instant, with_kept: bool) -> Done {
    let tally = pipeline.totals.get();
    let kept = with_kept.then(|| format!("kept {}, dropped {}, ", tally.kept, tally.dropped));
    let skipped = match tally.skipped {
        0 => String::new(),
        count => format!(", skipped {}", counted(count, "other record")),
    };
    let held = match tally.held {
        0 => String::new(),
        count => format!(", {count} stored already"),
    };
    tracing::info!(
        "read {} ({}), {}rejected {}{skipped}{held} in {:.2} s{}",
        counted(tally.read(), "event"),
        DecimalBytes(tally.read_bytes),
        kept.unwrap_or_default(),
        tally.rejected,
        started.elapsed().as_secs_f64(),
        redaction_remark(tally.redacted),
    );
    if let Some(hint) = pipeline.processor.selectors.explain_no_match() {
        tracing::warn!("{hint}");
    }
    if tally.rejected > 0 { Done::WithFindings } else { Done::Clean }
}

/// The end of a summary, which is empty if redaction has changed no event.
pub fn redaction_remark(events: u64) -> String {
    match events {
        0 => String::new(),
        _ => format!("; redacted {}, which --no-redact keeps whole", counted(events, "event")),
    }
}
