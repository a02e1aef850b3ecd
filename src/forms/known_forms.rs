//! The list of envelopes that can be opened. Each form is a file with an `open` function.

use super::envelope::{Envelope, Inside};
use super::{aks, container, foreign, gke, otlp, shipper};
use crate::json::Value;

/// The first to know the envelope opens it.
const FORMS: [for<'a> fn(&Envelope<'a>) -> Option<Inside<'a>>; 7] =
    [empty_list, gke::open, aks::open, otlp::open, container::open, shipper::open, foreign::open];

/// `None` if the object `json` is of no known form.
pub fn open_envelope(json: Value<'_>) -> Option<Inside<'_>> {
    let envelope = Envelope::new(json);
    FORMS.iter().find_map(|open| open(&envelope))
}

/// Go writes an empty list as `null`.
fn empty_list<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let is_empty = envelope.get("kind")?.is("EventList")
        && envelope.get("items").is_none_or(|items| items.raw() == b"null");
    is_empty.then_some(Inside::Nothing)
}
