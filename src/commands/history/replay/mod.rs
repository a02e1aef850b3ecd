//! Goes through the records of an object in order, and works out what each one changed.

mod certificates;
mod deletions;
mod results;

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::LazyLock;

use self::certificates::CertificateNotes;
use super::body::Owner;
use super::collect::HistorySink;
use super::difference::{self, FieldChange};
use super::entry::{HistoryEntry, ObjectEffect};
use super::family::{Birth, Family};
use super::order::in_order;
use super::record::{ObjectAnswer, ObjectMention, ObjectPlace, ObjectRecord};
use super::request::HistoryRequest;
use super::state::ObjectSnapshot;
use super::text::describe;
use super::timeline::{StateAt, StateTimeline};
use super::tree::BodyNode;
use crate::event::time::exact_time;
use crate::request::Outcome;

/// The note on an entry that only shows a state, with nothing before it to compare with.
pub const FIRST_STATE: &str = "the first state of it that the log has";

/// The note on a controller's deletion whose cause has not been found.
pub const NO_KNOWN_CAUSE: &str = "the log does not show what led to this";

#[derive(Default)]
pub struct ObjectHistory {
    pub entries: Vec<HistoryEntry>,
    /// The number of entries that the selectors have left out.
    pub unselected: usize,
    /// The number of entries that were left out because they are about `status` alone.
    pub noise: usize,
    /// Whether any event names the object.
    pub is_found: bool,
    /// Whether the cause of a deletion may be among the facts that were dropped to save memory.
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
            keeps_unselected: false,
            history: Self { is_found: !records.is_empty(), ..Self::default() },
            timeline: StateTimeline::new(at),
            ..HistoryReplay::of_lone_object(subject.is_built_in(), with_noise)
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
struct ObjectLife {
    birth: Birth,
    /// Whether any request has shown that the object exists.
    exists: bool,
    uid: String,
    owners: Vec<Owner>,
    /// The last state that the server returned, even if there were changes since.
    snapshot: Option<Rc<ObjectSnapshot>>,
    /// The whole object as it was last sent, if that is later than `snapshot`, and when.
    sent: Option<(BodyNode, i64)>,
    /// The paths and values that writes since `snapshot` asked for, if the log lacks their results.
    pending: Option<HashSet<(String, Option<String>)>>,
    /// When the last of the `pending` writes ended. A request received earlier may not have seen
    /// it.
    pending_until: i64,
    /// The object's first deletion, followed by the deletions that led to it.
    deletion: Vec<HistoryRequest>,
    last_time: i64,
}

impl ObjectLife {
    fn after(time: i64) -> Self {
        Self { birth: Birth { not_before: time, not_after: i64::MAX }, ..Self::default() }
    }
}

pub struct HistoryReplay<'a> {
    family: &'a Family<'a>,
    place: &'a ObjectPlace,
    is_built_in: bool,
    with_noise: bool,
    keeps_unselected: bool,
    history: ObjectHistory,
    timeline: StateTimeline,
    life: ObjectLife,
    certificates: CertificateNotes,
    /// The notes that go on the entry of the record that is being replayed.
    certificate_notes: Vec<String>,
}

impl HistoryReplay<'_> {
    /// A replay that knows nothing of other objects, and keeps the entries that the selectors do
    /// not match.
    pub fn of_lone_object(is_built_in: bool, with_noise: bool) -> Self {
        static NO_SURROUNDINGS: LazyLock<(Family, ObjectPlace)> = LazyLock::new(Default::default);
        Self {
            family: &NO_SURROUNDINGS.0,
            place: &NO_SURROUNDINGS.1,
            is_built_in,
            with_noise,
            keeps_unselected: true,
            history: ObjectHistory::default(),
            timeline: StateTimeline::new(None),
            life: ObjectLife::after(i64::MIN),
            certificates: CertificateNotes::default(),
            certificate_notes: Vec::new(),
        }
    }

    /// Replays the next record, and returns the entries that come of it.
    pub fn entries_of(&mut self, record: &ObjectRecord) -> Vec<HistoryEntry> {
        self.step(record);
        std::mem::take(&mut self.history.entries)
    }

    /// The object's owners, as far as the replay has come.
    pub fn owners(&self) -> &[Owner] {
        &self.life.owners
    }

    fn step(&mut self, record: &ObjectRecord) {
        let request = &record.request;
        self.certificate_notes = self.certificates.of(record);

        if record.mention != ObjectMention::Named && self.timeline.is_absent() {
            return;
        }
        match request.outcome {
            Outcome::Succeeded
                if record.mention == ObjectMention::AmongAll && !self.life.exists =>
            {
                let reason =
                    "it deleted all objects, and the log does not show that this one existed";
                self.list_uncertain(record, reason);
            }
            Outcome::Succeeded if record.mention != ObjectMention::Perhaps => {
                self.apply_success(record)
            }
            _ if record.mention == ObjectMention::Perhaps && request.outcome != Outcome::DryRun => {
                self.list_uncertain(record, "the log does not show which objects it deleted");
            }
            Outcome::Unknown if request.code.is_none() => {
                self.list_uncertain(record, "the log has no answer to it");
            }
            Outcome::Unknown if request.code < Some(400) => {
                let reason = "its URL asks for a dry run, which a body would overrule, and the \
                              log has no bodies";
                self.list_uncertain(record, reason);
            }
            Outcome::Unknown => {
                self.list_uncertain(record, "the server gave up, and may have stored it")
            }
            _ => self.without_effect(record),
        }
    }

    fn current(&self) -> Option<&ObjectSnapshot> {
        self.life.snapshot.as_deref().filter(|_| self.life.pending.is_none())
    }

    fn without_effect(&mut self, record: &ObjectRecord) {
        let request = &record.request;
        if record.answer == ObjectAnswer::NotFound && self.life.exists {
            self.note_disappearance(request, "was not found");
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

    /// Lists a request that may or may not have changed the object. `reason` says why that is
    /// unknown.
    fn list_uncertain(&mut self, record: &ObjectRecord, reason: &str) {
        let mut entry = HistoryEntry::new(&record.request, ObjectEffect::Unknown);
        entry.notes.push(reason.to_owned());
        self.add_requested(record, &mut entry);
        let reason = format!("{} may have changed it: {reason}", describe(&record.request));
        self.lose_track(&record.request, &entry.requested, reason);
        self.list(entry);
    }

    fn apply_success(&mut self, record: &ObjectRecord) {
        let (request, uid) = (&record.request, &record.metadata.uid);
        let is_creation = record.is_creation();
        let is_another = !uid.is_empty() && !self.life.uid.is_empty() && *uid != self.life.uid;
        if self.life.exists && (is_creation || is_another) {
            self.note_disappearance(request, "was replaced");
        }
        let mut entry = HistoryEntry::new(request, ObjectEffect::Changed);
        if is_creation {
            entry.effect = ObjectEffect::Created;
            self.life = ObjectLife::after(request.received);
        } else if self.timeline.is_absent() {
            entry.notes.push("it exists again, and the log does not show how".to_owned());
            let time = exact_time(request.time);
            self.timeline.note_unlogged_change(format!(
                "it exists at {time}, and the log does not show since when"
            ));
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
            Some(after) => self.apply_snapshot(record, after, &mut entry),
            None if record.is_gone => {}
            None => self.note_missing_result(record, &mut entry),
        }
        if matches!(record.answer, ObjectAnswer::Listed(_)) && !record.is_gone {
            self.note_missing_result(record, &mut entry);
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

    /// Adds `entry` to the history, or counts it as noise or as unselected.
    fn list(&mut self, mut entry: HistoryEntry) {
        entry.uid.clone_from(&self.life.uid);
        let mut has_notes = false;
        if entry.effect != ObjectEffect::Seen {
            has_notes = !self.certificate_notes.is_empty();
            entry.notes.append(&mut self.certificate_notes);
        }
        let all_changes = || entry.changes.iter().chain(&entry.requested);
        let is_about_status = entry.request.subresource == "status"
            && !matches!(entry.effect, ObjectEffect::Seen | ObjectEffect::Deleted);
        entry.is_only_noise = (is_about_status || all_changes().next().is_some())
            && all_changes().all(FieldChange::is_noise)
            && !has_notes;
        let is_hidden = entry.is_only_noise && !self.with_noise;
        if !self.with_noise {
            entry.changes.retain(|change| !change.is_noise());
            entry.requested.retain(|change| !change.is_noise());
        }
        let is_selected = entry.causes.iter().chain([&entry.request]).any(|it| it.is_selected);
        if is_hidden && is_about_status {
            self.history.noise += 1;
        } else if !is_selected && !self.keeps_unselected {
            self.history.unselected += 1;
        } else {
            if is_hidden && entry.effect == ObjectEffect::Changed {
                entry.notes.push("only in fields that --all shows".to_owned());
            }
            self.history.entries.push(entry);
        }
    }
}
