//! The places of an event's members, as noted by whoever wrote its text, so that it needs no scan.

use super::spans::{Span, Spans};
use super::{Event, EventKey, Keys, RefKey, UserKey};

const FIRST_OF_USER: usize = EventKey::ALL.len();
const FIRST_OF_OBJECT_REF: usize = FIRST_OF_USER + UserKey::ALL.len();
const UNTRACKED: usize = FIRST_OF_OBJECT_REF + RefKey::ALL.len();

/// The text must be valid JSON, with no key twice and none that is unknown.
#[derive(Default)]
pub struct EventLayout([Span; UNTRACKED + 1]);

/// Where a [`EventLayout`] keeps a member. All that an event does not keep track of share one slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LayoutSlot(usize);

impl LayoutSlot {
    pub fn of(field: EventKey) -> Self {
        Self(field.index())
    }

    /// The slot of a member of `field`.
    pub fn within(field: EventKey, key: &str) -> Self {
        let index = match field {
            EventKey::User => {
                UserKey::from_name(key.as_bytes()).map(|it| FIRST_OF_USER + it.index())
            }
            EventKey::ObjectRef => {
                RefKey::from_name(key.as_bytes()).map(|it| FIRST_OF_OBJECT_REF + it.index())
            }
            _ => None,
        };
        Self(index.unwrap_or(UNTRACKED))
    }
}

impl EventLayout {
    /// Takes the offsets of the key's quote, of the value, and past the value. If that does not end
    /// after its start, the member is absent.
    #[inline(always)]
    pub fn set(&mut self, slot: LayoutSlot, key: usize, start: usize, end: usize) {
        // Members come and go at random, so this takes no branch.
        let mask = usize::from(start < end).wrapping_neg();
        self.0[slot.0] = Span::new(key & mask, start & mask, end & mask);
    }

    #[inline(always)]
    pub fn event<'a>(&self, text: &'a [u8]) -> Event<'a> {
        Event {
            text,
            fields: Spans::of_first(&self.0),
            user: Spans::of_first(&self.0[FIRST_OF_USER..]),
            object_ref: Spans::of_first(&self.0[FIRST_OF_OBJECT_REF..]),
        }
    }

    /// Whether a scan has found just this.
    pub fn is_that_of(&self, scanned: &Event) -> bool {
        let Event { fields, user, object_ref, .. } = self.event(scanned.text);
        fields == scanned.fields && user == scanned.user && object_ref == scanned.object_ref
    }
}
