//! Finds the change that led a controller to another, and puts each follow-up behind that change.
//!
//! An event does not say why a request was made. So a request counts as a follow-up only if the log
//! shows both a tie between the two objects, and that its caller is the one who looks after that tie.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;

use super::stored::{ReplayedChange, actor_of};
use super::{ChangedObject, LOOKBACK_MICROS, ListedChange, SORT_MEMORY};
use crate::commands::history::body::Owner;
use crate::commands::history::entry::{HistoryEntry, ObjectEffect};
use crate::commands::history::family::GARBAGE_COLLECTOR;
use crate::commands::history::replay::NO_KNOWN_CAUSE;
use crate::commands::history::request::HistoryRequest;
use crate::commands::resource::plural_of_kind;
use crate::query::sort::Sorter;
use crate::request::{CallerKind, service_account};
use crate::sys::hash::key_of;
use crate::sys::recent_map::RecentMap;

/// A rollout is over once nothing has followed from it for this long, in microseconds.
const QUIET_MICROS: i64 = 300_000_000;

/// The latest changes of at least so many objects are remembered.
const REMEMBERED_OBJECTS: usize = 20_000;

/// The controllers that fill each new namespace.
const NAMESPACE_FILLERS: [&str; 2] = ["service-account-controller", "root-ca-cert-publisher"];

/// The change that started a chain of them.
#[derive(Clone)]
struct ChainStart {
    request: Rc<HistoryRequest>,
    started_by: Rc<str>,
    /// The time and the number of the listed change under which the chain goes on, if there is one.
    listed_at: Option<[i64; 2]>,
}

/// What last happened to an object.
#[derive(Clone)]
struct LatestChange {
    chain: ChainStart,
    effect: ObjectEffect,
    uid: String,
    controllers: Rc<BTreeSet<String>>,
    /// When the object, or one that it owns, was last changed in this chain.
    active_at: i64,
}

impl LatestChange {
    fn is_deletion(&self) -> bool {
        matches!(self.effect, ObjectEffect::Deleting | ObjectEffect::Deleted)
    }
}

pub struct CauseFinder {
    latest: RecentMap<u128, LatestChange, REMEMBERED_OBJECTS>,
    /// A key is the [`ChainStart::listed_at`] of a change, and then its own number.
    listed: Sorter<3>,
    count: i64,
}

impl Default for CauseFinder {
    fn default() -> Self {
        Self { latest: RecentMap::default(), listed: Sorter::new(SORT_MEMORY, None), count: 0 }
    }
}

fn key(object: &ChangedObject, namespace: &str, plural: &str, name: &str) -> u128 {
    key_of([&*object.cluster, namespace, plural, name])
}

fn own_key(object: &ChangedObject) -> u128 {
    key(object, &object.namespace, &object.plural, &object.name)
}

/// The keys that an owner has if it lies in the object's namespace, and if it lies in none.
fn owner_keys(object: &ChangedObject, owner: &Owner) -> [u128; 2] {
    let plural = plural_of_kind(None, &owner.kind);
    [&*object.namespace, ""].map(|namespace| key(object, namespace, &plural, &owner.name))
}

impl CauseFinder {
    /// Takes the changes in the order in which their requests came in.
    pub fn add(&mut self, mut change: ReplayedChange) -> Result<()> {
        self.count += 1;
        let cause = self.cause_of(&change);
        let (entry, own_place) = (&mut change.entry, self.count);
        let mut chain = match &cause {
            Some((_, cause)) => cause.chain.clone(),
            None => ChainStart {
                request: entry.request.clone().into(),
                started_by: entry.started_by.as_str().into(),
                listed_at: None,
            },
        };
        if cause.is_some() {
            follow(entry, &chain);
        }
        let is_selected = entry.causes.iter().chain([&entry.request]).any(|it| it.is_selected);
        let is_listed = change.is_asked_for && (is_selected || chain.listed_at.is_some());
        if is_listed {
            chain.listed_at.get_or_insert([entry.request.time, own_place]);
        }
        let listed_at = chain.listed_at.filter(|_| is_listed);
        if !change.is_routine && !matches!(entry.effect, ObjectEffect::None | ObjectEffect::Seen) {
            self.note(&change, chain, cause);
        }
        match listed_at {
            Some([time, place]) => {
                self.listed.push([time, place, own_place], None, &change.into_bytes())
            }
            None => Ok(()),
        }
    }

    pub fn finish(self, mut take: impl FnMut(ListedChange) -> Result<()>) -> Result<()> {
        self.listed.finish(&mut |row| {
            let ReplayedChange { object, entry, .. } = ReplayedChange::from_bytes(row.bytes)?;
            take(ListedChange { object, entry, is_follow_up: row.key[1] != row.key[2] })
        })
    }

    /// The latest change of an object, unless that was too long before `request`. A deletion can
    /// wait for finalizers, so it counts for longer.
    fn recent(&mut self, key: u128, request: &HistoryRequest) -> Option<(u128, LatestChange)> {
        let latest = self.latest.remove(&key)?;
        let longest = if latest.is_deletion() { LOOKBACK_MICROS } else { QUIET_MICROS };
        if request.received.saturating_sub(latest.active_at) > longest {
            return None;
        }
        self.latest.insert(key, latest.clone(), drop);
        Some((key, latest))
    }

    fn remember(&mut self, key: u128, change: LatestChange) {
        self.latest.remove(&key);
        self.latest.insert(key, change, drop);
    }

    /// The key and the latest change of the object whose change has led to `change`.
    fn cause_of(&mut self, change: &ReplayedChange) -> Option<(u128, LatestChange)> {
        let ReplayedChange { object, entry, owners, .. } = change;
        let (request, caller) = (&entry.request, CallerKind::of(&entry.request.user));
        let acts_as_itself = caller != CallerKind::Person && request.impersonated.is_empty();
        if !acts_as_itself || entry.effect == ObjectEffect::Seen {
            return None;
        }
        let is_controller = caller == CallerKind::Controller;

        let namespace = self.recent(key(object, "", "namespaces", &object.namespace), request);
        let is_due_to_namespace = |(_, namespace): &(_, LatestChange)| match namespace.effect {
            ObjectEffect::Created => {
                NAMESPACE_FILLERS.iter().any(|it| request.is_by_controller(it))
            }
            _ => namespace.is_deletion() && is_controller,
        };
        let own = self
            .recent(own_key(object), request)
            .filter(|_| request.verb != "create" || is_binding(request) || request.is_deletion());
        let is_due_to_own = |(_, own): &(_, LatestChange)| match own.effect {
            ObjectEffect::Deleting => is_controller || own.controllers.contains(&actor_of(request)),
            ObjectEffect::Created if is_binding(request) => true,
            _ => change.is_routine,
        };
        let of_owners = || {
            owners.iter().find_map(|owner| {
                let mut keys = owner_keys(object, owner).into_iter();
                let (key, latest) = keys.find_map(|key| self.recent(key, request))?;
                let is_same =
                    latest.uid.is_empty() || owner.uid.is_empty() || latest.uid == owner.uid;
                (is_same && looks_after(request, owner, &latest)).then_some((key, latest))
            })
        };
        own.filter(is_due_to_own).or(namespace.filter(is_due_to_namespace)).or_else(of_owners)
    }

    /// Makes `change` the latest of its object. `cause` is what [`Self::cause_of`] gave for it.
    fn note(
        &mut self,
        change: &ReplayedChange,
        chain: ChainStart,
        cause: Option<(u128, LatestChange)>,
    ) {
        let ReplayedChange { object, entry, owners, controllers, .. } = change;
        let own = LatestChange {
            chain,
            effect: entry.effect,
            uid: entry.uid.clone(),
            controllers: controllers.clone().into(),
            active_at: entry.request.time,
        };
        match cause {
            // An object that is being deleted stays so, whatever else is done to it.
            Some((key, cause)) if key == own_key(object) && !own.is_deletion() => {
                return self.remember(key, LatestChange { active_at: own.active_at, ..cause });
            }
            Some((key, cause)) => {
                self.remember(key, LatestChange { active_at: own.active_at, ..cause })
            }
            // An owner replaces what somebody else deletes.
            None if own.is_deletion() => {
                owners.iter().for_each(|it| self.disturb(object, it, &own, entry))
            }
            None => {}
        }
        if !object.name.is_empty() {
            self.remember(own_key(object), own);
        }
    }

    /// Makes the `deletion` of `object` the latest change of its `owner`, unless that is going too.
    fn disturb(
        &mut self,
        object: &ChangedObject,
        owner: &Owner,
        deletion: &LatestChange,
        entry: &HistoryEntry,
    ) {
        let [key, _] = owner_keys(object, owner);
        let known = self.recent(key, &entry.request).map(|(_, known)| known);
        if !known.as_ref().is_some_and(LatestChange::is_deletion) {
            let controllers = known.map(|known| known.controllers).unwrap_or_default();
            let (effect, uid) = (ObjectEffect::Changed, owner.uid.clone());
            self.remember(key, LatestChange { effect, uid, controllers, ..deletion.clone() });
        }
    }
}

fn is_binding(request: &HistoryRequest) -> bool {
    request.subresource == "binding" || request.resource == "bindings"
}

/// Whether `request` is by the controller of `owner`, or by the garbage collector once that goes.
fn looks_after(request: &HistoryRequest, owner: &Owner, latest: &LatestChange) -> bool {
    if request.is_by_controller(GARBAGE_COLLECTOR) {
        return latest.is_deletion();
    }
    // A CronJob starts its Jobs by the clock, and not because it was changed.
    if owner.kind == "CronJob" {
        return false;
    }
    // A policy may leave out the status updates. Kubernetes names its own controllers by the kind.
    let program = service_account(&request.user).map_or(&*request.agent, |(_, name)| name);
    let program = program.rsplit(['/', ':']).next().unwrap_or_default().replace('-', "");
    let kind = owner.kind.to_ascii_lowercase();
    let is_named_for_it = CallerKind::of(&request.user) == CallerKind::Controller
        && program.strip_suffix("controller") == Some(kind.trim_end_matches("controller"));
    is_named_for_it || latest.controllers.contains(&actor_of(request))
}

/// Records in `entry` that `chain` has led to it.
fn follow(entry: &mut HistoryEntry, chain: &ChainStart) {
    entry.notes.retain(|note| note != NO_KNOWN_CAUSE);
    entry.causes.retain(|cause| cause.key != chain.request.key);
    entry.causes.push((*chain.request).clone());
    entry.started_by = chain.started_by.to_string();
}
