//! The places of an event's members, as noted by whoever wrote its text, so that it needs no scan.

use super::spans::Spans;
use super::{Event, Field, Keys, RefField, UserField};

/// The text must be valid JSON, with no key twice and none that is unknown.
pub struct Layout {
    fields: Spans<{ Field::ALL.len() }>,
    user: Spans<{ UserField::ALL.len() }>,
    object_ref: Spans<{ RefField::ALL.len() }>,
}

/// A member that an event keeps track of.
#[derive(Debug, Clone, Copy)]
pub enum Slot {
    Top(Field),
    User(UserField),
    ObjectRef(RefField),
}

impl Slot {
    /// The slot of a member of `field`, if it has one.
    pub fn within(field: Field, key: &str) -> Option<Self> {
        match field {
            Field::User => UserField::from_name(key.as_bytes()).map(Self::User),
            Field::ObjectRef => RefField::from_name(key.as_bytes()).map(Self::ObjectRef),
            _ => None,
        }
    }
}

impl Layout {
    pub const EMPTY: Self =
        Self { fields: Spans::EMPTY, user: Spans::EMPTY, object_ref: Spans::EMPTY };

    /// Takes the offsets of the key's quote, of the value, and past the value. If that ends before
    /// it starts, the member is absent.
    #[inline(always)]
    pub fn set(&mut self, slot: Slot, key: usize, start: usize, end: usize) {
        match slot {
            Slot::Top(field) => self.fields.set(field, key, start, end),
            Slot::User(field) => self.user.set(field, key, start, end),
            Slot::ObjectRef(field) => self.object_ref.set(field, key, start, end),
        }
    }

    #[inline]
    pub fn event<'a>(&self, text: &'a [u8]) -> Event<'a> {
        let Self { fields, user, object_ref } = *self;
        let event = Event { text, fields, user, object_ref };
        debug_assert!(has_same_spans(&event, &Event::parse_edited(text)));
        event
    }
}

fn has_same_spans(one: &Event, other: &Event) -> bool {
    one.fields == other.fields && one.user == other.user && one.object_ref == other.object_ref
}
