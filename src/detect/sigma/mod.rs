//! Sigma's rules, filters and correlations. Each is one YAML document.

mod condition;
mod context;
mod correlation;
mod detection;
mod extensions;
mod values;

pub use context::SigmaContext;

use super::draft::{Logic, RuleDraft, SigmaFilter};
use super::rule::{RuleInfo, RuleOrigin, Severity};
use super::template::Template;
use crate::diagnostic::Diagnostic;
use crate::policy::YamlNode;

/// The key of a rule's own message. Sigma has none, but lets a rule have any further keys.
const MESSAGE_KEY: &str = "alert-message";

const DEFAULT_MESSAGE: &str = "<{k8s.caller} >{verb} {k8s.resource}< {k8s.name}><: {k8s.command}>";

pub enum SigmaDocument {
    Rule(Box<RuleDraft>),
    Filter(SigmaFilter),
}

pub fn is_sigma(document: &YamlNode) -> bool {
    let keys = ["title", "detection", "correlation", "filter", "action"];
    keys.iter().any(|key| document.get(key).is_some())
}

/// Reads one document. Errors that do not stop the reading are added to the context's problems.
pub fn read(
    document: &YamlNode,
    is_builtin: bool,
    context: &mut SigmaContext,
) -> Result<SigmaDocument, Diagnostic> {
    let file = context.file;
    if let Some(action) = document.get("action") {
        let cause = "Sigma 2 has no action; write each rule as a whole document";
        return Err(file.at(action).error(cause));
    }
    let mut about = about(document, is_builtin, context)?;
    let rule = |about, logic| {
        Ok(SigmaDocument::Rule(Box::new(RuleDraft { about, logic, is_enabled: true })))
    };
    if let Some(source) = document.get("logsource").and_then(foreign_source) {
        let cause = format!("skipped, since it is for the log source {source}");
        context.problems.push(about.place.warning(format!("rule {:?}: {cause}", about.title)));
        return rule(about, Logic::Skipped);
    }
    let message = document.get(MESSAGE_KEY);
    let message =
        message.map(|node| Ok((file.text(node, MESSAGE_KEY)?, file.at(node)))).transpose()?;
    if let Some(node) = document.get("correlation") {
        let correlation = correlation::read(node, document, message, context)?;
        about.baseline = extensions::baseline_use(document, None, context)?;
        return rule(about, Logic::Correlation(correlation));
    }
    if let Some(node) = document.get("filter") {
        let rules = file.texts(file.required(node, "rules")?, "rules")?;
        let is_for_all = rules.is_empty() || rules[..] == ["any"];
        let (condition, _) = detection::read(node, &["rules"], context)?;
        let rules = (!is_for_all).then_some(rules);
        return Ok(SigmaDocument::Filter(SigmaFilter { place: about.place, rules, condition }));
    }
    let (condition, selections) =
        detection::read(file.required(document, "detection")?, &[], context)?;
    about.levels = extensions::levels(document, &selections, context)?;
    about.baseline = extensions::baseline_use(document, Some(&condition), context)?;
    let (text, place) = message.unwrap_or((DEFAULT_MESSAGE, file.at(document)));
    let message = Template::sigma(text, &[], context.tests).map_err(|cause| place.error(cause))?;
    rule(about, Logic::Events(condition, message))
}

fn about(
    document: &YamlNode,
    is_builtin: bool,
    context: &mut SigmaContext,
) -> Result<RuleInfo, Diagnostic> {
    let file = context.file;
    let texts = |key| document.get(key).map_or(Ok(Vec::new()), |node| file.texts(node, key));
    let severity =
        document.get("level").map_or(Ok(Severity::Medium), |it| extensions::level(it, file));
    let severity = severity.map_err(|error| context.problems.push(error)).unwrap_or_default();
    Ok(RuleInfo {
        title: file.text(file.required(document, "title")?, "title")?.trim().to_owned(),
        id: texts("id")?.pop(),
        name: texts("name")?.pop(),
        severity,
        priority: severity.priority(),
        tags: texts("tags")?,
        author: texts("author")?.join(", "),
        origin: if is_builtin { RuleOrigin::Builtin } else { RuleOrigin::Sigma },
        place: file.at(document),
        ..RuleInfo::default()
    })
}

/// Describes the log source, unless it is Kubernetes' audit log or names no log at all.
fn foreign_source(source: &YamlNode) -> Option<String> {
    let [product, service, category] =
        ["product", "service", "category"].map(|key| source.text_of(key).map(str::to_lowercase));
    let is_audit = service.as_deref().is_none_or(|service| service.ends_with("audit"));
    let is_ours = match product.as_deref() {
        Some(product) => is_audit && ["kubernetes", "k8s"].contains(&product),
        None => is_audit && category.as_deref().is_none_or(|it| it == "application"),
    };
    (!is_ours).then(|| Vec::from_iter([product, service, category].into_iter().flatten()).join(" "))
}
