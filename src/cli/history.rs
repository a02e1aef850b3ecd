//! `audit-proc history`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::processing::ProcessingArgs;
use super::{format, selectors};
use crate::commands::history::{
    ChangeFormat, ChangeQuery, ChangeSink, ChangeWriter, HistoryQuery, HistorySink, HistorySubject,
    HistoryTarget, ObjectHistory, StateAt, SubjectResource, write_entry,
};
use crate::json::{Value, write_yaml};
use crate::run::{Processing, progress};
use crate::select::SelectorValues;
use crate::sys::exit::Done;
use crate::sys::plural::counted;
use crate::sys::stdout::write_stdout;
use crate::untrusted::printable;

const BYTES_PER_WRITE: usize = 64 << 10;

/// Show who changed what and how, or what an object was at a given time
#[derive(clap::Args)]
#[command(after_help = "\
-n names the namespace. The other selectors choose which changes are listed; every event
still counts for the differences and for --at.

Examples:
  audit-proc history all -n shop audit.log --since 2h
  audit-proc history deploy archive/ --since 24h
  audit-proc history deploy/web -n shop audit.log
  audit-proc history deploy/web -n shop archive/ --user '!system:*' --since 24h
  audit-proc history cm/settings -n shop audit.log --at 2026-03-01T12:00:00Z")]
pub struct HistoryArgs {
    /// all, a resource or an object, as in deploy, deploy/web or backups.velero.io/nightly
    #[arg(value_name = "all|RESOURCE|RESOURCE/NAME", value_parser = HistoryTarget::parse)]
    target: HistoryTarget,
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print the object as it was at this time, or nothing and why
    #[arg(long, value_name = "TIME", value_parser = selectors::time)]
    at: Option<i64>,
    /// How the result is written to stdout [default: text, or yaml with --at]
    #[arg(long, value_enum)]
    format: Option<HistoryFormatArg>,
    /// Also show status, managedFields and controllers' other bookkeeping, and follow-ups in full
    #[arg(long)]
    all: bool,
    /// Show Secret values and other credentials, as --no-redact does
    #[arg(long, conflicts_with_all = ["redact", "redact_pattern"])]
    show_secrets: bool,
    #[command(flatten)]
    processing: ProcessingArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum HistoryFormatArg {
    /// A line for each request, and one for each field that it changed
    Text,
    /// An object for each request, one to a line
    Json,
    /// A document for each request
    Yaml,
}

impl HistoryArgs {
    pub fn run(self) -> Result<Done> {
        let mut processing = self.processing.config();
        if self.show_secrets {
            processing.route.redact = Some(false);
        }
        match self.target.clone() {
            HistoryTarget::Object(subject) => self.of_object(subject, processing),
            HistoryTarget::Many(resource) => self.of_many(resource, processing),
        }
    }

    fn of_many(
        &self,
        resource: Option<SubjectResource>,
        mut processing: Processing,
    ) -> Result<Done> {
        ensure!(self.at.is_none(), "--at prints one object, so it needs RESOURCE/NAME");
        let query = ChangeQuery::take_from(&mut processing.route, resource, self.all)?;

        let (inputs, pipeline) = processing.open_unredacted(&self.inputs)?;
        let mut changes = ChangeSink::new(&query);
        let done = progress::run_inputs(&pipeline, &inputs, &mut changes)?;
        let mut writer = ChangeWriter::new(match self.format.unwrap_or(HistoryFormatArg::Text) {
            HistoryFormatArg::Text => {
                ChangeFormat::Text { width: format::terminal_width(), unfolds: self.all }
            }
            HistoryFormatArg::Json => ChangeFormat::Json,
            HistoryFormatArg::Yaml => ChangeFormat::Yaml,
        });
        let mut out = Vec::new();
        let summary = changes.list(|change| {
            writer.write(&change, &mut out);
            if out.len() < BYTES_PER_WRITE {
                Ok(())
            } else {
                write_stdout(&std::mem::take(&mut out))
            }
        })?;
        writer.end_change(&mut out);
        write_stdout(&out)?;

        if summary.undated > 0 {
            tracing::warn!("left out {} that had no time", counted(summary.undated, "event"));
        }
        if summary.writes == 0 {
            let hint = query.resource.as_ref().and_then(SubjectResource::spelling_hint);
            let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            tracing::warn!("the log has no write to any such object{hint}");
        } else if summary.listed == 0 {
            let hint = query.selectors.explain_no_match();
            let other = "no change matches; --all also lists controllers' bookkeeping";
            tracing::warn!("{}", hint.as_deref().unwrap_or(other));
        }
        Ok(if summary.undated > 0 || summary.writes == 0 { Done::WithFindings } else { done })
    }

    fn of_object(&self, subject: HistorySubject, mut processing: Processing) -> Result<Done> {
        let chosen = SelectorValues { namespace: vec![], ..processing.route.selectors.clone() };
        let query = HistoryQuery::take_from(&mut processing.route, subject)?;
        if self.at.is_some() && !chosen.given().is_empty() {
            tracing::warn!("selectors choose among changes, and have no effect with --at");
        }

        let (inputs, pipeline) = processing.open_unredacted(&self.inputs)?;
        let mut collection = HistorySink::new(&query);
        let done = progress::run_inputs(&pipeline, &inputs, &mut collection)?;
        let sweep = collection.sweeping_deletion();
        let history = ObjectHistory::of(&mut collection, self.all, self.at);

        if collection.undated > 0 {
            let events = counted(collection.undated, "event");
            tracing::warn!("left out {events} about {} that had no time", query.subject);
        }
        if !history.is_found {
            tracing::warn!("{}", query.subject.not_found());
            if let Some(sweep) = sweep {
                tracing::warn!("if it existed, it went with all others of its kind, after {sweep}");
            }
            return Ok(Done::WithFindings);
        }
        if let (None, Some(namespace)) = (&query.subject.namespace, collection.namespace()) {
            tracing::info!("found {} in namespace {}", query.subject, printable(namespace));
        }
        match &history.state_at {
            None => {
                self.write_entries(&history)?;
                if let Some(hint) = query.selectors.explain_no_match() {
                    tracing::warn!("{hint}");
                }
            }
            Some(StateAt::Nothing(reason)) => {
                tracing::warn!("{}: {reason}", query.subject);
                return Ok(Done::WithFindings);
            }
            Some(StateAt::Known { object, as_of, remarks }) => {
                write_stdout(&encoded(object, self.format == Some(HistoryFormatArg::Json)))?;
                tracing::info!("this is {} as the log has it at {as_of}", query.subject);
                remarks.iter().for_each(|remark| tracing::info!("{remark}"));
            }
        }
        let is_incomplete = collection.undated > 0 || history.has_lost_cause && self.at.is_none();
        Ok(if is_incomplete { Done::WithFindings } else { done })
    }

    fn write_entries(&self, history: &ObjectHistory) -> Result<()> {
        let width = format::terminal_width();
        for entry in &history.entries {
            write_stdout(&match self.format.unwrap_or(HistoryFormatArg::Text) {
                HistoryFormatArg::Text => {
                    let mut text = String::new();
                    write_entry(&mut text, entry, width);
                    text.into_bytes()
                }
                HistoryFormatArg::Json => encoded(&entry.to_json(), true),
                HistoryFormatArg::Yaml => {
                    [b"---\n".to_vec(), encoded(&entry.to_json(), false)].concat()
                }
            })?;
        }
        if history.unselected > 0 {
            tracing::info!("the selectors left out {}", counted(history.unselected, "request"));
        }
        if history.noise > 0 {
            tracing::info!("--all also shows {} of its status", counted(history.noise, "update"));
        }
        Ok(())
    }
}

fn encoded(json: &str, as_json: bool) -> Vec<u8> {
    if as_json {
        return format!("{json}\n").into_bytes();
    }
    let mut yaml = Vec::new();
    write_yaml(&mut yaml, Value::scanned(json.as_bytes()));
    yaml
}
