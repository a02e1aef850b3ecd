//! `filter`: a page of requests, the stages of one, and a whole selection as a file.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::{Context, Error, Result, bail};
use serde_json::{Value, json};

use super::Answer;
use super::parameters::Parameters;
use crate::event::time::exact_time;
use crate::event::{Event, EventKey};
use crate::field::NamedField;
use crate::json::write_yaml;
use crate::output::{StdoutEncoder, StdoutStyle};
use crate::pipeline::{DeferredWork, Position, Sink};
use crate::query::page::PageSink;
use crate::request::{Phase, RequestKey};
use crate::sys::signals::Stop;
use crate::ui::archive::Archive;
use crate::ui::command_line::CommandLine;

const EVENTS_PER_PAGE: NonZeroUsize = NonZeroUsize::new(100).unwrap();

/// A request has up to three stages, but any number of requests may have chosen one audit ID.
const MAX_STAGES: NonZeroUsize = NonZeroUsize::new(12).unwrap();

/// The fields that the page gets of each request, and that a CSV file has.
const COLUMNS: &str = "time,user,impersonated,credential,ip,agent,verb,resource,namespace,name,\
                       code,duration,stage,uri,audit-id";

fn columns() -> Result<Vec<NamedField>> {
    COLUMNS.split(',').map(|name| NamedField::parse(name).map_err(Error::msg)).collect()
}

fn cells(columns: &[NamedField], event: &Event, cluster: Option<&str>) -> Value {
    let cells = columns.iter().map(|column| (column.name(), column.text(event, cluster)));
    let mut cells = BTreeMap::from_iter(cells);
    let received = event.micros(EventKey::RequestReceivedTimestamp);
    cells.insert("received", received.map(exact_time).unwrap_or_default());
    json!(cells)
}

/// The newest events from the cursor `after` on. An early stage is left out if the page has a later
/// one of its request, so an unfinished request has its row too.
pub fn requests(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Value> {
    let (processing, columns) = (asked.narrow(archive)?, columns()?);
    let mut sink = PageSink::new(EVENTS_PER_PAGE, asked.get("after").map(str::parse).transpose()?);
    let partial = archive.read(&processing, &mut sink, stop)?;
    let (page, next) = sink.into_page();

    let events = Vec::from_iter(page.iter().map(|row| Event::parse_edited(&row.json)));
    let stage_of = |event: &Event| {
        let has_id = event.get(EventKey::AuditId).is_some();
        has_id.then(|| (RequestKey::of(event).number(), Phase::of(event) as u8))
    };
    let stages = HashSet::<_>::from_iter(events.iter().filter_map(stage_of));
    let is_last = |event: &Event| {
        let has_later = |(request, phase): (_, u8)| {
            (phase + 1..=Phase::Ended as u8).any(|later| stages.contains(&(request, later)))
        };
        !stage_of(event).is_some_and(has_later)
    };
    let rows = events.iter().zip(&page).filter(|(event, _)| is_last(event));
    let rows = rows.map(|(event, row)| cells(&columns, event, row.cluster.as_deref()));
    let command = CommandLine::new(&["filter"], &archive.named).switch("per-request", true);
    Ok(json!({
        "rows": Vec::from_iter(rows),
        "next": next.map(|cursor| cursor.to_string()),
        "command": command.flag("sort", ["time"]).with_route(&processing.route),
        "partial": partial,
    }))
}

/// Whole events, oldest first. They go as text, since a browser's JSON would round large numbers
/// and drop repeated keys.
pub fn stages(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Value> {
    let (processing, columns) = (asked.narrow(archive)?, columns()?);
    let mut sink = PageSink::new(MAX_STAGES, None);
    let mut partial = archive.read(&processing, &mut sink, stop)?;
    let (page, next) = sink.into_page();
    partial
        .extend(next.map(|_| format!("Only the last {MAX_STAGES} events with this ID are shown")));
    let stages = page.iter().rev().map(|row| {
        let (event, mut yaml) = (Event::parse_edited(&row.json), Vec::new());
        write_yaml(&mut yaml, event.root());
        json!({
            "cells": cells(&columns, &event, row.cluster.as_deref()),
            "yaml": String::from_utf8_lossy(&yaml),
            "json": String::from_utf8_lossy(&row.json),
        })
    });
    let command = CommandLine::new(&["filter"], &archive.named).flag("format", ["yaml"]);
    let command = command.with_route(&processing.route);
    Ok(json!({"stages": Vec::from_iter(stages), "command": command, "partial": partial}))
}

/// What `filter` prints. It is gathered in an unnamed file, so that a failure is known before the
/// first byte is sent.
pub fn download(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Answer> {
    let style = match asked.required("format")? {
        "csv" => StdoutStyle::Csv(columns()?.into()),
        "json" => StdoutStyle::Json,
        _ => bail!("the formats are csv and json"),
    };
    let mut sink = DownloadSink { file: tempfile::tempfile().context(NO_ROOM)?, style };
    sink.write(sink.style.header(), None)?;
    let partial = archive.read(&asked.narrow(archive)?, &mut sink, stop)?;
    Ok(Answer::Download { file: sink.file, partial })
}

const NO_ROOM: &str = "cannot write the selection to TMPDIR";

struct DownloadSink {
    file: File,
    style: StdoutStyle,
}

impl Sink for DownloadSink {
    type Encoder = StdoutEncoder;

    fn encoder(&self) -> StdoutEncoder {
        StdoutEncoder::with_capacity(self.style.clone(), 0)
    }

    fn write(&mut self, lines: Vec<u8>, _: Option<Position>) -> Result<Option<DeferredWork>> {
        self.file.write_all(&lines).context(NO_ROOM).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
