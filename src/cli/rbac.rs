//! `audit-proc rbac`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::processing::LogArgs;
use super::value_enum::value_enum;
use crate::commands::rbac::{Grants, NamePinning, RightsSurvey, RolePlan, Unused};
use crate::redact::without_tokens;
use crate::run::Processing;
use crate::select::SelectorValues;
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;

/// Write the Roles and bindings that allow what a user did, or list the rights it never used
#[derive(clap::Args)]
#[command(
    mut_arg("user", |user| user.required(true).help_heading(None).help(
        "The user, or system:serviceaccount:NAMESPACE:NAME; * is a wildcard, a leading ! negates"
    )),
    after_help = "\
Examples:
  audit-proc rbac audit.log --user system:serviceaccount:shop:deployer > rbac.yaml
  audit-proc rbac archive/ --since 30d --user 'system:serviceaccount:shop:*' --names never
  kubectl get roles,clusterroles,rolebindings,clusterrolebindings -A -o yaml > granted.yaml
  audit-proc rbac archive/ --user alice --against granted.yaml

Exit status: 0 done; 1 done, with warnings or unused rights to look at; 2 failed."
)]
pub struct RbacArgs {
    /// When rules list resourceNames
    #[arg(long, value_enum, value_name = "WHEN", default_value_t = NamePinning::Auto)]
    names: NamePinning,
    /// List what the roles and bindings in this file grant and the log never uses
    #[arg(long, value_name = "FILE", conflicts_with = "names")]
    against: Option<PathBuf>,
    #[command(flatten)]
    log: LogArgs,
}

value_enum!(NamePinning {
    /// Where they are few and stable
    Auto = "auto",
    /// Wherever they can work
    Always = "always",
    /// Nowhere
    Never = "never",
});

impl RbacArgs {
    pub fn run(self) -> Result<Done> {
        let mut config = self.log.config()?;
        // The survey applies --user itself: it tells a caller from the user that it impersonates,
        // and it takes the period from the whole log.
        let users = std::mem::take(&mut config.route.selectors.user);
        match &self.against {
            Some(file) => self.compare(&config, users, file),
            None => self.generate(&config, users),
        }
    }

    fn generate(&self, config: &Processing, users: Vec<String>) -> Result<Done> {
        let survey = RightsSurvey::to_generate(users.clone(), self.names)?;
        let (notes, done) = self.log.survey(config, &survey)?;
        let plan = RolePlan::new(&notes, self.names, is_narrowed(config));
        ensure!(
            !plan.is_empty(),
            "the log has no allowed request for --user {}; a service account is called \
             system:serviceaccount:NAMESPACE:NAME, and `audit-proc report` lists the callers",
            users.join(" ")
        );
        let warnings = plan.warnings();
        for warning in &warnings {
            tracing::warn!("{}", String::from_utf8_lossy(&without_tokens(warning)));
        }
        if !plan.has_objects() {
            tracing::info!("there are no objects to apply");
        }
        write_stdout(&without_tokens(&plan.to_string()))?;
        Ok(if warnings.is_empty() { done } else { Done::WithFindings })
    }

    fn compare(&self, config: &Processing, users: Vec<String>, file: &Path) -> Result<Done> {
        let is_stdin = file == Path::new("-");
        let reads_stdin = self.log.inputs.is_empty() || self.log.inputs.iter().any(|it| it == file);
        ensure!(!(is_stdin && reads_stdin), "--against - reads stdin, so the log must be a file");
        let grants = Grants::load(if is_stdin { Path::new("/dev/stdin") } else { file })?;
        let survey = RightsSurvey::to_compare(users, &grants)?;
        let (notes, done) = self.log.survey(config, &survey)?;
        let unused = Unused::new(&survey, &notes, &grants, is_narrowed(config))?;
        write_stdout(&without_tokens(&unused.to_string()))?;
        Ok(if unused.has_findings() { Done::WithFindings } else { done })
    }
}

/// Whether anything but the period keeps events from being seen.
fn is_narrowed(config: &Processing) -> bool {
    let timeless = SelectorValues { since: None, until: None, ..config.route.selectors.clone() };
    config.route.policy.is_some() || !timeless.given().is_empty()
}
