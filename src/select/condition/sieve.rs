//! Decides conditions on the rows of a dataset, one column after the other.
//!
//! Tests that read the same parts make one *step*. A row's *state* is what its steps so far have
//! given. It says whether the row is decided, and otherwise which step can still change that. So a
//! column is read only for the rows that depend on it, and conditions are evaluated once for each
//! state, however many users or names lead to it.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::evaluator::Evaluator;
use super::expr::{Test, TestId};
use super::matcher::Conditions;
use super::predicate::Predicate;
use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::field::Parts;
use crate::sys::guard::lock;

/// Once the states take this much, a row that would need a new one is left to its event.
const MAX_STATE_BYTES: usize = if cfg!(test) { 2000 } else { 16 << 20 };

/// Steps come in the order of the last of these that they read: first the columns that are quick
/// to decode and rule out much, and last the lists and those with a value for each row.
const ORDER: [Parts; 13] = [
    Parts::STAGE,
    Parts::VERB,
    Parts::object_ref(RefKey::Resource),
    Parts::RESOURCE.without(Parts::object_ref(RefKey::Resource)),
    Parts::USER_NAME.and(Parts::CLUSTER).and(Parts::of(EventKey::Level)),
    Parts::CODE.and(Parts::MINUTE),
    Parts::of(EventKey::ObjectRef).without(Parts::RESOURCE),
    Parts::IMPERSONATED_NAME.and(Parts::AGENT),
    Parts::URI.and(Parts::URI_OF_WRITES).and(Parts::SOURCE_IPS).and(Parts::STATUS),
    Parts::user(UserKey::Groups).and(Parts::user(UserKey::Extra)),
    Parts::of(EventKey::ImpersonatedUser).without(Parts::IMPERSONATED_NAME),
    Parts::ANNOTATIONS,
    Parts::TIMES.and(Parts::AUDIT_ID),
];

/// What is known of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// No condition holds.
    Fails,
    /// One of them does.
    Holds,
    /// Only the whole event can tell.
    NeedsEvent,
    NeedsStep {
        step: u32,
        state: u32,
    },
}

impl Verdict {
    /// Whether a condition holds, if that is decided.
    pub fn as_final(self) -> Option<bool> {
        matches!(self, Self::Fails | Self::Holds).then_some(self == Self::Holds)
    }
}

pub struct Sieve {
    conditions: Arc<Conditions>,
    steps: Vec<(Parts, Vec<TestId>)>,
    /// A test on a body belongs to no step.
    step_of_test: Vec<Option<u32>>,
    /// The verdict on a row of which nothing has been read.
    pub start: Verdict,
    states: Mutex<States>,
}

#[derive(Default)]
struct States {
    list: Vec<State>,
    /// What a state and the results of its step lead to.
    next: HashMap<(u32, Box<[u8]>), Verdict>,
    bytes: usize,
}

struct State {
    results: Box<[Option<bool>]>,
    /// The conditions that are not decided.
    open: Vec<usize>,
}

impl Sieve {
    pub fn new(conditions: Arc<Conditions>) -> Self {
        let (mut steps, mut step_of_test) = (Vec::<(Parts, Vec<TestId>)>::new(), Vec::new());
        for (id, parts) in conditions.tests.iter().map(|test| test.parts()).enumerate() {
            step_of_test.push(None);
            match steps.iter_mut().find(|step| step.0 == parts) {
                Some((_, tests)) => tests.push(id),
                None => steps.extend((!parts.need_whole_event()).then(|| (parts, vec![id]))),
            }
        }
        steps.sort_by_key(|(parts, _)| ORDER.iter().rposition(|&it| parts.overlap(it)));
        for (step, (_, tests)) in (0..).zip(&steps) {
            tests.iter().for_each(|&id| step_of_test[id] = Some(step));
        }
        let (results, open) =
            (vec![None; step_of_test.len()].into(), (0..conditions.exprs.len()).collect());
        let sieve = Self {
            conditions,
            steps,
            step_of_test,
            start: Verdict::Fails,
            states: Mutex::default(),
        };
        let start = sieve.judge(State { results, open }, &mut lock(&sieve.states));
        Self { start, ..sieve }
    }

    /// What each step reads.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Parts> {
        self.steps.iter().map(|step| step.0)
    }

    /// Whether some row may need its event.
    pub fn reads_bodies(&self) -> bool {
        self.step_of_test.contains(&None)
    }

    /// Appends the results of a step for an event that has at least its parts.
    pub fn write_results(
        &self,
        step: usize,
        event: &Event,
        cluster: Option<&str>,
        out: &mut Vec<u8>,
    ) {
        let (tests, ids) = (&self.conditions.tests, &self.steps[step].1);
        let evaluator = Evaluator::new(event, cluster, tests);
        out.extend(ids.iter().map(|&id| u8::from(evaluator.passes(tests.get(id)))));
    }

    /// The [`Field::kept_name`](crate::field::Field::kept_name) of the one field that a step reads.
    pub fn field_of(&self, step: usize) -> Option<&'static str> {
        let mut tests = self.steps[step].1.iter().map(|&id| self.conditions.tests.get(id));
        let name = tests.clone().next()?.field.kept_name()?;
        let is_on_it = |test: &Test| {
            test.field.kept_name() == Some(name)
                && !matches!(test.predicate, Predicate::Related(..))
        };
        tests.all(is_on_it).then_some(name)
    }

    /// Like [`Self::write_results`], for the one value of [`Self::field_of`]. An empty one is missing.
    pub fn write_results_of_cell(&self, step: usize, cell: &[u8], out: &mut Vec<u8>) {
        let passes = |&id: &TestId| match &self.conditions.tests.get(id).predicate {
            Predicate::Null => cell.is_empty(),
            other => !cell.is_empty() && other.accepts(cell),
        };
        out.extend(self.steps[step].1.iter().map(passes).map(u8::from));
    }

    /// The verdict on a row in `state` once the step that it needed has given `results`.
    pub fn after(&self, step: usize, state: u32, results: &[u8]) -> Verdict {
        let (states, key) = (&mut *lock(&self.states), (state, results.into()));
        if let Some(&known) = states.next.get(&key) {
            return known;
        }
        if states.bytes > MAX_STATE_BYTES {
            return Verdict::NeedsEvent;
        }
        let before = &states.list[state as usize];
        let mut after = State { results: before.results.clone(), open: before.open.clone() };
        for (&id, &result) in self.steps[step].1.iter().zip(results) {
            after.results[id] = Some(result != 0);
        }
        let verdict = self.judge(after, states);
        states.bytes += size_of_val(&key) + size_of_val(&verdict) + results.len();
        states.next.insert(key, verdict);
        verdict
    }

    fn judge(&self, State { results, mut open }: State, states: &mut States) -> Verdict {
        let (exprs, result) = (&self.conditions.exprs, &|id: TestId| results[id]);
        let (mut holds, mut next) = (false, None);
        open.retain(|&condition| {
            let verdict = exprs[condition].verdict(result);
            holds |= verdict == Some(true);
            verdict.is_none()
        });
        for &condition in open.iter().filter(|_| !holds) {
            exprs[condition].each_deciding_test(result, &mut |id| {
                next = next.into_iter().chain(self.step_of_test[id]).min();
            });
        }
        match next {
            _ if holds => Verdict::Holds,
            _ if open.is_empty() => Verdict::Fails,
            None => Verdict::NeedsEvent,
            Some(step) => {
                states.bytes += size_of::<State>() + results.len() + size_of_val(&*open);
                states.list.push(State { results, open });
                Verdict::NeedsStep { step, state: states.list.len() as u32 - 1 }
            }
        }
    }
}
