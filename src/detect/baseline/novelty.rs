//! Compares one request with its caller's profile, and learns from it.
//!
//! Nothing is learned from a refused request. A network, a client or an address that is new is on
//! probation, and on its first day the requests from it teach nothing else.

use serde::{Deserialize, Serialize};

use super::activity::{Activity, namespace_key};
use super::calendar::{Calendar, DAYS_REMEMBERED};
use super::callers::Profile;
use super::facts::{EARLIER_DAY, Fact, Facts, Hour, Key, Now};
use super::signal::{Novelty, Signal};
use crate::request::CallerKind;
use crate::request::action::Action;
use crate::sys::plural::counted;

/// A pause of this many days, which is more than a long weekend, counts before a sensitive action.
const SHORT_DORMANCY: u32 = 5;
/// One of this many days counts before any request.
const LONG_DORMANCY: u32 = 14;

/// Something is a caller's habit once it has happened on this many days.
const HABIT_DAYS: u8 = 2;
/// A new network is rarer, and so takes this many.
const ROAMING_DAYS: u8 = 3;

/// Where callers come from, across all of them.
#[derive(Default, Serialize, Deserialize)]
pub struct Origins {
    /// The networks of each kind of caller.
    networks: Facts<14_000>,
    /// Each credential, and each of its addresses.
    pub credentials: Facts<112_000>,
}

/// What the baseline makes of one request.
#[derive(Debug, Default)]
pub struct Assessment {
    pub novelties: Vec<Novelty>,
    /// Whether it may be routine: nothing about it is new or on probation.
    pub is_familiar: bool,
    /// Whether it may teach a routine.
    pub teaches: bool,
    /// Whether the caller comes from ever new networks, so that its routine cannot depend on them.
    pub roams: bool,
    pub is_in_young_namespace: bool,
    /// For how many days the caller has been calling, up to those that are remembered.
    pub days_known: u32,
}

/// The comparison of one request, while it is made.
pub struct Comparison<'a> {
    pub activity: &'a Activity,
    pub caller: Key,
    pub now: Now,
    pub is_refused: bool,
    /// Whether it was allowed, but came to nothing.
    pub has_failed: bool,
    pub profile: &'a mut Profile,
    pub origins: &'a mut Origins,
    pub calendar: &'a Calendar,
    pub found: Assessment,
}

impl Comparison<'_> {
    pub fn run(mut self) -> Assessment {
        let days = self.calendar.days_between(self.profile.since, self.now.hour);
        self.found.days_known = days.min(DAYS_REMEMBERED);
        (self.found.is_familiar, self.found.teaches) = (true, !self.is_refused);

        self.compare_pause();
        self.compare_network();
        self.compare_client();
        self.compare_credential();
        if let Some(action) = self.activity.action.filter(|_| !self.activity.is_controller_task) {
            self.compare_action(action);
        }

        if !self.is_refused {
            let (profile, hour) = (&mut *self.profile, self.now.hour);
            let (first, last) = profile.active.unwrap_or((hour, hour));
            profile.active = Some((first.min(hour), last.max(hour)));
            profile.since = profile.since.min(hour);
        }
        self.found.novelties.sort_by_key(|novelty| novelty.signal);
        self.found
    }

    fn report(&mut self, signal: Signal, thing: Key, sentence: String) {
        let key = self.caller.and([signal as u8]).with(thing);
        self.found.novelties.push(Novelty { signal, key, related: Vec::new(), sentence });
        self.found.is_familiar = false;
    }

    /// Notes that the request has the fact `key` of its caller, if `is_learned`.
    fn see(&mut self, key: Key, is_new: bool, is_learned: bool) -> Fact {
        let fact = self.profile.facts.if_seen(key, self.now, is_new);
        if is_learned {
            self.profile.facts.store(key, fact, self.now);
        }
        fact
    }

    /// Whether `habit` has happened on `days` days, the first of them an earlier one.
    fn has_habit(&self, habit: Key, days: u8) -> bool {
        let fact = self.profile.facts.get(habit, self.now);
        fact.is_some_and(|fact| fact.days >= days && fact.is_from_earlier_day(self.now))
    }

    /// Reports a part of the origin that is on probation.
    fn doubt(&mut self, fact: Fact, signal: Signal, thing: Key, words: &str) {
        if fact.is_on_probation(self.now) {
            let is_first_day = fact.is_new_today(self.now);
            self.found.teaches &= !is_first_day;
            let sentence = if is_first_day { words.to_owned() } else { format!("{words}, again") };
            self.report(signal, thing, sentence);
        }
    }

    fn compare_pause(&mut self) {
        // A controller has nothing to do until somebody gives it something.
        if self.activity.kind == CallerKind::Controller {
            return;
        }
        let (profile, hour) = (&mut *self.profile, self.now.hour);
        let last = profile.active.map_or(profile.since, |(_, last)| last);
        let pause = self.calendar.days_between(last, hour);
        // A weekly job is dormant only the first time.
        let is_long = pause >= SHORT_DORMANCY && 2 * pause > 3 * profile.longest_pause;
        let woke = is_long.then_some((hour, pause)).or(profile.woke);
        if !self.is_refused {
            (profile.woke, profile.longest_pause) = (woke, profile.longest_pause.max(pause));
        }
        let is_awake_today = |&(at, _): &(Hour, u32)| (at..at + EARLIER_DAY).contains(&hour);
        if let Some((_, days)) = woke.filter(is_awake_today)
            && (days >= LONG_DORMANCY || self.activity.action.is_some())
        {
            self.report(
                Signal::Dormant,
                Key::default(),
                format!("back after {days} days without a request"),
            );
            self.found.teaches = false;
        }
    }

    fn compare_network(&mut self) {
        let (Some(network), now) = (self.activity.origin.network, self.now) else { return };
        let (key, habit) = (Key::of("network").with(network), Key::of("roams"));
        let of_kind = key.and(self.activity.kind.name());
        let is_unseen = self.profile.facts.get(key, now).is_none();
        self.found.roams = self.has_habit(habit, ROAMING_DAYS);

        // A caller without a past is compared with the others of its kind.
        let has_habits = self.profile.has_habits(now.hour);
        let among_kind =
            self.origins.networks.if_seen(of_kind, now, self.calendar.is_grown_up(now.hour));
        let is_new = if has_habits { !self.found.roams } else { among_kind.is_new_today(now) };
        let fact = self.see(key, is_new, !self.is_refused);
        if !self.is_refused {
            self.origins.networks.store(of_kind, among_kind, now);
            if is_unseen && has_habits {
                self.profile.facts.note(habit, now);
            }
        }
        let words = match has_habits {
            true => "from a network that is new for this caller".to_owned(),
            false => format!("from a network that no {} has used", self.activity.kind.name()),
        };
        if !self.found.roams {
            self.doubt(fact, Signal::NewNetwork, network, &words);
        }
    }

    fn compare_client(&mut self) {
        // People try new tools. Their routine still holds only for the tool that it was learned with.
        if self.activity.kind != CallerKind::Person {
            let program = self.activity.origin.program;
            let is_new = self.profile.has_habits(self.now.hour);
            let fact = self.see(Key::of("client").with(program), is_new, !self.is_refused);
            self.doubt(
                fact,
                Signal::NewClient,
                program,
                "with a client that is new for this caller",
            );
        }
    }

    fn compare_credential(&mut self) {
        let (origin, now) = (&self.activity.origin, self.now);
        let is_comparable = self.activity.kind != CallerKind::Person && origin.network.is_some();
        let Some(holder) = origin.holder.filter(|_| is_comparable) else { return };
        // A pod has one address of each family.
        let credential = self.caller.with(holder).and([u8::from(origin.is_ipv6)]);
        let (at_address, habit) = (credential.with(origin.address), Key::of("moves"));
        let known = &self.origins.credentials;
        let has_moved = known.get(at_address, now).is_none()
            && known
                .get(credential, now)
                .is_some_and(|it| origin.has_one_home || it.is_from_earlier_day(now));
        // Behind a proxy, every credential of a caller moves, but within its usual networks.
        let is_habit = self.found.is_familiar && self.has_habit(habit, HABIT_DAYS);
        let fact = known.if_seen(at_address, now, has_moved && !is_habit);
        if !self.is_refused {
            self.origins.credentials.note(credential, now);
            self.origins.credentials.store(at_address, fact, now);
            if has_moved {
                self.profile.facts.note(habit, now);
            }
        }
        let words = "with a credential that was first used from another address";
        self.doubt(fact, Signal::MovedCredential, at_address, words);
    }

    fn compare_action(&mut self, action: Action) {
        let (now, variant) = (self.now, self.activity.variant);
        let key_of = |action: Action| Key::of("action").and([action as u8]).with(variant);
        let has_done = |action| self.profile.facts.get(key_of(action), now).is_some();
        let lists_secrets = has_done(Action::ListSecrets);
        let is_implied =
            lists_secrets && matches!(action, Action::ReadSecret | Action::ReadHelmReleases);
        let is_learned = self.found.teaches;
        let fact =
            self.see(key_of(action), self.profile.is_known(now.hour) && !is_implied, is_learned);
        let days = counted(self.found.days_known, "day");
        if fact.is_new_today(now) {
            let sentence = format!("{} for the first time in {days}", action.words());
            self.report(Signal::NewAction, key_of(action), sentence);
            self.found.teaches = false;
        }
        // A deployer looks for its objects in a namespace before that exists.
        if let Some(group) = namespace_group(action).filter(|_| !self.has_failed) {
            self.compare_namespace(group, fact.is_new_today(now), is_learned);
        }
    }

    /// `group` names the actions that share their namespaces.
    fn compare_namespace(&mut self, group: &str, is_new_action: bool, is_learned: bool) {
        let (now, namespace) = (self.now, self.activity.namespace);
        let of_group = Key::of(group).with(self.activity.variant);
        let (key, enters_old, enters_any) =
            (of_group.with(namespace), of_group.and("old"), of_group.and("any"));
        let is_unseen = self.profile.facts.get(key, now).is_none();
        let is_for_all = namespace == namespace_key(None, b"");
        // An operator that watches all Secrets fetches single ones wherever a workload needs them.
        let sees_all =
            self.profile.facts.get(of_group.with(namespace_key(None, b"")), now).is_some();
        let is_habit = self.has_habit(enters_old, HABIT_DAYS)
            || group == "Secrets" && sees_all && self.has_habit(enters_any, 1);
        let is_known = self.profile.is_known(now.hour);
        let is_old_and_unseen =
            is_unseen && is_known && !is_new_action && !self.found.is_in_young_namespace;
        let is_new = is_old_and_unseen && (!is_habit || self.activity.is_in_special_namespace());
        let fact = self.see(key, is_new, is_learned);
        for (habit, is_due) in
            [(enters_old, is_old_and_unseen), (enters_any, is_unseen && !is_for_all)]
        {
            if is_due && is_learned {
                self.profile.facts.note(habit, now);
            }
        }
        if fact.is_new_today(now) {
            let place = if is_for_all { "across the cluster" } else { "in this namespace" };
            self.report(Signal::NewNamespace, key, format!("its first use of {group} {place}"));
            self.found.teaches = false;
            // One rollout to many namespaces is one alert, and so is one installation in a namespace.
            let is_special = [u8::from(self.activity.is_in_special_namespace())];
            let related = [of_group.and(is_special), namespace].map(|it| self.caller.with(it));
            self.found.novelties.last_mut().into_iter().for_each(|it| it.related = related.into());
        }
    }
}

/// A caller's namespaces are learned for each of these groups. Other actions have no namespace.
fn namespace_group(action: Action) -> Option<&'static str> {
    use Action::*;
    Some(match action {
        ReadSecret | ListSecrets => "Secrets",
        EnterPod | ForwardPort | AddEphemeralContainer => "ways into pods",
        WriteWorkload | DeleteWorkload => "workloads",
        ChangeRbac => "RBAC",
        MintToken => "tokens",
        _ => return None,
    })
}
