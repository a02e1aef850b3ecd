//! Reads a `correlation`. Its rules are still names, which the linker resolves.

use std::sync::Arc;

use super::context::SigmaContext;
use super::values::order_named;
use crate::detect::draft::CorrelationDraft;
use crate::detect::problems::{RulePlace, did_you_mean};
use crate::detect::rule::{Bounds, CorrelationSlot, CorrelationSpec, Measure};
use crate::detect::template::Template;
use crate::detect::windows::MAX_ENTRIES;
use crate::diagnostic::Diagnostic;
use crate::field::number;
use crate::policy::{YamlData, YamlNode};
use crate::select::condition::Comparison;
use crate::sys::hash::key_of;

const KEYS: [&str; 7] =
    ["type", "rules", "group-by", "timespan", "condition", "aliases", "generate"];

/// Each type, with the default message for it.
const TYPES: [(&str, Measure, &str); 8] = [
    ("event_count", Measure::Requests, "{count} request{plural}"),
    ("value_count", Measure::DistinctValues, "{count} distinct value{plural}"),
    ("temporal", Measure::DistinctRules, "{count} rule{plural} matched"),
    ("temporal_ordered", Measure::RulesInOrder, "{count} rule{plural} matched in order"),
    ("value_sum", Measure::Sum, "a sum of {count}"),
    ("value_avg", Measure::Average, "an average of {count}"),
    ("value_median", Measure::Percentile(50.0), "a median of {count}"),
    ("value_percentile", Measure::Percentile(0.0), "a percentile of {count}"),
];

/// The limit of about ten years keeps sums of times from overflowing.
const MAX_TIMESPAN_SECONDS: i64 = 3660 * 86_400;

/// The largest count that a condition may ask for. Windows drop half of their entries at a time, so
/// a larger count might never be reached.
const MAX_COUNT: usize = MAX_ENTRIES / 2 - 10_000;

pub fn read(
    node: &YamlNode,
    document: &YamlNode,
    message: Option<(&str, RulePlace)>,
    context: &mut SigmaContext,
) -> Result<CorrelationDraft, Diagnostic> {
    let file = context.file;
    context.problems.extend(file.unknown_keys(node, &KEYS));
    let (mut measure, words) = kind(file.required(node, "type")?, file)?;
    let rules_node = file.required(node, "rules")?;
    let rules = file.texts(rules_node, "rules")?;
    if rules.is_empty() {
        return Err(file.at(rules_node).error("a correlation needs a rule"));
    }
    let timespan_node = file.required(node, "timespan")?;
    let timespan_text = file.text(timespan_node, "timespan")?;
    let timespan = timespan(timespan_text).ok_or_else(|| {
        file.at(timespan_node).error("timespan must be like 30s, 5m, 2h or 7d, and under 10 years")
    })?;
    let (bounds, measured) = condition(node, &mut measure, rules.len(), file)?;

    let default = format!("{words} within {timespan_text}<, with {{group}}>");
    let (text, place) = message.unwrap_or((&default, file.at(node)));
    let message = Template::sigma(text, &["count", "group", "plural"], context.tests);
    let message = message.map_err(|cause| place.error(cause))?;

    let group_by = node.get("group-by").map_or(Ok(Vec::new()), |it| file.texts(it, "group-by"))?;
    let (mut slots, mut watched) = (Vec::new(), Vec::new());
    for rule in &rules {
        let in_message =
            message.gaps().filter_map(|(name, field)| Some((name.clone(), field?.clone())));
        let mut fields = Vec::from_iter(in_message);
        let mut watch = |name: &str| {
            let name = aliased(node, name, rule, file)?;
            let place = file.at(node.get("group-by").unwrap_or(node));
            let field = context.field(name, &place).map_err(|it| place.error(it))?;
            fields.push((name.into(), field));
            Ok(Arc::from(name))
        };
        let group_by = Result::from_iter(group_by.iter().map(|name| watch(name)))?;
        slots.push(CorrelationSlot {
            group_by,
            measured: Result::from_iter(measured.iter().map(|name| watch(name)))?,
        });
        watched.push(fields);
    }

    let generates = node.get("generate").or(document.get("generate"));
    let generates = generates.map_or(Ok(false), |flag| file.flag(flag, "generate"))?;
    let rules_place = file.at(rules_node);
    let fields = slots.iter().flat_map(|slot| slot.group_by.iter().chain(&slot.measured));
    let names = node.text_of("type").into_iter().chain(rules.iter().map(String::as_str));
    let definition = key_of(names.chain(fields.map(|name| &**name)));
    let spec = CorrelationSpec { message, measure, timespan, bounds, slots };
    Ok(CorrelationDraft { spec, definition, generates, rules, rules_place, watched })
}

fn kind(node: &YamlNode, file: &RulePlace) -> Result<(Measure, &'static str), Diagnostic> {
    let name = file.text(node, "type")?;
    let row = TYPES.iter().find(|row| row.0 == name).ok_or_else(|| {
        let advice = did_you_mean(name, &TYPES.map(|row| row.0));
        file.at(node).error(format!("unknown type of correlation {name:?}{advice}"))
    })?;
    Ok((row.1, row.2))
}

/// Parses a timespan such as `5m` into microseconds.
fn timespan(text: &str) -> Option<i64> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
    let seconds =
        count.parse::<i64>().ok()?.checked_mul(units.iter().find(|it| it.0 == unit)?.1)?;
    (1..=MAX_TIMESPAN_SECONDS).contains(&seconds).then(|| seconds * 1_000_000)
}

/// The field that `name` stands for in the events of `rule`.
fn aliased<'n>(
    node: &'n YamlNode,
    name: &'n str,
    rule: &str,
    file: &RulePlace,
) -> Result<&'n str, Diagnostic> {
    match node.get("aliases").and_then(|aliases| aliases.get(name)) {
        Some(alias) => file.text(file.required(alias, rule)?, "an alias"),
        None => Ok(name),
    }
}

/// The bounds of the measure, and the names of the measured fields. It also sets the percentile.
fn condition(
    correlation: &YamlNode,
    measure: &mut Measure,
    rule_count: usize,
    file: &RulePlace,
) -> Result<(Bounds, Vec<String>), Diagnostic> {
    let all_rules = vec![(Some(Comparison::AtLeast), rule_count as f64)];
    let counts_rules = matches!(measure, Measure::DistinctRules | Measure::RulesInOrder);
    if counts_rules && correlation.get("condition").is_none() {
        return Ok((all_rules, Vec::new()));
    }
    let node = file.required(correlation, "condition")?;
    if !matches!(node.data, YamlData::Map(_)) {
        return Err(file.at(node).error("the condition of a correlation is a map, as in gte: 10"));
    }
    let read_number = |value: &YamlNode, what: &str| {
        let found = number(file.text(value, what)?.as_bytes());
        found.ok_or_else(|| file.at(value).error(format!("{what} must be a number")))
    };
    let mut bounds = if *measure == Measure::RulesInOrder { all_rules } else { Vec::new() };
    for (key, value) in node.entries() {
        let order = match key.value.as_str() {
            "field" | "percentile" => continue,
            "eq" => Some(Comparison::Equal),
            "neq" => None,
            other => Some(order_named(other).ok_or_else(|| {
                file.on_line(key.line).error("expected gt, gte, lt, lte, eq, neq or field")
            })?),
        };
        let bound = read_number(value, &key.value)?;
        if matches!(measure, Measure::Requests | Measure::DistinctValues)
            && bound > MAX_COUNT as f64
        {
            return Err(file.at(value).error(format!("a count is limited to {MAX_COUNT}")));
        }
        bounds.push((order, bound));
    }
    if bounds.is_empty() {
        return Err(file.at(node).error("the condition needs one of gt, gte, lt, lte, eq and neq"));
    }
    if *measure == Measure::Percentile(0.0) {
        let value = file.required(node, "percentile")?;
        let percent =
            Some(read_number(value, "percentile")?).filter(|it| (0.0..=100.0).contains(it));
        let error = || file.at(value).error("percentile must be from 0 to 100");
        *measure = Measure::Percentile(percent.ok_or_else(error)?);
    }
    if counts_rules || *measure == Measure::Requests {
        return Ok((bounds, Vec::new()));
    }
    let field = file.required(node, "field")?;
    match file.texts(field, "field")? {
        names if names.len() == 1 || names.len() > 1 && *measure == Measure::DistinctValues => {
            Ok((bounds, names))
        }
        _ => Err(file.at(field).error("field must be one name; only value_count takes several")),
    }
}
