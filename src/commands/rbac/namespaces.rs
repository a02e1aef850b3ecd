//! Which namespaces are gone by the end of a log. A Role in one of those could not be applied.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::event::{Event, EventKey, RefKey};
use crate::field::Parts;
use crate::query::survey::text;
use crate::request::{Outcome, object};

/// A server may take this long, in microseconds, to refuse new objects in a deleted namespace.
const CLOSING_MICROS: i64 = 60_000_000;

#[derive(Default, Clone, Copy)]
struct NamespaceTimes {
    last_deleted: Option<i64>,
    /// The latest time at which it is known to have been open for new objects.
    last_open: Option<i64>,
}

#[derive(Default)]
pub struct NamespaceFates(BTreeMap<String, NamespaceTimes>);

impl NamespaceFates {
    /// The parts that [`Self::is_about_one`] reads.
    pub const PARTS: Parts = Parts::RESOURCE.and(Parts::VERB);

    /// Whether the request may create or delete a namespace, whoever makes it.
    #[inline]
    pub fn is_about_one(event: &Event) -> bool {
        let is_empty = |key| text(event.object_ref(key)).is_empty();
        event.object_ref(RefKey::Resource).is_some_and(|it| it.is("namespaces"))
            && is_empty(RefKey::ApiGroup)
            && is_empty(RefKey::Subresource)
            && matches!(&*text(event.get(EventKey::Verb)), "create" | "patch" | "delete")
    }

    /// Notes an event that [`Self::is_about_one`].
    pub fn note_own(&mut self, event: &Event) {
        let is_deletion = event.get(EventKey::Verb).is_some_and(|verb| verb.is("delete"));
        let is_creation = event.get(EventKey::Verb).is_some_and(|verb| verb.is("create"))
            || event.response_code() == Some(201);
        if Outcome::of(event) == Outcome::Succeeded && (is_deletion || is_creation) {
            let (last_deleted, last_open) =
                if is_deletion { (event.time(), None) } else { (None, event.time()) };
            self.add(
                &text(event.object_ref(RefKey::Name)),
                NamespaceTimes { last_deleted, last_open },
            );
        }
    }

    /// Notes an object that was created in a namespace. That shows up a deletion as a dry run, which
    /// a log without bodies cannot.
    pub fn note_creation_within(&mut self, event: &Event) {
        let is_of_object = text(event.object_ref(RefKey::Subresource)).is_empty()
            && text(event.object_ref(RefKey::ApiGroup)) != "authorization.k8s.io";
        if is_of_object && event.response_code() == Some(201) {
            let last_open = event.time().map(|time| time.saturating_sub(CLOSING_MICROS));
            let times = NamespaceTimes { last_deleted: None, last_open };
            self.add(&object::containing_namespace(event), times);
        }
    }

    fn add(&mut self, name: &str, more: NamespaceTimes) {
        if !name.is_empty() {
            let times = self.0.entry(name.to_owned()).or_default();
            times.last_deleted = times.last_deleted.max(more.last_deleted);
            times.last_open = times.last_open.max(more.last_open);
        }
    }

    pub fn is_deleted(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|times| times.last_deleted > times.last_open)
    }
}

impl AddAssign for NamespaceFates {
    fn add_assign(&mut self, more: Self) {
        more.0.into_iter().for_each(|(name, times)| self.add(&name, times));
    }
}
