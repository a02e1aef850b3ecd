//! `alert-levels` and `alert-baseline`. Sigma has neither, but lets a rule have any further keys.

use super::condition;
use super::context::SigmaContext;
use super::detection::Selections;
use crate::detect::baseline::{BaselineUse, RoutineFields, Signal};
use crate::detect::problems::{RulePlace, did_you_mean};
use crate::detect::rule::Severity;
use crate::diagnostic::Diagnostic;
use crate::policy::{YamlData, YamlNode};
use crate::select::condition::Expr;

pub fn level(node: &YamlNode, file: &RulePlace) -> Result<Severity, Diagnostic> {
    let cause = "level must be informational, low, medium, high or critical";
    Severity::parse(file.text(node, "level")?).ok_or_else(|| file.at(node).error(cause))
}

fn map<'n>(
    document: &'n YamlNode,
    key: &str,
    file: &RulePlace,
) -> Result<Option<&'n YamlNode>, Diagnostic> {
    match document.get(key) {
        Some(node) if !matches!(node.data, YamlData::Map(_)) => {
            Err(file.at(node).error(format!("{key} must be a map")))
        }
        node => Ok(node),
    }
}

/// Each key is a condition on the rule's selections, and its value a level.
pub fn levels(
    document: &YamlNode,
    selections: &Selections,
    context: &mut SigmaContext,
) -> Result<Vec<(Expr, Severity)>, Diagnostic> {
    let (file, mut levels) = (context.file, Vec::new());
    for (key, value) in map(document, "alert-levels", file)?.map_or(&[][..], YamlNode::entries) {
        let condition = condition::parse(&key.value, selections, context.tests);
        let condition = condition.map_err(|cause| file.on_line(key.line).error(cause))?;
        levels.push((condition.arranged(context.tests), level(value, file)?));
    }
    Ok(levels)
}

/// `condition` is the rule's own, and `None` for a correlation.
pub fn baseline_use(
    document: &YamlNode,
    condition: Option<&Expr>,
    context: &mut SigmaContext,
) -> Result<Option<BaselineUse>, Diagnostic> {
    let file = context.file;
    let Some(node) = map(document, "alert-baseline", file)? else { return Ok(None) };
    let keys = ["routine-by", "only-if", "excuses-copies"];
    context
        .problems
        .extend(file.unknown_keys(node, &keys[..if condition.is_some() { 3 } else { 1 }]));

    let mut found = BaselineUse::default();
    if let Some(names) = node.get("routine-by") {
        let (routine, place) = (found.routine.insert(RoutineFields::default()), file.at(names));
        for name in file.texts(names, "routine-by")? {
            match (name.as_str(), condition) {
                ("namespace", _) => routine.has_namespace = true,
                (_, None) => {
                    return Err(place.error("a correlation's routine can only go by namespace"));
                }
                _ => {
                    routine.others.push(context.field(&name, &place).map_err(|it| place.error(it))?)
                }
            }
        }
    }
    let Some(condition) = condition else { return Ok(Some(found)) };
    if let Some(signal) = node.get("only-if") {
        let name = file.text(signal, "only-if")?;
        let known = Signal::NAMED.iter().find(|row| row.0 == name).ok_or_else(|| {
            let advice = did_you_mean(name, &Signal::NAMED.map(|row| row.0));
            file.at(signal).error(format!("the baseline has no signal {name:?}{advice}"))
        })?;
        found.only_if = Some(known.1);
    }
    if node.get("excuses-copies").map_or(Ok(false), |flag| file.flag(flag, "excuses-copies"))? {
        found.template_condition = Some(condition.clone().arranged(context.tests));
    }
    Ok(Some(found))
}
