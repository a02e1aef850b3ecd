//! Goes through the records of an object in order, and works out what each one changed.

use std::collections::HashSet;
use std::rc::Rc;

use super::body::{Metadata, Owner, text_at};
use super::collect::Collection;
use super::difference::{self, Change};
use super::entry::{Effect, Entry};
use super::order::in_order;
use super::record::{Answer, Naming, Place, Record};
use super::relatives::{Family, is_follow_up};
use super::request::{Outcome, Request, exact_time};
use super::state::{Snapshot, State, replicas_of};
use super::text::describe;
use super::timeline::{StateAt, Timeline};
use super::tree::Node;

pub struct History {
    pub entries: Vec<Entry>,
    /// Entries that the selectors have left out.
    pub unselected: usize,
    /// Entries about `status` alone, which are left out with the rest of the noise.
    pub noise: usize,
    /// Whether any event names the object.
    pub is_found: bool,
    pub state_at: Option<StateAt>,
}

impl History {
    /// With `at`, the state at that time is worked out too.
    pub fn of(collection: &mut Collection, with_noise: bool, at: Option<i64>) -> Self {
        let records = in_order(collection.take_records());
        let subject = &collection.query.subject;
        let nowhere = Place { cluster: None, namespace: String::new(), resource: String::new() };
        let place = collection.place.as_ref().unwrap_or(&nowhere);
        let family = collection.relatives.around(&place.cluster, &place.namespace);
        let mut replay = Replay {
            family: &family,
            place,
            is_built_in: subject.is_built_in(),
            with_noise,
            history: Self {
                entries: Vec::new(),
                unselected: 0,
                noise: 0,
                is_found: !records.is_empty(),
                state_at: None,
            },
            timeline: Timeline::new(at),
            life: Life { since: i64::MIN, ..Life::default() },
        };
        let generated = family.generated(&subject.name);
        let is_name_generated = generated.is_some();
        replay.life.owners = generated.unwrap_or_default();
        records.iter().for_each(|record| replay.step(record));

        replay.explain_unlogged_end(i64::MAX);

        let mut history = replay.history;
        if let Some(first) = history.entries.first_mut().filter(|it| it.effect != Effect::Created)
            && is_name_generated
        {
            first.notes.push(
                "the log has creations with a generateName that fits, but not the names they got"
                    .to_owned(),
            );
        }
        history.state_at = replay.timeline.finish(&records, with_noise);
        history
    }
}

/// What is remembered of one object, from its creation to its removal.
#[derive(Default)]
struct Life {
    /// When it was created. For one that is older than the log, the earliest time there is.
    since: i64,
    /// Whether any request has shown that it exists.
    exists: bool,
    uid: String,
    owners: Vec<Owner>,
    /// The last state that the server returned, even if there were changes since.
    snapshot: Option<Rc<Snapshot>>,
    /// The whole object as it was last sent, if that is later than `snapshot`, and when.
    sent: Option<(Node, i64)>,
    /// What was asked for by changes since `snapshot` whose results the log does not have.
    pending: Option<HashSet<(String, Option<String>)>>,
    /// When the last of those ended. A request received before that may not have seen it.
    pending_until: i64,
    /// Its first deletion, followed by what led to that.
    deletion: Vec<Request>,
    last_time: i64,
}

struct Replay<'a> {
    family: &'a Family<'a>,
    place: &'a Place,
    is_built_in: bool,
    with_noise: bool,
    history: History,
    timeline: Timeline,
    life: Life,
}

impl Replay<'_> {
    fn step(&mut self, record: &Record) {
        let request = &record.request;

        if record.naming != Naming::Named && matches!(self.timeline.state(), State::Absent(_)) {
            return;
        }
        match request.outcome {
            Outcome::Done if record.naming == Naming::AmongAll && !self.life.exists => {
 self.perhaps(record, "it deleted all objects, and the log does not show that this one existed");
}
Outcome::Done if record.naming != Naming::Perhaps => self.done(record),
            _ if record.naming == Naming::Perhaps && request.outcome != Outcome::DryRun => {
                self.perhaps(record, "the log does not show which objects it deleted");
            }
            Outcome::Unknown if !record.is_answered => {
                self.perhaps(record, "the log has no answer to it");
            }
            Outcome::Unknown if request.code < Some(400) => self.perhaps(
                record,
                "its URL asks for a dry run, which a body would overrule, and the log has no bodies",
            ),
            Outcome::Unknown => self.perhaps(record, "the server gave up, and may have stored it"),
            _ => self.without_effect(record),
        }
    }

    fn current(&self) -> Option<&Snapshot> {
        self.life.snapshot.as_deref().filter(|_| self.life.pending.is_none())
    }

    fn without_effect(&mut self, record: &Record) {
        let request = &record.request;
        if record.answer == Answer::NotFound && self.life.exists {
            self.vanish(request, "was not found");
        }
        if request.is_read() {
            return;
        }
        let mut entry = Entry::new(request, Effect::None);
        entry.notes.extend(Some(record.message.clone()).filter(|message| !message.is_empty()));
        let current = self.current().filter(|_| !request.is_deletion());
        match (current, Snapshot::after(record, current, self.is_built_in)) {
            (Some(current), Some(would_be)) => {
                entry.changes = difference::between(Some(&current.object), &would_be.object);
            }
            // The body of a conflict is a stale copy, whose differences nobody has asked for.
            _ if request.code == Some(409) && request.verb != "patch" => {}
            _ => self.add_requested(record, &mut entry),
        }
        self.list(entry);
    }

    fn perhaps(&mut self, record: &Record, reason: &str) {
        let mut entry = Entry::new(&record.request, Effect::Unknown);
        entry.notes.push(reason.to_owned());
        self.add_requested(record, &mut entry);
        let reason = format!("{} may have changed it: {reason}", describe(&record.request));
        self.lose_track(&record.request, &entry.requested, reason);
        self.list(entry);
    }

    fn done(&mut self, record: &Record) {
        let (request, uid) = (&record.request, &record.metadata.uid);
        let is_creation = record.is_creation();
        let is_another = !uid.is_empty() && !self.life.uid.is_empty() && *uid != self.life.uid;
        if self.life.exists && (is_creation || is_another) {
            self.vanish(request, "was replaced");
        }
        let mut entry = Entry::new(request, Effect::Changed);
        if is_creation {
            entry.effect = Effect::Created;
            self.life = Life { since: request.received, ..Life::default() };
        } else if matches!(self.timeline.state(), State::Absent(_)) {
            entry.notes.push("it exists again, and the log does not show how".to_owned());
            let time = exact_time(request.time);
            self.timeline
                .doubt(format!("it exists at {time}, and the log does not show since when"));
        }
        self.life.exists = true;
        self.life.last_time = self.life.last_time.max(request.time);
        if !uid.is_empty() {
            self.life.uid.clone_from(uid);
        }

        let was_terminating =
            self.life.snapshot.as_ref().is_some_and(|it| it.metadata.is_terminating);
        let after = Snapshot::after(record, self.current(), self.is_built_in);
        match after.map(Rc::new) {
            Some(after) => self.learn(record, after, &mut entry),
            None if record.is_gone => {}
            None => self.miss_result(record, &mut entry),
        }
        if matches!(record.answer, Answer::Listed(_)) && !record.is_gone {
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

    /// The request has returned the object, or enough to work it out.
    fn learn(&mut self, record: &Record, after: Rc<Snapshot>, entry: &mut Entry) {
        let request = &record.request;
        let is_looking = request.is_read() || matches!(record.answer, Answer::Listed(_));
        self.life.owners.clone_from(&after.metadata.owners);
        match self.life.snapshot.clone() {
            _ if entry.effect == Effect::Created => {
                entry.changes = difference::between(None, &after.object);
            }
            None if is_looking => {
                let mut seen = self.seen(request, "the first state of it that the log has");
                seen.changes = difference::between(None, &after.object);
                self.list(seen);
            }
            None if request.is_deletion() => {}
            None => {
                entry.notes.push("the log does not have its state before this".to_owned());
                self.add_requested(record, entry);
            }
            // The same object has other fields in another version of its API.
            Some(before) if before.api_version != after.api_version => {
                if request.is_read() && self.life.pending.is_none() {
                    return;
                }
                entry.changes = difference::between(Some(&before.object), &after.object);
                let (old, new) = (&before.api_version, &after.api_version);
                entry.notes.push(format!("this compares {new} of the API with {old}"));
            }
            Some(before) => self.compare(record, &before, &after, entry),
        }

        let is_overlapping =
            self.life.pending.is_some() && request.received < self.life.pending_until;
        if !is_overlapping {
            self.life.pending = None;
            if !after.metadata.is_terminating {
                self.life.deletion.clear();
            }
            self.timeline.set(request.time, State::Known(after.clone()));
        }
        self.life.sent = None;
        self.life.snapshot = Some(after);
    }

    /// Gives the request the differences that it can have made, and nobody the others.
    fn compare(&mut self, record: &Record, before: &Snapshot, after: &Snapshot, entry: &mut Entry) {
        let request = &record.request;
        let is_looking = request.is_read() || matches!(record.answer, Answer::Listed(_));
        let is_pending = self.life.pending.is_some();
        let is_foreign = |change: &Change| {
            if change.is_noise() {
                false
            } else if request.is_deletion() && !is_looking {
                let own = ["deletionTimestamp", "deletionGracePeriodSeconds", "finalizers"];
                !own.iter().any(|key| change.is_under(&format!("metadata.{key}")))
            } else if request.subresource == "status" {
                is_pending || change.is_under("spec")
            } else {
                is_looking
            }
        };
        let changes = difference::between(Some(&before.object), &after.object);
        let (mut foreign, own): (Vec<_>, _) = changes.into_iter().partition(is_foreign);
        entry.changes = if is_looking { Vec::new() } else { own };

        // One write raises the generation by one at most, and a graceful deletion by two.
        let most = if is_looking { 0 } else { 1 + i64::from(request.is_deletion()) };
        let generations = before.metadata.generation.zip(after.metadata.generation);
        let has_skipped = generations.is_some_and(|(old, new)| new.saturating_sub(old) > most);
        let since = exact_time(before.whole_at);
        if !is_pending && (has_skipped || !foreign.is_empty()) {
            let until = exact_time(request.time);
            self.timeline.doubt(format!(
                "it was changed between {since} and {until} by a request that is not in the log"
            ));
        }
        let origin = match &self.life.pending {
            Some(asked) => {
                foreign.retain(|change| !asked.contains(&(change.path.clone(), change.to.clone())));
                "changes whose results are not in the log"
            }
            None => "changes that are not in the log",
        };
        if !foreign.is_empty() {
            let mut seen = self.seen(request, &format!("from {origin}, since {since}"));
            seen.changes = foreign;
            self.list(seen);
        } else if is_looking || request.is_deletion() || request.subresource == "status" {
        } else if is_pending || has_skipped {
            entry.notes.push(format!("this includes {origin}, since {since}"));
            if request.verb == "patch" {
                self.add_requested(record, entry);
            }
        } else if before.metadata.resource_version == after.metadata.resource_version
            && entry.changes.is_empty()
        {
            entry.effect = Effect::None;
            entry.notes.push("it changed nothing".to_owned());
        } else if record.was_redacted {
            entry
                .notes
                .push("the log is redacted, so a changed credential does not show".to_owned());
        }
    }

    fn seen(&self, request: &Request, note: &str) -> Entry {
        Entry { notes: vec![note.to_owned()], ..Entry::new(request, Effect::Seen) }
    }

    /// The request was carried out, and the log does not have the object as it left it.
    fn miss_result(&mut self, record: &Record, entry: &mut Entry) {
        let request = &record.request;
        self.add_requested(record, entry);
        if record.naming == Naming::AmongAll {
            entry.notes.push("it deleted all objects of the resource".to_owned());
        } else if record.sent.is_none() && !request.is_deletion() {
            entry.notes.push("the log has no body".to_owned());
        }
        if let Answer::Metadata(_) = record.answer {
            self.life.owners.clone_from(&record.metadata.owners);
        } else if let Some(sent) = record.sent.as_ref().filter(|_| sends_whole_object(request)) {
            self.life.owners = Metadata::of(sent.logged()).owners;
            self.life.sent = Some((Node::of(sent), request.time));
        }
        let reason = format!("the log does not have the result of {}", describe(request));
        self.lose_track(request, &entry.requested, reason);
    }

    fn lose_track(&mut self, request: &Request, asked: &[Change], reason: String) {
        let pending = self.life.pending.get_or_insert_default();
        pending.extend(asked.iter().map(|change| (change.path.clone(), change.to.clone())));
        self.life.pending_until = self.life.pending_until.max(request.time);
        self.timeline.set(request.time, State::Unknown(reason));
    }

    /// What the request's own body says.
    fn add_requested(&self, record: &Record, entry: &mut Entry) {
        let request = &record.request;
        let set =
            |path: &str, to: Node| Change { path: path.into(), from: None, to: Some(to.shown()) };
        let Some(sent) = record.sent.as_ref().filter(|_| !request.is_deletion()) else { return };
        entry.requested = if request.subresource == "scale" && request.verb == "update" {
            vec![set("spec.replicas", Node::number(replicas_of(sent.logged())))]
        } else if request.subresource == "binding" || request.resource == "bindings" {
            vec![set("spec.nodeName", Node::string(&text_at(sent.shown(), &["target", "name"])))]
        } else if request.verb == "update" {
            let last_sent = self.life.sent.as_ref().map(|(object, time)| (object, *time));
            let earlier =
                last_sent.or(self.life.snapshot.as_ref().map(|it| (&it.object, it.whole_at)));
            if let Some((_, time)) = earlier.filter(|_| self.life.pending.is_some()) {
                entry.notes.push(format!("compared with the body of {}", exact_time(time)));
            }
            difference::between(earlier.map(|(object, _)| object), &Node::of(sent))
        } else if request.verb == "patch" {
            difference::of_patch(&Node::of(sent))
        } else {
            difference::between(None, &Node::of(sent))
        };
        // The server takes no more than the status from such a request.
        if request.subresource == "status" && request.verb == "update" {
            entry.requested.retain(|change| change.is_under("status"));
        }
    }

    fn note_deletion(&mut self, record: &Record, was_terminating: bool, entry: &mut Entry) {
        let (request, life) = (&record.request, &mut self.life);
        entry.effect = if record.is_gone { Effect::Deleted } else { Effect::Deleting };
        let is_result_missing = matches!(record.answer, Answer::Missing | Answer::Listed(_));
        if is_result_missing && !record.is_gone {
            entry.notes.push("the log does not show whether it went at once".to_owned());
        }
        if let Some(start) = life.deletion.last() {
            entry.started_by = if is_follow_up(start) { String::new() } else { start.user.clone() };
            entry.causes.clone_from(&life.deletion);
            return;
        }
        // A write that removes the last finalizer, or a kubelet's deletion, only ends a deletion.
        if was_terminating || !request.is_deletion() {
            entry.started_by.clear();
            entry.notes.push("the request that began its deletion is not in the log".to_owned());
            return;
        }
        let causes = self.family.causes(request, &life.owners, life.since);
        entry.causes = causes.into_iter().cloned().collect();
        life.deletion = [request].into_iter().chain(&entry.causes).cloned().collect();
        let start = entry.causes.last().unwrap_or(request);
        entry.started_by = start.user.clone();
        if is_follow_up(start) {
            entry.started_by.clear();
            entry.notes.push(match self.family.has_forgotten {
                true => {
                    "what led to this is not known: there were too many deletions to keep".into()
                }
                false => "the log does not show what led to this".into(),
            });
        }
    }

    /// `request` shows that the object has gone, and no request in the log is known to have done that.
    fn vanish(&mut self, request: &Request, how: &str) {
        let time = exact_time(request.time);
        if self.life.deletion.is_empty() && !self.explain_unlogged_end(request.time) {
            self.list(
                self.seen(request, &format!("it {how}, and the log does not have its deletion")),
            );
        }
        self.timeline.doubt(format!("it {how} at {time}, and the log does not show when it went"));
        self.end_life(request.time, format!("it {how} at {time}"));
    }

    /// A policy may leave out the requests of controllers, and the server itself deletes the objects
    /// of a definition. Then the log has only the deletion that took the object along.
    fn explain_unlogged_end(&mut self, before: i64) -> bool {
        let (life, family) = (&self.life, self.family);
        if !life.exists || !life.deletion.is_empty() {
            return false;
        }
        let with_owner = family.owner_deletion(&life.owners, life.since);
        let candidates = [
            family.namespace_deletion(life.since).map(|cause| (cause, "namespace", Vec::new())),
            family
                .definition_deletion(&self.place.resource, life.since)
                .map(|it| (it, "definition", Vec::new())),
            with_owner.map(|(cause, its_owners)| (cause, "owner", its_owners)),
        ];
        let candidates =
            candidates.into_iter().flatten().filter(|(cause, ..)| cause.time <= before);
        let Some((cause, what, its_owners)) = candidates.min() else { return false };

        let mut entry = Entry::new(cause, Effect::Unknown);
        entry.causes = family.causes(cause, &its_owners, life.since).into_iter().cloned().collect();
        let start = entry.causes.last().unwrap_or(cause);
        entry.started_by = if is_follow_up(start) { String::new() } else { start.user.clone() };
        entry.notes.push(format!(
            "this deleted its {what}, {}/{}, which takes it along; its own deletion is not in the log",
            cause.resource, cause.name
        ));
        let reason = format!("it goes with its {what}, after {}", describe(cause));
        self.timeline.set(cause.time.max(life.last_time + 1), State::Unknown(reason));
        self.list(entry);
        true
    }

    fn end_life(&mut self, time: i64, reason: String) {
        self.life = Life { since: time, ..Life::default() };
        self.timeline.set(time, State::Absent(reason));
    }

    fn list(&mut self, mut entry: Entry) {
        entry.uid.clone_from(&self.life.uid);
        let had_changes = !entry.changes.is_empty() || !entry.requested.is_empty();
        if !self.with_noise {
            entry.changes.retain(|change| !change.is_noise());
            entry.requested.retain(|change| !change.is_noise());
        }
        let is_empty = entry.changes.is_empty() && entry.requested.is_empty();
        let is_about_status = entry.request.subresource == "status"
            && !matches!(entry.effect, Effect::Seen | Effect::Deleted);
        if is_empty && is_about_status && !self.with_noise {
            self.history.noise += 1;
        } else if !entry.causes.iter().chain([&entry.request]).any(|it| it.is_selected) {
            self.history.unselected += 1;
        } else {
            if is_empty && had_changes && entry.effect == Effect::Changed {
                entry.notes.push("only in fields that --all shows".to_owned());
            }
            self.history.entries.push(entry);
        }
    }
}

fn sends_whole_object(request: &Request) -> bool {
    matches!(&*request.verb, "create" | "update")
        && request.subresource.is_empty()
        && request.resource != "bindings"
}
