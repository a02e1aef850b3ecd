//! `filter`: stored events to stdout, or to a receiver.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::processing::Processing;
use super::progress;
use crate::input::files::Input;
use crate::output::http::{Forwarder, Receiver};
use crate::output::{ArrowStdout, Stdout, StdoutStyle};
use crate::pipeline::{Pipeline, Sink};
use crate::query::output_order::{OutputOrder, SortingSink};
use crate::sys::exit::Done;
use crate::sys::plural::counted;

pub fn to_stdout(
    inputs: &[PathBuf],
    processing: &Processing,
    order: OutputOrder,
    style: StdoutStyle,
) -> Result<Done> {
    let (inputs, pipeline) = processing.open(inputs)?;
    run(&pipeline, &inputs, order, &mut Stdout::with_header(style))
}

pub fn to_arrow(inputs: &[PathBuf], processing: &Processing, order: OutputOrder) -> Result<Done> {
    let (inputs, pipeline) = processing.open(inputs)?;
    run(&pipeline, &inputs, order, &mut ArrowStdout::new()?)
}

pub fn to_receiver(
    inputs: &[PathBuf],
    processing: &Processing,
    order: OutputOrder,
    receiver: Receiver,
    retry_for: Duration,
) -> Result<Done> {
    let (inputs, pipeline) = processing.open(inputs)?;
    forward(&pipeline, receiver, retry_for, "event", |sink| run(&pipeline, &inputs, order, sink))
}

/// Lets `send` fill a forwarder, and then says how many have arrived. `thing` is what one of them
/// is called.
pub(super) fn forward(
    pipeline: &Pipeline,
    receiver: Receiver,
    retry_for: Duration,
    thing: &str,
    send: impl FnOnce(&mut Forwarder) -> Result<Done>,
) -> Result<Done> {
    let url = receiver.shown_url().to_owned();
    let mut forwarder = Forwarder::new(receiver, pipeline, retry_for)?;
    let done = send(&mut forwarder);
    let drained = forwarder.drain();

    // After a failure too, the user needs to know how much has arrived.
    let sent = forwarder.sent();
    let mut summary =
        format!("{url} accepted {} and refused {}", counted(sent.accepted, thing), sent.refused);
    let changes = [
        (sent.shortened, "shortened for --max-event-size"),
        (sent.mended, "mended for strict JSON readers"),
        (sent.as_text, "sent as text"),
    ];
    for (count, change) in changes.into_iter().filter(|&(count, _)| count > 0) {
        summary += &format!("; {count} {change}");
    }
    tracing::info!("{summary}");
    let done = done?;
    drained?;
    Ok(if sent.refused + sent.shortened > 0 { Done::WithFindings } else { done })
}

fn run(
    pipeline: &Pipeline,
    inputs: &[Input],
    order: OutputOrder,
    sink: &mut impl Sink,
) -> Result<Done> {
    if order == OutputOrder::default() {
        return progress::run_inputs(pipeline, inputs, sink);
    }
    let (started, mut sorter) = (Instant::now(), SortingSink::new(order));
    progress::read_inputs(pipeline, inputs, &mut sorter)?;
    let written = sorter.write_to(sink)?;
    let done = progress::summarise(pipeline, started, true);
    if written < pipeline.totals.get().kept {
        tracing::info!("wrote {written} of the kept events");
    }
    Ok(done)
}
