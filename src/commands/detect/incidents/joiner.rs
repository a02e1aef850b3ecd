//! Decides which alerts are one incident. It takes them in the order of time.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::incident::Incident;
use crate::detect::{Alert, HandoverKind, Raised, Severity};
use crate::event::time::{MICROS_PER_DAY, MICROS_PER_HOUR};
use crate::request::ANONYMOUS;
use crate::sys::recent_map::RecentMap;

/// A caller's story ends when it has raised no alert for this long.
const QUIET_GAP: i64 = 2 * MICROS_PER_HOUR;

/// Past so many incidents, only a severe alert starts another, and past twice as many none does.
const MAX_INCIDENTS: usize = 10_000;

/// Past so many alerts in all, each incident keeps only the first of each rule.
const MAX_KEPT_ALERTS: usize = 20_000;

/// Who has handed something over, how, and when.
#[derive(Clone)]
struct Giver {
    user: Arc<str>,
    kind: HandoverKind,
    time: i64,
}

/// A time in which one caller was part of an incident.
struct Involvement {
    first: i64,
    last: i64,
    incident: usize,
}

enum Slot {
    Incident(Incident),
    MergedInto(usize),
}

#[derive(Default)]
pub struct Incidents {
    slots: Vec<Slot>,
    /// For each caller, in the order of time.
    involvements: HashMap<Arc<str>, Vec<Involvement>>,
    /// The latest giver of each kind, by the ID of a token or the name of a user.
    givers: RecentMap<Arc<str>, Vec<Giver>, 10_000>,
    kept_alerts: usize,
    /// The number of alerts that are in no incident, because there were too many of those.
    pub left_out: u64,
}

impl Incidents {
    /// Lowered alerts are in no story.
    pub fn add(&mut self, raised: &Raised) {
        let mut handovers = raised.handovers.iter().peekable();
        for alert in raised.alerts.iter().filter(|alert| !alert.is_lowered).map(Some).chain([None])
        {
            let until = alert.and_then(|alert| alert.time).unwrap_or(i64::MAX);
            while let Some((time, user, handover)) = handovers.next_if(|(time, ..)| *time <= until)
            {
                let mut givers = self.givers.remove(&handover.recipient).unwrap_or_default();
                givers.retain(|known| known.kind != handover.kind);
                givers.push(Giver { user: user.clone(), kind: handover.kind, time: *time });
                self.givers.insert(handover.recipient.clone(), givers, drop);
            }
            alert.inspect(|&alert| self.add_alert(alert.clone()));
        }
    }

    fn add_alert(&mut self, alert: Alert) {
        let (requester, time) = (alert.requester.clone(), alert.time.unwrap_or(i64::MAX));
        // Anyone can be anonymous, so there only one address makes one story.
        let caller = match &*requester.user {
            "" | ANONYMOUS => format!("\0{}", requester.ip.as_deref().unwrap_or_default()).into(),
            _ => requester.user.clone(),
        };
        let limit =
            if alert.severity >= Severity::High { 2 * MAX_INCIDENTS } else { MAX_INCIDENTS };
        let mut own = match self.incident_of(&caller, time) {
            Some(open) => open,
            None if self.slots.len() >= limit => return self.left_out += 1,
            None => {
                self.slots.push(Slot::Incident(Incident::default()));
                self.slots.len() - 1
            }
        };
        self.involve(caller, time, own);
        let has_room = self.kept_alerts < MAX_KEPT_ALERTS;
        self.kept_alerts += usize::from(self.incident(own).add(alert, has_room));

        for giver in self.givers_to(&requester.user, requester.credential.as_ref(), time) {
            match self.incident_of(&giver.user, giver.time) {
                Some(other) => own = self.merge(own, other),
                // Whoever deploys a workload is in its story only if they have alerts of their own.
                None if giver.kind == HandoverKind::Workload => continue,
                None => self.involve(giver.user.clone(), giver.time, own),
            }
            self.incident(own)
                .add_link((giver.user, giver.kind, requester.user.clone()), giver.time);
        }
    }

    /// A token or a certificate ties its user to its maker for good, and all else for a day.
    fn givers_to(&self, user: &Arc<str>, credential: Option<&Arc<str>>, time: i64) -> Vec<Giver> {
        let of = |recipient, is_token: bool| {
            let givers = self.givers.get(recipient).into_iter().flatten();
            givers.filter(move |giver| (giver.kind == HandoverKind::Token) == is_token)
        };
        let still_counts = |giver: &&Giver| {
            let lasts = matches!(giver.kind, HandoverKind::Token | HandoverKind::Certificate);
            giver.user != *user && (lasts || time.saturating_sub(giver.time) <= MICROS_PER_DAY)
        };
        let all = of(user, false).chain(credential.into_iter().flat_map(|id| of(id, true)));
        all.filter(still_counts).cloned().collect()
    }

    /// The incident that `caller` is part of within the quiet gap around `time`.
    fn incident_of(&self, caller: &str, time: i64) -> Option<usize> {
        let all = self.involvements.get(caller)?;
        let near = all.get(all.partition_point(|it| it.last < time.saturating_sub(QUIET_GAP)))?;
        let mut place =
            Some(near.incident).filter(|_| near.first <= time.saturating_add(QUIET_GAP))?;
        while let Slot::MergedInto(other) = self.slots[place] {
            place = other;
        }
        Some(place)
    }

    fn involve(&mut self, caller: Arc<str>, time: i64, incident: usize) {
        let all = self.involvements.entry(caller).or_default();
        let place = all.partition_point(|it| it.last < time.saturating_sub(QUIET_GAP));
        match all.get_mut(place).filter(|near| near.first <= time.saturating_add(QUIET_GAP)) {
            Some(near) => {
                *near =
                    Involvement { first: near.first.min(time), last: near.last.max(time), incident }
            }
            None => all.insert(place, Involvement { first: time, last: time, incident }),
        }
    }

    fn incident(&mut self, place: usize) -> &mut Incident {
        match &mut self.slots[place] {
            Slot::Incident(incident) => incident,
            Slot::MergedInto(_) => {
                unreachable!("places are followed to their ends before they are used")
            }
        }
    }

    /// Returns the place of the result. The smaller one moves, so that no alert moves often.
    fn merge(&mut self, one: usize, other: usize) -> usize {
        let mut places = [one, other];
        places.sort_by_cached_key(|&place| Reverse(self.incident(place).count));
        let [larger, smaller] = places;
        if larger != smaller {
            let absorbed = std::mem::take(self.incident(smaller));
            self.slots[smaller] = Slot::MergedInto(larger);
            self.incident(larger).absorb(absorbed);
        }
        larger
    }

    /// The incidents, the worst first.
    pub fn ranked(self) -> Vec<Incident> {
        let mut all = Vec::from_iter(self.slots.into_iter().filter_map(|slot| match slot {
            Slot::Incident(incident) => Some(incident),
            Slot::MergedInto(_) => None,
        }));
        all.iter_mut().for_each(Incident::finish);
        all.sort_by_cached_key(|incident| Reverse(incident.rank()));
        all
    }
}
