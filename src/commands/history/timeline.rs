//! Follows the object's state through a replay, and keeps the one that holds at a given time.

use super::record::ObjectRecord;
use super::state::ObjectState;
use super::text::describe;
use super::tree::BodyNode;
use crate::event::time::exact_time;
use crate::request::Outcome;

pub enum StateAt {
    Known {
        /// The object as JSON.
        object: String,
        /// When the log last shows the object in this state.
        as_of: String,
        /// Caveats for the reader, each as a clause.
        remarks: Vec<String>,
    },
    /// Why there is nothing to print, as a clause.
    Nothing(String),
}

pub struct StateTimeline {
    at: Option<i64>,
    state: ObjectState,
    /// The state at the time `at`, as far as the replay has come, and since when it holds.
    chosen: Option<(ObjectState, i64)>,
    /// Whether every state after `chosen` was only worked out from partial answers. If so, a change
    /// that is missing from the log may lie before `at`.
    is_chosen_latest: bool,
}

impl StateTimeline {
    pub fn new(at: Option<i64>) -> Self {
        let state = ObjectState::Unknown(String::new());
        Self { at, state, chosen: None, is_chosen_latest: false }
    }

    /// Whether the object is known not to exist, as far as the replay has come.
    pub fn is_absent(&self) -> bool {
        matches!(self.state, ObjectState::Absent(_))
    }

    pub fn set(&mut self, time: i64, state: ObjectState) {
        if self.at.is_some_and(|at| time <= at) {
            self.chosen = Some((state.clone(), time));
            self.is_chosen_latest = true;
        } else {
            let is_worked_out = matches!(&state, ObjectState::Known(it) if it.whole_at != time);
            self.is_chosen_latest &= is_worked_out;
        }
        self.state = state;
    }

    /// Makes the chosen state unknown, because the object changed at some unknown time after its
    /// last confirmed state.
    pub fn note_unlogged_change(&mut self, reason: String) {
        let Some((state, time)) = self.chosen.as_mut().filter(|_| self.is_chosen_latest) else {
            return;
        };
        let confirmed_at = match state {
            ObjectState::Unknown(_) => return,
            ObjectState::Absent(_) => *time,
            ObjectState::Known(snapshot) => snapshot.whole_at,
        };
        if self.at != Some(confirmed_at) {
            *state = ObjectState::Unknown(reason);
        }
    }

    pub fn finish(self, records: &[ObjectRecord], with_managed_fields: bool) -> Option<StateAt> {
        let at = self.at?;
        let (snapshot, time) = match self.chosen {
            None => return Some(StateAt::Nothing(before_the_first(records))),
            Some((ObjectState::Unknown(reason), _)) => {
                return Some(StateAt::Nothing(format!("its state then is not known: {reason}")));
            }
            Some((ObjectState::Absent(reason), _)) => {
                return Some(StateAt::Nothing(format!("it did not exist then: {reason}")));
            }
            Some((ObjectState::Known(snapshot), time)) => (snapshot, time),
        };
        let mut object = snapshot.object.clone();
        if !with_managed_fields {
            object.set(&["metadata", "managedFields"], None);
        }
        for (key, value) in ["apiVersion", "kind"].into_iter().zip(&snapshot.type_names) {
            if object.get(key).is_none() && !value.is_empty() {
                object.set(&[key], Some(BodyNode::string(value)));
            }
        }
        let is_under_way = |record: &&ObjectRecord| {
            let request = &record.request;
            (record.is_stored_write() || request.outcome == Outcome::Unknown)
                && (request.received..request.time).contains(&at)
        };
        let under_way = records.iter().filter(is_under_way);
        let mut remarks = Vec::from_iter(
            under_way.map(|it| format!("under way at that time: {}", describe(&it.request))),
        );
        if object.has_hidden_values() {
            remarks.push("credentials are hidden; --show-secrets shows them".to_owned());
        }
        Some(StateAt::Known { object: object.shown(), as_of: exact_time(time), remarks })
    }
}

fn before_the_first(records: &[ObjectRecord]) -> String {
    match records.iter().find(|record| record.request.outcome == Outcome::Succeeded) {
        Some(first) if first.is_creation() => {
            format!("the log first has it later, when it was created: {}", describe(&first.request))
        }
        Some(first) => format!("the log first has it later, in {}", describe(&first.request)),
        None => "no request for it succeeded".to_owned(),
    }
}
