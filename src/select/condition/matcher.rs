//! Finds which of many conditions hold for an event.
//!
//! Events fall into few *classes*: the same stage, verb, resource, status and kind of caller, and
//! the same members present. The tests on those are evaluated once for a class, which rules out most
//! conditions. Where many are left, [`Anchors`] picks the ones that are worth evaluating.

use std::sync::Arc;

use foldhash::HashMap;

use super::anchors::Anchors;
use super::callers::CallerResults;
use super::evaluator::Evaluator;
use super::expr::{Expr, Test, Tests};
use super::predicate::Predicate;
use crate::event::{Event, EventKey, Level, RefKey, Stage};
use crate::field::PathStart;

const CLASS_VALUES: [PathStart; 5] = [
    PathStart::Top(EventKey::Stage),
    PathStart::Top(EventKey::Verb),
    PathStart::ObjectRef(RefKey::Resource),
    PathStart::ObjectRef(RefKey::Subresource),
    PathStart::ObjectRef(RefKey::ApiGroup),
];

/// A class says whether the event has these. Without one, all tests within it are settled.
const CLASS_MEMBERS: [EventKey; 5] = [
    EventKey::RequestObject,
    EventKey::ResponseObject,
    EventKey::ImpersonatedUser,
    EventKey::ResponseStatus,
    EventKey::Annotations,
];

/// No first stage that a server writes has these.
const LATER_MEMBERS: [EventKey; 3] =
    [EventKey::RequestObject, EventKey::ResponseObject, EventKey::ResponseStatus];

/// A caller can make up resources, so the classes are forgotten when they take this much.
const MAX_CLASS_BYTES: usize = 8 << 20;

/// A class keeps what is left of a condition if that has at most so many tests.
const MAX_TESTS_LEFT: usize = 16;

/// Fewer conditions than this are evaluated faster than a field is searched.
const WORTH_A_SEARCH: usize = 6;

#[derive(Debug)]
pub struct Conditions {
    pub tests: Tests,
    pub exprs: Vec<Expr>,
    anchors: Anchors,
}

/// What is known of all events of one class.
struct Class {
    /// For each test, its result if the class settles it.
    settled: Vec<Option<bool>>,
    /// For each condition, whether the class leaves it possible.
    is_possible: Vec<bool>,
    /// The possible conditions that are evaluated on every event, each with what is left of it if
    /// that is little.
    unanchored: Vec<(usize, Option<Expr>)>,
    /// The places in [`Anchors::fields`] that lead to the others.
    searches: Vec<usize>,
    /// The conditions that could depend on a body that events of the class lack.
    short_of_body: Vec<usize>,
}

/// The state of one thread.
pub struct Matcher {
    conditions: Arc<Conditions>,
    classes: HashMap<Box<[u8]>, Class>,
    class_bytes: usize,
    callers: CallerResults,
    /// Whether no condition can hold at a plain first stage, once one has been seen.
    ignores_first_stage: Option<bool>,
    key: Vec<u8>,
    found: Vec<usize>,
    is_blind: Vec<bool>,
    newly_blind: Vec<usize>,
}

fn is_class_value(test: &Test) -> bool {
    !matches!(test.predicate, Predicate::Related(..))
        && test.field.scanned().is_some_and(|start| CLASS_VALUES.contains(&start))
}

fn is_on_status_alone(test: &Test) -> bool {
    test.field.is_response_code() && !matches!(test.predicate, Predicate::Related(..))
}

impl Conditions {
    pub fn new(tests: Tests, exprs: Vec<Expr>) -> Self {
        Self { anchors: Anchors::new(&exprs, &tests, is_class_value), tests, exprs }
    }

    /// Whether the stage of the event, and the [`LATER_MEMBERS`] that it lacks, rule out all conditions.
    fn ignore_first_stage(&self, scope: &Evaluator) -> bool {
        let settle = |id| {
            let test = self.tests.get(id);
            let is_on_stage = test.field.scanned() == Some(PathStart::Top(EventKey::Stage));
            let is_settled = is_on_stage && is_class_value(test)
                || test.field.within().is_some_and(|member| LATER_MEMBERS.contains(&member))
                    && !matches!(test.predicate, Predicate::Related(..));
            is_settled.then(|| scope.passes(test))
        };
        self.exprs.iter().all(|expr| expr.verdict(&settle) == Some(false))
    }

    fn class(&self, scope: &Evaluator, callers: &CallerResults) -> Class {
        let event = scope.fields.event;
        let is_lacking = |member| CLASS_MEMBERS.contains(&member) && event.get(member).is_none();
        let settle = |(id, test): (usize, &Test)| {
            let is_settled = is_class_value(test)
                || callers.has(id)
                || test.field.within().is_some_and(is_lacking)
                || (is_on_status_alone(test) && event.usual_response_code().is_some());
            is_settled.then(|| scope.passes(test))
        };
        let settled = Vec::from_iter(self.tests.iter().enumerate().map(settle));
        let verdicts = self.exprs.iter().map(|expr| expr.verdict(&|id| settled[id]));
        let is_possible = Vec::from_iter(verdicts.map(|verdict| verdict != Some(false)));

        let possible = || (0..self.exprs.len()).filter(|&condition| is_possible[condition]);
        let places = |condition: usize| self.anchors.of_condition[condition].as_deref();
        let mut demand = vec![0; self.anchors.fields.len()];
        possible().filter_map(places).flatten().for_each(|&place| demand[place] += 1);
        let (mut unanchored, mut searches) = (Vec::new(), Vec::new());
        for condition in possible() {
            match places(condition) {
                Some(own) if own.iter().any(|&place| demand[place] >= WORTH_A_SEARCH) => {
                    searches.extend(own);
                }
                _ => {
                    let left = self.exprs[condition].given(&|id| settled[id]);
                    unanchored.push((
                        condition,
                        Some(left).filter(|it| it.tests().len() <= MAX_TESTS_LEFT),
                    ));
                }
            }
        }
        searches.sort_unstable();
        searches.dedup();

        let bodies = [EventKey::RequestObject, EventKey::ResponseObject];
        let lacked = Vec::from_iter(bodies.into_iter().filter(|&body| lacks(event, body)));
        let is_unseen =
            |id| self.tests.get(id).field.within().is_some_and(|it| lacked.contains(&it));
        let is_short = |condition: &usize| {
            let expr = &self.exprs[*condition];
            expr.verdict(&|id| settled[id].filter(|_| !is_unseen(id))).is_none()
                && expr.tests().into_iter().any(is_unseen)
        };
        let short_of_body =
            (0..self.exprs.len()).filter(|it| !lacked.is_empty() && is_short(it)).collect();
        Class { settled, is_possible, unanchored, searches, short_of_body }
    }

    /// Whether the condition would be decided by a body that the event was not given.
    fn is_blind(&self, condition: usize, settled: &[Option<bool>], scope: &Evaluator) -> bool {
        let result = |id| {
            let test = self.tests.get(id);
            let is_unseen =
                test.field.within().is_some_and(|body| was_left_out(scope.fields.event, body));
            (!is_unseen).then(|| settled[id].unwrap_or_else(|| scope.passes(test)))
        };
        self.exprs[condition].verdict(&result).is_none()
    }
}

/// Whether `member` is a body that this kind of event can have, and does not.
fn lacks(event: &Event, member: EventKey) -> bool {
    let verb_is = |verbs: &[&str]| {
        event.get(EventKey::Verb).is_some_and(|verb| verbs.iter().any(|known| verb.is(known)))
    };
    let can_have_it = match member {
        EventKey::RequestObject => verb_is(&["create", "update", "patch"]),
        EventKey::ResponseObject => !verb_is(&["watch"]),
        _ => false,
    };
    can_have_it && event.get(member).is_none() && event.stage() == Some(Stage::ResponseComplete)
}

/// A request that is refused before it is read has no body at any level, which hides nothing.
fn was_left_out(event: &Event, body: EventKey) -> bool {
    let needed =
        if body == EventKey::RequestObject { Level::Request } else { Level::RequestResponse };
    let is_truncated = || {
        event.get(EventKey::Annotations).and_then(|map| map.get("audit.k8s.io/truncated")).is_some()
    };
    lacks(event, body) && (event.level() < Some(needed) || is_truncated())
}

impl Matcher {
    pub fn new(conditions: Arc<Conditions>) -> Self {
        Self {
            is_blind: vec![false; conditions.exprs.len()],
            callers: CallerResults::new(&conditions.tests),
            ignores_first_stage: None,
            conditions,
            classes: HashMap::default(),
            class_bytes: 0,
            key: Vec::new(),
            found: Vec::new(),
            newly_blind: Vec::new(),
        }
    }

    /// The conditions that hold, in order. `scope` must be on the tests of the same conditions.
    pub fn holding(&mut self, scope: &Evaluator) -> &[usize] {
        // These are half of all events, and most sets of rules wait for a later stage.
        let event = scope.fields.event;
        if LATER_MEMBERS.iter().all(|&member| event.get(member).is_none())
            && event.get(EventKey::Stage).is_some_and(|stage| stage.is("RequestReceived"))
            && *self
                .ignores_first_stage
                .get_or_insert_with(|| self.conditions.ignore_first_stage(scope))
        {
            return &[];
        }
        self.write_key(event);
        self.key.extend(self.callers.of(scope, &self.conditions.tests).to_le_bytes());
        let class = match self.classes.get_mut(&self.key[..]) {
            Some(class) => class,
            None => {
                let class = self.conditions.class(scope, &self.callers);
                let bytes = self.key.len() + class.memory();
                self.class_bytes += bytes;
                if self.class_bytes > MAX_CLASS_BYTES {
                    self.classes.clear();
                    self.class_bytes = bytes;
                }
                self.classes.entry(self.key[..].into()).or_insert(class)
            }
        };
        let Conditions { tests, exprs, anchors } = &*self.conditions;

        class.short_of_body.retain(|&condition| {
            if !self.is_blind[condition]
                && self.conditions.is_blind(condition, &class.settled, scope)
            {
                self.is_blind[condition] = true;
                self.newly_blind.push(condition);
            }
            !self.is_blind[condition]
        });

        let found = &mut self.found;
        found.clear();
        let passes = |id: usize| class.settled[id].unwrap_or_else(|| scope.passes(tests.get(id)));
        for &place in &class.searches {
            anchors.fields[place].search(scope, |condition| {
                found.extend(class.is_possible[condition].then_some(condition));
            });
        }
        let has_anchored = !found.is_empty();
        if has_anchored {
            found.sort_unstable();
            found.dedup();
            found.retain(|&condition| exprs[condition].holds(&passes));
        }
        for (condition, left) in &class.unanchored {
            found.extend(
                left.as_ref().unwrap_or(&exprs[*condition]).holds(&passes).then_some(*condition),
            );
        }
        if has_anchored {
            found.sort_unstable();
            found.dedup();
        }
        found
    }

    /// The conditions that have, for the first time, met an event without the body they need.
    pub fn take_newly_blind(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.newly_blind)
    }

    /// JSON has no NUL, so that keeps the values apart.
    fn write_key(&mut self, event: &Event) {
        self.key.clear();
        for start in CLASS_VALUES {
            self.key.extend_from_slice(start.value(event).map_or(b"", |value| value.raw()));
            self.key.push(0);
        }
        self.key.extend(CLASS_MEMBERS.map(|member| u8::from(event.get(member).is_some())));
        self.key.extend(event.usual_response_code().unwrap_or_default().to_le_bytes());
    }
}

impl Class {
    fn memory(&self) -> usize {
        let left = self.unanchored.iter().filter_map(|(_, left)| left.as_ref());
        let exprs = self.unanchored.len() + left.map(|it| 2 * it.tests().len()).sum::<usize>();
        let places = self.searches.capacity() + self.short_of_body.len();
        let lists = exprs * size_of::<Expr>() + places * size_of::<usize>();
        size_of::<Self>() + self.settled.len() + self.is_possible.len() + lists
    }
}
