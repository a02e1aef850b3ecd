//! `count`, for any number of tables in one pass.

use anyhow::{Error, Result, bail, ensure};
use serde_json::{Value, json};

use super::parameters::Parameters;
use crate::commands::count::{CountFormat, CountQuery, Measure, SeveralCounters};
use crate::field::NamedField;
use crate::query::engine::Answering;
use crate::sys::signals::Stop;
use crate::ui::archive::Archive;
use crate::ui::command_line::CommandLine;

const MAX_TABLES: usize = 16;
const MAX_ROWS: u64 = 10_000;

/// Each `table` has the values of `--by`, `--measure`, `--sort` and `--top`, with `|` between them.
pub fn answer(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Value> {
    let processing = asked.narrow(archive)?;
    let (mut queries, mut commands) = (Vec::new(), Vec::new());
    for table in asked.all("table") {
        ensure!(queries.len() < MAX_TABLES, "a request takes at most {MAX_TABLES} tables");
        let parts = Vec::from_iter(table.split('|').map(|it| Some(it).filter(|it| !it.is_empty())));
        let [by, measures, sort, Some(top)] = parts[..] else { bail!("{table:?} is no table") };
        let top = top.parse::<u64>()?.clamp(1, MAX_ROWS);
        let (fields, figures) = (list(by, NamedField::parse)?, list(measures, Measure::parse)?);
        queries.push(CountQuery::new(&fields, &figures, sort, Some(top))?);
        let command = CommandLine::new(&["count"], &archive.named).flag("by", by);
        let command = command.flag("measure", measures).flag("sort", sort);
        commands.push(command.flag("top", [top.to_string()]).with_route(&processing.route));
    }
    let mut counters = SeveralCounters::new(queries);
    let partial = archive.read(&processing, &mut Answering::new(&mut counters), stop)?;

    let mut tables = Vec::new();
    for (counter, command) in counters.into_counters().zip(commands) {
        let mut lines = Vec::new();
        let left_out = counter.render(CountFormat::Json, |piece| {
            lines.extend_from_slice(piece);
            Ok(())
        })?;
        let rows = serde_json::Deserializer::from_slice(&lines).into_iter();
        let rows = rows.collect::<Result<Vec<Value>, _>>()?;
        tables.push(json!({"rows": rows, "left_out": left_out, "command": command}));
    }
    Ok(json!({"tables": tables, "partial": partial}))
}

fn list<T>(text: Option<&str>, parse: fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
    let items = text.into_iter().flat_map(|text| text.split(','));
    items.map(|item| parse(item).map_err(Error::msg)).collect()
}
