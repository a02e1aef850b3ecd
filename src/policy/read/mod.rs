//! Reads a policy the way kube-apiserver does: it takes what the server takes, with the same
//! meaning, and refuses what the server refuses.
//!
//! ```text
//! bytes -characters-> text -yaml or json-> tree -fields-> Definition
//! ```

mod characters;
mod dialect;
mod fields;
mod json;
mod metadata;
mod rules;
mod tree;
mod yaml;

use fields::PolicyReader;
pub use rules::{is_dns_label, is_dns_subdomain};
pub use tree::{YamlData, YamlNode};

use super::{PolicyDefinition, PolicyError};
use crate::diagnostic::{Diagnostic, DiagnosticCode, DiagnosticLevel};

/// The policy in `bytes`, and its warnings and notes.
pub fn definition(bytes: &[u8]) -> Result<(PolicyDefinition, Vec<Diagnostic>), PolicyError> {
    let mut diagnostics = Vec::new();
    let read = characters::decode(bytes).and_then(|text| {
        diagnostics = characters::lookalikes(&text);
        // Behind a byte order mark the server does not see the brace, and reads YAML.
        let root = document(&text, bytes.trim_ascii_start().starts_with(b"{"), &mut diagnostics)?;
        match root.text_of("kind") {
            Some("ConfigMap") => in_config_map(&root, &mut diagnostics),
            _ => Ok(PolicyReader::new(&mut diagnostics).policy(&root)),
        }
    });
    let definition = read.unwrap_or_else(|error| {
        diagnostics.push(error);
        PolicyDefinition::default()
    });
    diagnostics.sort();
    // A node with an anchor is read once for each use.
    diagnostics.dedup();
    match diagnostics.first() {
        Some(first) if first.severity == DiagnosticLevel::Error => {
            Err(PolicyError::new(diagnostics))
        }
        _ => Ok((definition, diagnostics)),
    }
}

/// Any YAML document, with its line numbers.
pub fn yaml_tree(bytes: &[u8], warnings: &mut Vec<Diagnostic>) -> Result<YamlNode, Diagnostic> {
    let text = characters::decode(bytes)?;
    warnings.extend(characters::lookalikes(&text));
    yaml::parse(&text, warnings)
}

/// All documents of a file that is not meant for kube-apiserver, and so is free of its quirks.
pub fn yaml_documents(
    bytes: &[u8],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<YamlNode>, Diagnostic> {
    let text = characters::decode(bytes)?;
    warnings.extend(characters::lookalikes(&text));
    yaml::parse_all(&text, warnings)
}

fn document(
    text: &str,
    is_json: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<YamlNode, Diagnostic> {
    if is_json { json::parse(text) } else { yaml::parse(text, warnings) }
}

fn in_config_map(
    root: &YamlNode,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<PolicyDefinition, Diagnostic> {
    let entries = root.get("data").map_or(&[][..], YamlNode::entries);
    let policies = entries.iter().filter_map(|(key, value)| match &value.data {
        YamlData::String { text, verbatim } if text.contains("audit.k8s.io/") => {
            text.contains("rules").then_some((key, value.line, text, *verbatim))
        }
        _ => None,
    });
    let policies: Vec<_> = policies.collect();
    let [(key, first_line, text, verbatim)] = policies[..] else {
        let cause = format!("this ConfigMap holds {} audit policies under data", policies.len());
        return Err(Diagnostic::error(
            DiagnosticCode::ConfigMap,
            root.line,
            cause,
            "it must hold exactly one",
        ));
    };
    diagnostics.push(Diagnostic::note(
        DiagnosticCode::ConfigMap,
        key.line,
        format!("reading the policy {:?} of this ConfigMap", key.value),
        "kube-apiserver must be given that file, not the ConfigMap",
    ));

    // A block's own line is its first that is not blank.
    let blank = text.len() - text.trim_start_matches('\n').len();
    let in_file =
        |line: usize| first_line + if verbatim { line.saturating_sub(blank + 1) } else { 0 };
    let moved =
        |diagnostic: Diagnostic| Diagnostic { line: in_file(diagnostic.line), ..diagnostic };
    let mut warnings = Vec::new();
    let inner = document(text, text.trim_ascii_start().starts_with('{'), &mut warnings);
    diagnostics.extend(warnings.into_iter().map(moved));
    let mut inner = inner.map_err(moved)?;
    inner.renumber(&in_file);
    Ok(PolicyReader::new(diagnostics).policy(&inner))
}
