//! Falco substitutes lists into the text of a condition, so a name that is no list is just a value.

use std::cell::Cell;

use super::definitions::{Definitions, FalcoDefinition};
use crate::select::condition::{Ast, parse};

const MAX_CONDITION_BYTES: usize = 4 << 20;

/// The most items that are expanded for all conditions together, so that many rules cannot each
/// reach the limit on size.
const MAX_STEPS: usize = 4_000_000;

const MAX_DEPTH: usize = 100;

pub struct Lists<'c> {
    lists: &'c Definitions<Vec<String>>,
    steps: Cell<usize>,
}

fn separates(character: char) -> bool {
    character.is_ascii_whitespace() || "(),=".contains(character)
}

/// Falco puts quotes around an item with a space, unless it has some.
pub fn quoted(item: &str) -> String {
    let needs_quotes = item.contains(' ') && !item.starts_with(['"', '\'']);
    if needs_quotes { format!("\"{item}\"") } else { item.into() }
}

impl<'c> Lists<'c> {
    pub fn new(lists: &'c Definitions<Vec<String>>) -> Self {
        Self { lists, steps: Cell::new(0) }
    }

    /// Substitutes the lists into a condition, and parses the result.
    pub fn parse(&self, text: &str) -> Result<Ast, String> {
        let (mut out, mut rest) = (String::new(), text);
        while !rest.is_empty() {
            // A separator is a word of its own. All of them are one byte long.
            let (word, after) = rest.split_at(rest.find(separates).unwrap_or(rest.len()).max(1));
            rest = after;
            let Some(list) = self.lists.get(word) else {
                out += word;
                continue;
            };
            let mut items = Vec::new();
            self.expand(list, 0, &mut items)?;
            if items.is_empty() {
                // An empty list is removed together with one adjacent comma.
                match rest.trim_ascii_start().strip_prefix(',') {
                    Some(after) => rest = after,
                    None => out.truncate(out.trim_ascii_end().trim_end_matches(',').len()),
                }
            }
            for (index, item) in items.into_iter().enumerate() {
                out += if index == 0 { "" } else { ", " };
                out += &quoted(item);
                if out.len() > MAX_CONDITION_BYTES {
                    let limit = MAX_CONDITION_BYTES >> 20;
                    return Err(format!("its lists expand past the limit of {limit} MiB"));
                }
            }
        }
        parse(&out)
    }

    /// A list takes in the items of those that were defined before its last change. Falco then
    /// substitutes one list after the other, so the names of later ones are replaced as well.
    fn expand(
        &self,
        list: &'c FalcoDefinition<Vec<String>>,
        depth: usize,
        out: &mut Vec<&'c str>,
    ) -> Result<(), String> {
        for item in &list.item {
            let inner = self.lists.get(item).filter(|inner| inner.first < list.last);
            let names = inner.map_or(std::slice::from_ref(item), |inner| &inner.item);
            self.steps.set(self.steps.get() + 1 + names.len());
            if self.steps.get() > MAX_STEPS || depth > MAX_DEPTH {
                return Err(format!(
                    "lists expand past the limit of {MAX_STEPS} items or {MAX_DEPTH} levels"
                ));
            }
            for name in names {
                match self.lists.get(name).filter(|later| later.first > list.first) {
                    Some(later) => self.expand(later, depth + 1, out)?,
                    None => out.push(name),
                }
            }
        }
        Ok(())
    }
}
