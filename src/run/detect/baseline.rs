//! Reads what the baseline learns from before a run: `--baseline`, or the days before `--since`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::commands::detect::{Learning, TimeOrder};
use crate::detect::DAYS_REMEMBERED;
use crate::event::time::MICROS_PER_DAY;
use crate::input::files::{Input, Location};
use crate::output::alerts::Detection;
use crate::run::{Processing, progress};
use crate::select::SelectorValues;
use crate::sys::exit::Done;
use crate::sys::plural::counted;

/// The start of the days before `since` that the baseline learns from.
pub fn start_before(since: i64) -> i64 {
    since.saturating_sub(i64::from(DAYS_REMEMBERED) * MICROS_PER_DAY)
}

pub fn can_be_read_twice(input: &Input) -> bool {
    !matches!(input.location, Location::Stdin) && input.size.is_some()
}

/// Adds all events of `--baseline` to `order`, whatever the selectors of `processing`.
pub fn learn_from(
    arguments: &[PathBuf],
    processing: &Processing,
    detection: &Arc<Detection>,
    order: &mut TimeOrder,
) -> Result<Done> {
    ensure!(detection.rules().learns(), "--baseline is of no use, since no rule uses the baseline");
    ensure!(!arguments.iter().any(|it| it.as_os_str() == "-"), "--baseline cannot be stdin");
    let selectors =
        SelectorValues { until: processing.route.selectors.until, ..Default::default() };
    learn(arguments, processing, selectors, detection, order)
}

/// Adds to `order` what `arguments` have of the days before `--since`, if that is given. They will
/// be read again, so each must be one that [`can_be_read_twice`].
pub fn learn_before_since(
    arguments: &[PathBuf],
    processing: &Processing,
    detection: &Arc<Detection>,
    order: &mut TimeOrder,
) -> Result<Done> {
    let selectors = &processing.route.selectors;
    let Some(since) = selectors.since.filter(|_| detection.rules().learns()) else {
        return Ok(Done::Clean);
    };
    let before = SelectorValues {
        since: Some(start_before(since)),
        until: Some(since),
        ..selectors.clone()
    };
    // The run itself reports what cannot be read.
    learn(arguments, &Processing { rejects: None, ..processing.clone() }, before, detection, order)
}

fn learn(
    arguments: &[PathBuf],
    processing: &Processing,
    selectors: SelectorValues,
    detection: &Arc<Detection>,
    order: &mut TimeOrder,
) -> Result<Done> {
    let mut processing = processing.clone();
    processing.route.selectors = selectors;
    let (inputs, pipeline) = processing.open_unredacted(arguments)?;
    progress::read_inputs(&pipeline, &inputs, &mut Learning { detection, order })?;
    let tally = pipeline.totals.get();
    tracing::info!("read {} for the baseline", counted(tally.read(), "event"));
    Ok(if tally.rejected > 0 { Done::WithFindings } else { Done::Clean })
}
