//! Who owns what, and who deleted what, so that a deletion can be followed back to its start.
//!
//! An object's owners are known only once its own events have been read, which may be last. So the
//! facts of all its neighbours are kept, up to a limit.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::body::Owner;
use super::request::HistoryRequest;

/// The limit on the sum of [`Fact::bytes`]. The table that holds the facts takes about as much
/// again.
const MAX_BYTES: usize = if cfg!(test) { 20_000 } else { 16 << 20 };

/// The longest chain of owners that is followed. There must be a limit, as owners can form a
/// circle.
pub const MAX_CHAIN: usize = 16;

/// Something that an event shows about an object that may be related to the subject.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Fact {
    pub cluster: Option<Arc<str>>,
    pub namespace: String,
    pub resource: String,
    /// The name is empty if the fact is about all objects of the resource. For
    /// [`FactKind::Generated`] it is the `generateName`.
    pub name: String,
    /// The UID is empty if the event does not have it.
    pub uid: String,
    pub kind: FactKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum FactKind {
    OwnedBy(Vec<Owner>),
    /// An object with these owners was created, and the log does not have the name that it got.
    Generated(Vec<Owner>),
    /// The object was created at this time, which tells it from an earlier one of the same name.
    Created(i64),
    /// The object was deleted in a way that also deletes what it owns.
    Deleted(Arc<HistoryRequest>),
}

impl Fact {
    fn bytes(&self) -> usize {
        let more = match &self.kind {
            FactKind::OwnedBy(owners) | FactKind::Generated(owners) => {
                let text = |it: &Owner| it.kind.len() + it.name.len() + it.uid.len();
                owners.iter().map(|owner| size_of::<Owner>() + text(owner)).sum()
            }
            FactKind::Created(_) => 0,
            FactKind::Deleted(request) => {
                let HistoryRequest { audit_id, user, impersonated, agent, name, .. } = &**request;
                let text = [audit_id, user, impersonated, agent, name].map(String::len);
                2 * size_of::<HistoryRequest>() + text.iter().sum::<usize>()
            }
        };
        size_of::<Self>() + self.namespace.len() + self.name.len() + self.uid.len() + more
    }
}

#[derive(Default)]
pub struct Relatives {
    /// Maps each fact to the value of `added` when it was last seen, so that the oldest can be
    /// dropped.
    facts: HashMap<Fact, u64>,
    added: u64,
    bytes: usize,
    /// The names of the object's owners, and of its namespace and its definition.
    wanted: HashSet<String>,
    /// The value of `bytes` after facts were last dropped.
    bytes_kept: usize,
    pub has_forgotten: bool,
}

impl Relatives {
    /// From now on, facts about objects of this name, and about their owners, are never forgotten.
    pub fn keep_facts_about(&mut self, name: &str) {
        if !self.wanted.contains(name) {
            self.wanted.insert(name.to_owned());
        }
    }

    pub fn add(&mut self, fact: Fact) {
        let bytes = fact.bytes();
        self.added += 1;
        if self.facts.insert(fact, self.added).is_none() {
            self.bytes += bytes;
        }
        if self.bytes > MAX_BYTES.max(2 * self.bytes_kept) {
            self.forget_older_half();
        }
    }

    fn forget_older_half(&mut self) {
        for _ in 0..MAX_CHAIN {
            let known = self.wanted.len();
            for fact in self.facts.keys() {
                if let FactKind::OwnedBy(owners) = &fact.kind
                    && self.wanted.contains(&fact.name)
                {
                    self.wanted.extend(owners.iter().map(|owner| owner.name.clone()));
                }
            }
            if self.wanted.len() == known {
                break;
            }
        }
        let mut newest_first = Vec::from_iter(std::mem::take(&mut self.facts));
        newest_first.sort_unstable_by_key(|&(_, added)| std::cmp::Reverse(added));
        self.bytes = 0;
        for (fact, added) in newest_first {
            if self.bytes + fact.bytes() <= MAX_BYTES / 2 || self.wanted.contains(&fact.name) {
                self.bytes += fact.bytes();
                self.facts.insert(fact, added);
            }
        }
        self.bytes_kept = self.bytes;
        self.has_forgotten = true;
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.keys()
    }
}

/// The server adds five characters to a `generateName`.
pub fn generated_prefix(name: &str) -> Option<&str> {
    name.get(..name.len().checked_sub(5)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(name: &str) -> Owner {
        Owner { kind: "Thing".into(), name: name.into(), uid: String::new() }
    }

    fn owned(name: &str, by: &str) -> Fact {
        Fact {
            cluster: None,
            namespace: String::new(),
            resource: "things".into(),
            name: name.into(),
            uid: String::new(),
            kind: FactKind::OwnedBy(vec![owner(by)]),
        }
    }

    #[test]
    fn strangers_are_forgotten_but_the_owners_of_owners_are_not() {
        let mut relatives = Relatives::default();
        relatives.add(owned("grandparent", "founder"));
        relatives.add(owned("parent", "grandparent"));
        relatives.keep_facts_about("parent");
        for number in 0..5000 {
            relatives.add(owned(&format!("stranger-{number}"), "somebody"));
            assert!(relatives.bytes <= MAX_BYTES + 1000);
        }
        let is_known = |name: &str| relatives.facts().any(|fact| fact.name == name);
        assert!(is_known("parent") && is_known("grandparent") && is_known("stranger-4999"));
        assert!(relatives.has_forgotten && !is_known("stranger-0"));
    }
}
