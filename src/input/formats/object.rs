//! Writes the JSON of an event that a provider has taken apart.

use super::times;
use crate::event::time;
use crate::json::{Value, write_compact, write_string};

/// A JSON object that is being written. Whatever is absent or empty is left out, as the server
/// does.
#[derive(Default)]
pub struct ObjectWriter(Vec<u8>);

impl ObjectWriter {
    fn key(&mut self, key: &str) -> &mut Vec<u8> {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        write_string(&mut self.0, key.as_bytes());
        self.0.push(b':');
        &mut self.0
    }

    pub fn json(&mut self, key: &str, json: &[u8]) {
        write_compact(self.key(key), json);
    }

    pub fn text<'a>(&mut self, key: &str, text: impl Into<Option<&'a str>>) {
        if let Some(text) = text.into().filter(|text| !text.is_empty()) {
            write_string(self.key(key), text.as_bytes());
        }
    }

    pub fn list<'a>(&mut self, key: &str, items: impl Iterator<Item = Value<'a>>) {
        let items: Vec<_> = items.map(Value::raw).collect();
        if !items.is_empty() {
            self.json(key, &[b"[", &items.join(&b',')[..], b"]"].concat());
        }
    }

    /// Writes a time with six fraction digits, as Go reads no other. Text that is no time is kept
    /// as it is.
    pub fn time(&mut self, key: &str, text: Option<&str>) {
        match text.and_then(|text| time::parse(text.as_bytes())) {
            Some(micros) => self.json(key, &times::to_json(micros)),
            None => self.text(key, text),
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend_from_slice(if self.0.is_empty() { b"{}" } else { b"}" });
        self.0
    }
}
