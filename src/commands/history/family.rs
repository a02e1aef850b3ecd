//! Follows a deletion back through owners and the namespace, to the request that started it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::body::Owner;
use super::relatives::{Fact, FactKind, MAX_CHAIN, Relatives, generated_prefix};
use super::request::HistoryRequest;
use super::subject::is_plural_of;

pub const GARBAGE_COLLECTOR: &str = "generic-garbage-collector";
const NAMESPACE_CONTROLLER: &str = "namespace-controller";

/// The bounds that the log gives for the time of an object's creation, in microseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Birth {
    pub not_before: i64,
    pub not_after: i64,
}

/// The facts about the objects that may own the subject or contain it, indexed by name.
#[derive(Default)]
pub struct Family<'a> {
    by_name: HashMap<&'a str, Vec<&'a Fact>>,
    namespace: String,
    pub has_forgotten: bool,
}

impl<'a> Family<'a> {
    /// Indexes the facts that can concern an object in this cluster and namespace.
    pub fn around(relatives: &'a Relatives, cluster: &Option<Arc<str>>, namespace: &str) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        let is_near = |fact: &Fact| fact.namespace.is_empty() || fact.namespace == namespace;
        for fact in relatives.facts().filter(|fact| fact.cluster == *cluster && is_near(fact)) {
            by_name.entry(&*fact.name).or_default().push(fact);
        }
        Self { by_name, namespace: namespace.to_owned(), has_forgotten: relatives.has_forgotten }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &'a Fact> {
        self.by_name.get(name).into_iter().flatten().copied()
    }

    /// The first deletion of the relative that had this name when the object was born. A repeat of
    /// it starts nothing.
    fn first_deletion(
        &self,
        name: &str,
        birth: Birth,
        is_it: impl Fn(&Fact) -> bool,
    ) -> Option<&'a HistoryRequest> {
        let creations =
            self.named(name).filter(|fact| is_it(fact)).filter_map(|fact| match fact.kind {
                FactKind::Created(time) if time <= birth.not_after => Some(time),
                _ => None,
            });
        let since = creations.fold(birth.not_before, i64::max);
        let facts = self.named(name).chain(self.named("")).filter(|fact| is_it(fact));
        let deletions = facts.filter_map(|fact| match &fact.kind {
            FactKind::Deleted(request) => Some(&**request),
            _ => None,
        });
        deletions.filter(|request| request.time >= since).min()
    }

    pub fn namespace_deletion(&self, birth: Birth) -> Option<&'a HistoryRequest> {
        let is_it = |fact: &Fact| fact.resource == "namespaces" && !self.namespace.is_empty();
        self.first_deletion(&self.namespace, birth, is_it)
    }

    pub fn definition_deletion(&self, resource: &str, birth: Birth) -> Option<&'a HistoryRequest> {
        let is_it = |fact: &Fact| fact.resource == "customresourcedefinitions";
        self.first_deletion(resource, birth, is_it).filter(|_| resource.contains('.'))
    }

    /// The deletion of the last of `owners`, if all were deleted. One remaining owner keeps an
    /// object alive.
    fn last_owner_deletion<'o>(
        &self,
        owners: &'o [Owner],
        birth: Birth,
    ) -> Option<(&'a HistoryRequest, &'o Owner)> {
        let deletion = |owner: &'o Owner| {
            // A UID names one object for good, so its deletion counts whenever it was.
            let has_uid = |fact: &Fact| !fact.uid.is_empty() && fact.uid == owner.uid;
            let any_time = Birth { not_before: i64::MIN, ..birth };
            let by_uid = self.first_deletion(&owner.name, any_time, has_uid);
            let by_name = self.first_deletion(&owner.name, birth, |fact| fact.is_about(owner));
            Some((by_name.into_iter().chain(by_uid).min()?, owner))
        };
        owners.iter().map(deletion).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// The deletion of the last of `owners`, together with the owners of that owner.
    pub fn owner_deletion(
        &self,
        owners: &[Owner],
        birth: Birth,
    ) -> Option<(&'a HistoryRequest, Vec<Owner>)> {
        let (deletion, owner) = self.last_owner_deletion(owners, birth)?;
        let facts = self.named(&owner.name).filter(|fact| fact.is_about(owner));
        let lists = facts.filter_map(|fact| match &fact.kind {
            FactKind::OwnedBy(owners) => Some(owners.iter().cloned()),
            _ => None,
        });
        Some((deletion, Vec::from_iter(BTreeSet::from_iter(lists.flatten()))))
    }

    /// The deletions that led a controller to `deletion`, back to the one that started it all.
    pub fn causes(
        &self,
        deletion: &HistoryRequest,
        owners: &[Owner],
        birth: Birth,
    ) -> Vec<&'a HistoryRequest> {
        let (mut causes, mut owners) = (Vec::<&HistoryRequest>::new(), owners.to_vec());
        while causes.len() < MAX_CHAIN {
            let last = causes.last().copied().unwrap_or(deletion);
            let cause = if last.is_by_controller(NAMESPACE_CONTROLLER) {
                self.namespace_deletion(birth).map(|cause| (cause, Vec::new()))
            } else if last.is_by_controller(GARBAGE_COLLECTOR) {
                self.owner_deletion(&owners, birth)
            } else {
                None
            };
            let is_new = |cause: &HistoryRequest| cause != deletion && !causes.contains(&cause);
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

    /// The owners in those creations whose `generateName` fits `name`, or `None` if there are no
    /// such creations. Any of them may have made the object, so the list is empty unless they all
    /// agree.
    pub fn generated(&self, name: &str) -> Option<Vec<Owner>> {
        let mut lists = self.named(generated_prefix(name)?).filter_map(|fact| match &fact.kind {
            FactKind::Generated(owners) => Some(owners),
            _ => None,
        });
        let first = lists.next()?;
        Some(if lists.all(|other| other == first) { first.clone() } else { Vec::new() })
    }
}

/// Whether `cause` can have come before `effect`. The clocks of two servers may differ a little.
fn may_precede(cause: &HistoryRequest, effect: &HistoryRequest) -> bool {
    cause.received <= effect.time.saturating_add(2_000_000)
}

/// Whether the request carries out a deletion that somebody else has started.
pub fn is_follow_up(deletion: &HistoryRequest) -> bool {
    deletion.is_by_controller(GARBAGE_COLLECTOR) || deletion.is_by_controller(NAMESPACE_CONTROLLER)
}

impl Fact {
    fn is_about(&self, owner: &Owner) -> bool {
        if !self.uid.is_empty() && !owner.uid.is_empty() {
            return self.uid == owner.uid;
        }
        let kind = owner.kind.to_ascii_lowercase();
        self.resource == kind || is_plural_of(&self.resource, &kind)
    }
}
