//! Conditions on an event. `--where`, Falco's rules and Sigma's all compile to these.
//!
//! ```text
//! text -syntax-> Ast -compile-> Expr of Tests (a Field and a Predicate) -> Scope, or Matcher
//! ```
//!
//! An [`Evaluator`] evaluates one condition on one event. A [`Matcher`] finds which of many hold,
//! and a [`Sieve`] whether any does for the rows of a dataset.

mod anchors;
mod callers;
mod compile;
mod evaluator;
mod expr;
mod globs;
mod matcher;
mod predicate;
mod regexes;
mod sieve;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use compile::{Macros, NoMacros, compile, compile_operand};
pub use evaluator::Evaluator;
pub use expr::{Expr, MAX_NESTING, Test, Tests};
pub use matcher::{Conditions, Matcher};
pub use predicate::{Comparison, Pattern, Predicate, Relation, TimePart};
pub use sieve::{Sieve, Verdict};
pub use syntax::{Ast, Operand, parse, parse_operand};

use crate::event::Event;

/// The condition of a `--where`.
#[derive(Debug, Clone)]
pub struct Where(Arc<Conditions>);

impl Where {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut tests = Tests::default();
        let expr = compile(&parse(text)?, &NoMacros, &mut tests).map_err(|error| error.cause)?;
        Ok(Self(Arc::new(Conditions::new(tests, vec![expr]))))
    }

    pub fn matches(&self, event: &Event, cluster: Option<&str>) -> bool {
        Evaluator::new(event, cluster, &self.0.tests).holds(&self.0.exprs[0])
    }

    pub fn sieve(&self) -> Sieve {
        Sieve::new(self.0.clone())
    }
}
