//! Conditions on an event. `--where`, Falco's rules and Sigma's all compile to these.
//!
//! ```text
//! text -syntax-> Ast -compile-> Expr of Tests (a Field and a Predicate) -> Scope, or Matcher
//! ```
//!
//! A [`Evaluator`] evaluates one condition on one event. A [`Matcher`] finds which of many hold.

mod anchors;
mod compile;
mod evaluator;
mod expr;
mod globs;
mod matcher;
mod predicate;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use compile::{Macros, NoMacros, compile, compile_operand};
pub use evaluator::Evaluator;
pub use expr::{Expr, MAX_NESTING, Test, Tests};
pub use matcher::{Conditions, Matcher};
pub use predicate::{Comparison, Pattern, Predicate, Relation, TimePart};
pub use syntax::{Ast, Operand, parse, parse_operand};

use crate::event::Event;

/// The condition of a `--where`.
#[derive(Debug, Clone)]
pub struct Where(Arc<(Tests, Expr)>);

impl Where {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut tests = Tests::default();
        let expr = compile(&parse(text)?, &NoMacros, &mut tests).map_err(|error| error.cause)?;
        Ok(Self(Arc::new((tests, expr))))
    }

    pub fn matches(&self, event: &Event, cluster: Option<&str>) -> bool {
        let (tests, expr) = &*self.0;
        Evaluator::new(event, cluster, tests).holds(expr)
    }
}
