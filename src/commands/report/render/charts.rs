//! The page's charts, as inline SVG. No event text gets into them.

use std::fmt::{self, Write};

use super::words;
use crate::commands::report::latency::Percentiles;
use crate::commands::report::lists::Figure;
use crate::commands::report::summary::Report;
use crate::commands::report::timeline::{Timeline, WIDTHS};
use crate::event::time;

const WIDTH: f64 = 1100.0;
/// Room for the labels of the vertical axis.
const LEFT: f64 = 58.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 24.0;
const MAX_TIME_LABELS: usize = 9;

/// The top of the vertical axis: a round, even number at or a little above `peak`.
fn axis_top(peak: u64) -> u64 {
    let power = 10u64.pow(peak.max(1).ilog10());
    let step = if peak < 2 * power { power / 5 } else { power };
    peak.max(1).next_multiple_of(step.max(2))
}

/// Draws a bar for each interval. `figure` is the bytes, or the requests with the errors among
/// them.
pub fn volume(out: &mut String, report: &Report, figure: Figure) -> fmt::Result {
    let (plot, label): (f64, fn(u64) -> String) = match figure {
        Figure::Bytes => (80.0, words::bytes),
        _ => (150.0, words::short_count),
    };
    let (class, intervals) = (figure.name(), Vec::from_iter(report.timeline.intervals()));
    let top = axis_top(intervals.iter().map(|(_, sum)| figure.of(sum) as u64).fold(0, u64::max));
    let (base, height) = (TOP + plot, TOP + plot + BOTTOM);
    write!(
        out,
        r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{class} over time">"#
    )?;
    for (tick, y) in [(0, base), (top / 2, base - plot / 2.0), (top, TOP)] {
        write!(out, r#"<line x1="{LEFT}" x2="{WIDTH}" y1="{y}" y2="{y}"/>"#)?;
        let (x, y, text) = (LEFT - 8.0, y + 4.0, label(tick));
        write!(out, r#"<text x="{x}" y="{y}" text-anchor="end">{text}</text>"#)?;
    }

    let slot = (WIDTH - LEFT) / intervals.len().max(12) as f64;
    for (index, (start, sum)) in intervals.iter().enumerate() {
        let (requests, errors) =
            (words::counted(sum.requests, "request"), words::counted(sum.errors(), "error"));
        let (moment, bytes) = (words::moment(*start), words::bytes(sum.bytes));
        write!(out, "<g><title>{moment}: {requests}, {errors}, {bytes}</title>")?;
        let errors = if figure == Figure::Requests { sum.errors().min(top) } else { 0 };
        for (class, value) in [(class, figure.of(sum) as u64), ("errors", errors)] {
            if value > 0 {
                let tall = (plot * value as f64 / top as f64).max(1.0);
                let (x, y, wide) = (LEFT + slot * (index as f64 + 0.1), base - tall, slot * 0.8);
                write!(
                    out,
                    r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{wide:.1}" height="{tall:.1}" rx="1"/>"#
                )?;
            }
        }
        out.push_str("</g>");
    }
    time_labels(out, &report.timeline, slot, height - 5.0)?;
    writeln!(out, "</svg>")
}

/// Draws p50 and p99 of each interval, on a logarithmic scale from 0.1 ms to 100 s.
pub fn latency(out: &mut String, report: &Report) -> fmt::Result {
    const PLOT: f64 = 150.0;
    let (timeline, height) = (&report.latencies.over_time, TOP + PLOT + BOTTOM);
    let y_of = |millis: f64| TOP + PLOT * (1.0 - (millis.log10() + 1.0).clamp(0.0, 6.0) / 6.0);
    write!(
        out,
        r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="latency over time">"#
    )?;
    for millis in [0.1, 10.0, 1000.0, 100_000.0] {
        let (x, y, text) = (LEFT - 8.0, y_of(millis), words::millis(millis));
        write!(out, r#"<line x1="{LEFT}" x2="{WIDTH}" y1="{y}" y2="{y}"/>"#)?;
        write!(out, r#"<text x="{x}" y="{}" text-anchor="end">{text}</text>"#, y + 4.0)?;
    }
    let slot = (WIDTH - LEFT) / timeline.intervals().count().max(12) as f64;
    let answered = timeline.intervals().enumerate().filter_map(|(index, (start, own))| {
        Some((LEFT + slot * (index as f64 + 0.5), start, own.percentiles()?))
    });
    let answered = Vec::from_iter(answered);
    for (class, is_median) in [("requests", true), ("errors", false)] {
        let value = |own: &Percentiles| if is_median { own.p50_ms } else { own.p99_ms };
        let points = answered.iter().map(|(x, _, own)| format!("{x:.1},{:.1} ", y_of(value(own))));
        write!(out, r#"<polyline class="{class}" points="{}"/>"#, String::from_iter(points))?;
        for (x, start, own) in &answered {
            let (y, moment, millis) =
                (y_of(value(own)), words::moment(*start), words::millis(value(own)));
            write!(
                out,
                r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="2.5"><title>{moment}: {millis}</title></circle>"#
            )?;
        }
    }
    time_labels(out, timeline, slot, height - 5.0)?;
    writeln!(out, "</svg>")
}

/// Labels fall on round times: the first interval width that leaves few enough of them.
fn time_labels<T>(out: &mut String, timeline: &Timeline<T>, slot: f64, y: f64) -> fmt::Result {
    let (seconds, count) = (timeline.seconds, timeline.intervals().count());
    let least = count.div_ceil(MAX_TIME_LABELS).max(1) as i64 * seconds;
    let step = WIDTHS.into_iter().find(|&step| step >= least);
    let step = step.unwrap_or((least as u64).next_multiple_of(86_400) as i64);
    let form = match step {
        ..60 => "%T",
        60..10_800 => "%H:%M",
        10_800..86_400 => "%b %-d %H:%M",
        _ => "%F",
    };
    for (index, (start, _)) in timeline.intervals().enumerate() {
        let x = LEFT + slot * index as f64;
        if start % (step * 1_000_000) == 0 && x < WIDTH - 40.0 {
            let text = time::timestamp(start).strftime(form);
            write!(out, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{text}</text>"#)?;
        }
    }
    Ok(())
}

/// One verb's p50 to p99 and its maximum, on a logarithmic scale from 0.1 ms to 100 s.
pub fn spread(own: &Percentiles) -> String {
    let [p50, p90, p99, max] = [own.p50_ms, own.p90_ms, own.p99_ms, own.max_ms]
        .map(|millis| 6.0 + 60.0 * (millis.log10() + 1.0).clamp(0.0, 6.0));
    let decades: String = (0..=6).map(|n| format!("M{} 0v16", 6 + 60 * n)).collect();
    format!(
        r#"<svg viewBox="0 0 372 16" aria-hidden="true"><path d="{decades}"/><path class="tail" d="M{p50:.1} 8H{max:.1}"/><path class="p99" d="M{p50:.1} 8H{p99:.1}"/><path class="p90" d="M{p50:.1} 8H{p90:.1}"/><circle cx="{p50:.1}" cy="8" r="4.5"/></svg>"#
    )
}

/// The scale of [`spread`].
pub fn spread_scale() -> String {
    let labels = (1..).zip(["1 ms", "10 ms", "100 ms", "1 s", "10 s"]).map(|(decade, label)| {
        format!(r#"<text x="{}" y="12" text-anchor="middle">{label}</text>"#, 6 + 60 * decade)
    });
    format!(r#"<svg viewBox="0 0 372 16" aria-hidden="true">{}</svg>"#, labels.collect::<String>())
}
