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
use crate::field::Parts;
use crate::select::row_test::RowTest;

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

    pub fn parts(&self) -> Parts {
        self.0.0.iter().map(Test::parts).collect()
    }

    /// A test for each condition that `and` joins at the top, since each reads few columns. What
    /// depends on a body passes.
    pub fn row_tests(&self) -> Vec<RowTest> {
        let (tests, expr) = &*self.0;
        let joined = match expr {
            Expr::All(joined) => &joined[..],
            one => std::slice::from_ref(one),
        };
        let test_of = |expr: &Expr| {
            let each = expr.tests().into_iter().map(|id| tests.get(id).parts());
            let parts = Parts::from_iter(each.filter(|parts| !parts.need_whole_event()));
            let (this, expr) = (self.clone(), expr.clone());
            RowTest::new(parts, move |event, cluster| {
                Evaluator::new(event, cluster, &this.0.0).may_hold(&expr, parts)
            })
        };
        joined.iter().map(test_of).collect()
    }
}
