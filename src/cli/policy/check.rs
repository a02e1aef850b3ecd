//! `audit-proc policy check`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Done, PolicyFormatArg};
use crate::cli::format::print_findings;
use crate::commands::workbench::check::{LATEST_MINOR, check};
use crate::diagnostic::{Diagnostic, DiagnosticCode, DiagnosticLevel};
use crate::run::policy_file::text_of;

/// Find what kube-apiserver would refuse in a policy, and rules that do not do what they say
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc policy check /etc/kubernetes/audit-policy.yaml
  audit-proc policy check --kubernetes 1.35 --format json clusters/*/audit-policy.yaml

Exit status: 0 no findings; 1 findings; 2 the server would refuse a policy.")]
pub struct CheckArgs {
    /// Policy files or builtin:NAME; - is stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The version of Kubernetes that is to load the policy [default: 1.36]
    #[arg(long, value_name = "VERSION", value_parser = minor_version)]
    kubernetes: Option<u32>,
    /// How the findings are written
    #[arg(long, value_enum, default_value_t = PolicyFormatArg::Text)]
    format: PolicyFormatArg,
}

impl CheckArgs {
    pub fn run(self) -> Result<Done> {
        let findings = Vec::from_iter(self.files.iter().flat_map(|file| self.findings(file)));
        let as_json = self.format == PolicyFormatArg::Json;
        print_findings(&findings, as_json.then(|| serde_json::json!(findings)))?;
        match findings.iter().map(|finding| finding.severity).min() {
            Some(DiagnosticLevel::Error) => {
                bail!("kube-apiserver would not start with such a policy")
            }
            Some(DiagnosticLevel::Warning) => Ok(Done::WithFindings),
            Some(DiagnosticLevel::Note) | None => {
                tracing::info!("no findings");
                Ok(Done::Clean)
            }
        }
    }

    fn findings(&self, file: &Path) -> Vec<Diagnostic> {
        let is_stdin = file == Path::new("-");
        let diagnostics = match text_of(if is_stdin { Path::new("/dev/stdin") } else { file }) {
            Ok(text) => check(&text, self.kubernetes.unwrap_or(LATEST_MINOR)),
            Err(error) => {
                let cause = format!("{error:#}");
                vec![Diagnostic::error(DiagnosticCode::Unreadable, 1, cause, "check the name")]
            }
        };
        let file = if is_stdin { "stdin".into() } else { file.to_string_lossy() };
        diagnostics.into_iter().map(|diagnostic| diagnostic.in_file(&file)).collect()
    }
}

/// Takes `1.35`, and `v1.35.2-eks-1` as `kubectl version` prints it.
fn minor_version(text: &str) -> Result<u32, String> {
    let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.");
    let minor = rest.and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok());
    minor.ok_or_else(|| "expected a version such as 1.35".into())
}
