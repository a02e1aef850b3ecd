//! One aligned line for each event.

use crate::event::Event;

/// Appends the event's line, with its newline.
pub fn write_line(_out: &mut Vec<u8>, _event: &Event, _colour: bool) {
    todo!()
}
