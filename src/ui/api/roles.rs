//! `rbac`: the roles that a caller would need.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::parameters::Parameters;
use crate::commands::rbac::{NamePinning, RightsSurvey, RolePlan};
use crate::query::survey::SurveySink;
use crate::redact::Redactor;
use crate::select::SelectorValues;
use crate::sys::signals::Stop;
use crate::ui::archive::Archive;
use crate::ui::command_line::CommandLine;

pub fn answer(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Value> {
    let user = asked.required("user")?;
    ensure!(
        !user.contains('*') && !user.starts_with('!'),
        "`rbac --user` would take this name for a pattern, and give other callers' rights too"
    );
    let mut processing = asked.narrow(archive)?;
    let route = &mut processing.route;
    // The survey picks the user itself. It writes no events, and so takes no flags of redaction.
    (route.selectors.user, route.redact, route.redact_patterns) = Default::default();
    let command = CommandLine::new(&["rbac"], &archive.named).flag("user", [user]);
    let command = command.with_route(route);
    *route = route.without_redaction();
    let timeless = SelectorValues { since: None, until: None, ..route.selectors.clone() };
    let is_narrowed = route.policy.is_some() || !timeless.given().is_empty();

    let survey = RightsSurvey::to_generate(vec![user.to_owned()], NamePinning::Auto)?;
    let mut sink = SurveySink::new(&survey);
    let partial = archive.read(&processing, &mut sink, stop)?;
    let plan = RolePlan::new(&sink.notes, NamePinning::Auto, is_narrowed);
    // Names in a role are event text too, and the page must not show what a pattern is to hide.
    let redactor = Redactor::new(&archive.scope.route.redact_patterns)?;
    let shown = |text: &str| redactor.without_secrets_in_names(text);
    Ok(json!({
        "yaml": (!plan.is_empty()).then(|| shown(&plan.to_string())),
        "warnings": Vec::from_iter(plan.warnings().iter().map(|warning| shown(warning))),
        "command": command,
        "partial": partial,
    }))
}
