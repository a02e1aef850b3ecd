//! What the text formats say of an event beyond their columns.

use crate::event::{DryRun, Event, Stage};

/// A word for the event's stage, or `None` for the usual `ResponseComplete`.
pub fn unfinished_stage(event: &Event) -> Option<&'static str> {
    match event.stage()? {
        Stage::RequestReceived => Some("received"),
        Stage::ResponseStarted => Some("started"),
        Stage::Panic => Some("panic"),
        Stage::ResponseComplete => None,
    }
}

/// `dry run`, with a question mark where the event does not show whether the server obeyed it.
pub fn dry_run(event: &Event) -> Option<&'static str> {
    match event.dry_run() {
        DryRun::No => None,
        DryRun::Yes => Some("dry run"),
        DryRun::Perhaps => Some("dry run?"),
    }
}

pub fn exec_command(event: &Event) -> Option<String> {
    event.exec_command().map(|command| format!("$ {command}"))
}
