//! Goes through the records of an object in order, and works out what each one changed.

mod deletions;
mod results;

use std::collections::HashSet;
use std::rc::Rc;

use super::body::Owner;
use super::collect::HistorySink;
use super::difference;
use super::entry::{HistoryEntry, ObjectEffect};
use super::family::{Birth, Family};
use super::order::in_order;
use super::record::{ObjectAnswer, ObjectMention, ObjectPlace, ObjectRecord};
use super::request::{HistoryRequest, exact_time};
use super::state::ObjectSnapshot;
use super::text::describe;
use super::timeline::{StateAt, StateTimeline};
use super::tree::BodyNode;
use crate::request::Outcome;

#[derive(Default)]
pub struct ObjectHistory {
    pub entries: Vec<HistoryEntry>,
    /// Entries that the selectors have left out.
    pub unselected: usize,
    /// Entries about `status` alone, which are left out with the rest of the noise.
    pub noise: usize,
    /// Whether any event names the object.
    pub is_found: bool,
    /// Whether a deletion may have its cause in the log, but that could not be kept.
    pub has_lost_cause: bool,
    pub state_at: Option<StateAt>,
}

impl ObjectHistory {
    /// With `at`, the state at that time is worked out too.
    pub fn of(collection: &mut HistorySink, with_noise: bool, at: Option<i64>) -> Self {
        let records = in_order(collection.take_records());
        let subject = &collection.query.subject;
        let place = &collection.place.clone().unwrap_or_default();
        let family = Family::around(&collection.relatives, &place.cluster, &place.namespace);
        let mut replay = HistoryReplay {
            family: &family,
            place,
            is_built_in: subject.is_built_in(),
            with_noise,
            history: Self { is_found: !records.is_empty(), ..Self::default() },
            timeline: StateTimeline::new(at),
            life: Life::after(i64::MIN),
        };
        let generated = family.generated(&subject.name);
        let is_name_generated = generated.is_some();
        replay.life.owners = generated.unwrap_or_default();
        records.iter().for_each(|record| replay.step(record));

        replay.explain_unlogged_end(i64::MAX);

        let mut history = replay.history;
        let first = history.entries.first_mut().filter(|_| is_name_generated);
        if let Some(first) = first.filter(|first| first.effect != ObjectEffect::Created) {
            let note =
                "the log has creations with a generateName that fits, but not the names they got";
            first.notes.push(note.to_owned());
        }
        history.state_at = replay.timeline.finish(&records, with_noise);
        history
    }
}

/// What is remembered of one object, from its creation to its removal.
#[derive(Default)]
struct Life {
    birth: Birth,
    /// Whether any request has shown that it exists.
    exists: bool,
    uid: String,
    owners: Vec<Owner>,
    /// The last state that the server returned, even if there were changes since.
    snapshot: Option<Rc<ObjectSnapshot>>,
    /// The whole object as it was last sent, if that is later than `snapshot`, and when.
    sent: Option<(BodyNode, i64)>,
    /// What was asked for by changes since `snapshot` whose results the log does not have.
    pending: Option<HashSet<(String, Option<String>)>>,
    /// When the last of those ended. A request received before that may not have seen it.
    pending_until: i64,
    /// Its first deletion, followed by what led to that.
    deletion: Vec<HistoryRequest>,
    last_time: i64,
}

impl Life {
    fn after(time: i64) -> Self {
        Self { birth: Birth { not_before: time, not_after: i64::MAX }, ..Self::default() }
    }
}

struct HistoryReplay<'a> {
    family: &'a Family<'a>,
    place: &'a ObjectPlace,
    is_built_in: bool,
    with_noise: bool,
    history: ObjectHistory,
    timeline: StateTimeline,
    life: Life,
}

impl HistoryReplay<'_> {
    fn step(&mut self, record: &ObjectRecord) {
        let request = &record.request;

        if record.naming != ObjectMention::Named && self.timeline.is_absent() {
            return;
        }
        match request.outcome {
            Outcome::Succeeded if record.naming == ObjectMention::AmongAll && !self.life.exists => {
                let reason =
                    "it deleted all objects, and the log does not show that this one existed";
                self.perhaps(record, reason);
            }
            Outcome::Succeeded if record.naming != ObjectMention::Perhaps => self.done(record),
            _ if record.naming == ObjectMention::Perhaps && request.outcome != Outcome::DryRun => {
                self.perhaps(record, "the log does not show which objects it deleted");
            }
            Outcome::Unknown if request.code.is_none() => {
                self.perhaps(record, "the log has no answer to it");
            }
            Outcome::Unknown if request.code < Some(400) => {
                let reason = "its URL asks for a dry run, which a body would overrule, and the \
                              log has no bodies";
                self.perhaps(record, reason);
            }
            Outcome::Unknown => self.perhaps(record, "the server gave up, and may have stored it"),
            _ => self.without_effect(record),
        }
    }

    fn current(&self) -> Option<&ObjectSnapshot> {
        self.life.snapshot.as_deref().filter(|_| self.life.pending.is_none())
    }

    fn without_effect(&mut self, record: &ObjectRecord) {
        let request = &record.request;
        if record.answer == ObjectAnswer::NotFound && self.life.exists {
            self.vanish(request, "was not found");
        }
        if request.is_read() {
            return;
        }
        let mut entry = HistoryEntry::new(request, ObjectEffect::None);
        entry.notes.extend(Some(record.message.clone()).filter(|message| !message.is_empty()));
        let current = self.current().filter(|_| !request.is_deletion());
        match (current, ObjectSnapshot::after(record, current, self.is_built_in)) {
            (Some(current), Some(would_be)) => {
                entry.changes = difference::between(Some(&current.object), &would_be.object);
            }
            // The body of a conflict is a stale copy, whose differences nobody has asked for.
            _ if request.code == Some(409) && request.verb != "patch" => {}
            _ => self.add_requested(record, &mut entry),
        }
        self.list(entry);
    }

    fn perhaps(&mut self, record: &ObjectRecord, reason: &str) {
        let mut entry = HistoryEntry::new(&record.request, ObjectEffect::Unknown);
        entry.notes.push(reason.to_owned());
        self.add_requested(record, &mut entry);
        let reason = format!("{} may have changed it: {reason}", describe(&record.request));
        self.lose_track(&record.request, &entry.requested, reason);
        self.list(entry);
    }

    fn done(&mut self, record: &ObjectRecord) {
        let (request, uid) = (&record.request, &record.metadata.uid);
        let is_creation = record.is_creation();
        let is_another = !uid.is_empty() && !self.life.uid.is_empty() && *uid != self.life.uid;
        if self.life.exists && (is_creation || is_another) {
            self.vanish(request, "was replaced");
        }
        let mut entry = HistoryEntry::new(request, ObjectEffect::Changed);
        if is_creation {
            entry.effect = ObjectEffect::Created;
            self.life = Life::after(request.received);
        } else if self.timeline.is_absent() {
            entry.notes.push("it exists again, and the log does not show how".to_owned());
            let time = exact_time(request.time);
            self.timeline
                .doubt(format!("it exists at {time}, and the log does not show since when"));
        }
        self.life.exists = true;
        self.life.birth.not_after = self.life.birth.not_after.min(request.time);
        self.life.last_time = self.life.last_time.max(request.time);
        if !uid.is_empty() {
            self.life.uid.clone_from(uid);
        }

        let was_terminating =
            self.life.snapshot.as_ref().is_some_and(|it| it.metadata.is_terminating);
        let after = ObjectSnapshot::after(record, self.current(), self.is_built_in);
        match after.map(Rc::new) {
            Some(after) => self.learn(record, after, &mut entry),
            None if record.is_gone => {}
            None => self.miss_result(record, &mut entry),
        }
        if matches!(record.answer, ObjectAnswer::Listed(_)) && !record.is_gone {
            self.miss_result(record, &mut entry);
        }
        if request.is_deletion() || record.is_gone {
            self.note_deletion(record, was_terminating, &mut entry);
        }
        if !request.is_read() {
            self.list(entry);
        }
        if record.is_gone {
            self.end_life(request.time, format!("it was removed by {}", describe(request)));
        }
    }

    fn list(&mut self, mut entry: HistoryEntry) {
        entry.uid.clone_from(&self.life.uid);
        let had_changes = !entry.changes.is_empty() || !entry.requested.is_empty();
        if !self.with_noise {
            entry.changes.retain(|change| !change.is_noise());
            entry.requested.retain(|change| !change.is_noise());
        }
        let is_empty = entry.changes.is_empty() && entry.requested.is_empty();
        let is_about_status = entry.request.subresource == "status"
            && !matches!(entry.effect, ObjectEffect::Seen | ObjectEffect::Deleted);
        if is_empty && is_about_status && !self.with_noise {
            self.history.noise += 1;
        } else if !entry.causes.iter().chain([&entry.request]).any(|it| it.is_selected) {
            self.history.unselected += 1;
        } else {
            if is_empty && had_changes && entry.effect == ObjectEffect::Changed {
                entry.notes.push("only in fields that --all shows".to_owned());
            }
            self.history.entries.push(entry);
        }
    }
}
