//! The `detection` of a rule: named selections, and the condition over them.

use super::context::SigmaContext;
use super::{condition, values};
use crate::detect::problems::one_or_many;
use crate::diagnostic::Diagnostic;
use crate::field::Field;
use crate::policy::{LocatedText, YamlData, YamlNode};
use crate::select::condition::Expr;

/// The selections of a detection, each with its name.
pub type Selections<'n> = Vec<(&'n str, Expr)>;

/// Compiles the condition and the selections in `map`. `other_keys` are not selections.
pub fn read<'n>(
    map: &'n YamlNode,
    other_keys: &[&str],
    context: &mut SigmaContext,
) -> Result<(Expr, Selections<'n>), Diagnostic> {
    let mut selections = Vec::new();
    for (name, node) in map.entries() {
        if name.value != "condition" && !other_keys.contains(&name.value.as_str()) {
            selections.push((name.value.as_str(), selection(node, context)));
        }
    }
    let file = context.file;
    let conditions = file.required(map, "condition")?;
    let parse = |node| {
        let parsed = condition::parse(file.text(node, "condition")?, &selections, context.tests);
        parsed.map_err(|cause| file.at(node).error(cause))
    };
    let alternatives = Result::<Vec<_>, _>::from_iter(one_or_many(conditions).iter().map(parse))?;
    if alternatives.is_empty() {
        return Err(file.at(conditions).error("the condition is empty"));
    }
    Ok((Expr::Any(alternatives), selections))
}

/// A map is an AND, a list is an OR, and plain values are looked for in the whole event.
fn selection(node: &YamlNode, context: &mut SigmaContext) -> Expr {
    let is_map = |node: &YamlNode| matches!(node.data, YamlData::Map(_));
    let keywords = LocatedText { value: String::new(), line: node.line };
    match &node.data {
        YamlData::Map(entries) if !entries.is_empty() => {
            Expr::All(entries.iter().map(|(key, value)| item(key, value, context)).collect())
        }
        YamlData::List(items) if items.iter().any(is_map) => {
            Expr::Any(items.iter().map(|item| selection(item, context)).collect())
        }
        _ if is_map(node) || one_or_many(node).is_empty() => {
            context.problems.push(context.file.at(node).error("the selection is empty"));
            Expr::Any(Vec::new())
        }
        _ => item(&keywords, node, context),
    }
}

fn item(key: &LocatedText, value: &YamlNode, context: &mut SigmaContext) -> Expr {
    let place = context.file.on_line(key.line);
    let mut words = key.value.split('|');
    let name = words.next().unwrap_or_default();
    let field = match name {
        "" => Ok(Field::Strings),
        _ => context.field(name, &place),
    };
    let expr = field.and_then(|field| values::read(field, words, value, &place, context));
    expr.unwrap_or_else(|cause| {
        let separator = if key.value.is_empty() { "" } else { ": " };
        context.problems.push(place.error(format!("{}{separator}{cause}", key.value)));
        Expr::Any(Vec::new())
    })
}
