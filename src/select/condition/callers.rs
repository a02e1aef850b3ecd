//! Sorts callers by what the tests on their names give, so that those are evaluated once for each
//! name. Most callers fall into a few kinds: nodes, service accounts, anonymous ones, the rest.

use foldhash::HashMap;

use super::evaluator::Evaluator;
use super::expr::{Test, TestId, Tests};
use super::predicate::Predicate;
use crate::event::UserKey;
use crate::field::PathStart;

/// With more tests on the name than this, a search for their texts is the quicker way.
const MAX_TESTS: usize = u64::BITS as usize;

/// A caller may be able to make up names, so all are forgotten when they take this much.
const MAX_NAME_BYTES: usize = 4 << 20;

pub struct CallerResults {
    tests: Vec<TestId>,
    /// For each name as the events spell it, a bit for each of `tests`.
    by_name: HashMap<Box<[u8]>, u64>,
    name_bytes: usize,
}

impl CallerResults {
    pub fn new(all: &Tests) -> Self {
        let is_on_name = |test: &Test| {
            test.field.scanned() == Some(PathStart::User(UserKey::Username))
                && !matches!(test.predicate, Predicate::Related(..))
        };
        let tests = all.iter().enumerate().filter(|(_, test)| is_on_name(test)).map(|(id, _)| id);
        let tests = Some(Vec::from_iter(tests)).filter(|tests| tests.len() <= MAX_TESTS);
        Self { tests: tests.unwrap_or_default(), by_name: HashMap::default(), name_bytes: 0 }
    }

    /// Whether [`Self::of`] says what this test gives.
    pub fn has(&self, test: TestId) -> bool {
        self.tests.binary_search(&test).is_ok()
    }

    #[inline]
    pub fn of(&mut self, scope: &Evaluator, all: &Tests) -> u64 {
        if self.tests.is_empty() {
            return 0;
        }
        let name = scope.fields.event.user(UserKey::Username).map_or(&b""[..], |name| name.raw());
        if let Some(&known) = self.by_name.get(name) {
            return known;
        }
        self.name_bytes += name.len() + 2 * size_of::<(Box<[u8]>, u64)>();
        if self.name_bytes > MAX_NAME_BYTES {
            (self.by_name, self.name_bytes) = (HashMap::default(), name.len());
        }
        let results = self.tests.iter().map(|&id| u64::from(scope.passes(all.get(id))));
        let results = results.fold(0, |bits, result| bits << 1 | result);
        self.by_name.insert(name.into(), results);
        results
    }
}
