//! How an object ended, and who started that.

use super::{HistoryReplay, NO_KNOWN_CAUSE, ObjectLife};
use crate::commands::history::entry::{HistoryEntry, ObjectEffect};
use crate::commands::history::family::is_follow_up;
use crate::commands::history::record::{ObjectAnswer, ObjectRecord};
use crate::commands::history::request::HistoryRequest;
use crate::commands::history::state::ObjectState;
use crate::commands::history::text::describe;
use crate::event::time::exact_time;

impl HistoryReplay<'_> {
    pub(super) fn note_deletion(
        &mut self,
        record: &ObjectRecord,
        was_terminating: bool,
        entry: &mut HistoryEntry,
    ) {
        let (request, life) = (&record.request, &mut self.life);
        entry.effect = if record.is_gone { ObjectEffect::Deleted } else { ObjectEffect::Deleting };
        let is_result_missing =
            matches!(record.answer, ObjectAnswer::Missing | ObjectAnswer::Listed(_));
        if is_result_missing && !record.is_gone {
            entry.notes.push("the log does not show whether it went at once".to_owned());
        }
        if let Some(start) = life.deletion.last() {
            entry.started_by = initiator(start);
            entry.causes.clone_from(&life.deletion);
            return;
        }
        // A write that removes the last finalizer, or a kubelet's deletion, only ends a deletion.
        if was_terminating || !request.is_deletion() {
            entry.started_by.clear();
            entry.notes.push("the request that began its deletion is not in the log".to_owned());
            return;
        }
        let causes = self.family.causes(request, &life.owners, life.birth);
        entry.causes = causes.into_iter().cloned().collect();
        life.deletion = [request].into_iter().chain(&entry.causes).cloned().collect();
        let start = entry.causes.last().unwrap_or(request);
        entry.started_by = initiator(start);
        if is_follow_up(start) && self.family.has_forgotten {
            self.history.has_lost_cause = true;
            let note = "what led to this is not known: there were too many deletions to keep";
            entry.notes.push(note.to_owned());
        } else if is_follow_up(start) {
            entry.notes.push(NO_KNOWN_CAUSE.to_owned());
        }
    }

    /// Ends the object's life because `request` shows that it has gone, although no request in the
    /// log is known to have removed it.
    pub(super) fn note_disappearance(&mut self, request: &HistoryRequest, how: &str) {
        let time = exact_time(request.time);
        if self.life.deletion.is_empty() && !self.explain_unlogged_end(request.time) {
            let note = format!("it {how}, and the log does not have its deletion");
            self.list(HistoryEntry::seen(request, &note, Vec::new()));
        }
        self.timeline.note_unlogged_change(format!(
            "it {how} at {time}, and the log does not show when it went"
        ));
        self.end_life(request.time, format!("it {how} at {time}"));
    }

    /// Lists the deletion of the object's namespace, definition or owner as its end, and returns
    /// whether there was one up to `before`. The object's own deletion may be missing: a policy may
    /// leave out the requests of controllers, and the server itself deletes the objects of a
    /// definition.
    pub(super) fn explain_unlogged_end(&mut self, before: i64) -> bool {
        let (life, family) = (&self.life, self.family);
        if !life.exists || !life.deletion.is_empty() {
            return false;
        }
        let with_definition = family.definition_deletion(&self.place.resource, life.birth);
        let with_owner = family.owner_deletion(&life.owners, life.birth);
        let candidates = [
            family.namespace_deletion(life.birth).map(|cause| (cause, "namespace", Vec::new())),
            with_definition.map(|cause| (cause, "definition", Vec::new())),
            with_owner.map(|(cause, its_owners)| (cause, "owner", its_owners)),
        ];
        let in_time = candidates.into_iter().flatten().filter(|(cause, ..)| cause.time <= before);
        let Some((cause, what, its_owners)) = in_time.min() else { return false };

        let mut entry = HistoryEntry::new(cause, ObjectEffect::Unknown);
        entry.causes = family.causes(cause, &its_owners, life.birth).into_iter().cloned().collect();
        let start = entry.causes.last().unwrap_or(cause);
        entry.started_by = initiator(start);
        entry.notes.push(format!(
            "this deleted its {what}, {}/{}, which takes it along; its own deletion is not in the log",
            cause.resource, cause.name
        ));
        let reason = format!("it goes with its {what}, after {}", describe(cause));
        self.timeline.set(cause.time.max(life.last_time + 1), ObjectState::Unknown(reason));
        self.list(entry);
        true
    }

    pub(super) fn end_life(&mut self, time: i64, reason: String) {
        self.life = ObjectLife::after(time);
        self.timeline.set(time, ObjectState::Absent(reason));
    }
}

/// The user who started a chain of deletions. It is empty if `start` is itself a controller's
/// follow-up, as the true start is then not in the log.
fn initiator(start: &HistoryRequest) -> String {
    if is_follow_up(start) { String::new() } else { start.user.clone() }
}
