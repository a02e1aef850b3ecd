//! Gives Falco's operators their meaning, and expands macros.

use super::expr::{Expr, MAX_NESTING, Tests};
use super::globs;
use super::predicate::{Comparison, Pattern, Predicate, Relation};
use super::syntax::{Argument, Ast, Operand, Operator, Quantity};
use crate::field::table::ValueType;
use crate::field::{Field, FieldError, Transformer, number};

/// A list is copied far faster than its values would be one by one.
const VALUES_IN_A_PART: usize = 32;

pub trait Macros {
    fn get(&self, name: &str) -> Result<&Ast, String>;
}

pub struct NoMacros;

impl Macros for NoMacros {
    fn get(&self, name: &str) -> Result<&Ast, String> {
        Err(format!("expected an operator, such as =, in or exists, after {name}"))
    }
}

pub fn compile(ast: &Ast, macros: &dyn Macros, tests: &mut Tests) -> Result<Expr, FieldError> {
    let expr = Compiler { macros, tests, parts: 0 }.expr(ast, 0)?;
    Ok(expr.arranged(tests))
}

struct Compiler<'c> {
    macros: &'c dyn Macros,
    tests: &'c mut Tests,
    parts: usize,
}

impl Compiler<'_> {
    fn expr(&mut self, ast: &Ast, depth: usize) -> Result<Expr, FieldError> {
        let parts = match ast {
            Ast::Check(.., Argument::Values(_, values)) => 1 + values.len() / VALUES_IN_A_PART,
            _ => 1,
        };
        self.tests.count_parts(&mut self.parts, parts)?;
        // A pair of brackets can hold two levels, `or` and `and`.
        if depth > 2 * MAX_NESTING + 2 {
            return Err(format!("macros are nested deeper than the limit of {MAX_NESTING}").into());
        }
        let mut each = |parts: &[Ast]| -> Result<Vec<Expr>, FieldError> {
            parts.iter().map(|part| self.expr(part, depth + 1)).collect()
        };
        Ok(match ast {
            Ast::All(parts) => Expr::All(each(parts)?),
            Ast::Any(parts) => Expr::Any(each(parts)?),
            Ast::Not(inner) => self.expr(inner, depth + 1)?.not(),
            Ast::Macro(name) => self.expr(self.macros.get(name)?, depth + 2)?,
            Ast::Check(left, operator, right) => {
                let field = compile_operand(left, self.tests)?;
                let predicate = self.predicate(&field, *operator, right)?;
                let as_cell = as_cell(&field, *operator, right);
                let test = self.tests.add(field, predicate);
                match as_cell {
                    Some((cell, equals)) => Expr::Any(vec![test, self.tests.add(cell, equals)]),
                    None => test,
                }
            }
        })
    }

    fn predicate(
        &mut self,
        field: &Field,
        operator: Operator,
        right: &Argument,
    ) -> Result<Predicate, FieldError> {
        let is_list = field.is_falco_list();
        if is_list && !matches!(operator, Operator::Exists | Operator::In | Operator::Intersects) {
            return Err("a field that is a list takes only in, intersects and exists".to_owned())?;
        }
        let predicate = match right {
            Argument::None => Predicate::Exists,
            Argument::Operand(other) => {
                let other = compile_operand(other, self.tests)?;
                return Ok(Predicate::Related(relation(field, operator)?, other));
            }
            Argument::Value(value) => self.against(field, operator, std::slice::from_ref(value))?,
            Argument::Values(_, values) if operator.takes_list() => {
                self.against(field, operator, values)?
            }
            Argument::Values(quantity, values) => {
                let each = values.chunks(1).map(|value| self.against(field, operator, value));
                let wanted = match quantity {
                    Quantity::One => 1..=1,
                    Quantity::Any => 1..=usize::MAX,
                    Quantity::All => values.len().max(1)..=usize::MAX,
                };
                Predicate::Count(each.collect::<Result<_, _>>()?, wanted)
            }
        };
        let is_about_all = is_list && operator == Operator::In;
        Ok(if is_about_all { Predicate::Every(Box::new(predicate)) } else { predicate })
    }

    /// `values` is one value, unless the operator takes a list.
    fn against(
        &mut self,
        field: &Field,
        operator: Operator,
        values: &[Vec<u8>],
    ) -> Result<Predicate, String> {
        let value = values.first().cloned().unwrap_or_default();
        let is_number = |value: &Vec<u8>| field.has_numbers() && number(value).is_some();
        let numeric = |order, value: &[u8]| {
            Predicate::NumberOrder(order, String::from_utf8_lossy(value).into_owned())
        };
        let pieces = |pieces: &[&[u8]], ignores_case| {
            let pieces = pieces.iter().map(|piece| piece.to_vec()).collect();
            Predicate::text([Pattern::Pieces(pieces)], ignores_case)
        };
        let compares = matches!(operator, Operator::Order(_) | Operator::In | Operator::Intersects);
        let word = values.iter().find(|value| compares && number(value).is_none());
        Ok(match operator {
            Operator::Order(Comparison::Equal) if field.is_typed() && value == b"null" => {
                Predicate::Null
            }
            _ if let (Field::Named(known), Some(word)) = (field, word)
                && known.value_type == ValueType::Number =>
            {
                let word = String::from_utf8_lossy(word);
                return Err(format!("{} is a number, and {word:?} is none", known.name));
            }
            Operator::Order(Comparison::Equal) | Operator::In | Operator::Intersects => {
                let text = Predicate::text(values.iter().cloned().map(Pattern::exact), false);
                let numbers = values.iter().filter(|it| is_number(it) && !field.is_always_text());
                let mut any =
                    Vec::from_iter(numbers.map(|value| numeric(Comparison::Equal, value)));
                if any.is_empty() {
                    return Ok(text);
                }
                any.push(text);
                Predicate::Count(any, 1..=usize::MAX)
            }
            Operator::Differs => {
                Predicate::Not(Box::new(self.against(field, Operator::In, values)?))
            }
            Operator::Order(order) if is_number(&value) => numeric(order, &value),
            // Times are in order as text.
            Operator::Order(order) if field.is_typed() || number(&value).is_some() => {
                Predicate::TextOrder(order, value)
            }
            Operator::Order(_) => return Err("<, <=, > and >= need a number".to_owned()),
            Operator::Contains => pieces(&[b"", &value, b""], false),
            Operator::ContainsIgnoringCase => pieces(&[b"", &value, b""], true),
            Operator::StartsWith => pieces(&[&value, b""], false),
            Operator::EndsWith => pieces(&[b"", &value], false),
            Operator::Glob { ignores_case } => {
                self.regex(&globs::whole_text(&String::from_utf8_lossy(&value), ignores_case))?
            }
            Operator::Regex => {
                // On its own, it shows that no stray bracket can close the group around it.
                let regex = String::from_utf8_lossy(&value);
                if regex_syntax::parse(&regex).is_err() {
                    self.tests.regexes.compiled(&regex)?;
                }
                self.regex(&format!("^(?:{regex})$"))?
            }
            Operator::PathPrefix => {
                let paths = values.iter().map(|path| String::from_utf8_lossy(path));
                let prefixes = Vec::from_iter(paths.map(|path| globs::path_prefix(&path)));
                if prefixes.is_empty() {
                    return Ok(Predicate::text([], false));
                }
                self.regex(&prefixes.join("|"))?
            }
            Operator::Exists => Predicate::Exists,
            Operator::Binary => return Err("bcontains and bstartswith do not take text".to_owned()),
        })
    }

    fn regex(&mut self, source: &str) -> Result<Predicate, String> {
        Ok(Predicate::text([Pattern::Regex(self.tests.regexes.compiled(source)?)], false))
    }
}

/// `--by` shows a list as one text, and `=` takes that text back. This is the test for that.
fn as_cell(field: &Field, operator: Operator, right: &Argument) -> Option<(Field, Predicate)> {
    let Argument::Value(value) = right else { return None };
    let may_be_list = value.contains(&b',') || value.starts_with(b"[");
    (field.is_typed() && operator == Operator::Order(Comparison::Equal) && may_be_list).then(|| {
        let equals = Predicate::text([Pattern::exact(&value[..])], false);
        (Field::Cell(Box::new(field.clone())), equals)
    })
}

fn relation(field: &Field, operator: Operator) -> Result<Relation, String> {
    Ok(match operator {
        Operator::Order(order) if field.has_numbers() => Relation::NumberOrder(order),
        Operator::Order(order) => Relation::TextOrder(order),
        Operator::Differs => Relation::Differs,
        Operator::Contains => Relation::Contains,
        Operator::ContainsIgnoringCase => Relation::ContainsIgnoringCase,
        Operator::StartsWith => Relation::StartsWith,
        Operator::EndsWith => Relation::EndsWith,
        Operator::In if field.is_falco_list() => Relation::Subset,
        Operator::In | Operator::Intersects => Relation::TextOrder(Comparison::Equal),
        // The event would choose the pattern, and with it how long the test takes.
        _ => {
            return Err("glob, iglob, regex and pmatch cannot have a field on the right".to_owned());
        }
    })
}

pub fn compile_operand(operand: &Operand, tests: &mut Tests) -> Result<Field, FieldError> {
    let (name, arguments) = match operand {
        Operand::Field(name) => return Field::named(name, &mut tests.paths),
        Operand::Literal(text) => {
            return Ok(Field::Constant(Some(String::from_utf8_lossy(text).into_owned())));
        }
        Operand::List(items) if items.is_empty() => return Ok(Field::Constant(None)),
        Operand::List(items) => (None, items),
        Operand::Call(name, arguments) => (Some(name.as_str()), arguments),
    };
    let inputs = arguments.iter().map(|argument| compile_operand(argument, tests));
    let mut inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let transformer = match (name, Transformer::NAMED.iter().find(|row| Some(row.0) == name)) {
        (None, _) => Transformer::List,
        (Some("val"), _) if inputs.len() == 1 => return Ok(inputs.remove(0)),
        (_, Some(&(_, transformer))) if transformer.takes(inputs.len()) => transformer,
        (Some(name), Some(_)) => return Err(format!("wrong number of arguments to {name}").into()),
        (Some(name), None) => return Err(format!("there is no transformer {name}").into()),
    };
    Ok(Field::Transformed(transformer, inputs))
}
