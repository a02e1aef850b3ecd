//! Takes out of an event what its new level does not record.

use crate::event::{Event, EventKey, Level, mentions_body};
use crate::json::{Edits, Member, Value};

/// These annotations hold a mutating webhook's patch, and the server adds them from Request up.
const PATCH_ANNOTATION: &[u8] = b"patch.webhook.admission.k8s.io/";

/// This annotation says that the bodies were too large to log, so it never occurs at Metadata.
const TRUNCATED_ANNOTATION: &[u8] = b"audit.k8s.io/truncated";

/// Lowers `event` to `level`. A level is never raised, since what was not recorded cannot be added.
#[inline]
pub fn plan_edits(event: &Event, level: Level, edits: &mut Edits) {
    if level == Level::RequestResponse {
        return;
    }
    // Bodies go even if the event's own level denies having them.
    remove(event, EventKey::ResponseObject, edits);
    if level == Level::Metadata {
        remove(event, EventKey::RequestObject, edits);
    }
    if event.has_unknown_keys() {
        let copies = event.unknown_members().filter(|&member| mentions_body(member));
        copies.for_each(|copy| edits.remove(copy));
    }
    if event.level().is_some_and(|own| own <= level) && !event.has_repeated_keys() {
        return;
    }
    let spelling: &[u8] = if level == Level::Metadata { b"\"Metadata\"" } else { b"\"Request\"" };
    for own in event.members(EventKey::Level) {
        if Level::from_json(own.value).is_some_and(|own| own > level) {
            edits.replace(own.value, spelling);
        }
    }
    if level == Level::Metadata {
        event.members(EventKey::Annotations).for_each(|all| remove_body_annotations(all, edits));
    }
}

#[inline]
fn remove(event: &Event, field: EventKey, edits: &mut Edits) {
    if event.get(field).is_some() {
        event.members(field).for_each(|member| edits.remove(member));
    }
}

/// Whether the annotation with this key is one that an event at level Metadata lacks.
pub fn is_body_annotation(key: Value) -> bool {
    let key = key.as_bytes().unwrap_or_default();
    key.starts_with(PATCH_ANNOTATION) || *key == *TRUNCATED_ANNOTATION
}

fn remove_body_annotations(annotations: Member, edits: &mut Edits) {
    let (mut any_removed, mut any_left) = (false, false);
    for annotation in annotations.value.members() {
        if is_body_annotation(annotation.key) {
            edits.remove(annotation);
            any_removed = true;
        } else {
            any_left = true;
        }
    }
    // The server writes no empty map.
    if any_removed && !any_left {
        edits.remove(annotations);
    }
}
