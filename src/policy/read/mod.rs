//! Reads a policy the way kube-apiserver does: it takes what the server takes, with the same
//! meaning, and refuses what the server refuses.
//!
//! ```text
//! bytes -characters-> text -yaml or json-> tree -fields-> PolicyDefinition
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
use crate::diagnostic::{Diagnostic, DiagnosticCode};

/// The policy in `bytes`, and its warnings and notes.
pub fn definition(bytes: &[u8]) -> Result<(PolicyDefinition, Vec<Diagnostic>), PolicyError> {
    let mut diagnostics = Vec::new();
    let read = characters::decode(bytes, &mut diagnostics).and_then(|text| {
        // Behind a byte order mark the server does not see the brace, and reads YAML.
        let is_json = bytes.trim_ascii_start().starts_with(b"{");
        let root = if is_json { json::parse(&text) } else { yaml::parse(&text, &mut diagnostics) }?;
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
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(PolicyError { diagnostics });
    }
    Ok((definition, diagnostics))
}

/// Any YAML document, with its line numbers.
pub fn yaml_tree(bytes: &[u8], warnings: &mut Vec<Diagnostic>) -> Result<YamlNode, Diagnostic> {
    yaml::parse(&characters::decode(bytes, warnings)?, warnings)
}

/// All documents of a file that is not for kube-apiserver, so the server's limits do not apply.
pub fn yaml_documents(
    bytes: &[u8],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<YamlNode>, Diagnostic> {
    yaml::parse_all(&characters::decode(bytes, warnings)?, warnings)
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
        let fix = "it must hold exactly one";
        return Err(Diagnostic::error(DiagnosticCode::ConfigMap, root.line, cause, fix));
    };
    let cause = format!("reading the policy {:?} of this ConfigMap", key.value);
    let fix = "kube-apiserver must be given that file, not the ConfigMap";
    diagnostics.push(Diagnostic::note(DiagnosticCode::ConfigMap, key.line, cause, fix));

    // The line of a block scalar is that of its first line that is not blank.
    let blank = text.len() - text.trim_start_matches('\n').len();
    let in_file =
        |line: usize| first_line + if verbatim { line.saturating_sub(blank + 1) } else { 0 };
    let moved =
        |diagnostic: Diagnostic| Diagnostic { line: in_file(diagnostic.line), ..diagnostic };
    let mut warnings = Vec::new();
    let is_json = text.trim_ascii_start().starts_with('{');
    let inner = if is_json { json::parse(text) } else { yaml::parse(text, &mut warnings) };
    diagnostics.extend(warnings.into_iter().map(moved));
    let mut inner = inner.map_err(moved)?;
    inner.renumber(&in_file);
    Ok(PolicyReader::new(diagnostics).policy(&inner))
}
