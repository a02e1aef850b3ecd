//! Selectors: which events a command looks at.
//!
//! Of one flag's values, some positive one (if there are any) and no negated one must match.
//! Different flags must all match.

pub mod condition;
mod facts;
mod grep;
mod hint;
mod misses;
mod passed;
mod pattern;
mod row_test;
mod selector;
mod selector_tests;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

pub use facts::{ListFact, TextFact};
use grep::{GrepPattern, searched_text};
use misses::Misses;
pub use passed::SelectorSet;
use pattern::{Address, CodePattern, FlagValues, Glob, ResourcePattern};
pub use row_test::{FirstOfEachHour, RowFilter, RowTest};
pub use selector::Selector;
pub use selector_tests::SelectorTests;
pub use values::SelectorValues;

use crate::event::Event;
use crate::redact::Redactor;
use crate::select::condition::Where;

#[derive(Debug, Default, Clone)]
pub struct Selectors {
    pub user: FlagValues<Glob>,
    pub user_group: FlagValues<Glob>,
    pub verb: FlagValues<Glob>,
    pub namespace: FlagValues<Glob>,
    pub resource: FlagValues<ResourcePattern>,
    pub name: FlagValues<Glob>,
    pub stage: FlagValues<Glob>,
    pub code: FlagValues<CodePattern>,
    pub source_ip: FlagValues<Address>,
    pub audit_id: FlagValues<Glob>,
    /// The period of `--since` and `--until`, in microseconds.
    pub time: Option<Range<i64>>,
    pub credential: FlagValues<Glob>,
    pub grep: FlagValues<GrepPattern>,
    /// The conditions of `--where`, which must all hold.
    pub conditions: Vec<Where>,
    /// The selectors as they were typed.
    values: SelectorValues,
    misses: Option<Arc<Misses>>,
}

impl Selectors {
    /// From now on, notes what is needed for [`Self::explain_no_match`]. Clones share the notes.
    /// They hold nothing that `redactor` removes.
    pub fn watch_misses(&mut self, redactor: Option<Redactor>) {
        self.misses = (!self.values.given().is_empty()).then(|| Arc::new(Misses::new(redactor)));
    }

    /// Each selector as `flag=value`, sorted.
    pub fn given(&self) -> Vec<String> {
        let mut given = self.values.given();
        given.sort();
        given.dedup();
        given
    }

    /// Which selector has let nothing through, and what it saw instead.
    pub fn explain_no_match(&self) -> Option<String> {
        hint::explain_no_match(&self.values, self.misses.as_ref()?)
    }

    #[inline]
    pub fn matches(&self, event: &Event, cluster: Option<&str>) -> bool {
        let verdict = self.test(event, cluster);
        match (&self.misses, verdict) {
            (Some(misses), Ok(())) => misses.note_match(),
            (Some(misses), Err(failed)) if misses.wants(failed) => misses.note_event(failed, event),
            _ => {}
        }
        verdict.is_ok()
    }

    /// The given selectors that [`Self::passes`] can test, in the order in which they are tested.
    pub fn of_facts(&self) -> Vec<Selector> {
        let is_given = |&selector: &Selector| match selector {
            Selector::Grep | Selector::Where => false,
            Selector::Time => self.time.is_some(),
            _ => !self.values.of(selector).is_empty(),
        };
        Selector::ALL.into_iter().filter(is_given).collect()
    }

    /// Returns `passes`, and otherwise notes for [`Self::explain_no_match`] that `selector` is the
    /// first to turn `event` away.
    fn noting_miss(&self, selector: Selector, event: &Event, passes: bool) -> bool {
        if let Some(misses) = self.misses.as_ref().filter(|it| !passes && it.wants(selector)) {
            misses.note_event(selector, event);
        }
        passes
    }

    /// Notes that events have matched which [`Self::matches`] will not be shown.
    pub fn note_unseen_match(&self) {
        self.misses.iter().for_each(|misses| misses.note_match());
    }

    /// Notes that `failed` has turned away events whose values were not read.
    pub fn note_unseen_miss(&self, failed: Selector) {
        if let Some(misses) = self.misses.as_ref().filter(|misses| misses.wants(failed)) {
            misses.add(failed, "");
        }
    }

    /// Whether an event from between these two times, both included, could match.
    #[inline]
    pub fn may_match_times(&self, earliest: i64, latest: i64) -> bool {
        let may_match =
            self.time.as_ref().is_none_or(|span| span.start <= latest && earliest < span.end);
        if !may_match && let Some(misses) = &self.misses {
            misses.note_times(earliest, latest);
        }
        may_match
    }

    /// Whether every time is in the period, if all lie within `span`, which may be unknown.
    pub fn has_all_times(&self, span: Option<(i64, i64)>) -> bool {
        let has =
            |period: &Range<i64>, (first, last)| period.contains(&first) && period.contains(&last);
        self.time.as_ref().is_none_or(|period| span.is_some_and(|span| has(period, span)))
    }

    /// Selectors that need the whole event pass.
    #[inline(always)]
    pub fn passes(&self, selector: Selector, event: &Event) -> bool {
        let is = |glob: &Glob, text: TextFact| glob.matches(&text.of(event).unwrap_or_default());
        let has_object = || event.is_resource_request();
        match selector {
            Selector::Verb => self.verb.allows(|glob| is(glob, TextFact::Verb)),
            Selector::Stage => self.stage.allows(|glob| is(glob, TextFact::Stage)),
            Selector::Resource => self.resource.allows(|it| has_object() && it.matches(event)),
            Selector::Name => self.name.allows(|glob| has_object() && is(glob, TextFact::Name)),
            Selector::Namespace => self.allows_namespace(event),
            Selector::User => self.allows_user(event),
            Selector::UserGroup => self
                .user_group
                .allows(|glob| ListFact::Groups.any(event, |group| glob.matches(group))),
            Selector::Code => {
                self.code.allows(|it| event.response_code().is_some_and(|code| it.matches(code)))
            }
            Selector::SourceIp => {
                self.source_ip.allows(|it| ListFact::SourceIps.any(event, |ip| it.matches(ip)))
            }
            Selector::AuditId => self.audit_id.allows(|glob| is(glob, TextFact::AuditId)),
            Selector::Time => {
                self.time.is_none() || event.time().is_some_and(|it| self.may_match_times(it, it))
            }
            Selector::Credential => self.credential.allows(|glob| involves_credential(event, glob)),
            Selector::Grep | Selector::Where => true,
        }
    }

    /// Fails with the first selector that does not match. The calls are written out, so that one
    /// that was not given costs a single branch.
    #[inline]
    fn test(&self, event: &Event, cluster: Option<&str>) -> Result<(), Selector> {
        require(Selector::Verb, self.passes(Selector::Verb, event))?;
        require(Selector::Stage, self.passes(Selector::Stage, event))?;
        require(Selector::Resource, self.passes(Selector::Resource, event))?;
        require(Selector::Name, self.passes(Selector::Name, event))?;
        require(Selector::Namespace, self.passes(Selector::Namespace, event))?;
        require(Selector::User, self.passes(Selector::User, event))?;
        require(Selector::UserGroup, self.passes(Selector::UserGroup, event))?;
        require(Selector::Code, self.passes(Selector::Code, event))?;
        require(Selector::SourceIp, self.passes(Selector::SourceIp, event))?;
        require(Selector::AuditId, self.passes(Selector::AuditId, event))?;
        require(Selector::Time, self.passes(Selector::Time, event))?;
        require(Selector::Credential, self.passes(Selector::Credential, event))?;
        require(Selector::Grep, self.passes_grep(event))?;
        require(Selector::Where, self.passes_conditions(event, cluster))
    }

    #[inline]
    fn passes_grep(&self, event: &Event) -> bool {
        !self.grep.is_given() || {
            let text = searched_text(event);
            self.grep.allows(|pattern| pattern.matches(&text))
        }
    }

    #[inline]
    fn passes_conditions(&self, event: &Event, cluster: Option<&str>) -> bool {
        self.conditions.iter().all(|condition| condition.matches(event, cluster))
    }

    /// Whether none is given, so that every event matches.
    pub fn is_empty(&self) -> bool {
        self.of_facts().is_empty() && !self.need_whole_events()
    }

    /// Whether a selector may look at the bodies of an event.
    pub fn need_whole_events(&self) -> bool {
        self.grep.is_given() || self.credential.is_given() || !self.conditions.is_empty()
    }

    #[inline]
    fn allows_namespace(&self, event: &Event) -> bool {
        self.namespace.allows(|glob| {
            event.is_resource_request()
                && glob.matches(&TextFact::Namespace.of(event).unwrap_or_default())
        })
    }

    /// Each identity is judged alone, or `!system:*` would hide a person who impersonates a
    /// service account.
    #[inline]
    fn allows_user(&self, event: &Event) -> bool {
        let allows = |name: Cow<str>| self.user.allows(|glob| glob.matches(&name));
        !self.user.is_given()
            || allows(TextFact::User.of(event).unwrap_or_default())
            || TextFact::ImpersonatedUser.of(event).is_some_and(allows)
    }
}

/// Whether the request used or issued a credential that `glob` matches, with or without its `JTI=`.
fn involves_credential(event: &Event, glob: &Glob) -> bool {
    let is_it = |id: &str| {
        glob.matches(id) || id.split_once('=').is_some_and(|(_, bare)| glob.matches(bare))
    };
    ListFact::UsedCredentials.any(event, is_it) || ListFact::IssuedCredentials.any(event, is_it)
}

#[inline]
fn require(selector: Selector, is_met: bool) -> Result<(), Selector> {
    if is_met { Ok(()) } else { Err(selector) }
}
