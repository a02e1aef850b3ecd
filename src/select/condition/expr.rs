//! A condition as a tree of tests, and the table in which conditions share their tests.

use std::collections::HashMap;
use std::sync::Arc;

use super::predicate::Predicate;
use super::regexes::Regexes;
use crate::field::{BodyPaths, Field, Parts};

/// How deep brackets, `not`, macros and transformers may nest. It makes recursion safe.
pub const MAX_NESTING: usize = 100;

/// Each mention of a macro, a selection or a filter copies it, so a few lines can stand for any
/// number of parts. These are the limits for one condition, and for all together.
const MAX_PARTS: usize = 200_000;
const MAX_PARTS_IN_ALL: usize = 2_000_000;

pub type TestId = usize;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Test {
    pub field: Field,
    pub predicate: Predicate,
}

impl Test {
    /// All that it reads of an event.
    pub fn parts(&self) -> Parts {
        match &self.predicate {
            Predicate::Related(_, other) => self.field.parts().and(other.parts()),
            _ => self.field.parts(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expr {
    Test(TestId),
    Not(Box<Expr>),
    /// Holds if all parts do, and so also if there are none.
    All(Vec<Expr>),
    /// Holds if any part does, and so not if there are none.
    Any(Vec<Expr>),
}

/// All that a set of conditions asks of an event. Equal tests have one number.
#[derive(Debug, Default)]
pub struct Tests {
    list: Vec<Arc<Test>>,
    ids: HashMap<Arc<Test>, TestId>,
    pub paths: BodyPaths,
    pub regexes: Regexes,
    parts: usize,
}

impl Tests {
    pub fn add(&mut self, field: Field, predicate: Predicate) -> Expr {
        let id = *self.ids.entry(Arc::new(Test { field, predicate })).or_insert_with_key(|test| {
            self.list.push(test.clone());
            self.list.len() - 1
        });
        Expr::Test(id)
    }

    /// Counts `more` parts against the limits. `own` are those of the condition so far.
    pub fn count_parts(&mut self, own: &mut usize, more: usize) -> Result<(), String> {
        *own += more;
        self.parts += more;
        if *own > MAX_PARTS {
            return Err(format!("the condition expands past the limit of {MAX_PARTS} parts"));
        }
        if self.parts > MAX_PARTS_IN_ALL {
            return Err(format!(
                "all conditions expand past the limit of {MAX_PARTS_IN_ALL} parts"
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, id: TestId) -> &Test {
        &self.list[id]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Test> {
        self.list.iter().map(|test| &**test)
    }
}

impl Expr {
    pub fn not(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The same condition without needless levels, and with its cheap parts first.
    pub fn arranged(self, tests: &Tests) -> Self {
        let (parts, is_all) = match self {
            Self::Test(_) => return self,
            Self::Not(inner) => return inner.arranged(tests).not(),
            Self::All(parts) => (parts, true),
            Self::Any(parts) => (parts, false),
        };
        let mut flat = Vec::new();
        for part in parts {
            match (part.arranged(tests), is_all) {
                (Self::All(inner), true) | (Self::Any(inner), false) => flat.extend(inner),
                (other, _) => flat.push(other),
            }
        }
        flat.sort_by_cached_key(|part| {
            part.tests().into_iter().map(|id| tests.get(id).field.cost()).max()
        });
        match flat.len() {
            1 => flat.remove(0),
            _ if is_all => Self::All(flat),
            _ => Self::Any(flat),
        }
    }

    pub fn tests(&self) -> Vec<TestId> {
        let (mut found, mut open) = (Vec::new(), vec![self]);
        while let Some(expr) = open.pop() {
            match expr {
                Self::Test(id) => found.push(*id),
                Self::Not(inner) => open.push(inner),
                Self::All(parts) | Self::Any(parts) => open.extend(parts.iter().rev()),
            }
        }
        found
    }

    pub fn holds(&self, test: &impl Fn(TestId) -> bool) -> bool {
        match self {
            Self::Test(id) => test(*id),
            Self::Not(inner) => !inner.holds(test),
            Self::All(parts) => parts.iter().all(|part| part.holds(test)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(test)),
        }
    }

    /// Whether it holds when only some tests are known. `None` if that depends on the others.
    pub fn verdict(&self, test: &impl Fn(TestId) -> Option<bool>) -> Option<bool> {
        let (parts, decisive) = match self {
            Self::Test(id) => return test(*id),
            Self::Not(inner) => return inner.verdict(test).map(|holds| !holds),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
        };
        let mut verdict = Some(!decisive);
        for part in parts {
            match part.verdict(test) {
                Some(holds) if holds == decisive => return Some(decisive),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    /// What is left of it once some tests are known.
    pub fn given(&self, test: &impl Fn(TestId) -> Option<bool>) -> Self {
        let constant = |holds| if holds { Self::All(Vec::new()) } else { Self::Any(Vec::new()) };
        let (parts, is_all) = match self {
            Self::Test(id) => return test(*id).map_or(Self::Test(*id), constant),
            Self::Not(inner) => {
                let inner = inner.given(test);
                return inner.as_constant().map_or_else(|| inner.not(), |holds| constant(!holds));
            }
            Self::All(parts) => (parts, true),
            Self::Any(parts) => (parts, false),
        };
        let mut left = Vec::new();
        for part in parts.iter().map(|part| part.given(test)) {
            match part.as_constant() {
                Some(holds) if holds != is_all => return part,
                Some(_) => {}
                None => left.push(part),
            }
        }
        match left.len() {
            1 => left.remove(0),
            _ if is_all => Self::All(left),
            _ => Self::Any(left),
        }
    }

    fn as_constant(&self) -> Option<bool> {
        match self {
            Self::All(parts) | Self::Any(parts) if parts.is_empty() => {
                Some(matches!(self, Self::All(_)))
            }
            _ => None,
        }
    }

    /// Visits the unknown tests on which [`Self::verdict`] still depends.
    pub fn each_deciding_test(
        &self,
        test: &impl Fn(TestId) -> Option<bool>,
        visit: &mut dyn FnMut(TestId),
    ) {
        match self {
            _ if self.verdict(test).is_some() => {}
            Self::Test(id) => visit(*id),
            Self::Not(inner) => inner.each_deciding_test(test, visit),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().for_each(|part| part.each_deciding_test(test, visit));
            }
        }
    }
}
