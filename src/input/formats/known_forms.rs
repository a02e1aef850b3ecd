//! The list of envelopes that can be opened. Each form is a file with an `open` function.

use super::envelope::{Envelope, Inside};
use super::marks::may_hold_events;
use super::{aks, container, foreign, gke, journald, ocsf, otlp, search};
use crate::json::Value;

type Form = for<'a> fn(&Envelope<'a>) -> Option<Inside<'a>>;

/// The forms that need more than [`search`] does. The first that recognises an envelope opens it.
#[rustfmt::skip]
const FORMS: [Form; 9] = [
    search::open_item, empty_list, gke::open, ocsf::open, foreign::open, aks::open, otlp::open,
    container::open, journald::open,
];

/// Finds out what the object `json` holds. `None` if it is nothing known.
pub fn open_envelope(json: Value<'_>) -> Option<Inside<'_>> {
    let envelope = Envelope::new(json);
    match FORMS.iter().find_map(|open| open(&envelope)) {
        // The event is somewhere else, and must not be skipped as another program's line.
        Some(Inside::Payload(line, _))
            if !may_hold_events(line.raw()) && may_hold_events(json.raw()) =>
        {
            search::open(&envelope)
        }
        inside => inside.or_else(|| search::open(&envelope)),
    }
}

/// Recognises an `EventList` without items. Go writes an empty list as `null`.
fn empty_list<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let is_empty = envelope.get("kind")?.is("EventList")
        && envelope.get("items").is_none_or(|items| items.raw() == b"null");
    is_empty.then_some(Inside::Nothing)
}
