//! Ways in for `benches/`, `fuzz/` and the tests of what no command offers. This is no part of the library's API.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::commands::count::{CountFormat, Counter};
use crate::detect::{Alerter, RuleMatcher, rules_from_text};
use crate::field::NamedField;
use crate::input::spool::{Consumer, RecentBatches, Spool, SpoolReader, WhenBehind};
use crate::json::Value;
use crate::parquet::{RowEncoder, RowGroup, encode_row_groups};
use crate::pipeline::{Block, Encoder, JsonLines, Kept, Processor, Sink, Source, Worker};
use crate::query::engine::Answering;
use crate::query::page::PageSink;
use crate::redact::Redactor;
use crate::run::Processing;
use crate::run::queries::Queries;
use crate::select::condition::Where;
use crate::state::State;
use crate::{Event, Policy};

pub use crate::parquet::check_reading as check_parquet_reading;
pub use crate::pipeline::Cancelled;
pub use crate::sys::signals::Stop;

/// Whether the scanner takes `text` as one JSON value.
pub fn is_json(text: &[u8]) -> bool {
    Value::parse(text).is_ok()
}

/// Encodes and compresses events as one Parquet row group, and returns its size.
pub fn encode(events: &[Event], events_in_a_block: NonZeroUsize) -> Result<u64> {
    let mut encoder = RowEncoder::new(None);
    let batch = |events: &[Event]| {
        events.iter().for_each(|event| encoder.push(&Kept::unchanged(event)));
        encoder.take().0
    };
    let batches: Vec<_> = events.chunks(events_in_a_block.get()).map(batch).collect();
    Ok(encode_row_groups(&batches, true)?.iter().map(RowGroup::bytes).sum())
}

/// A worker with its settings.
pub struct FilterHarness(Processor);

impl FilterHarness {
    /// `redact` has the extra patterns, if there is to be redaction.
    pub fn new(policy: Option<Policy>, redact: Option<&[String]>) -> Result<Self> {
        let processor = Processor::new(Default::default(), redact.map(Redactor::new).transpose()?);
        policy.into_iter().for_each(|policy| processor.set_policy(policy));
        Ok(Self(processor))
    }

    /// What is kept of these lines.
    pub fn lines(&self, lines: &[u8]) -> Vec<u8> {
        let (mut block, mut kept) = (Block::default(), JsonLines::default());
        block.extend(lines);
        Worker::default().process(&self.0, &mut block, &mut kept);
        kept.take().0
    }

    /// What is kept of a file in any form.
    pub fn file(&self, path: &Path) -> Result<Vec<u8>> {
        let inputs = crate::input::files::find(&[PathBuf::from(path)])?;
        let kept =
            inputs.iter().map(|input| drain(&mut *input.source(), |lines| self.lines(lines)));
        Ok(kept.collect::<Result<Vec<_>>>()?.concat())
    }
}

/// An input that is asked one question after another, with its footers kept in between.
pub struct OpenInput {
    path: PathBuf,
    queries: Queries,
}

/// Events as JSON lines, newest first, and the cursor of the next page if there is one.
pub type Page = (Vec<Vec<u8>>, Option<String>);

impl OpenInput {
    /// `path` is any input of `filter`.
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), queries: Queries::keeping() }
    }

    /// `conditions` are those of `--where`. Also returns how many bytes of events were made.
    pub fn page(
        &self,
        conditions: &[&str],
        size: NonZeroUsize,
        after: Option<&str>,
    ) -> Result<(Page, u64)> {
        let mut sink = PageSink::new(size, after.map(str::parse).transpose()?);
        let bytes = self.run(conditions, &mut sink, None)?;
        let (rows, next) = sink.into_page();
        Ok(((rows.into_iter().map(|row| row.json).collect(), next.map(|it| it.to_string())), bytes))
    }

    /// What `count --format csv` prints.
    pub fn count(&self, by: &[&str], stop: &Stop) -> Result<Vec<u8>> {
        let fields = by.iter().map(|name| NamedField::parse(name).map_err(anyhow::Error::msg));
        let (mut counter, mut csv) =
            (Counter::new(&fields.collect::<Result<Vec<_>>>()?), Vec::new());
        self.run(&[], &mut Answering::new(&mut counter), Some(stop))?;
        counter.render(CountFormat::Csv, |piece| Ok(csv.write_all(piece)?))?;
        Ok(csv)
    }

    fn run(&self, conditions: &[&str], sink: &mut impl Sink, stop: Option<&Stop>) -> Result<u64> {
        let mut processing = Processing::default();
        processing.route.selectors.conditions =
            conditions.iter().map(|&it| it.to_owned()).collect();
        let (inputs, pipeline) = processing.open(std::slice::from_ref(&self.path))?;
        self.queries.run(&pipeline, &inputs, sink, stop)?;
        Ok(pipeline.totals.get().read_bytes)
    }
}

/// Loads a file of Falco or Sigma rules, whatever its errors, and returns how many alerts those
/// that loaded raise on `events`.
pub fn count_alerts(rules: &[u8], policy: Option<&Policy>, events: &[Event]) -> Result<usize> {
    let mut matcher =
        RuleMatcher::new(rules_from_text(rules, policy).into(), Redactor::new(&[])?.into(), None);
    events.iter().for_each(|event| matcher.look_at(event, None));
    Ok(Alerter::default().raise(matcher.take()).alerts.len())
}

/// For each of `events`, whether the condition of a `--where` holds. `None` if it is refused.
pub fn apply_where(condition: &str, events: &[Event]) -> Option<Vec<bool>> {
    let condition = Where::parse(condition).ok()?;
    Some(events.iter().map(|event| condition.matches(event, None)).collect())
}

/// Opens a state folder of `serve`, and returns the lines that wait in its spool.
pub fn read_spool(state: &Path) -> Result<Vec<u8>> {
    let state = Arc::new(State::open(state, "serve")?);
    let consumer = Consumer::new("fuzz", state.clone(), WhenBehind::Block, Arc::default());
    let spool =
        Spool::open(state.clone(), vec![consumer], u64::MAX, &mut RecentBatches::open(&state)?)?;
    let closed = Stop::default();
    closed.set();
    drain(&mut SpoolReader::new(spool, 0, Arc::default(), closed)?, <[u8]>::to_vec)
}

fn drain(source: &mut dyn Source, each: impl Fn(&[u8]) -> Vec<u8>) -> Result<Vec<u8>> {
    let (mut block, mut all) = (Block::default(), Vec::new());
    while source.read(&mut block)? {
        all.extend(each(block.bytes()));
        block.clear();
    }
    Ok(all)
}
