//! What a write did to the object's fields, or, without its result, what it asked for.

use std::rc::Rc;

use super::{FIRST_STATE, HistoryReplay};
use crate::commands::history::body::{ObjectMetadata, text_at};
use crate::commands::history::difference::{self, FieldChange};
use crate::commands::history::entry::{HistoryEntry, ObjectEffect};
use crate::commands::history::record::{ObjectAnswer, ObjectMention, ObjectRecord};
use crate::commands::history::request::HistoryRequest;
use crate::commands::history::state::{ObjectSnapshot, ObjectState, replicas_of};
use crate::commands::history::text::describe;
use crate::commands::history::tree::BodyNode;
use crate::event::time::exact_time;

/// Past this, the changes that were asked for are forgotten. A later state then shows them once more.
const MAX_PENDING_CHANGES: usize = 10_000;

impl HistoryReplay<'_> {
    /// Takes `after` as the new state, for a request that returned the object or enough to work it
    /// out.
    pub(super) fn apply_snapshot(
        &mut self,
        record: &ObjectRecord,
        after: Rc<ObjectSnapshot>,
        entry: &mut HistoryEntry,
    ) {
        let request = &record.request;
        let only_observes = request.is_read() || matches!(record.answer, ObjectAnswer::Listed(_));
        self.life.owners.clone_from(&after.metadata.owners);
        match self.life.snapshot.clone() {
            _ if entry.effect == ObjectEffect::Created => {
                entry.changes = difference::between(None, &after.object);
            }
            None if only_observes => {
                let changes = difference::between(None, &after.object);
                self.list(HistoryEntry::seen(request, FIRST_STATE, changes));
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
            self.timeline.set(request.time, ObjectState::Known(after.clone()));
        }
        self.life.sent = None;
        self.life.snapshot = Some(after);
    }

    /// Puts into `entry` the differences that the request can have made. All others go into an
    /// entry of their own, which names no caller.
    fn compare(
        &mut self,
        record: &ObjectRecord,
        before: &ObjectSnapshot,
        after: &ObjectSnapshot,
        entry: &mut HistoryEntry,
    ) {
        let request = &record.request;
        let only_observes = request.is_read() || matches!(record.answer, ObjectAnswer::Listed(_));
        let is_pending = self.life.pending.is_some();
        let is_foreign = |change: &FieldChange| {
            if change.is_noise() {
                false
            } else if request.is_deletion() && !only_observes {
                let own = ["deletionTimestamp", "deletionGracePeriodSeconds", "finalizers"];
                !own.iter().any(|key| change.is_under(&format!("metadata.{key}")))
            } else if request.subresource == "status" {
                is_pending || change.is_under("spec")
            } else {
                only_observes
            }
        };
        let changes = difference::between(Some(&before.object), &after.object);
        let (mut foreign, own): (Vec<_>, _) = changes.into_iter().partition(is_foreign);
        entry.changes = if only_observes { Vec::new() } else { own };

        // One write raises the generation by one at most, and a graceful deletion by two.
        let most = if only_observes { 0 } else { 1 + i64::from(request.is_deletion()) };
        let generations = before.metadata.generation.zip(after.metadata.generation);
        let has_skipped = generations.is_some_and(|(old, new)| new.saturating_sub(old) > most);
        let since = exact_time(before.whole_at);
        if !is_pending && (has_skipped || !foreign.is_empty()) {
            let until = exact_time(request.time);
            self.timeline.note_unlogged_change(format!(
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
            self.list(HistoryEntry::seen(
                request,
                &format!("from {origin}, since {since}"),
                foreign,
            ));
        } else if only_observes || request.is_deletion() || request.subresource == "status" {
        } else if is_pending || has_skipped {
            entry.notes.push(format!("this includes {origin}, since {since}"));
            if request.verb == "patch" {
                self.add_requested(record, entry);
            }
        } else if before.metadata.resource_version == after.metadata.resource_version
            && entry.changes.is_empty()
        {
            entry.effect = ObjectEffect::None;
            entry.notes.push("it changed nothing".to_owned());
        } else if record.was_redacted {
            let note = "the log is redacted, so a changed credential does not show";
            entry.notes.push(note.to_owned());
        }
    }

    /// Handles a request that succeeded, if the log does not have the object as the request left
    /// it.
    pub(super) fn note_missing_result(&mut self, record: &ObjectRecord, entry: &mut HistoryEntry) {
        let request = &record.request;
        self.add_requested(record, entry);
        if record.mention == ObjectMention::AmongAll {
            entry.notes.push("it deleted all objects of the resource".to_owned());
        } else if record.sent.is_none() && !request.is_deletion() {
            entry.notes.push("the log has no body".to_owned());
        }
        if let ObjectAnswer::Metadata(_) = record.answer {
            self.life.owners.clone_from(&record.metadata.owners);
        } else if let Some(sent) = record.sent.as_ref().filter(|_| sends_whole_object(request)) {
            self.life.owners = ObjectMetadata::of(sent.logged()).owners;
            self.life.sent = Some((BodyNode::of(sent), request.time));
        }
        let reason = format!("the log does not have the result of {}", describe(request));
        self.lose_track(request, &entry.requested, reason);
    }

    /// Makes the state unknown from `request` on, and remembers the changes that it `asked` for.
    pub(super) fn lose_track(
        &mut self,
        request: &HistoryRequest,
        asked: &[FieldChange],
        reason: String,
    ) {
        let pending = self.life.pending.get_or_insert_default();
        if pending.len() > MAX_PENDING_CHANGES {
            pending.clear();
        }
        pending.extend(asked.iter().map(|change| (change.path.clone(), change.to.clone())));
        self.life.pending_until = self.life.pending_until.max(request.time);
        self.timeline.set(request.time, ObjectState::Unknown(reason));
    }

    /// Adds to `entry` the changes that the request's body asks for.
    pub(super) fn add_requested(&self, record: &ObjectRecord, entry: &mut HistoryEntry) {
        let request = &record.request;
        let set = |path: &str, to: BodyNode| {
            vec![FieldChange { path: path.into(), from: None, to: Some(to.shown()) }]
        };
        let Some(sent) = record.sent.as_ref().filter(|_| !request.is_deletion()) else { return };
        entry.requested = if request.subresource == "scale" && request.verb == "update" {
            set("spec.replicas", BodyNode::number(replicas_of(sent.logged())))
        } else if request.subresource == "binding" || request.resource == "bindings" {
            set("spec.nodeName", BodyNode::string(&text_at(sent.shown(), &["target", "name"])))
        } else if request.verb == "update" {
            let last_sent = self.life.sent.as_ref().map(|(object, time)| (object, *time));
            let earlier =
                last_sent.or(self.life.snapshot.as_ref().map(|it| (&it.object, it.whole_at)));
            if let Some((_, time)) = earlier.filter(|_| self.life.pending.is_some()) {
                entry.notes.push(format!("compared with the body of {}", exact_time(time)));
            }
            difference::between(earlier.map(|(object, _)| object), &BodyNode::of(sent))
        } else if request.verb == "patch" {
            difference::of_patch(&BodyNode::of(sent))
        } else {
            difference::between(None, &BodyNode::of(sent))
        };
        // The server takes no more than the status from such a request.
        if request.subresource == "status" && request.verb == "update" {
            entry.requested.retain(|change| change.is_under("status"));
        }
    }
}

fn sends_whole_object(request: &HistoryRequest) -> bool {
    matches!(&*request.verb, "create" | "update")
        && request.subresource.is_empty()
        && request.resource != "bindings"
}
