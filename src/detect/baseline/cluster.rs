//! What the baseline knows of the cluster as a whole, and not of one caller.

use serde::{Deserialize, Serialize};

use super::calendar::Calendar;
use super::facts::{Facts, HOURS_PER_DAY, Hour, Key, Now};
use super::objects::{Assumption, Binding, ObjectNote, Role};

/// A namespace is young for this long, so that one for a preview or a test is young all its life.
const YOUNG_HOURS: Hour = 7 * HOURS_PER_DAY;

/// A role, its binding and its workload that come within this long are one installation. Only its
/// first part raises an alert.
const INSTALLATION_HOURS: Hour = 1;

/// The tables are apart, so that a flood of one kind of object evicts no other.
#[derive(Default, Serialize, Deserialize)]
pub struct ClusterFacts {
    namespaces: Facts<14_000>,
    templates: Facts<28_000>,
    /// Powerful roles, bindings and identities, and the subjects and workloads that go with them.
    rights: Facts<56_000>,
    filled_secrets: Facts<1_000>,
}

/// Objects stay until they are deleted, so what is known of them does not expire.
fn lasting(now: Now) -> Now {
    Now { horizon: 0, ..now }
}

impl ClusterFacts {
    pub fn dropped_until(&self) -> Option<Hour> {
        self.templates.dropped_until.max(self.rights.dropped_until)
    }

    /// All namespaces that were made on the baseline's first day are young only for a day, since
    /// that may be the day on which the cluster was set up.
    pub fn is_young(&self, namespace: Key, now: Now, calendar: &Calendar) -> bool {
        self.namespaces.get(namespace, now).is_some_and(|created| {
            let is_early = !calendar.is_grown_up(created.first);
            if is_early {
                !created.is_from_earlier_day(now)
            } else {
                created.age(now) < YOUNG_HOURS
            }
        })
    }

    /// Whether a template of one of `workloads` was seen to meet the rule.
    pub fn excuses_copy(&mut self, workloads: &[Key], rule: Key, now: Now) -> bool {
        let mut keys = workloads.iter().map(|workload| workload.with(rule));
        let known = keys.find(|&key| self.templates.get(key, lasting(now)).is_some());
        known.inspect(|&key| self.templates.note(key, lasting(now))).is_some()
    }

    pub fn was_just_filled(&self, secret: Key, now: Now) -> bool {
        self.filled_secrets.get(secret, now).is_some_and(|filled| filled.last >= now.hour)
    }

    fn knows(&self, key: Key, now: Now) -> bool {
        self.rights.get(key, lasting(now)).is_some()
    }

    fn is_powerful(&self, role: Role, now: Now) -> bool {
        role.is_plainly_powerful || self.knows(role.key, now)
    }

    /// Whether `key` has been powerful since before the installation that may be going on.
    fn is_long_powerful(&self, key: Key, now: Now) -> bool {
        let just_granted = self.rights.get(key.and("granted"), lasting(now));
        self.knows(key, now) && just_granted.is_none_or(|it| it.age(now) > INSTALLATION_HOURS)
    }

    fn grant(&mut self, key: Key, now: Now) {
        if !self.knows(key, now) {
            self.rights.note(key.and("granted"), lasting(now));
        }
        self.rights.note(key, lasting(now));
    }

    /// Whether the request gives a powerful role to someone who did not have it.
    pub fn grants_power(&self, binding: &Binding, now: Now) -> bool {
        let is_known = self.knows(binding.key, now);
        let has_power =
            |role: Role| role.is_plainly_powerful || self.is_long_powerful(role.key, now);
        let is_new = |subject: &Key| !self.knows(binding.key.with(*subject), now);
        // Teams are given `edit` in their namespaces every day, but rarely as an afterthought.
        let matters = is_known || binding.is_wide && binding.role.is_some_and(has_power);
        matters && binding.subjects.as_ref().is_none_or(|subjects| subjects.iter().any(is_new))
    }

    /// Whether the request gives the rights of a powerful identity to something new.
    pub fn assumes_power(&self, assumption: &Assumption, now: Now) -> bool {
        let is_powerful = |&identity: &Key| match assumption.workload {
            None => self.knows(identity, now),
            Some((workload, exists)) => {
                let had_it = exists && self.knows(workload.with(identity), now);
                self.is_long_powerful(identity, now) && !had_it
            }
        };
        assumption.is_plainly_powerful || assumption.identities.iter().any(is_powerful)
    }

    pub fn learn(&mut self, note: &ObjectNote, took_effect: bool, now: Now) {
        match note {
            &ObjectNote::NamespaceCreated(key) => self.namespaces.note_afresh(key, now),
            ObjectNote::Template(workload, rules) => {
                rules.iter().for_each(|&it| self.templates.note(workload.with(it), lasting(now)));
            }
            &ObjectNote::PowerfulRole(role) => self.grant(role, now),
            ObjectNote::Binding(binding) if took_effect => self.learn_binding(binding, now),
            &ObjectNote::AllowedBy(binding, role, identity) if self.is_powerful(role, now) => {
                self.rights.note(binding, lasting(now));
                self.rights.note(identity, lasting(now));
            }
            ObjectNote::Assumes(Assumption {
                identities, workload: Some((workload, _)), ..
            }) => {
                for &identity in identities.iter().filter(|_| took_effect) {
                    if self.knows(identity, now) {
                        self.rights.note(workload.with(identity), lasting(now));
                    }
                }
            }
            &ObjectNote::SecretFilled(secret, _) => self.filled_secrets.note(secret, now),
            _ => {}
        }
    }

    fn learn_binding(&mut self, binding: &Binding, now: Now) {
        let has_power = binding.role.is_some_and(|role| self.is_powerful(role, now));
        if has_power || self.knows(binding.key, now) {
            self.rights.note(binding.key, lasting(now));
            for &subject in binding.subjects.iter().flatten() {
                self.rights.note(binding.key.with(subject), lasting(now));
                if binding.is_wide {
                    self.grant(subject, now);
                }
            }
        }
    }
}
