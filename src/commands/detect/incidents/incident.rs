//! One story: its alerts, its callers, and how they are connected.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::detect::{Alert, HandoverKind, Severity};
use crate::event::time;
use crate::sys::plural::counted;
use crate::untrusted::shell_word;

/// Past so many alerts, an incident keeps only the first of each further rule.
const MAX_ALERTS: usize = 200;
const MAX_LINKS: usize = 50;

/// A summary names so many callers and rules.
const NAMED_IN_SUMMARY: usize = 3;

/// The command for an incident's requests reaches this far beyond its alerts.
const MARGIN_MICROS: i64 = 300_000_000;

/// The giver, the way, and the recipient.
pub type Link = (Arc<str>, HandoverKind, Arc<str>);

#[derive(Default)]
pub struct Incident {
    /// In the order of time.
    pub alerts: Vec<Alert>,
    /// The number of its alerts, including those that were not kept.
    pub count: u64,
    /// The times of the first and the last alert.
    pub period: Option<(i64, i64)>,
    /// Each caller, with the time at which it came into the story.
    users: BTreeMap<Arc<str>, i64>,
    /// The title of each rule, with its highest severity.
    rules: BTreeMap<String, Severity>,
    links: BTreeSet<Link>,
}

impl Incident {
    /// Returns whether the alert is kept. Without `has_room`, only a rule's first one is.
    pub(super) fn add(&mut self, alert: Alert, has_room: bool) -> bool {
        let is_news = self.rules.get(alert.rule()).is_none_or(|&known| known < alert.severity);
        if is_news {
            self.rules.insert(alert.rule().to_owned(), alert.severity);
        }
        self.count += 1;
        self.cover(alert.time.map(|time| (time, time)));
        self.add_user(alert.requester.user.clone(), alert.time.unwrap_or(i64::MAX));
        let is_kept = is_news || has_room && self.alerts.len() < MAX_ALERTS;
        self.alerts.extend(is_kept.then_some(alert));
        is_kept
    }

    /// `time` is that of the handover.
    pub(super) fn add_link(&mut self, link: Link, time: i64) {
        self.add_user(link.0.clone(), time);
        if self.links.len() < MAX_LINKS {
            self.links.insert(link);
        }
    }

    fn add_user(&mut self, user: Arc<str>, time: i64) {
        self.users.entry(user).and_modify(|known| *known = time.min(*known)).or_insert(time);
    }

    fn cover(&mut self, period: Option<(i64, i64)>) {
        let periods = self.period.into_iter().chain(period);
        self.period = periods.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)));
    }

    /// Leaves the alerts out of order, until [`Self::finish`].
    pub(super) fn absorb(&mut self, other: Self) {
        self.alerts.extend(other.alerts);
        self.count += other.count;
        self.cover(other.period);
        other.users.into_iter().for_each(|(user, time)| self.add_user(user, time));
        for (rule, severity) in other.rules {
            self.rules.entry(rule).and_modify(|it| *it = severity.max(*it)).or_insert(severity);
        }
        self.links.extend(other.links.into_iter().take(MAX_LINKS.saturating_sub(self.links.len())));
    }

    pub(super) fn finish(&mut self) {
        self.alerts.sort_by_key(|alert| alert.time.unwrap_or(i64::MAX));
    }

    /// The ID of its first alert, so that it stays the same while the story goes on.
    pub fn id(&self) -> String {
        format!("{:032x}", self.alerts.first().map_or(0, |first| first.id))
    }

    pub fn severity(&self) -> Severity {
        self.rules.values().copied().max().unwrap_or_default()
    }

    /// The greatest is the worst. Many kinds of alert say more than many alerts.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        // ATT&CK's techniques have numbers, and its tactics only names.
        let is_tactic =
            |tag: &&String| tag.starts_with("attack.") && !tag.contains(char::is_numeric);
        let tactics =
            BTreeSet::from_iter(self.alerts.iter().flat_map(Alert::tags).filter(is_tactic));
        let took_effect =
            self.alerts.iter().any(|it| !it.outcome.is_some_and(|it| it.is_failure()));
        (self.severity(), self.rules.len() + tactics.len(), took_effect, self.period.map(|it| it.1))
    }

    /// The callers, in the order in which they came into the story.
    pub fn users(&self) -> Vec<&str> {
        let mut users = Vec::from_iter(&self.users);
        users.sort_by_key(|&(_, time)| time);
        users.into_iter().map(|(user, _)| &**user).collect()
    }

    /// How one caller has let another act, in sentences.
    pub fn links(&self) -> Vec<String> {
        self.links.iter().map(|(from, kind, to)| format!("{from} {} {to}", kind.words())).collect()
    }

    /// One sentence. It has event text, and so is not safe for a terminal.
    pub fn summary(&self) -> String {
        if self.only_alert().is_some() {
            return self.headline();
        }
        let users = self.users().into_iter();
        let users =
            Vec::from_iter(users.map(|it| if it.is_empty() { "(not authenticated)" } else { it }));
        format!("{}: {}", listed(&users, ", ", "other caller"), self.headline())
    }

    fn only_alert(&self) -> Option<&Alert> {
        self.alerts.first().filter(|_| self.count == 1)
    }

    /// What happened: the message of its only alert, or else its worst rules.
    pub fn headline(&self) -> String {
        if let Some(only) = self.only_alert() {
            return only.message.clone();
        }
        let mut rules = Vec::from_iter(&self.rules);
        let first_place = |rule: &str| self.alerts.iter().position(|alert| alert.rule() == rule);
        rules.sort_by_cached_key(|&(rule, severity)| (Reverse(severity), first_place(rule)));
        let rules = Vec::from_iter(rules.into_iter().map(|(rule, _)| rule.as_str()));
        listed(&rules, "; ", "other rule")
    }

    /// The period that has all its requests, to the second.
    pub fn period_of_requests(&self) -> Option<(i64, i64)> {
        let (first, last) = self.period?;
        let earliest = self.alerts.iter().filter_map(|alert| Some(alert.time? - alert.reach));
        let earliest = earliest.chain(self.users.values().copied()).fold(first, i64::min);
        let second = |micros: i64| micros - micros.rem_euclid(1_000_000);
        Some((second(earliest - MARGIN_MICROS), second(last + MARGIN_MICROS)))
    }

    /// The command that shows all its requests. `inputs` are as they were typed.
    pub fn command(&self, inputs: &[String]) -> String {
        let mut words = Vec::from(["audit-proc", "filter"].map(String::from));
        words.extend(inputs.iter().map(|input| shell_word(input)));
        // A name that `--user` would read as a pattern or a list cannot be selected.
        let is_plain = |user: &&str| {
            user.starts_with(char::is_alphanumeric) && !user.contains(['*', ',', '…', '['])
        };
        let users = self.users();
        if users.iter().all(is_plain) {
            words.extend(users.iter().map(|user| format!("--user {}", shell_word(user))));
        }
        if let Some((since, until)) = self.period_of_requests() {
            words.push(format!(
                "--since {} --until {}",
                time::timestamp(since),
                time::timestamp(until)
            ));
        }
        words.join(" ")
    }
}

fn listed(names: &[&str], separator: &str, noun: &str) -> String {
    let (shown, more) = names.split_at(names.len().min(NAMED_IN_SUMMARY));
    let more = (!more.is_empty()).then(|| format!("{separator}and {}", counted(more.len(), noun)));
    shown.join(separator) + &more.unwrap_or_default()
}
