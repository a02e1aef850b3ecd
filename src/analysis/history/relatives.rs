//! Who owns what, and who deleted what, so that a deletion can be followed back to its start.
//!
//! An object's owners are known only once its own events have been read, which may be last. So the
//! facts of all its neighbours are kept, up to a limit.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::body::Owner;
use super::request::Request;
use super::subject::is_plural_of;

/// Counted as in [`Fact::bytes`]. The table that holds the facts takes about as much again.
const MAX_BYTES: usize = if cfg!(test) { 20_000 } else { 32 << 20 };

/// Owners can form a circle.
const MAX_CHAIN: usize = 16;

const GARBAGE_COLLECTOR: &str = "generic-garbage-collector";
const NAMESPACE_CONTROLLER: &str = "namespace-controller";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Fact {
    pub cluster: Option<Arc<str>>,
    pub namespace: String,
    pub resource: String,
    /// Empty for all objects of the resource. For [`What::Generated`] it is the `generateName`.
    pub name: String,
    /// Empty if the event does not have it.
    pub uid: String,
    pub what: What,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum What {
    OwnedBy(Vec<Owner>),
    /// An object with these owners was created, and the log does not have the name that it got.
    Generated(Vec<Owner>),
    /// The deletion takes along what the object owns.
    Deleted(Arc<Request>),
}

impl Fact {
    fn bytes(&self) -> usize {
        let more = match &self.what {
            What::OwnedBy(owners) | What::Generated(owners) => {
                let text = |it: &Owner| it.kind.len() + it.name.len() + it.uid.len();
                owners.iter().map(|owner| size_of::<Owner>() + text(owner)).sum()
            }
            What::Deleted(request) => {
                let Request { audit_id, user, impersonated, agent, name, .. } = &**request;
                let text = [audit_id, user, impersonated, agent, name].map(String::len);
                2 * size_of::<Request>() + text.iter().sum::<usize>()
            }
        };
        size_of::<Self>() + self.namespace.len() + self.name.len() + self.uid.len() + more
    }

    fn is_about(&self, owner: &Owner) -> bool {
        if !self.uid.is_empty() && !owner.uid.is_empty() {
            return self.uid == owner.uid;
        }
        let kind = owner.kind.to_ascii_lowercase();
        self.resource == kind || is_plural_of(&self.resource, &kind)
    }
}

#[derive(Default)]
pub struct Relatives {
    /// Each with the number of facts that had been added when it was last seen.
    facts: HashMap<Fact, u64>,
    added: u64,
    bytes: usize,
    /// The names of the object's owners, and of its namespace and its definition.
    wanted: HashSet<String>,
    /// The bytes that were left when room was last made.
    bytes_kept: usize,
    has_forgotten: bool,
}

impl Relatives {
    /// From now on, facts about objects of this name, and about their owners, are never forgotten.
    pub fn want(&mut self, name: &str) {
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
                if let What::OwnedBy(owners) = &fact.what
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

    /// The facts that can bear on an object in this cluster and namespace.
    pub fn around(&self, cluster: &Option<Arc<str>>, namespace: &str) -> Family<'_> {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for fact in self.facts.keys().filter(|fact| fact.cluster == *cluster) {
            if fact.namespace.is_empty() || fact.namespace == namespace {
                by_name.entry(&*fact.name).or_default().push(fact);
            }
        }
        Family { by_name, namespace: namespace.to_owned(), has_forgotten: self.has_forgotten }
    }
}

pub struct Family<'a> {
    by_name: HashMap<&'a str, Vec<&'a Fact>>,
    namespace: String,
    pub has_forgotten: bool,
}

impl<'a> Family<'a> {
    fn named(&self, name: &str) -> impl Iterator<Item = &'a Fact> {
        self.by_name.get(name).into_iter().flatten().copied()
    }

    /// The first deletion of an object from `since` on. A repeat of it starts nothing.
    fn first_deletion(
        &self,
        name: &str,
        since: i64,
        is_it: impl Fn(&Fact) -> bool,
    ) -> Option<&'a Request> {
        let facts = self.named(name).chain(self.named("")).filter(|fact| is_it(fact));
        let deletions = facts.filter_map(|fact| match &fact.what {
            What::Deleted(request) => Some(&**request),
            _ => None,
        });
        deletions.filter(|request| request.time >= since).min()
    }

    /// `since` is when the object was first known to exist.
    pub fn namespace_deletion(&self, since: i64) -> Option<&'a Request> {
        let is_it = |fact: &Fact| fact.resource == "namespaces" && !self.namespace.is_empty();
        self.first_deletion(&self.namespace, since, is_it)
    }

    pub fn definition_deletion(&self, resource: &str, since: i64) -> Option<&'a Request> {
        let is_it = |fact: &Fact| fact.resource == "customresourcedefinitions";
        self.first_deletion(resource, since, is_it).filter(|_| resource.contains('.'))
    }

    /// The deletion of the last of `owners`, if all were deleted, since one owner keeps an object.
    fn last_owner_deletion<'o>(
        &self,
        owners: &'o [Owner],
        since: i64,
    ) -> Option<(&'a Request, &'o Owner)> {
        let deletion = |owner: &'o Owner| {
            // A UID names one object for good, so its deletion counts whenever it was.
            let by_uid = |fact: &Fact| !fact.uid.is_empty() && fact.uid == owner.uid;
            let by_name = self.first_deletion(&owner.name, since, |fact| fact.is_about(owner));
            let found =
                by_name.into_iter().chain(self.first_deletion(&owner.name, i64::MIN, by_uid));
            Some((found.min()?, owner))
        };
        owners.iter().map(deletion).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    pub fn owner_deletion(
        &self,
        owners: &[Owner],
        since: i64,
    ) -> Option<(&'a Request, Vec<Owner>)> {
        let (deletion, owner) = self.last_owner_deletion(owners, since)?;
        let facts = self.named(&owner.name).filter(|fact| fact.is_about(owner));
        let lists = facts.filter_map(|fact| match &fact.what {
            What::OwnedBy(owners) => Some(owners.iter().cloned()),
            _ => None,
        });
        let mut own_owners = Vec::from_iter(lists.flatten());
        own_owners.sort();
        own_owners.dedup();
        Some((deletion, own_owners))
    }

    /// The deletions that led a controller to `deletion`, back to the one that started it all.
    pub fn causes(&self, deletion: &Request, owners: &[Owner], since: i64) -> Vec<&'a Request> {
        let (mut causes, mut owners) = (Vec::<&Request>::new(), owners.to_vec());
        while causes.len() < MAX_CHAIN {
            let last = causes.last().copied().unwrap_or(deletion);
            let cause = if last.is_by_controller(NAMESPACE_CONTROLLER) {
                self.namespace_deletion(since).map(|cause| (cause, Vec::new()))
            } else if last.is_by_controller(GARBAGE_COLLECTOR) {
                self.owner_deletion(&owners, since)
            } else {
                None
            };
            let is_new = |cause: &Request| cause != deletion && !causes.contains(&cause);
            match cause {
                Some((cause, its_owners)) if is_new(cause) && may_precede(cause, last) => {
                    causes.push(cause);
                    owners = its_owners;
                }
                _ => break,
            }
        }
        causes
    }

    /// What creations asked for, of which any may have made the object. `None` if there are none.
    /// It has owners only if they all agree.
    pub fn generated(&self, name: &str) -> Option<Vec<Owner>> {
        let mut lists = self.named(generated_prefix(name)?).filter_map(|fact| match &fact.what {
            What::Generated(owners) => Some(owners),
            _ => None,
        });
        let first = lists.next()?;
        Some(if lists.all(|other| other == first) { first.clone() } else { Vec::new() })
    }
}

/// The clocks of two servers may differ a little.
fn may_precede(cause: &Request, effect: &Request) -> bool {
    cause.received <= effect.time.saturating_add(2_000_000)
}

/// Whether the request carries out a deletion that somebody else has started.
pub fn is_follow_up(deletion: &Request) -> bool {
    deletion.is_by_controller(GARBAGE_COLLECTOR) || deletion.is_by_controller(NAMESPACE_CONTROLLER)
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
            what: What::OwnedBy(vec![owner(by)]),
        }
    }

    #[test]
    fn strangers_are_forgotten_but_the_owners_of_owners_are_not() {
        let mut relatives = Relatives::default();
        relatives.add(owned("grandparent", "founder"));
        relatives.add(owned("parent", "grandparent"));
        relatives.want("parent");
        for number in 0..5000 {
            relatives.add(owned(&format!("stranger-{number}"), "somebody"));
            assert!(relatives.bytes <= MAX_BYTES + 1000);
        }
        let family = relatives.around(&None, "");
        let is_known = |name| family.named(name).count() == 1;
        assert!(is_known("parent") && is_known("grandparent") && is_known("stranger-4999"));
        assert!(family.has_forgotten && !is_known("stranger-0"));
    }
}
