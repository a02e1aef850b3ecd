//! The RBAC objects that allow what a log shows an identity doing, and no more.
//!
//! ```text
//! event -checks-> Right -usage-> RightsNotes -plan-> rules -write-> YAML
//!                                            -against-> granted rights that nothing used
//! ```

mod against;
mod body_checks;
mod checks;
mod chosen_names;
mod identity;
mod names;
mod namespaces;
mod plan;
mod right;
mod risks;
mod usage;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::AddAssign;

pub use against::{Grants, Unused};
use anyhow::{Result, bail, ensure};
use checks::AllowedRequest;
use identity::MASTERS_GROUP;
use memchr::memmem::Finder;
pub use names::NamePinning;
use namespaces::NamespaceFates;
pub use plan::RolePlan;
use right::Right;
use usage::{Usage, Uses};

use super::yaml::quoted;
use crate::event::{Event, EventKey, UserKey};
use crate::field::Parts;
use crate::json::Value;
use crate::pipeline::PassedOver;
use crate::query::aggregator::{Aggregator, MAX_EXACT_KEY_BYTES, MAX_EXACT_ROWS};
use crate::query::period::Period;
use crate::query::survey::{CountsAs, OutputSizer, Survey, text};
use crate::request::{Phase, impersonated_name, is_long_running};
use crate::select::{RowTest, SelectorValues, Selectors};

/// Notes which rights some identities used.
pub struct RightsSurvey {
    /// The selectors that choose the identities. Only their `user` is set.
    identities: Selectors,
    purpose: Purpose,
    masters: Finder<'static>,
}

enum Purpose {
    Generate(NamePinning),
    /// Compare with granted rules, which list these object names. No other name makes a difference.
    Compare(HashSet<String>),
}

#[derive(Default)]
pub struct RightsNotes {
    /// The period of all events, whoever caused them.
    period: Period,
    has_events: bool,
    /// The uses, by identity and then by the fields of a [`Right`].
    rights: Aggregator<Usage>,
    /// The memberships, by identity and group. Unless grants are compared, only `system:masters` is
    /// noted.
    memberships: Aggregator<u64>,
    namespaces: NamespaceFates,
    /// The ID of the first request that did not fit into a row.
    oversized: Option<String>,
}

impl RightsSurvey {
    /// `users` are the values of `--user`.
    pub fn to_generate(users: Vec<String>, names: NamePinning) -> Result<Self> {
        Self::new(users, Purpose::Generate(names))
    }

    pub fn to_compare(users: Vec<String>, grants: &Grants) -> Result<Self> {
        Self::new(users, Purpose::Compare(grants.resource_names()))
    }

    fn new(user: Vec<String>, purpose: Purpose) -> Result<Self> {
        let identities = SelectorValues { user, ..SelectorValues::default() }.resolve()?;
        Ok(Self { identities, purpose, masters: Finder::new(MASTERS_GROUP) })
    }

    fn selects(&self, identity: &str) -> bool {
        !identity.is_empty() && self.identities.user.allows(|glob| glob.matches(identity))
    }

    fn note_groups(&self, identity: &str, groups: Option<Value>, notes: &mut RightsNotes) {
        let Some(groups) = groups else { return };
        let wants_all = matches!(self.purpose, Purpose::Compare(_));
        if wants_all || self.masters.find(groups.raw()).is_some() {
            for group in groups.items().filter_map(Value::as_str) {
                if wants_all || group == MASTERS_GROUP {
                    notes.memberships.add([identity, &group], 1);
                }
            }
        }
    }

    fn note_right(&self, identity: &str, mut right: Right, uses: Uses, notes: &mut RightsNotes) {
        let mut loose_name = "";
        match &self.purpose {
            Purpose::Compare(listed) => {
                if !right.is_for_url() && !listed.contains(right.name) {
                    right.name = "";
                }
            }
            Purpose::Generate(names) => (right, loose_name) = names.split(right),
        }
        let Right { namespace, group, resource, subresource, name, verb } = right;
        let columns = [identity, namespace, group, resource, subresource, name, verb];
        notes.rights.update(columns, |usage| usage.note(loose_name, uses));
    }
}

impl Survey for RightsSurvey {
    type Notes = RightsNotes;

    /// The server has not yet authorised a request at its first stage, and only a long-running one
    /// has two stages after that.
    fn pairs(&self, event: &Event) -> bool {
        match Phase::of(event) {
            Phase::Received => false,
            Phase::Started => true,
            Phase::Ended => is_long_running(event),
        }
    }

    fn row_test(&self) -> Option<RowTest> {
        let (identities, names) =
            (self.identities.clone(), Parts::USER_NAME.and(Parts::IMPERSONATED_NAME));
        let test = RowTest::new(
            names.and(Parts::STAGE).and(NamespaceFates::PARTS),
            move |event, cluster| {
                Phase::of(event) != Phase::Received
                    && (identities.matches(event, cluster) || NamespaceFates::is_about_one(event))
            },
        );
        Some(test)
    }

    fn note_passed_over(&self, events: PassedOver, notes: &mut RightsNotes) {
        notes.has_events = true;
        events
            .times
            .into_iter()
            .flat_map(<[i64; 2]>::from)
            .for_each(|it| notes.period.include(Some(it)));
    }

    fn note(
        &self,
        event: &Event,
        counts_as: CountsAs,
        _: &mut OutputSizer,
        notes: &mut RightsNotes,
    ) {
        let time = event.time();
        notes.period.include(time);
        notes.has_events = true;
        if Phase::of(event) == Phase::Received {
            return;
        }
        if NamespaceFates::is_about_one(event) {
            notes.namespaces.note_own(event);
        }
        let caller = text(event.user(UserKey::Username));
        let impersonated_name = impersonated_name(event).and_then(Value::as_str);
        let authorised = impersonated_name.as_deref().unwrap_or(&caller);
        let wants_authorised = self.selects(authorised);
        let wants_impersonator = impersonated_name.is_some() && self.selects(&caller);
        if !wants_authorised && !wants_impersonator {
            return;
        }
        let Some(request) = AllowedRequest::of(event) else { return };

        // A stage that does not count still notes its right, so no mistake in pairing loses a rule.
        let count = u64::from(counts_as.request);
        let direct = Uses::at(time, count, 0);
        if wants_authorised {
            let other = impersonated_name.as_ref().and(event.get(EventKey::ImpersonatedUser));
            let groups = other.map_or_else(|| event.user(UserKey::Groups), |it| it.get("groups"));
            self.note_groups(authorised, groups, notes);
            self.note_right(authorised, request.right(), direct, notes);
            notes.namespaces.note_creation_within(event);
            let mut note_implied =
                |right: Right| self.note_right(authorised, right, Uses::at(time, 0, count), notes);
            request.implied_right().into_iter().for_each(&mut note_implied);
            body_checks::each_right_of_body(event, request.right(), note_implied);
        }
        if wants_impersonator {
            self.note_groups(&caller, event.user(UserKey::Groups), notes);
            let note_right = |right: Right| self.note_right(&caller, right, direct, notes);
            request.each_impersonation_right(event, note_right);
        }
        let has_uncounted = notes.rights.rest.is_some() || notes.memberships.rest.is_some();
        if notes.oversized.is_none() && has_uncounted {
            notes.oversized = Some(text(event.get(EventKey::AuditId)).into_owned());
        }
    }

    fn check_limits(&self, total: &RightsNotes) -> Result<()> {
        if let Some(id) = &total.oversized {
            bail!(
                "the request with the auditID {} cannot be counted: its user, group or URL is over \
                 the limit of {MAX_EXACT_KEY_BYTES} bytes; leave it out with --grep '!ID'",
                quoted(id)
            );
        }
        ensure!(
            total.rights.is_complete() && total.memberships.is_complete(),
            "the log has more than {MAX_EXACT_ROWS} different rights, and the result would be \
             incomplete; choose fewer identities with --user{}",
            match self.purpose {
                Purpose::Generate(NamePinning::Always) => ", or leave out --names always",
                _ => "",
            }
        );
        Ok(())
    }
}

impl RightsNotes {
    /// Each identity with the rights that it used, all in order.
    fn rights_by_identity(&self) -> BTreeMap<&str, Vec<(Right<'_>, &Usage)>> {
        let mut identities = BTreeMap::<_, Vec<_>>::new();
        for (columns, usage) in self.rights.sorted_rows() {
            let [identity, namespace, group, resource, subresource, name, verb] = columns;
            let used = (Right { namespace, group, resource, subresource, name, verb }, usage);
            identities.entry(identity).or_default().push(used);
        }
        identities
    }

    /// Pairs of an identity and a group that it was seen in.
    fn memberships(&self) -> BTreeSet<[&str; 2]> {
        self.memberships.sorted_rows().into_iter().map(|(pair, _)| pair).collect()
    }
}

impl AddAssign for RightsNotes {
    fn add_assign(&mut self, more: Self) {
        self.period += more.period;
        self.has_events |= more.has_events;
        self.rights += more.rights;
        self.memberships += more.memberships;
        self.namespaces += more.namespaces;
        self.oversized = self.oversized.take().or(more.oversized);
    }
}
