//! `audit-proc policy explain`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::{Done, PolicyFormatArg};
use crate::commands::workbench::describe_request;
use crate::commands::workbench::explain::{Explainer, Explanation};
use crate::policy::User;
use crate::run::policy_file::load;
use crate::run::{Processing, progress};
use crate::sys::stdout::write_stdout;

/// Show which rule a request meets, and why each earlier rule does not match
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc policy explain --policy policy.yaml --user alice --user-group dev \\
      --verb create --uri /api/v1/namespaces/shop/pods/web/exec
  grep 5c1e6f0a audit.log | audit-proc policy explain --policy builtin:default")]
pub struct ExplainArgs {
    /// Events to explain; stdin if there are none and no --uri
    #[arg(value_name = "INPUT", conflicts_with = "uri")]
    inputs: Vec<PathBuf>,
    /// An audit Policy: a file, or builtin:default, security, metadata or everything
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// The path and query of a request to explain, instead of events
    #[arg(long)]
    uri: Option<String>,
    /// Its Kubernetes verb or HTTP method [default: GET]
    #[arg(long, requires = "uri")]
    verb: Option<String>,
    /// Its caller; with neither user nor group, the request is a failed login
    #[arg(long, value_name = "NAME", requires = "uri")]
    user: Option<String>,
    /// A group of the caller, besides those that the server adds, such as system:authenticated
    #[arg(long, value_name = "GROUP", requires = "uri")]
    user_group: Vec<String>,
    /// How explanations are written
    #[arg(long, value_enum, default_value_t = PolicyFormatArg::Text)]
    format: PolicyFormatArg,
}

impl ExplainArgs {
    pub fn run(self) -> Result<Done> {
        let policy = load(&self.policy)?;
        let as_json = self.format == PolicyFormatArg::Json;
        let Some(uri) = &self.uri else {
            let one_thread = Processing { threads: Some(NonZeroUsize::MIN), ..Default::default() };
            let (inputs, pipeline) = one_thread.open(&self.inputs)?;
            return progress::run_inputs(&pipeline, &inputs, &mut Explainer::new(&policy, as_json));
        };
        let user = (self.user.is_some() || !self.user_group.is_empty())
            .then(|| User::authenticated(&self.user.unwrap_or_default(), self.user_group));
        let request = describe_request(user, self.verb.as_deref().unwrap_or("get"), uri)?;
        let text = Explanation::of_request(&policy, &request).render(as_json);
        write_stdout(text.as_bytes()).map(|()| Done::Clean)
    }
}
