//! The `exceptions` of a rule, which become conditions that must not hold.

use super::lists::quoted;
use crate::detect::problems::{RulePlace, one_or_many};
use crate::diagnostic::Diagnostic;
use crate::policy::{YamlData, YamlNode};

#[derive(Debug, Clone)]
pub struct Exception {
    pub name: String,
    /// The list is empty if this exception only adds values to an earlier one.
    fields: Vec<String>,
    /// Whether `values` is a list of rows. It is flat if `fields` is one name without brackets.
    has_rows: bool,
    operators: Vec<String>,
    values: Vec<YamlNode>,
    place: RulePlace,
}

const LIST_OPERATORS: [&str; 6] = ["in", "pmatch", "intersects", "oneof", "anyof", "allof"];

fn takes_list(operator: &str) -> bool {
    operator.split_whitespace().last().is_some_and(|word| LIST_OPERATORS.contains(&word))
}

/// Adds the exceptions in `node` to `known`. One whose name is known may only add values.
pub fn append(
    known: &mut Vec<Exception>,
    node: &YamlNode,
    file: &RulePlace,
) -> Result<(), Diagnostic> {
    for node in one_or_many(node) {
        let mut new = Exception::read(node, file)?;
        match known.iter_mut().find(|earlier| earlier.name == new.name) {
            Some(earlier) if new.fields.is_empty() && new.operators.is_empty() => {
                earlier.values.append(&mut new.values);
            }
            Some(earlier) if earlier.place.file != file.file || earlier.fields != new.fields => {
                let cause = "an exception that exists already may only be given more values";
                return Err(new.place.error(cause));
            }
            _ if new.fields.is_empty() => {
                return Err(new.place.error(format!("the exception {} has no fields", new.name)));
            }
            _ => known.push(new),
        }
    }
    Ok(())
}

impl Exception {
    fn read(node: &YamlNode, file: &RulePlace) -> Result<Self, Diagnostic> {
        let texts = |key| node.get(key).map_or(Ok(Vec::new()), |list| file.texts(list, key));
        Ok(Self {
            name: file.text(file.required(node, "name")?, "name")?.to_owned(),
            fields: texts("fields")?,
            has_rows: node.get("fields").is_some_and(|it| matches!(it.data, YamlData::List(_))),
            operators: texts("comps")?,
            values: node.get("values").map(one_or_many).unwrap_or_default().to_vec(),
            place: file.at(node),
        })
    }

    /// The exception as the text of a condition, or `None` if it has no values.
    pub fn condition(&self) -> Result<Option<String>, String> {
        let operator =
            |index: usize, default| self.operators.get(index).map_or(default, String::as_str);
        if !self.operators.is_empty() && self.operators.len() != self.fields.len() {
            return Err("fields and comps must be of one length".to_owned());
        }
        if !self.has_rows {
            let (field, operator) = (&self.fields[0], operator(0, "in"));
            if !takes_list(operator) {
                return Err("with one field, comps must be in, pmatch or intersects".to_owned());
            }
            let values = self.list(&self.values)?;
            return Ok((!self.values.is_empty()).then(|| format!("{field} {operator} {values}")));
        }
        let mut rows = Vec::new();
        for row in &self.values {
            let row = one_or_many(row);
            if row.len() != self.fields.len() {
                return Err("each row of values must have one for each field".to_owned());
            }
            let mut checks = Vec::new();
            for (index, (field, value)) in self.fields.iter().zip(row).enumerate() {
                let operator = operator(index, "=");
                let value = match &value.data {
                    YamlData::List(items) => self.list(items)?,
                    _ => match self.value(value)? {
                        text if !takes_list(operator) => quoted(text),
                        text if text.starts_with('(') => text.to_owned(),
                        text => format!("({})", quoted(text)),
                    },
                };
                checks.push(format!("{field} {operator} {value}"));
            }
            rows.push(checks.join(" and "));
        }
        Ok((!rows.is_empty()).then(|| rows.join(" or ")))
    }

    fn value<'n>(&self, node: &'n YamlNode) -> Result<&'n str, String> {
        let text = self.place.text(node, "a value").map_err(|problem| problem.cause)?;
        Ok(if text.is_empty() { "\"\"" } else { text })
    }

    fn list(&self, items: &[YamlNode]) -> Result<String, String> {
        let values = items.iter().map(|item| self.value(item).map(quoted));
        Ok(format!("({})", Result::<Vec<_>, _>::from_iter(values)?.join(", ")))
    }
}
