//! Picks the few events that the baseline must see: of the equal requests within an hour, the first.

use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::facts::hour_of;
use super::objects::may_have_note;
use crate::event::time::ServerTimes;
use crate::event::{Event, EventKey, RefKey, Stage, UserKey};
use crate::field::Parts;
use crate::json::Value;
use crate::request::action::{Action, kubelet_path, with_verb_and_resource};
use crate::request::controllers::is_task_of_caller;
use crate::select::{FirstOfEachHour, RowFilter, RowTest};

/// A worker forgets all its sightings when it has this many, and then passes on some once more.
const MAX_SIGHTINGS: usize = 112_000;

/// Finds the first sightings among the events of one worker.
#[derive(Default)]
pub struct Sightings {
    /// The earliest time of each. A worker's blocks need not come in the order of time.
    earliest: HashMap<u64, i64>,
    hasher: RandomState,
    times: ServerTimes,
}

fn raw(value: Option<Value<'_>>) -> &[u8] {
    value.map_or(b"", Value::raw)
}

/// Has a bit for a refusal, and one for a resource request. Is `None` before there is an answer.
#[inline]
fn answer(event: &Event) -> Option<u8> {
    let is_refused = || matches!(event.response_code(), Some(401 | 403));
    (event.stage() != Some(Stage::RequestReceived))
        .then(|| u8::from(is_refused()) << 1 | u8::from(event.is_resource_request()))
}

impl Sightings {
    #[inline]
    pub fn is_first(&mut self, event: &Event, cluster: Option<&str>) -> bool {
        let mut time =
            || self.times.micros(event, EventKey::StageTimestamp).or_else(|| event.time());
        let Some((answer, time)) = answer(event).and_then(|it| Some((it, time()?))) else {
            return false;
        };
        let mut hasher = self.hasher.build_hasher();
        let (action, may_have_note) = with_verb_and_resource(event, |it| {
            (Action::of_verb_and_resource(it), may_have_note(it))
        });
        if (action.is_some() || may_have_note) && !write_frequent_action(event, action, &mut hasher)
        {
            return true;
        }
        hasher.write_u64(u64::from(hour_of(time)) << 8 | u64::from(answer));
        for key in [EventKey::SourceIps, EventKey::UserAgent, EventKey::ImpersonatedUser] {
            hasher.write(raw(event.get(key)));
        }
        hasher.write(raw(event.user(UserKey::Username)));
        hasher.write(raw(event.user(UserKey::Extra)));
        hasher.write(cluster.unwrap_or_default().as_bytes());

        if self.earliest.len() >= MAX_SIGHTINGS {
            self.earliest.clear();
        }
        let earliest = self.earliest.entry(hasher.finish()).or_insert(i64::MAX);
        let is_first = time < *earliest;
        *earliest = time.min(*earliest);
        is_first
    }
}

/// Adds all that the baseline reads of an action that programs repeat all day. Returns `false` for
/// any other request, each of which must be seen.
fn write_frequent_action(event: &Event, action: Option<Action>, hasher: &mut impl Hasher) -> bool {
    match action {
        Some(Action::ListSecrets | Action::ReviewOwnRights) => {
            hasher.write_u8(Action::of(event).map_or(0, |action| action as u8 + 1));
        }
        Some(Action::ReachKubelet) => {
            hasher.write(kubelet_path(event).unwrap_or_default().as_bytes())
        }
        // The token tells that its account exists.
        Some(Action::MintToken) if is_task_of_caller(event) => {
            hasher.write(raw(event.object_ref(RefKey::Name)));
        }
        Some(Action::WriteWorkload | Action::DeleteWorkload) if is_task_of_caller(event) => {}
        _ => return false,
    }
    hasher.write_i64(event.response_code().unwrap_or_default());
    hasher.write(raw(event.get(EventKey::Verb)));
    hasher.write(raw(event.object_ref(RefKey::Resource)));
    hasher.write(raw(event.object_ref(RefKey::Namespace)));
    true
}

fn is_noteworthy(event: &Event) -> bool {
    with_verb_and_resource(event, |it| {
        Action::of_verb_and_resource(it).is_some() || may_have_note(it)
    })
}

/// Lets at least those rows of a dataset pass for which [`Sightings::is_first`] holds.
pub fn row_filters() -> [RowFilter; 2] {
    const REQUEST: Parts = Parts::VERB.and(Parts::RESOURCE).and(Parts::STAGE);
    static FIRST: FirstOfEachHour = FirstOfEachHour {
        class_parts: REQUEST.and(Parts::CODE),
        class_of: |event| answer(event).filter(|_| !is_noteworthy(event)),
        distinct: &[
            Parts::USER_NAME.and(Parts::CLUSTER).and(Parts::SOURCE_IPS).and(Parts::AGENT),
            Parts::user(UserKey::Extra),
            Parts::of(EventKey::ImpersonatedUser),
        ],
    };
    let each = RowTest::new(REQUEST, |event, _| is_noteworthy(event) && answer(event).is_some());
    [RowFilter::Test(each), RowFilter::FirstOfEachHour(&FIRST)]
}
