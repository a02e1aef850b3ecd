//! Finds the records that name an input, so that no run has to read them all.
//!
//! The index is a trie from keys to record numbers. Its nodes are `_converted/index/<hash>`, and
//! are never changed: an update writes new nodes on the paths to its keys. An empty object
//! `_converted/roots/<number>-<hash>` then says that this root covers all records up to that
//! number. So runs that update it side by side need no lock, and any root is right, if perhaps
//! behind.
//!
//! The index only repeats what the records say. If a node is missing or damaged, the index is built
//! again from the records.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::record::hash;
use crate::storage::Store;
use crate::sys::threads::in_parallel;

const NODES: &str = "_converted/index";
const ROOTS: &str = "_converted/roots";

/// A leaf with more keys is split by their next character.
const MAX_LEAF_KEYS: usize = 512;

/// Keys with a common prefix of this length stay in one leaf, so a look-up by prefix finds all.
const MAX_DEPTH: usize = 16;

/// Each write waits for a sync or for a bucket, so several are made at once.
const PARALLEL_WRITES: usize = 32;

/// Record numbers by key.
pub type IndexEntries = BTreeMap<String, u64>;

#[derive(Default, Serialize, Deserialize)]
struct IndexNode {
    /// The run that wrote the node, which makes its hash new. An equal node of an earlier run might
    /// be about to expire.
    run: String,
    entries: IndexEntries,
    children: BTreeMap<char, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is missing or damaged")]
pub struct BrokenIndex(String);

pub struct ConvertedIndex {
    store: Store,
    root: Option<String>,
    /// The keys of all roots that were there at the start, or were written since.
    known_roots: Vec<String>,
    nodes: HashMap<String, Arc<IndexNode>>,
}

fn is_hash(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The entries whose keys start with `start`.
pub fn starting_with(entries: &IndexEntries, start: &str) -> IndexEntries {
    let found = entries.range(start.to_owned()..).take_while(|(key, _)| key.starts_with(start));
    found.map(|(key, number)| (key.clone(), *number)).collect()
}

impl ConvertedIndex {
    /// Opens the index at its newest root. Also returns the number of the last record that the
    /// index covers, or `None` if there is no root.
    pub fn open(store: Store) -> Result<(Self, Option<u64>)> {
        let mut roots = Vec::new();
        for entry in store.list(ROOTS)? {
            if let Some((number, node)) =
                entry.key.rsplit('/').next().and_then(|it| it.split_once('-'))
                && let Ok(number) = number.parse::<u64>()
                && is_hash(node)
                && let Some(written) = store.modified(&entry)
            {
                roots.push((number, written, node.to_owned(), entry.key));
            }
        }
        roots.sort();
        let covered = roots.last().map(|(number, ..)| *number);
        let root = roots.last().map(|(_, _, node, _)| node.clone());
        let known_roots = roots.into_iter().map(|(.., key)| key).collect();
        Ok((Self { store, root, known_roots, nodes: HashMap::new() }, covered))
    }

    pub fn clear(&mut self) {
        self.root = None;
    }

    fn node(&mut self, name: &str) -> Result<Arc<IndexNode>> {
        if let Some(node) = self.nodes.get(name) {
            return Ok(node.clone());
        }
        let key = format!("{NODES}/{name}");
        let text = if is_hash(name) { self.store.read(&key)? } else { None };
        let text = text.filter(|text| hash(&[text]) == name);
        let Some(node) = text.and_then(|text| serde_json::from_slice(&text).ok()) else {
            return Err(BrokenIndex(self.store.describe(&key)).into());
        };
        Ok(self.nodes.entry(name.to_owned()).or_insert(Arc::new(node)).clone())
    }

    /// The entries whose keys start with `start`, which is longer than [`MAX_DEPTH`].
    pub fn find(&mut self, start: &str) -> Result<IndexEntries> {
        let mut next = self.root.clone();
        let mut path = start.chars();
        while let Some(name) = next {
            let node = self.node(&name)?;
            if node.children.is_empty() {
                return Ok(starting_with(&node.entries, start));
            }
            next = path.next().and_then(|step| node.children.get(&step)).cloned();
        }
        Ok(IndexEntries::new())
    }

    /// Adds `entries`, and saves the result as covering the records up to `covered`.
    pub fn update(&mut self, entries: &IndexEntries, covered: u64, run: &str) -> Result<()> {
        let mut new_nodes = Vec::new();
        let old_root = self.root.clone();
        let root = self.insert(old_root.as_deref(), 0, entries.clone(), run, &mut new_nodes)?;
        in_parallel(&new_nodes, PARALLEL_WRITES, |(key, text)| self.store.create(key, text))?;
        let key = format!("{ROOTS}/{covered:010}-{root}");
        self.store.create(&key, b"")?;
        self.root = Some(root);

        for old in std::mem::replace(&mut self.known_roots, vec![key.clone()]) {
            // A root that stays does no harm, and a writer need not have the right to delete.
            if old != key && self.store.delete(&old).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Returns the name of the node that takes the place of `old`.
    fn insert(
        &mut self,
        old: Option<&str>,
        depth: usize,
        added: IndexEntries,
        run: &str,
        new_nodes: &mut Vec<(String, Vec<u8>)>,
    ) -> Result<String> {
        let old = match old {
            Some(name) => self.node(name)?,
            None => Arc::default(),
        };
        let mut entries = old.entries.clone();
        entries.extend(added);
        let mut children = old.children.clone();
        if !children.is_empty() || entries.len() > MAX_LEAF_KEYS && depth < MAX_DEPTH {
            let mut shares: BTreeMap<char, IndexEntries> = BTreeMap::new();
            for (key, number) in std::mem::take(&mut entries) {
                let step = key.chars().nth(depth).unwrap_or_default();
                shares.entry(step).or_default().insert(key, number);
            }
            for (step, share) in shares {
                let child = children.get(&step).map(String::as_str);
                let child = self.insert(child, depth + 1, share, run, new_nodes)?;
                children.insert(step, child);
            }
        }
        let node = IndexNode { run: run.to_owned(), entries, children };
        let text = serde_json::to_vec(&node)?;
        let name = hash(&[&text]);
        new_nodes.push((format!("{NODES}/{name}"), text));
        self.nodes.insert(name.clone(), Arc::new(node));
        Ok(name)
    }
}
