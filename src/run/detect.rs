//! `detect`: the alerts of stored events, to stdout or to a receiver.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::filter::forward;
use super::processing::Processing;
use super::progress;
use crate::detect::{RuleConfig, Severity};
use crate::input::files::Input;
use crate::output::alerts::{AlertFormat, AlertSink, Detecting, Detection};
use crate::output::http::Receiver;
use crate::output::{Stdout, StdoutStyle};
use crate::pipeline::Pipeline;
use crate::sys::exit::Done;
use crate::sys::plural::counted;
use crate::sys::stdout::StdoutClosed;

pub struct DetectConfig {
    pub rules: RuleConfig,
    pub format: AlertFormat,
    /// The receiver, and how long an outage of it may last. `None` stands for stdout.
    pub receiver: Option<(Receiver, Duration)>,
    pub fail_on: Option<Severity>,
}

pub fn run(inputs: &[PathBuf], processing: &Processing, config: DetectConfig) -> Result<Done> {
    let detection =
        Detection::load(&config.rules, &processing.route.redact_patterns, config.format)?;
    let (inputs, pipeline) = processing.open_unredacted(inputs)?;
    let done = match config.receiver {
        Some((receiver, retry_for)) => forward(&pipeline, receiver, retry_for, "alert", |sink| {
            raise_alerts(&pipeline, &inputs, &detection, sink)
        }),
        None => raise_alerts(&pipeline, &inputs, &detection, &mut Stdout::new(StdoutStyle::Json)),
    };

    let counts = detection.counts();
    let count_of =
        |wanted| counts.iter().filter(|((it, _), _)| *it == wanted).map(|(_, count)| count).sum();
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
    let (alerts, rules) =
        (counted(counts.values().sum::<u64>(), "alert"), counted(counts.len(), "rule"));
    tracing::info!("{rules} raised {alerts}{}", String::from_iter(parts).replacen(',', ":", 1));
    Ok(if has_failed { Done::WithFindings } else { done })
}

fn raise_alerts(
    pipeline: &Pipeline,
    inputs: &[Input],
    detection: &Arc<Detection>,
    sink: &mut impl AlertSink,
) -> Result<Done> {
    let mut detecting = Detecting::new(detection, sink);
    let done = progress::run_inputs(pipeline, inputs, &mut detecting)?;
    Ok(if detecting.is_incomplete { Done::WithFindings } else { done })
}
