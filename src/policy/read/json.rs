//! A policy that starts with a brace, which the server reads as strict JSON.

use super::characters::line_at;
use super::tree::{MAX_DEPTH, YamlData, YamlNode, syntax_error, too_deep};
use crate::diagnostic::Diagnostic;
use crate::json::{Kind, Value};
use crate::policy::LocatedText;

pub fn parse(text: &str) -> Result<YamlNode, Diagnostic> {
    let root = Value::parse(text.as_bytes()).map_err(|error| {
        let fix = match text.trim_ascii_start().starts_with(r#"{"kind":"Event"#) {
            true => "this looks like an audit log, not a policy",
            false => "a file that starts with { must be strict JSON",
        };
        syntax_error(line_at(text, error.at), error.cause.to_string(), fix)
    })?;
    let newlines = memchr::memchr_iter(b'\n', text.as_bytes());
    let newlines: Vec<usize> = newlines.map(|at| text.as_ptr().addr() + at).collect();
    node(root, &newlines, 0)
}

/// Converts a JSON value to a node. `newlines` are the addresses of the document's line ends.
fn node(value: Value, newlines: &[usize], depth: usize) -> Result<YamlNode, Diagnostic> {
    let line_of =
        |value: Value| 1 + newlines.partition_point(|&at| at < value.raw().as_ptr().addr());
    let text_of = |value: Value| value.as_str().unwrap_or_default().into_owned();
    let spelling = || String::from_utf8_lossy(value.raw()).into_owned();
    let line = line_of(value);
    if depth > MAX_DEPTH {
        return Err(too_deep(line));
    }
    let child = |value| node(value, newlines, depth + 1);
    let data = match value.kind() {
        Kind::Null => YamlData::Null,
        Kind::Bool => YamlData::Bool(value.raw() == b"true", spelling()),
        Kind::Number => YamlData::Number(spelling()),
        Kind::String => YamlData::String { text: text_of(value), verbatim: false },
        Kind::Array => YamlData::List(value.items().map(child).collect::<Result<_, _>>()?),
        Kind::Object => {
            let entries = value.members().map(|member| {
                let key = LocatedText { value: text_of(member.key), line: line_of(member.key) };
                Ok((key, child(member.value)?))
            });
            YamlData::Map(entries.collect::<Result<_, _>>()?)
        }
    };
    Ok(YamlNode { line, data })
}
