//! What a policy would keep of a log, rule by rule, and how that differs from another policy.

mod blind_spots;
mod describe;
mod report;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

pub use report::ReplayReport;
use serde::Serialize;

use super::WRITE_VERBS;
use crate::commands::figures::add_by_field;
use crate::commands::resource::resource_parts;
use crate::event::{Event, EventKey, Level, Stage, UserKey};
use crate::policy::Policy;
use crate::query::aggregator::Aggregator;
use crate::query::period::Period;
use crate::query::survey::{CountsAs, OutputSizer, Survey, line_bytes, text};
use crate::request::node_name;

const ALL_NODES: &str = "system:node:*";

pub struct PolicyReplay {
    pub policy: Policy,
    /// The old policy, which `policy` would replace.
    pub against: Option<Policy>,
}

#[derive(Default)]
pub struct ReplayNotes {
    /// The volume under the new policy, by the position of the matching rule.
    rules: BTreeMap<Option<usize>, LogVolume>,
    /// The volume under the old policy.
    old: LogVolume,
    /// What changes level, indexed by [`LevelChange`]. The keys are the user, verb, API group,
    /// resource or path, and subresource.
    changes: [Aggregator<Amount>; 4],
    /// The old policy's rules that any event matched.
    old_rules: BTreeSet<Option<usize>>,
    period: Period,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
struct LogVolume {
    events: u64,
    bytes: u64,
    kept_events: u64,
    kept_bytes: u64,
    /// Kept events that would be larger, had the input recorded the bodies that the rule wants.
    lacking_bodies: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
struct Amount {
    /// Requests count at their last event, so an omitted early stage is not a lost request.
    requests: u64,
    events: u64,
    /// The bytes that the log gains or loses.
    bytes: u64,
}

/// How the new policy changes an event's level. [`ReplayReport::new`] relies on this order.
#[derive(Clone, Copy)]
enum LevelChange {
    Stops,
    Starts,
    Lowers,
    Raises,
}

/// What one policy makes of one event.
struct PolicyVerdict {
    rule: Option<usize>,
    /// The level is [`Level::None`] if the event is not recorded.
    level: Level,
    volume: LogVolume,
}

impl PolicyVerdict {
    fn new(policy: &Policy, event: &Event, sizer: &mut OutputSizer) -> Self {
        let rule = policy.rule_for(event);
        let kept = rule.and_then(|rule| Some((rule, sizer.kept_bytes(policy, rule, event)?)));
        let level = kept.map_or(Level::None, |(rule, _)| policy.effect(rule).level);
        let volume = LogVolume {
            events: 1,
            bytes: line_bytes(event),
            kept_events: kept.is_some().into(),
            kept_bytes: kept.map_or(0, |(_, bytes)| bytes),
            lacking_bodies: lacks_body(event, level).into(),
        };
        Self { rule, level, volume }
    }
}

fn lacks_body(event: &Event, wanted: Level) -> bool {
    let is_write = || WRITE_VERBS.contains(&&*text(event.get(EventKey::Verb)));
    wanted >= Level::Request
        && event.level().is_none_or(|recorded| recorded < wanted)
        && event.stage() != Some(Stage::RequestReceived)
        && (wanted == Level::RequestResponse || is_write())
}

impl Survey for PolicyReplay {
    type Notes = ReplayNotes;

    fn note(
        &self,
        event: &Event,
        counts_as: CountsAs,
        sizer: &mut OutputSizer,
        notes: &mut ReplayNotes,
    ) {
        let new = PolicyVerdict::new(&self.policy, event, sizer);
        if counts_as.event {
            *notes.rules.entry(new.rule).or_default() += new.volume;
            notes.period.include(event.time());
        }
        if let Some(against) = &self.against {
            let old = PolicyVerdict::new(against, event, sizer);
            if counts_as.event {
                notes.old += old.volume;
                notes.old_rules.insert(old.rule);
            }
            notes.compare(event, counts_as, [old, new]);
        }
    }

    /// Only the comparison counts requests.
    fn pairs(&self, _: &Event) -> bool {
        self.against.is_some()
    }
}

impl ReplayNotes {
    fn compare(&mut self, event: &Event, counts_as: CountsAs, [old, new]: [PolicyVerdict; 2]) {
        let change = match (old.level, new.level) {
            (old, new) if old == new => return,
            (_, Level::None) => LevelChange::Stops,
            (Level::None, _) => LevelChange::Starts,
            (old, new) if new < old => LevelChange::Lowers,
            _ => LevelChange::Raises,
        };
        let [group, mut resource, subresource] = resource_parts(event);
        if !event.is_resource_request() {
            resource = String::from_utf8_lossy(&event.path()).into_owned().into();
        }
        let (user, verb) = (text(event.user(UserKey::Username)), text(event.get(EventKey::Verb)));
        // A large cluster's nodes would otherwise fill the list with one row each.
        let user = if node_name(&user).is_some() { ALL_NODES } else { &user };
        let amount = Amount {
            requests: counts_as.request.into(),
            events: counts_as.event.into(),
            bytes: u64::from(counts_as.event)
                * old.volume.kept_bytes.abs_diff(new.volume.kept_bytes),
        };
        self.changes[change as usize].add([user, &verb, &group, &resource, &subresource], amount);
    }
}

impl AddAssign for ReplayNotes {
    fn add_assign(&mut self, more: Self) {
        for (rule, volume) in more.rules {
            *self.rules.entry(rule).or_default() += volume;
        }
        self.old += more.old;
        self.old_rules.extend(more.old_rules);
        self.period += more.period;
        self.changes.iter_mut().zip(more.changes).for_each(|(total, more)| *total += more);
    }
}

add_by_field!(LogVolume { events, bytes, kept_events, kept_bytes, lacking_bodies });
add_by_field!(Amount { requests, events, bytes });
