//! Collects the values at all paths that any test names, in one walk over a body.

use crate::json::{Kind, ObjectScan, Value, skip_space, value_end};

pub type NodeId = usize;

/// Where Pods, workloads, CronJobs and PodTemplates have their pod spec.
pub const POD_SPECS: [&[&str]; 4] = [
    &["spec"],
    &["spec", "template", "spec"],
    &["spec", "jobTemplate", "spec", "template", "spec"],
    &["template", "spec"],
];

/// Lists may stand in lists, and each costs a level of recursion. Deeper ones are not entered.
const MAX_LEVELS: usize = 200;

/// A tree of keys. Node 0 is the body itself.
#[derive(Debug)]
pub struct BodyPaths {
    nodes: Vec<PathNode>,
}

#[derive(Debug, Default)]
struct PathNode {
    /// The key and the node of each child, sorted by [`sort_key`].
    children: Vec<(Box<[u8]>, NodeId)>,
    is_wanted: bool,
}

/// Most keys differ in length, which is quicker to compare than their bytes.
fn sort_key(key: &[u8]) -> (usize, &[u8]) {
    (key.len(), key)
}

impl Default for BodyPaths {
    fn default() -> Self {
        Self { nodes: vec![PathNode::default()] }
    }
}

/// The values that were found, ordered by node, and within a node as in the body.
pub type FoundValues<'a> = Vec<(NodeId, Value<'a>)>;

impl BodyPaths {
    pub fn add(&mut self, keys: &[impl AsRef<str>]) -> NodeId {
        let mut node = 0;
        for key in keys {
            let key = key.as_ref().as_bytes();
            node = self.search(node, key).unwrap_or_else(|place| {
                let child = self.nodes.len();
                self.nodes[node].children.insert(place, (key.into(), child));
                self.nodes.push(PathNode::default());
                child
            });
        }
        self.nodes[node].is_wanted = true;
        node
    }

    /// The child with that key, or else the place where it would stand.
    fn search(&self, node: NodeId, key: &[u8]) -> Result<NodeId, usize> {
        let children = &self.nodes[node].children;
        let place = children.binary_search_by(|(known, _)| sort_key(known).cmp(&sort_key(key)))?;
        Ok(children[place].1)
    }

    pub fn collect<'a>(&self, body: Value<'a>) -> FoundValues<'a> {
        let mut walk = BodyWalk { paths: self, found: Vec::new(), members: Vec::new() };
        walk.start(0, body);
        walk.finish()
    }

    /// Takes the value of each `add` and `replace` as if it stood at the operation's path.
    pub fn collect_from_patch<'a>(&self, operations: Value<'a>) -> FoundValues<'a> {
        let mut walk = BodyWalk { paths: self, found: Vec::new(), members: Vec::new() };
        for operation in operations.items() {
            let writes = operation.get("op").is_some_and(|op| op.is("add") || op.is("replace"));
            let pointer = operation.get("path").and_then(Value::as_str).filter(|_| writes);
            let node = pointer.and_then(|pointer| self.node_at(&pointer));
            if let (Some(node), Some(value)) = (node, operation.get("value")) {
                walk.start(node, value);
            }
        }
        walk.finish()
    }

    /// The server ignores what stands before the first slash. Positions in lists are passed over,
    /// in every spelling that it takes: `0`, `-`, `-1`, `+0`.
    fn node_at(&self, pointer: &str) -> Option<NodeId> {
        pointer_keys(pointer).try_fold(0, |node, key| {
            let is_position = key == "-" || key.parse::<i64>().is_ok();
            self.search(node, key.as_bytes()).ok().or(is_position.then_some(node))
        })
    }
}

/// The keys of an RFC 6901 pointer.
pub fn pointer_keys(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"))
}

struct BodyWalk<'p, 'a> {
    paths: &'p BodyPaths,
    /// `None` where a repeated key has replaced the value.
    found: Vec<Option<(NodeId, Value<'a>)>>,
    /// For the open objects: each member that was entered, and what it added to `found`.
    members: Vec<(NodeId, std::ops::Range<usize>)>,
}

impl<'a> BodyWalk<'_, 'a> {
    fn start(&mut self, node: NodeId, value: Value<'a>) {
        self.value(node, value.raw(), 0, 0);
    }

    fn finish(self) -> FoundValues<'a> {
        let mut found = Vec::from_iter(self.found.into_iter().flatten());
        found.sort_by_key(|&(node, _)| node);
        found
    }

    /// Returns where the value ends. The text has been scanned before, so that is never `None`.
    fn value(&mut self, node: NodeId, text: &'a [u8], at: usize, level: usize) -> Option<usize> {
        let end = self.inside(node, text, at, level)?;
        if self.paths.nodes[node].is_wanted {
            self.found.push(Some((node, Value::scanned(&text[at..end]))));
        }
        Some(end)
    }

    fn inside(&mut self, node: NodeId, text: &'a [u8], at: usize, level: usize) -> Option<usize> {
        let goes_on = !self.paths.nodes[node].children.is_empty() && level < MAX_LEVELS;
        match Value::scanned(&text[at..]).kind() {
            Kind::Object if goes_on => self.object(node, text, at, level + 1),
            Kind::Array if goes_on => self.list(node, text, at, level + 1),
            _ => value_end(text, at, 0).ok(),
        }
    }

    fn object(&mut self, node: NodeId, text: &'a [u8], at: usize, level: usize) -> Option<usize> {
        let (mut object, first_member) = (ObjectScan::open(text, at), self.members.len());
        while let Some(key) = object.next_key().ok()? {
            let start = object.value_start();
            let end = match self.paths.search(node, &Value::scanned(&text[key]).as_bytes()?) {
                Ok(child) => {
                    // Of a repeated key the server takes the last.
                    let members = &self.members[first_member..];
                    if let Some(earlier) = members.iter().position(|(known, _)| *known == child) {
                        let (_, replaced) = self.members.swap_remove(first_member + earlier);
                        self.found[replaced].fill(None);
                    }
                    let before = self.found.len();
                    let end = self.value(child, text, start, level)?;
                    self.members.push((child, before..self.found.len()));
                    end
                }
                Err(_) => value_end(text, start, 0).ok()?,
            };
            object.value_ended(end).ok()?;
        }
        self.members.truncate(first_member);
        Some(object.end())
    }

    fn list(&mut self, node: NodeId, text: &'a [u8], at: usize, level: usize) -> Option<usize> {
        let mut at = skip_space(text, at + 1);
        while *text.get(at)? != b']' {
            at = skip_space(text, self.inside(node, text, at, level)?);
            if *text.get(at)? == b',' {
                at = skip_space(text, at + 1);
            }
        }
        Some(at + 1)
    }
}
