//! Falco's rule files. All files are collected first, since later ones edit earlier ones.
//!
//! ```text
//! YAML -collect-> lists, macros and rules as text -lists-> text -parse-> Ast -compile-> Expr
//! ```

mod collect;
mod definitions;
mod exceptions;
mod lists;

use std::collections::HashMap;

pub use collect::FalcoDefinitions;
use collect::RuleText;
use lists::Lists;

use super::draft::{Logic, RuleDraft};
use super::template::Template;
use crate::diagnostic::Diagnostic;
use crate::field::FieldError;
use crate::select::condition::{Ast, Expr, Macros, Tests, compile};

const SOURCE: &str = "k8s_audit";

/// The parsed macros by name. `None` stands for a macro with an error.
struct ParsedMacros<'c>(HashMap<&'c str, Option<Ast>>);

impl Macros for ParsedMacros<'_> {
    fn get(&self, name: &str) -> Result<&Ast, String> {
        match self.0.get(name) {
            Some(Some(ast)) => Ok(ast),
            Some(None) => Err(format!("the macro {name} has an error")),
            None => Err(format!("there is no macro {name}")),
        }
    }
}

impl FalcoDefinitions {
    pub fn compile(&self, tests: &mut Tests, problems: &mut Vec<Diagnostic>) -> Vec<RuleDraft> {
        let lists = Lists::new(&self.lists);
        let mut macros = ParsedMacros(HashMap::new());
        for (name, known) in self.macros.iter() {
            let parsed = lists.parse(&known.item.text).and_then(|ast| {
                let is_visible = |used: &&str| {
                    *used != name && self.macros.get(used).is_some_and(|it| it.first < known.last)
                };
                match macro_names(&ast).into_iter().find(|used| !is_visible(used)) {
                    Some(used) => Err(format!("no macro {used} is defined before this one")),
                    None => Ok(ast),
                }
            });
            let error = |cause| known.item.place.error(format!("macro {name}: {cause}"));
            macros.0.insert(name, parsed.map_err(|cause| problems.push(error(cause))).ok());
        }

        let mut rules = Vec::new();
        for (name, known) in self.rules.iter().filter(|(_, known)| !known.item.is_broken) {
            let rule = &known.item;
            if rule.source != SOURCE {
                let cause =
                    format!("skipped, since its source is {} and not {SOURCE}", rule.source);
                problems.push(rule.about.place.warning(format!("rule {name:?}: {cause}")));
                continue;
            }
            let condition = compile_condition(rule, &lists, &macros, tests);
            let condition = condition.map_err(|error| (&rule.condition.place, error));
            let output = Template::falco(&rule.output, tests);
            match (condition, output.map_err(|error| (&rule.output_place, error))) {
                (Ok(condition), Ok(output)) => {
                    let (about, logic) = (rule.about.clone(), Logic::Events(condition, output));
                    rules.push(RuleDraft { about, logic, is_enabled: rule.is_enabled });
                }
                (condition, output) => {
                    for (place, error) in condition.err().into_iter().chain(output.err()) {
                        problems.push(if error.is_unknown && rule.skips_unknown_fields {
                            place.warning(format!("rule {name:?}: skipped, since {}", error.cause))
                        } else {
                            place.error(format!("rule {name:?}: {}", error.cause))
                        });
                    }
                }
            }
        }
        rules
    }
}

fn compile_condition(
    rule: &RuleText,
    lists: &Lists,
    macros: &ParsedMacros,
    tests: &mut Tests,
) -> Result<Expr, FieldError> {
    let mut parts = vec![lists.parse(&rule.condition.text)?];
    for exception in &rule.exceptions {
        let text = exception.condition();
        let parsed = text.and_then(|text| text.map(|text| lists.parse(&text)).transpose());
        let parsed = parsed.map_err(|cause| format!("exception {}: {cause}", exception.name))?;
        parts.extend(parsed.map(|ast| Ast::Not(Box::new(ast))));
    }
    compile(&Ast::All(parts), macros, tests)
}

fn macro_names(ast: &Ast) -> Vec<&str> {
    match ast {
        Ast::Macro(name) => vec![name],
        Ast::Not(inner) => macro_names(inner),
        Ast::All(parts) | Ast::Any(parts) => parts.iter().flat_map(macro_names).collect(),
        Ast::Check(..) => Vec::new(),
    }
}
