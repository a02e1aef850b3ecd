//! The selectors as tests on the rows of a dataset.

use std::sync::Arc;

use super::condition::{Sieve, Where};
use super::{RowTest, Selector, Selectors};
use crate::event::UserKey;
use crate::field::Parts;
use crate::request::certificate::may_issue_certificate;

/// The tests are in the order in which an event meets them. The period is not among them, since it
/// is tested on numbers. It comes between the two lists.
#[derive(Default)]
pub struct SelectorTests {
    /// These hold even for a row whose event is irregular, since its flat columns are still right.
    pub of_any_row: Vec<RowTest>,
    pub of_regular_rows: Vec<RowTest>,
    /// The conditions of `--where`, which hold only for regular rows too.
    pub conditions: Vec<Sieve>,
    /// Whether a regular row that passes is sure to match, so that its event need not be tested.
    pub is_exact: bool,
}

impl SelectorTests {
    pub fn of(selectors: &Arc<Selectors>) -> Self {
        let conditions = selectors.conditions.iter().map(Where::sieve).collect();
        let is_exact = !selectors.grep.is_given() && !selectors.credential.is_given();
        let mut tests = Self { conditions, is_exact, ..Self::default() };
        for selector in selectors.of_facts().into_iter().filter(|&it| it != Selector::Time) {
            let selectors = selectors.clone();
            let test = RowTest::new(parts_of(selector), move |event, _| {
                // Only the body says which certificate was issued.
                let needs_body = selector == Selector::Credential && may_issue_certificate(event);
                let passes = needs_body || selectors.passes(selector, event);
                selectors.noting_miss(selector, event, passes)
            });
            match selector {
                Selector::Credential => tests.of_regular_rows.push(test),
                _ => tests.of_any_row.push(test),
            }
        }
        tests
    }

    /// All parts that the tests read.
    pub fn parts(&self) -> Parts {
        let tests = self.of_any_row.iter().chain(&self.of_regular_rows).map(|test| test.parts);
        let bodies = self.conditions.iter().any(Sieve::reads_bodies).then_some(Parts::WHOLE);
        tests.chain(self.conditions.iter().flat_map(Sieve::steps)).chain(bodies).collect()
    }
}

/// What a selector reads, and what its hint shows if nothing matches.
fn parts_of(selector: Selector) -> Parts {
    match selector {
        Selector::Verb => Parts::VERB,
        Selector::Stage => Parts::STAGE,
        Selector::Resource => Parts::RESOURCE,
        Selector::Name => Parts::NAME.and(Parts::RESOURCE),
        Selector::Namespace => Parts::NAMESPACE,
        Selector::User => Parts::USER_NAME.and(Parts::IMPERSONATED_NAME),
        Selector::UserGroup => Parts::user(UserKey::Groups),
        Selector::Code => Parts::CODE,
        Selector::SourceIp => Parts::SOURCE_IPS,
        Selector::AuditId => Parts::AUDIT_ID,
        Selector::Time => Parts::TIMES,
        Selector::Credential => {
            Parts::user(UserKey::Extra).and(Parts::ANNOTATIONS).and(Parts::RESOURCE)
        }
        Selector::Grep | Selector::Where => Parts::WHOLE,
    }
}
