//! `detect`: the alerts or the incidents of stored events, to stdout or to a receiver.

pub mod baseline;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::filter::forward;
use super::processing::Processing;
use super::progress;
use crate::commands::detect::incidents::{self, IncidentJson, IncidentSink};
use crate::commands::detect::{InTimeOrder, TimeOrder};
use crate::detect::{RuleConfig, Severity};
use crate::input::files::{self, Input, Location};
use crate::output::alerts::{AlertFormat, AlertSink, Detecting, Detection, MatchingEncoder};
use crate::output::http::Receiver;
use crate::output::{Stdout, StdoutStyle};
use crate::pipeline::{Pipeline, Sink};
use crate::sys::exit::Done;
use crate::sys::plural::counted;
use crate::sys::stdout::{StdoutClosed, write_stdout};

pub struct DetectConfig {
    /// If these find handovers, incidents are printed in the place of alerts.
    pub rules: RuleConfig,
    pub baseline: Vec<PathBuf>,
    pub format: AlertFormat,
    /// The receiver, and how long an outage of it may last. `None` stands for stdout.
    pub receiver: Option<(Receiver, Duration)>,
    pub fail_on: Option<Severity>,
}

/// The inputs of one run, ready to be read.
pub struct DetectRun<'a> {
    detection: &'a Arc<Detection>,
    pub inputs: Vec<Input>,
    pub pipeline: Pipeline,
    /// What `--baseline` has given.
    order: TimeOrder,
    /// The pipeline also reads the days before this, for the baseline.
    alerts_from: Option<i64>,
    /// What came of reading `--baseline`.
    learned: Done,
}

pub fn run(inputs: &[PathBuf], processing: &Processing, config: DetectConfig) -> Result<Done> {
    let detection =
        Detection::load(&config.rules, &processing.route.redact_patterns, config.format)?;
    let run = DetectRun::open(inputs, &config.baseline, processing, &detection)?;
    let done = match config.receiver {
        Some((receiver, retry_for)) => {
            forward(&run.pipeline.clone(), receiver, retry_for, "alert", |sink| {
                run.raise_alerts(sink)
            })
        }
        None if config.rules.finds_handovers => run.print_incidents(inputs, config.format),
        None => run.raise_alerts(&mut Stdout::new(StdoutStyle::Json)),
    };

    let (counts, withheld) = (detection.counts(), detection.withheld());
    let count_of = |wanted| {
        let all: u64 = counts.iter().filter(|((it, _), _)| *it == wanted).map(|it| it.1).sum();
        all - if wanted == Severity::Info { withheld } else { 0 }
    };
    let by_severity = Severity::ALL.into_iter().rev().map(|it| (it, count_of(it)));
    let by_severity: Vec<(Severity, u64)> = by_severity.filter(|(_, count)| *count > 0).collect();
    let has_failed =
        by_severity.first().zip(config.fail_on).is_some_and(|(worst, bar)| worst.0 >= bar);
    // The exit status is the verdict, even if nobody reads on.
    if has_failed && done.as_ref().is_err_and(|error| error.is::<StdoutClosed>()) {
        return Ok(Done::WithFindings);
    }
    let done = done?;
    let parts =
        by_severity.iter().map(|(severity, count)| format!(", {count} {}", severity.name()));
    let alerts = counted(counts.values().sum::<u64>() - withheld, "alert");
    let rules = counted(detection.rules().alerting().count(), "rule");
    let lowered = match withheld {
        0 => String::new(),
        _ => format!("; --min-severity info shows {withheld} more that are routine or repeats"),
    };
    let parts = String::from_iter(parts).replacen(',', ":", 1);
    tracing::info!("{rules} raised {alerts}{parts}{lowered}");
    Ok(if has_failed { Done::WithFindings } else { done })
}

impl<'a> DetectRun<'a> {
    pub fn open(
        arguments: &[PathBuf],
        baseline: &[PathBuf],
        processing: &Processing,
        detection: &'a Arc<Detection>,
    ) -> Result<Self> {
        let since = processing.route.selectors.since;
        let can_go_back = baseline.is_empty() && !arguments.iter().any(|it| files::is_metered(it));
        let alerts_from = since.filter(|_| can_go_back && detection.rules().learns());
        // The selectors are checked as they were given, before the period is made longer.
        processing.route.selectors.resolve()?;
        let mut longer = processing.clone();
        longer.route.selectors.since = alerts_from.map(baseline::start_before).or(since);
        let (inputs, pipeline) = longer.open_unredacted(arguments)?;
        let mut order = TimeOrder::new(detection.rules(), pipeline.threads);
        let learned = match baseline {
            [] => Done::Clean,
            _ => baseline::learn_from(baseline, processing, detection, &mut order)?,
        };
        Ok(Self { detection, inputs, pipeline, order, alerts_from, learned })
    }

    pub fn read_into(self, sink: &mut impl Sink<Encoder = MatchingEncoder>) -> Result<Done> {
        let Self { detection, inputs, pipeline, order, alerts_from, learned } = self;
        let done = match detection.rules().depends_on_order() {
            true => InTimeOrder::new(detection, order, alerts_from, sink)
                .run(inputs.iter().any(is_pipe), |sink| {
                    progress::run_inputs(&pipeline, &inputs, sink)
                }),
            false => progress::run_inputs(&pipeline, &inputs, sink),
        };
        Ok(if learned == Done::Clean { done? } else { done.and(Ok(learned))? })
    }

    fn raise_alerts(self, sink: &mut impl AlertSink) -> Result<Done> {
        let mut detecting = Detecting::new(self.detection, sink);
        let done = self.read_into(&mut detecting)?;
        Ok(if detecting.judge.is_incomplete { Done::WithFindings } else { done })
    }

    fn print_incidents(self, arguments: &[PathBuf], format: AlertFormat) -> Result<Done> {
        let mut sink = IncidentSink::new(self.detection);
        let done = self.read_into(&mut sink);
        let inputs = Vec::from_iter(arguments.iter().map(|it| it.to_string_lossy().into_owned()));
        let left_out = sink.incidents.left_out;
        for (number, incident) in (1..).zip(sink.incidents.ranked()) {
            let mut text = String::new();
            match format {
                AlertFormat::Json => {
                    text = serde_json::to_string(&IncidentJson::new(&incident, &inputs))? + "\n"
                }
                _ => {
                    let has_colour = format == AlertFormat::Terminal { has_colour: true };
                    text.extend((number > 1).then_some('\n'));
                    incidents::write_text(&mut text, number, &incident, &inputs, has_colour)?;
                }
            }
            write_stdout(text.as_bytes())?;
        }
        if left_out > 0 {
            let alerts = counted(left_out, "alert");
            tracing::warn!(
                "there are too many incidents to keep, so none has the last {alerts}; narrow the period"
            );
        }
        done.map(
            |done| if sink.judge.is_incomplete || left_out > 0 { Done::WithFindings } else { done },
        )
    }
}

/// Whether the input may never end.
fn is_pipe(input: &Input) -> bool {
    matches!(input.location, Location::Stdin | Location::File(_)) && input.size.is_none()
}
