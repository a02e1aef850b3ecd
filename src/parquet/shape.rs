//! Whether the columns can give a value back. If not, the event also goes into `raw_event`.

use super::schema::{Column, ColumnOrigin, ColumnShape, column_for, columns_of};
use crate::event::{Event, EventKey, Keys, RefKey};
use crate::json::{Kind, Value, is_unicode};

/// `value` is that field of `event`.
pub fn columns_hold(event: &Event, field: EventKey, value: Value) -> bool {
    is_unicode(value.raw())
        && match columns_of(field) {
            [.., Column { origin: ColumnOrigin::Whole(_), shape, .. }] => has_shape(value, *shape),
            _ if field == EventKey::ObjectRef => holds_object_ref(event),
            members => has_members(field, value, members),
        }
}

/// `objectRef` differs from request to request, so this uses the event's scan and makes none of its
/// own.
fn holds_object_ref(event: &Event) -> bool {
    let mut values = RefKey::ALL.iter().filter_map(|&key| event.object_ref(key));
    // An empty group would come back as an absent key.
    let spells_out_core = event.object_ref(RefKey::ApiGroup).is_some_and(|group| group.is(""));
    event.has_regular_object_ref()
        && values.all(|value| value.kind() == Kind::String)
        && !spells_out_core
}

fn has_members(field: EventKey, object: Value, columns: &[Column]) -> bool {
    let mut seen = 0_u32;
    for member in object.members() {
        let Some(index) = column_for(member.key, columns) else { return false };
        if seen & (1 << index) != 0 || !has_shape(member.value, columns[index].shape) {
            return false;
        }
        seen |= 1 << index;
    }
    // With all columns null, an object is absent, but an empty `user` is implied.
    object.kind() == Kind::Object && (seen != 0 || field == EventKey::User)
}

fn has_shape(value: Value, shape: ColumnShape) -> bool {
    let is_map_of = |inner| {
        value.kind() == Kind::Object
            && value.members().all(|member| has_shape(member.value, inner))
            && !has_repeated_keys(value)
    };
    match shape {
        ColumnShape::Text => value.kind() == Kind::String,
        ColumnShape::TextList => {
            value.kind() == Kind::Array && value.items().all(|item| item.kind() == Kind::String)
        }
        ColumnShape::TextMap => is_map_of(ColumnShape::Text),
        ColumnShape::ListMap => is_map_of(ColumnShape::TextList),
        ColumnShape::Json | ColumnShape::Bytes => true,
        ColumnShape::Int | ColumnShape::Time => false,
    }
}

fn has_repeated_keys(object: Value) -> bool {
    let keys = || object.members().map(|member| member.key.as_bytes());
    // The server sorts its keys.
    if keys().is_sorted_by(|a, b| a < b) {
        return false;
    }
    let mut seen = std::collections::HashSet::new();
    !keys().all(|key| seen.insert(key))
}
