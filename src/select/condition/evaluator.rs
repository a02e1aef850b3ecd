//! Evaluates tests on one event.

use super::expr::{Expr, Test, Tests};
use super::predicate::{Predicate, Relation};
use crate::event::Event;
use crate::field::{FieldReader, FieldValue};

pub struct Evaluator<'s, 'a> {
    pub fields: FieldReader<'s, 'a>,
    tests: &'s Tests,
}

impl<'s, 'a> Evaluator<'s, 'a> {
    #[inline]
    pub fn new(event: &'s Event<'a>, cluster: Option<&'s str>, tests: &'s Tests) -> Self {
        Self { fields: FieldReader::new(event, cluster, &tests.paths), tests }
    }

    pub fn holds(&self, expr: &Expr) -> bool {
        expr.holds(&|id| self.passes(self.tests.get(id)))
    }

    pub fn passes(&self, Test { field, predicate }: &Test) -> bool {
        let exists = || self.fields.any_whole(field, &mut |_| true);
        match predicate {
            Predicate::Exists => exists(),
            Predicate::Null => {
                !exists() || self.fields.any_whole(field, &mut |item| item.is_null())
            }
            Predicate::Every(inner) => {
                exists() && !self.fields.any(field, &mut |item| !inner.accepts(&item.text()))
            }
            Predicate::Related(relation, other) => {
                let others = self.fields.texts(other);
                let is_related = |item: FieldValue| relation.holds_for_any(&item.text(), &others);
                if *relation == Relation::Subset {
                    exists()
                        && !others.is_empty()
                        && !self.fields.any(field, &mut |item| !is_related(item))
                } else {
                    self.fields.any(field, &mut |item| is_related(item))
                }
            }
            _ => self.fields.any(field, &mut |item| predicate.accepts(&item.text())),
        }
    }
}
