//! What the text formats say of an event beyond their columns.

use crate::event::{Event, Field, Level, RefField, Stage};
use crate::json::Value;
use crate::sys::untrusted::shell_word;

/// A word for each stage but the usual last one.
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
    let verb = event.text(Field::Verb).filter(|_| event.is_resource_request())?;
    let in_query = || query_values(event, "dryRun").iter().any(|value| value == "All");
    let in_options = |options: Value| {
        options.get("dryRun").is_some_and(|values| values.items().any(|value| value.is("All")))
    };
    let body = event.get(Field::RequestObject);
    let is_dry = match (&*verb, body) {
        // The server ignores the query of a deletion that has a body.
        (b"delete" | b"deletecollection", Some(options)) => in_options(options),
        (b"delete" | b"deletecollection", None) => {
            let would_show_body = event.level() >= Some(Level::Request)
                && event.stage() != Some(Stage::RequestReceived);
            return in_query().then_some(if would_show_body { "dry run" } else { "dry run?" });
        }
        (b"create", Some(eviction)) if is_of_pod(event, "eviction") => {
            in_query() || eviction.get("deleteOptions").is_some_and(in_options)
        }
        (b"create" | b"update" | b"patch", _) => in_query(),
        _ => false,
    };
    is_dry.then_some("dry run")
}

/// The command of an exec, as it would be typed into a shell.
pub fn exec_command(event: &Event) -> Option<String> {
    if !is_of_pod(event, "exec") {
        return None;
    }
    let words = Vec::from_iter(query_values(event, "command").iter().map(|word| shell_word(word)));
    (!words.is_empty()).then(|| format!("$ {}", words.join(" ")))
}

fn is_of_pod(event: &Event, subresource: &str) -> bool {
    let is = |field, text| event.object_ref(field).is_some_and(|value| value.is(text));
    is(RefField::Subresource, subresource)
        && is(RefField::Resource, "pods")
        && event.object_ref(RefField::ApiGroup).is_none_or(|group| group.is(""))
}

/// Go leaves out a parameter with a semicolon, so this does too.
fn query_values(event: &Event, name: &str) -> Vec<String> {
    let uri = event.get(Field::RequestUri).and_then(Value::as_str).unwrap_or_default();
    let decode = |text: &str| {
        percent_encoding::percent_decode_str(&text.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned()
    };
    let query = uri.split_once('?').map_or("", |(_, query)| query);
    let pairs = query.split('&').filter(|pair| !pair.contains(';'));
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.filter(|(key, _)| decode(key) == name).map(|(_, value)| decode(value)).collect()
}
