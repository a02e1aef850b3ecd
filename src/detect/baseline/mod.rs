//! What is usual for each caller. `docs/baseline.md` has the rules.
//!
//! ```text
//! event -Sightings (is it the first of its kind this hour?)-> Behaviour      on every worker
//! Behaviour -Baseline::assess-> Assessment: what is new                      in the order of time
//! alert + Assessment -Baseline::judge-> new, routine or a repeat
//! ```

mod activity;
mod calendar;
mod callers;
mod cluster;
mod facts;
mod novelty;
mod objects;
mod sightings;
mod signal;

use serde::{Deserialize, Serialize};

use activity::Activity;
use calendar::Calendar;
pub use calendar::DAYS_REMEMBERED;
use callers::Callers;
use cluster::ClusterFacts;
pub use facts::Key;
use facts::{Facts, HOURS_PER_DAY, Hour, Now, hour_of};
pub use novelty::Assessment;
use novelty::{Comparison, Origins};
use objects::ObjectNote;
pub use sightings::{Sightings, row_filters};
pub use signal::{BaselineUse, Novelty, RoutineFields, Signal};

use crate::event::Event;
use crate::event::time::MICROS_PER_HOUR;
use crate::request::{CallerKind, Outcome};
use crate::sys::plural::counted;

/// All that the baseline needs of one event.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Behaviour {
    activity: Activity,
    notes: Vec<ObjectNote>,
}

impl Behaviour {
    /// `met_rules` gives the keys of the rules on templates whose conditions the event meets.
    pub fn of(event: &Event, cluster: Option<&str>, met_rules: impl FnOnce() -> Vec<Key>) -> Self {
        let activity = Activity::of(event, cluster);
        Self { notes: objects::notes_of(event, cluster, &activity, met_rules), activity }
    }

    /// The Secret that the request has created, if the event does not show its type.
    pub fn unseen_secret(&self) -> Option<Key> {
        self.notes.iter().find_map(|note| match note {
            &ObjectNote::SecretCreated(secret) => Some(secret),
            _ => None,
        })
    }

    /// The keys under which the Secret may be known that the request has filled with a token.
    pub fn filled_secret(&self) -> Option<[Key; 2]> {
        self.notes.iter().find_map(|note| match note {
            &ObjectNote::SecretFilled(named, unnamed) => Some([named, unnamed]),
            _ => None,
        })
    }

    pub fn writes_template(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, ObjectNote::Template(..)))
    }

    fn copy(&self) -> Option<(&[Key], Key)> {
        self.notes.iter().find_map(|note| match note {
            ObjectNote::Copy(templates, revision) => Some((&templates[..], *revision)),
            _ => None,
        })
    }
}

/// A request as the baseline has judged it.
pub struct Assessed<'a> {
    behaviour: &'a Behaviour,
    outcome: Outcome,
    now: Now,
    /// A request without a time is compared with nothing.
    has_time: bool,
    pub assessment: Assessment,
}

/// An alert, as far as that decides whether it is routine or a repeat.
pub struct AlertTraits<'a> {
    /// Stands for the rule and the severity.
    pub rule: Key,
    /// A correlation has none that counts, since its message has a number that changes.
    pub message: Option<&'a str>,
    /// The rule's [`RoutineFields`], with a hash of the values of the other ones.
    pub routine: Option<(&'a RoutineFields, Key)>,
    /// Whether the rule has lowered its own level, since this is how programs work. Then the alert
    /// repeats from any of the caller's pods.
    pub is_of_program: bool,
}

pub enum Familiarity {
    /// The alert keeps its severity. The sentence says if the rule is new for a known caller.
    Notable(Option<String>),
    /// The alert is routine or a repeat, as the sentence says.
    Lowered(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    calendar: Calendar,
    callers: Callers,
    origins: Origins,
    cluster: ClusterFacts,
    /// The alerts and the novelties that were reported, to know their repeats.
    reported: Facts<56_000>,
}

impl Baseline {
    /// Compares a request with what is usual for its caller, and learns from it.
    pub fn assess<'a>(
        &mut self,
        behaviour: &'a Behaviour,
        outcome: Outcome,
        time: Option<i64>,
    ) -> Assessed<'a> {
        let (activity, hour) = (&behaviour.activity, time.map(hour_of));
        hour.inspect(|&hour| self.calendar.note(hour, activity.kind == CallerKind::Controller));
        let (now, is_refused) = (self.calendar.now(hour.unwrap_or(0)), outcome == Outcome::Refused);
        let has_failed = outcome == Outcome::Failed;
        let is_in_young_namespace = self.cluster.is_young(activity.namespace, now, &self.calendar);
        let mut assessment = Assessment { is_in_young_namespace, ..Assessment::default() };
        if let Some(caller) = activity.caller.filter(|_| hour.is_some()) {
            let (origins, calendar, found) = (&mut self.origins, &self.calendar, assessment);
            assessment = self.callers.with(caller, now.hour, !is_refused, |profile| {
                Comparison {
                    activity,
                    caller,
                    now,
                    is_refused,
                    has_failed,
                    profile,
                    origins,
                    calendar,
                    found,
                }
                .run()
            });
        }
        Assessed { behaviour, outcome, now, has_time: hour.is_some(), assessment }
    }

    /// Learns what the request says of the cluster's objects. Its rules must have been judged before.
    pub fn learn_objects(&mut self, request: &Assessed) {
        let took_effect = matches!(request.outcome, Outcome::Succeeded | Outcome::Unknown);
        for note in &request.behaviour.notes {
            match note {
                &ObjectNote::AccountExists(account) if request.has_time => {
                    self.callers.with(account, request.now.hour, true, |_| {});
                }
                _ => self.cluster.learn(note, took_effect, request.now),
            }
        }
    }

    /// Whether the request gives a signal about the cluster's objects.
    pub fn gives(&self, signal: Signal, request: &Assessed) -> bool {
        let (cluster, now) = (&self.cluster, request.now);
        let mut notes = request.behaviour.notes.iter();
        match signal {
            Signal::PowerfulRole => notes
                .any(|it| matches!(it, ObjectNote::Binding(it) if cluster.grants_power(it, now))),
            Signal::PowerfulIdentity => notes
                .any(|it| matches!(it, ObjectNote::Assumes(it) if cluster.assumes_power(it, now))),
            // Where the event has a body, the rule's own condition has seen the Secret's type.
            Signal::FilledWithToken => {
                request.behaviour.unseen_secret().is_none_or(|it| cluster.was_just_filled(it, now))
            }
            _ => false,
        }
    }

    /// Whether a controller copies a template that was seen to meet the rule.
    pub fn excuses_copy(&mut self, rule: Key, request: &Assessed) -> bool {
        let templates = request.behaviour.copy().map_or(&[][..], |(templates, _)| templates);
        self.cluster.excuses_copy(templates, rule, request.now)
    }

    pub fn was_reported(&self, key: Key, request: &Assessed) -> bool {
        let fact = self.reported.get(key, request.now);
        fact.is_some_and(|fact| fact.first.abs_diff(request.now.hour) < HOURS_PER_DAY)
    }

    /// Notes that something is reported, and returns whether it has been within a day already.
    pub fn report(&mut self, key: Key, request: &Assessed) -> bool {
        let is_repeat = self.was_reported(key, request);
        if !is_repeat {
            self.reported.note_afresh(key, request.now);
        }
        is_repeat
    }

    /// Judges an alert that is no novelty, and learns from it.
    pub fn judge(&mut self, alert: &AlertTraits, request: &Assessed) -> Familiarity {
        if !request.has_time {
            return Familiarity::Notable(None);
        }
        let verdict = self.judge_routine(alert, request);
        let Familiarity::Notable(_) = verdict else { return verdict };

        let Activity { caller, origin, namespace, .. } = &request.behaviour.activity;
        let what = match (alert.message, request.behaviour.copy()) {
            // Each pod of one revision has a name of its own.
            (Some(_), Some((_, revision))) => revision,
            (Some(message), None) => Key::of(message),
            (None, _) if alert.routine.is_some_and(|(fields, _)| fields.has_namespace) => {
                *namespace
            }
            (None, _) => Key::default(),
        };
        let is_doubted =
            request.assessment.novelties.iter().any(|it| it.signal < Signal::NewAction);
        let whence = match alert.is_of_program && !is_doubted {
            true => origin.network.unwrap_or_default(),
            false => origin.holder.unwrap_or_default().with(origin.address),
        };
        let who = caller.unwrap_or_default().with(origin.program);
        match self.report(alert.rule.with(what).with(who).with(whence), request) {
            true => Familiarity::Lowered(REPEAT.to_owned()),
            false => verdict,
        }
    }

    fn judge_routine(&mut self, alert: &AlertTraits, request: &Assessed) -> Familiarity {
        let (Assessed { assessment, now, outcome, .. }, activity) =
            (request, &request.behaviour.activity);
        let (Some(caller), Some((fields, values))) = (activity.caller, alert.routine) else {
            return Familiarity::Notable(None);
        };
        // A dry run that is routine must not excuse the real thing.
        let is_only_tried = [u8::from(matches!(outcome, Outcome::DryRun | Outcome::Refused))];
        let origin = &activity.origin;
        let habit =
            alert.rule.with(values).and(is_only_tried).with(origin.program).with(origin.system);
        let networks = [origin.network.unwrap_or_default()].into_iter();
        let networks = networks.chain(assessment.roams.then(|| Key::of("any network")));
        let namespace = if fields.has_namespace { activity.namespace } else { Key::default() };
        let young = assessment.is_in_young_namespace.then(|| Key::of("any young namespace"));
        let namespaces = [namespace].into_iter().chain(young);
        let keys =
            networks.flat_map(|it| namespaces.clone().map(move |ns| habit.with(it).with(ns)));

        self.callers.with(caller, now.hour, false, |profile| {
            let facts = &mut profile.facts;
            let known = keys.clone().filter_map(|key| facts.get(key, *now));
            let days = known.filter(|fact| fact.is_from_earlier_day(*now)).map(|it| it.days).max();
            let is_first = facts.get(alert.rule, *now).is_none() && assessment.days_known > 0;
            if assessment.teaches {
                keys.chain([alert.rule]).for_each(|key| facts.note(key, *now));
            }
            match days.filter(|_| assessment.is_familiar && *outcome != Outcome::Refused) {
                Some(days) => Familiarity::Lowered(format!(
                    "routine: has done this on {}",
                    counted(days, "day")
                )),
                None => Familiarity::Notable(is_first.then(|| {
                    format!(
                        "the first such alert for this caller in {}",
                        counted(assessment.days_known, "day")
                    )
                })),
            }
        })
    }

    /// The time in microseconds from which something can be new, or `None` if nothing was seen.
    pub fn grown_up_at(&self) -> Option<i64> {
        Some(i64::from(self.calendar.grown_up_at()?) * MICROS_PER_HOUR)
    }

    /// Whether it has had to forget something that it still needed. Credentials come and go, and
    /// are needed only for a day.
    pub fn is_full(&self, time: i64) -> bool {
        let is_recent = |last: Hour| last + HOURS_PER_DAY > hour_of(time);
        self.callers.dropped_until.or(self.cluster.dropped_until()).is_some()
            || self.origins.credentials.dropped_until.is_some_and(is_recent)
    }
}

pub const REPEAT: &str = "repeats an alert of the last 24 hours";
