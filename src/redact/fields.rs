//! The fields of a body that are evidence: `command`, `args`, a probe's headers and a ConfigMap's
//! data. They lose single words, and all other bytes keep their spelling.

use std::borrow::Cow;

use super::escapes::Escapes;
use super::inline::{self, Syntax};
use super::ranges::{self, Ranges};
use super::rewrite::{is_any, may_hold_json};
use super::walk::{MAX_RESCAN_DEPTH, WalkedObject, values_of};
use crate::json::{Edits, Kind, Member, Value};

const DATA_KEYS: &[&str] = &["data", "binaryData"];

/// Collects the credentials in these fields of one document.
#[derive(Default)]
pub struct Fields<'a> {
    /// Each string that has credentials, with their places in its decoded text.
    found: Vec<(Value<'a>, Ranges)>,
    /// The addresses of the strings that hold JSON, and that a shell may run.
    scripts: Vec<usize>,
    /// The items that a JSON Patch sets one by one. A flag and its value may be two of them.
    patched_items: Vec<Value<'a>>,
}

/// Whether this object is the data of a ConfigMap, also as the value of a JSON Patch. In such data,
/// `env` and `kind` are ordinary names.
pub fn is_config_map_data(object: &WalkedObject) -> bool {
    object.key.is_some_and(|key| is_any(key, DATA_KEYS) || key.is("value"))
        && object.members.iter().all(|it| matches!(it.value.kind(), Kind::String | Kind::Null))
}

/// Whether this object is a JSON Patch operation on the data of a ConfigMap.
pub fn sets_config_map_data(object: &WalkedObject) -> bool {
    let path = values_of(object.members, "path").last().and_then(Value::as_bytes);
    path.is_some_and(|path| path.starts_with(b"/data/") || path.starts_with(b"/binaryData/"))
}

impl<'a> Fields<'a> {
    /// Searches the fields of one object. `is_config_map` says that the request is for ConfigMaps,
    /// whose patches have no `kind`.
    pub fn visit(&mut self, object: &WalkedObject<'a, '_>, is_config_map: bool) {
        // No server reads a field this deep.
        if object.depth > MAX_RESCAN_DEPTH {
            return;
        }
        let members = object.members;
        self.command_line(values_of(members, "command").chain(values_of(members, "args")));
        values_of(members, "httpHeaders").for_each(|headers| self.headers(headers));

        let has_kind = |name| values_of(members, "kind").any(|kind| kind.is(name));
        if is_config_map || has_kind("ConfigMap") {
            members.iter().for_each(|&member| self.config_map_member(member));
        } else if has_kind("ConfigMapList") {
            let items = values_of(members, "items").flat_map(Value::items);
            items.flat_map(Value::members).for_each(|member| self.config_map_member(member));
        }
        if values_of(members, "op").next().is_some() {
            // As in Go, the last of a repeated key counts.
            let path = values_of(members, "path").last().and_then(Value::as_bytes);
            for value in values_of(members, "value") {
                self.operation(path.as_deref().unwrap_or_default(), value, is_config_map);
            }
        }
    }

    /// Searches a command line. Each of the `parts` is a list of items, or one string.
    pub fn command_line(&mut self, parts: impl IntoIterator<Item = Value<'a>>) {
        let items = parts.into_iter().flat_map(|part| part.items().chain([part]));
        let (items, texts): (Vec<_>, Vec<_>) =
            items.filter_map(|item| Some((item, decoded(item)?))).unzip();
        if items.is_empty() {
            return;
        }
        for (item, found) in items.into_iter().zip(inline::find_in_items(&texts)) {
            self.add_script(item, found);
        }
    }

    /// Searches a list of `{name, value}` headers, or a single one.
    pub fn headers(&mut self, headers: Value<'a>) {
        for header in headers.items().chain([headers]) {
            let name = header.get("name").and_then(Value::as_bytes).unwrap_or_default();
            for value in header.members().filter(|member| member.key.is("value")) {
                self.setting(&name, value.value);
            }
        }
    }

    pub fn data(&mut self, data: Value<'a>) {
        for Member { key, value } in data.members() {
            self.setting(&key.as_bytes().unwrap_or_default(), value);
        }
    }

    /// Searches a body that an exporter has turned into text that is not valid JSON.
    pub fn text(&mut self, string: Value<'a>) {
        let text = decoded(string).unwrap_or_default();
        self.add(string, Escapes::Json.find(&text, |it| inline::find(it, Syntax::File)));
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// Completes the search. It must be called after the last [`Self::visit`].
    pub fn finish(&mut self) {
        let items = std::mem::take(&mut self.patched_items);
        self.command_line(items);
        self.scripts.sort_unstable();
    }

    pub fn may_be_run(&self, string: Value) -> bool {
        self.scripts.binary_search(&string.raw().as_ptr().addr()).is_ok()
    }

    pub fn plan(self, edits: &mut Edits) {
        for (string, found) in self.found {
            let past_quote = found.into_iter().map(|range| ranges::shifted(range, 1)).collect();
            ranges::plan(string, &Escapes::Json.locate(string.raw(), past_quote), edits);
        }
    }

    fn config_map_member(&mut self, Member { key, value }: Member<'a>) {
        if is_any(key, DATA_KEYS) {
            self.data(value);
        }
    }

    fn setting(&mut self, name: &[u8], value: Value<'a>) {
        if let Some(text) = decoded(value) {
            self.add_script(value, inline::find_in_setting(name, &text));
        }
    }

    /// Searches a JSON Patch operation on one of the fields, or on a part of it.
    fn operation(&mut self, path: &[u8], value: Value<'a>, is_config_map: bool) {
        let mut segments = path.rsplit(|&byte| byte == b'/');
        match [(); 3].map(|()| segments.next().unwrap_or_default()) {
            [b"data" | b"binaryData", b"", _] if is_config_map => self.data(value),
            [key, b"data" | b"binaryData", _] if is_config_map => self.setting(key, value),
            [b"command" | b"args", ..] | [_, b"command" | b"args", _] => {
                self.patched_items.push(value);
            }
            [b"httpHeaders", ..] | [_, b"httpHeaders", _] => self.headers(value),
            // A bare value comes without the name that would tell us what it is.
            [b"value", _, b"httpHeaders"] => self.setting(b"Authorization", value),
            _ => {}
        }
    }

    fn add_script(&mut self, string: Value<'a>, found: Ranges) {
        if may_hold_json(string) {
            self.scripts.push(string.raw().as_ptr().addr());
        }
        self.add(string, found);
    }

    fn add(&mut self, string: Value<'a>, found: Ranges) {
        if !found.is_empty() {
            self.found.push((string, found));
        }
    }
}

/// A string's text as [`Escapes::locate`] counts it, with one byte for each escape.
fn decoded(string: Value<'_>) -> Option<Cow<'_, [u8]>> {
    Some(Escapes::Json.decode(string.raw().strip_prefix(b"\"")?.strip_suffix(b"\"")?))
}
