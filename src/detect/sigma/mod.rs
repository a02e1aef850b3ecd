//! Sigma's rules, filters and correlations. Each is one YAML document.

mod condition;
mod context;
mod correlation;
mod detection;
mod values;

pub use context::Context;
pub use correlation::CorrelationText;

use super::problems::Place;
use super::rule::{About, Origin, Severity};
use super::template::Template;
use crate::diagnostic::Diagnostic;
use crate::policy::Node;
use crate::select::condition::Expr;

/// The key of a rule's own message. Sigma has none, but lets a rule have any further keys.
const MESSAGE_KEY: &str = "alert-message";

const DEFAULT_MESSAGE: &str = "<{k8s.caller} >{verb} {k8s.resource}< {k8s.name}><: {k8s.command}>";

pub enum Document {
    Rule(SigmaRule),
    Filter(Filter),
    Correlation(About, CorrelationText),
    /// It is for another kind of log.
    Foreign(About, String),
}

pub struct SigmaRule {
    pub about: About,
    pub condition: Expr,
    pub message: Template,
}

/// A further condition for other rules.
pub struct Filter {
    pub place: Place,
    /// `None` is all rules.
    pub rules: Option<Vec<String>>,
    pub condition: Expr,
}

pub fn is_sigma(document: &Node) -> bool {
    ["title", "detection", "correlation", "filter", "action"]
        .iter()
        .any(|key| document.get(key).is_some())
}

/// Errors that let the reading go on are added to the context's problems.
pub fn read(
    document: &Node,
    is_builtin: bool,
    context: &mut Context,
) -> Result<Document, Diagnostic> {
    let file = context.file.clone();
    if let Some(action) = document.get("action") {
        let cause = "Sigma 2 has no action; write each rule as a whole document";
        return Err(file.at(action).error(cause));
    }
    let about = about(document, is_builtin, context)?;
    if let Some(source) = document.get("logsource").and_then(foreign_source) {
        return Ok(Document::Foreign(about, source));
    }
    let message = document.get(MESSAGE_KEY);
    let message =
        message.map(|node| Ok((file.text(node, MESSAGE_KEY)?, file.at(node)))).transpose()?;
    if let Some(node) = document.get("correlation") {
        return Ok(Document::Correlation(
            about,
            correlation::read(node, document, message, context)?,
        ));
    }
    if let Some(node) = document.get("filter") {
        let rules = file.texts(file.required(node, "rules")?, "rules")?;
        let is_for_all = rules.is_empty() || rules[..] == ["any"];
        let condition = detection::read(node, &["rules"], context)?;
        let rules = (!is_for_all).then_some(rules);
        return Ok(Document::Filter(Filter { place: about.place, rules, condition }));
    }
    let condition = detection::read(file.required(document, "detection")?, &[], context)?;
    let (text, place) = message.unwrap_or((DEFAULT_MESSAGE, file.at(document)));
    let message = Template::sigma(text, &[], context.tests).map_err(|cause| place.error(cause))?;
    Ok(Document::Rule(SigmaRule { about, condition, message }))
}

fn about(document: &Node, is_builtin: bool, context: &mut Context) -> Result<About, Diagnostic> {
    let file = &context.file;
    let texts = |key| document.get(key).map_or(Ok(Vec::new()), |node| file.texts(node, key));
    let severity = document.get("level").map_or(Ok(Severity::Medium), |node| {
        let cause = "level must be informational, low, medium, high or critical";
        Severity::parse(file.text(node, "level")?).ok_or_else(|| file.at(node).error(cause))
    });
    let severity = severity.map_err(|error| context.problems.push(error)).unwrap_or_default();
    Ok(About {
        title: file.text(file.required(document, "title")?, "title")?.trim().to_owned(),
        id: texts("id")?.pop(),
        name: texts("name")?.pop(),
        severity,
        priority: severity.priority(),
        tags: texts("tags")?,
        author: texts("author")?.join(", "),
        origin: if is_builtin { Origin::Builtin } else { Origin::Sigma },
        place: file.at(document),
    })
}

/// Describes the log source, unless it is Kubernetes' audit log or names no log at all.
fn foreign_source(source: &Node) -> Option<String> {
    let [product, service, category] =
        ["product", "service", "category"].map(|key| source.text_of(key).map(str::to_lowercase));
    let is_audit = service.as_deref().is_none_or(|service| service.ends_with("audit"));
    let is_ours = match product.as_deref() {
        Some(product) => is_audit && ["kubernetes", "k8s"].contains(&product),
        None => is_audit && category.as_deref().is_none_or(|it| it == "application"),
    };
    (!is_ours).then(|| Vec::from_iter([product, service, category].into_iter().flatten()).join(" "))
}
