//! Puts one field of an event together from parts with keys such as `metadata.name` or `groups.0`.

use std::collections::HashMap;

use crate::json::{Kind, Value, write_compact, write_string};

/// Below these, keys may have dots and underscores of their own, so the rest of a path is one key.
#[rustfmt::skip]
const MAPS: [&str; 8] = [
    "annotations", "labels", "matchLabels", "nodeSelector", "data", "stringData", "binaryData", "extra",
];

/// The most levels that a path is split into. The rest of a longer path is one key.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub struct KeyTree<'a> {
    leaf: Option<Value<'a>>,
    children: Vec<(Vec<u8>, KeyTree<'a>)>,
    places: HashMap<Vec<u8>, usize>,
}

impl<'a> KeyTree<'a> {
    /// Adds a value at `path`, which starts with its separator. `name` is this tree's own key.
    pub fn insert(&mut self, name: &[u8], path: &[u8], value: Value<'a>) {
        let Some((&separator, mut rest)) = path.split_first() else { return };
        let (mut tree, mut name) = (self, name);
        for depth in 1.. {
            let is_last = depth == MAX_DEPTH || MAPS.iter().any(|map| map.as_bytes() == name);
            let end = memchr::memchr(separator, rest).filter(|_| !is_last);
            // Splunk marks a list with braces.
            name = &rest[..end.unwrap_or(rest.len())];
            name = name.strip_suffix(b"{}").unwrap_or(name);
            tree = tree.child(name);
            let Some(end) = end else { break };
            rest = &rest[end + 1..];
        }
        tree.leaf = Some(value);
    }

    fn child(&mut self, key: &[u8]) -> &mut Self {
        let place = *self.places.entry(key.to_owned()).or_insert(self.children.len());
        if place == self.children.len() {
            self.children.push((key.to_owned(), Self::default()));
        }
        &mut self.children[place].1
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// Writes the tree as JSON. `name` is this tree's own key.
    pub fn write(&self, name: &[u8], out: &mut Vec<u8>) {
        let is_map = MAPS.iter().any(|map| map.as_bytes() == name);
        let item = |index: usize| self.places.get(index.to_string().as_bytes());
        let items: Option<Vec<_>> = (0..self.children.len()).map(item).collect();
        let items = items.filter(|_| !is_map);
        out.push(if items.is_some() { b'[' } else { b'{' });
        for index in 0..self.children.len() {
            let (key, child) = &self.children[items.as_ref().map_or(index, |items| *items[index])];
            out.extend((index > 0).then_some(b','));
            if items.is_none() {
                write_string(out, key);
                out.push(b':');
            }
            // A key that has both a value and parts is a search index's, as in `name.keyword`.
            match child.leaf {
                Some(text) if is_map && name != b"extra" => write_compact(out, text.raw()),
                Some(leaf) => write_leaf(leaf, out),
                None => child.write(key, out),
            }
        }
        out.push(if items.is_some() { b']' } else { b'}' });
    }
}

/// Writes a value, and restores a list, which exporters that flatten objects write as JSON text.
fn write_leaf(leaf: Value, out: &mut Vec<u8>) {
    let text = leaf.as_bytes().unwrap_or_default();
    let list = Value::parse(&text).ok().filter(|list| list.kind() == Kind::Array);
    write_compact(out, list.unwrap_or(leaf).raw());
}
