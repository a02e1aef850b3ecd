//! `--config`: several named outputs. Reading goes on after an error, so that all are reported.

mod keys;
mod output;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use self::keys::{invalid, read_output};
pub use self::output::OutputArgs;
use crate::diagnostic::Diagnostic;
use crate::policy::{YamlData, YamlNode, yaml_tree};
use crate::run::Destination;
use crate::run::config::OutputConfig;

/// This limit is far above any real configuration. It stops a log that was given in its place.
const MAX_BYTES: u64 = 1 << 20;

/// The number of outputs is limited, since each has threads and buffers of its own.
const MAX_OUTPUTS: usize = 32;

const EXAMPLE: &str = "as in `outputs: {archive: {output: /var/lib/audit}}`";

/// Reads the outputs. Each takes from `defaults` the options of a dataset or of stdout that it does
/// not set.
pub fn read(path: &Path, defaults: &OutputConfig) -> Result<Vec<OutputConfig>> {
    let (shown, mut text) = (path.display(), Vec::new());
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
    let length = read.with_context(|| format!("cannot read the configuration {shown}"))?;
    ensure!(length as u64 <= MAX_BYTES, "{shown} is over 1 MiB, so it is no configuration");

    // A policy's warnings, such as a repeated key, are errors here: they would lose a setting.
    let mut errors = Vec::new();
    let mut outputs = Vec::new();
    match yaml_tree(&text, &mut errors) {
        Ok(root) => outputs = read_outputs(&root, defaults, &mut errors),
        Err(error) => errors.push(error),
    }
    if errors.is_empty() {
        return Ok(outputs);
    }
    // A node with an anchor is read once for each use, and its errors are given once.
    errors.sort_by_cached_key(|error| (error.line, error.cause.clone()));
    errors.dedup();
    let lines = errors.into_iter().map(|error| error.in_file(&shown.to_string()).located());
    bail!("cannot use this configuration\n{}", Vec::from_iter(lines).join("\n"))
}

fn read_outputs(
    root: &YamlNode,
    defaults: &OutputConfig,
    errors: &mut Vec<Diagnostic>,
) -> Vec<OutputConfig> {
    let mut named = None;
    for (key, value) in root.entries() {
        if key.value == "outputs" {
            named = Some((key.line, value));
        } else {
            let cause =
                format!("unknown key {:?}; the only key at the top is \"outputs\"", key.value);
            errors.push(invalid(key.line, cause));
        }
    }
    let (line, entries) = named.map_or((root.line, &[][..]), |(line, node)| (line, node.entries()));
    if entries.is_empty() {
        errors.push(invalid(line, format!("expected outputs by name, {EXAMPLE}")));
    } else if entries.len() > MAX_OUTPUTS {
        errors.push(invalid(line, format!("there may be at most {MAX_OUTPUTS} outputs")));
        return Vec::new();
    }

    let mut outputs: Vec<OutputConfig> = Vec::new();
    for (name, node) in entries {
        if !is_valid_name(&name.value) {
            let rule = "use up to 63 letters, digits, - and _";
            let cause = format!("{:?} cannot name an output; {rule}", name.value);
            errors.push(invalid(name.line, cause));
        }
        if !matches!(node.data, YamlData::Map(_)) {
            let cause = format!("expected the keys of {}, {EXAMPLE}", name.value);
            errors.push(invalid(name.line, cause));
            continue;
        }
        let Some(output) = read_output(&name.value, name.line, node, defaults, errors) else {
            continue;
        };
        let is_stdout = |output: &OutputConfig| output.destination == Destination::Stdout;
        if is_stdout(&output) && outputs.iter().any(is_stdout) {
            let cause = "only one output can be stdout, or their lines would be mixed";
            errors.push(invalid(name.line, cause));
        }
        outputs.push(output);
    }
    outputs
}

/// Names are restricted, because each becomes a folder's name and a metric's label.
fn is_valid_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed)
}
