//! One output's keys. Each becomes a flag for clap, so there is one vocabulary and one parser.

use std::any::TypeId;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Args, Command, CommandFactory, FromArgMatches, Parser};

use super::output::{LiveDatasetArgs, OutputArgs};
use crate::cli::dataset::DatasetArgs;
use crate::cli::format::FormatArgs;
use crate::cli::forward::ForwardArgs;
use crate::cli::paths;
use crate::cli::processing::ProcessingArgs;
use crate::diagnostic::{Diagnostic, DiagnosticCode, closest};
use crate::policy::{Policy, YamlData, YamlNode};
use crate::redact::Redactor;
use crate::run::Destination;
use crate::run::config::OutputConfig;
use crate::run::plan::OutputTarget;
use crate::run::policy_file::text_of;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct OutputKeys {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

/// Makes a diagnostic. A configuration has no warnings, so it is always an error.
pub fn invalid(line: usize, cause: impl Into<String>) -> Diagnostic {
    Diagnostic::error(DiagnosticCode::Invalid, line.max(1), cause, "")
}

/// A key that was understood, as the flag that it stands for.
struct Flag<'a> {
    key: &'a str,
    line: usize,
    argument: String,
}

/// Reads one output, whose name is on `line`. Returns `None` if it has no usable destination.
pub fn read_output(
    name: &str,
    line: usize,
    node: &YamlNode,
    defaults: &OutputConfig,
    errors: &mut Vec<Diagnostic>,
) -> Option<OutputConfig> {
    let errors_before = errors.len();
    let mut flags = read_flags(node, errors);
    let Some(output) = flags.iter().find(|flag| flag.key == "output") else {
        if !node.entries().iter().any(|(key, _)| key.value == "output") {
            let cause = format!("{name} lacks the key \"output\": a folder, s3://, a URL, or -");
            errors.push(invalid(line, cause));
        }
        return None;
    };
    let output_line = output.line;
    if let [_, second] = Vec::from_iter(flags.iter().filter(|it| it.key.ends_with("redact")))[..] {
        let cause = "redact and no-redact say the same thing; keep one of them";
        errors.push(invalid(second.line, cause));
    }
    let destination =
        Destination::parse(output.argument.trim_start_matches("--output=").as_ref()).ok()?;
    flags.retain(|flag| {
        let misplaced = kind_needed_by(flag.key, &destination);
        let cause = misplaced.map(|kind| format!("{} applies only to {kind}", flag.key));
        errors.extend(cause.map(|cause| invalid(flag.line, cause)));
        misplaced.is_none()
    });

    let configured = parse(flags.iter().map(|flag| &flag.argument))
        .and_then(|keys| keys.output.config(Some(name.to_owned()), keys.processing.config()));
    let mut config =
        configured.inspect_err(|error| errors.push(invalid(line, format!("{error:#}")))).ok()?;
    let selectors = config.processing.route.selectors.resolve();
    let checked = selectors.and_then(|_| OutputTarget::resolve(&config).map(drop));
    // If a key was left out for its own error, errors about the keys that need it would only
    // mislead.
    if let Err(error) = checked
        && errors.len() == errors_before
    {
        let cause = format!("{error:#}");
        let is_named = |flag: &&Flag| {
            let value = flag.argument.split_once('=').map_or("", |(_, value)| value);
            flag.key != "output"
                && (cause.contains(flag.key) || value.contains(['/', '.']) && cause.contains(value))
        };
        let line = flags.iter().find(is_named).map_or(output_line, |flag| flag.line);
        errors.push(invalid(line, cause));
    }
    inherit(&mut config, defaults, |key| flags.iter().all(|flag| flag.key != key));
    Some(config)
}

/// Turns the keys into flags. Each value is tried alone, so that an error has its line and hides no
/// other.
fn read_flags<'a>(node: &'a YamlNode, errors: &mut Vec<Diagnostic>) -> Vec<Flag<'a>> {
    let command = OutputKeys::command();
    let mut flags = Vec::new();
    for (key, value) in node.entries() {
        let (key, key_line) = (&*key.value, key.line);
        let Some(definition) = argument_for(&command, key) else {
            let known: Vec<_> = command.get_arguments().filter_map(Arg::get_long).collect();
            let hint = match closest(key, &known) {
                Some(known) => format!("did you mean {known:?}?"),
                None => "the keys are the long flags of an output, without their dashes".to_owned(),
            };
            errors.push(invalid(key_line, format!("unknown key {key:?}; {hint}")));
            continue;
        };
        let can_repeat = matches!(definition.get_action(), ArgAction::Append);
        let values = match &value.data {
            // Without a value a selector would be no selector, and keep every event.
            YamlData::List(items) if can_repeat && !items.is_empty() => &items[..],
            _ => std::slice::from_ref(value),
        };
        for value in values {
            let is_text = matches!(value.data, YamlData::String { .. } | YamlData::Number(_));
            let line = if is_text { value.line } else { key_line };
            match checked_argument(key, definition, value) {
                Ok(None) => {}
                Ok(Some(argument)) => flags.push(Flag { key, line, argument }),
                Err(error) => {
                    errors.push(invalid(line, format!("{key}: {error:#}").replace('\n', "; ")));
                }
            }
        }
    }
    flags
}

fn argument_for<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|argument| argument.get_long() == Some(key))
}

/// Checks one value, and returns it as `--key=value`, or `None` for a switch that is off.
fn checked_argument(key: &str, definition: &Arg, value: &YamlNode) -> Result<Option<String>> {
    if !definition.get_action().takes_values() {
        let YamlData::Bool(is_on, _) = value.data else { bail!("expected true or false") };
        return Ok(match (key, is_on) {
            ("redact", false) => Some("--no-redact".into()),
            ("no-redact", false) => Some("--redact".into()),
            _ => is_on.then(|| format!("--{key}")),
        });
    }
    let text = match &value.data {
        YamlData::String { text, .. } | YamlData::Number(text) | YamlData::Bool(_, text) => text,
        YamlData::List(items) if !items.is_empty() => bail!("expected one value, not a list"),
        YamlData::Map(_) => bail!("expected a value, not keys"),
        _ => bail!("it has no value"),
    };
    // The line break at the end of a block is YAML's, and no part of the value.
    let text = text.trim_end_matches('\n');
    let is_expression = ["grep", "where", "redact-pattern"].contains(&key);
    ensure!(is_expression || !text.contains('\n'), "expected one value, not several lines");
    if is_expression {
        // In an expression `$` and brackets have their own meanings, so only `${NAME}` is refused.
        text.split_inclusive('}')
            .filter_map(|part| part.rfind("${").map(|at| &part[at..]))
            .filter(|variable| !variable.contains(char::is_lowercase))
            .try_for_each(paths::refuse_variable)
            .map_err(anyhow::Error::msg)?;
    } else if definition.get_value_parser().type_id() != TypeId::of::<PathBuf>() {
        paths::refuse_variable(text).map_err(anyhow::Error::msg)?;
    }

    let argument = format!("--{key}={text}");
    let processing = parse([&argument])?.processing;
    processing.selectors.refuse_lists_of_names()?;
    let processing = processing.config();
    processing.route.selectors.resolve()?;
    Redactor::new(&processing.route.redact_patterns)?;
    let path = &paths::resolve(text.into()).unwrap_or_else(|_| text.into());
    match key {
        "output" => Destination::parse(path).map(drop)?,
        "policy" => Policy::parse(text_of(path)?).map(drop).with_context(|| text.to_owned())?,
        "detect" if text != "builtin" => {
            _ = path.metadata().with_context(|| format!("cannot read {text}"))?
        }
        "rejects" => {}
        _ if definition.get_value_names().is_some_and(|names| names[0] == "FILE") => {
            let file = std::fs::File::open(path).with_context(|| format!("cannot read {text}"))?;
            ensure!(!file.metadata()?.is_dir(), "{text} is a folder");
        }
        _ => {}
    }
    Ok(Some(argument))
}

fn parse<'a>(arguments: impl IntoIterator<Item = &'a String>) -> Result<OutputKeys> {
    let matches = paths::with_resolved_paths(OutputKeys::command()).try_get_matches_from(arguments);
    matches.and_then(|matches| OutputKeys::from_arg_matches(&matches)).map_err(|error| {
        let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
        let (value, valid) = (context(ContextKind::InvalidValue), context(ContextKind::ValidValue));
        match (std::error::Error::source(&error), error.kind()) {
            (Some(cause), _) => anyhow!("cannot use {value:?}: {cause}"),
            (None, ErrorKind::InvalidValue) if value.is_empty() => anyhow!("it has no value"),
            (None, ErrorKind::InvalidValue) => {
                anyhow!("cannot use {value:?}; choose one of {valid}")
            }
            (None, kind) => anyhow!("{kind}"),
        }
    })
}

/// The kind of output that `key` is for, if `destination` is not of that kind.
fn kind_needed_by(key: &str, destination: &Destination) -> Option<&'static str> {
    let is_in = |add: fn(Command) -> Command| argument_for(&add(Command::default()), key).is_some();
    if is_in(DatasetArgs::augment_args) || is_in(LiveDatasetArgs::augment_args) {
        (!destination.is_dataset()).then_some("a dataset")
    } else if is_in(ForwardArgs::augment_args) {
        (!matches!(destination, Destination::Http(_))).then_some("an http:// or https:// output")
    } else if is_in(FormatArgs::augment_args) {
        (*destination != Destination::Stdout).then_some("stdout")
    } else {
        None
    }
}

/// Takes from the command line what the output does not set itself.
fn inherit(config: &mut OutputConfig, defaults: &OutputConfig, lacks: impl Fn(&str) -> bool) {
    fn take<T: Clone>(is_lacking: bool, own: &mut T, default: &T) {
        if is_lacking {
            own.clone_from(default);
        }
    }
    take(lacks("format") && lacks("columns"), &mut config.style, &defaults.style);
    if !config.destination.is_dataset() {
        return;
    }
    let (own, common) = (&mut config.dataset, &defaults.dataset);
    take(lacks("cluster"), &mut own.cluster, &common.cluster);
    take(lacks("max-file-size"), &mut own.max_file_size, &common.max_file_size);
    take(lacks("file-mode"), &mut own.file_mode, &common.file_mode);
    take(lacks("sign-key"), &mut own.sign_key, &common.sign_key);
    take(lacks("flush-interval"), &mut config.flush_interval, &defaults.flush_interval);
    take(lacks("manifest-interval"), &mut config.manifest_interval, &defaults.manifest_interval);
    take(lacks("max-unpublished"), &mut config.max_unpublished, &defaults.max_unpublished);
}
