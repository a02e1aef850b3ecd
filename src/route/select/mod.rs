//! Selectors: which events a command looks at.
//!
//! Of one flag's values, some positive one (if there are any) and no negated one must match.
//! Different flags must all match.

mod credential;
mod facts;
mod hint;
mod misses;
mod pattern;
mod selector;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use regex::bytes::Regex;

pub use credential::credentials_used;
use credential::involves_credential;
pub use facts::{Facts, List, Text};
use misses::Misses;
use pattern::{Address, Choice, Code, Glob, Resource};
use selector::Selector;
pub use values::SelectorValues;

use crate::event::Event;
use crate::route::condition::Where;

#[derive(Debug, Default, Clone)]
pub struct Selectors {
    pub user: Choice<Glob>,
    pub user_group: Choice<Glob>,
    pub verb: Choice<Glob>,
    pub namespace: Choice<Glob>,
    pub resource: Choice<Resource>,
    pub name: Choice<Glob>,
    pub stage: Choice<Glob>,
    pub code: Choice<Code>,
    pub source_ip: Choice<Address>,
    pub audit_id: Choice<Glob>,
    /// In microseconds.
    pub time: Option<Range<i64>>,
    pub credential: Choice<Glob>,
    pub grep: Choice<Regex>,
    /// All must hold.
    pub conditions: Vec<Where>,
    /// All of the above as they were typed.
    values: SelectorValues,
    misses: Option<Arc<Misses>>,
}

impl Selectors {
    /// From now on, notes what is needed for [`Self::explain_no_match`]. Clones share the notes.
    pub fn watch_misses(&mut self) {
        self.misses = (!self.values.given().is_empty()).then(|| Arc::new(Misses::new()));
    }

    /// Which selector has let nothing through, and what it saw instead.
    pub fn explain_no_match(&self) -> Option<String> {
        hint::explain_no_match(&self.values, self.misses.as_ref()?)
    }

    #[inline]
    pub fn matches(&self, event: &Event) -> bool {
        let verdict = self.test_facts(event).and_then(|()| self.test_whole(event));
        match (&self.misses, verdict) {
            (Some(misses), Ok(())) => misses.note_match(),
            (Some(misses), Err(failed)) if misses.wants(failed) => misses.note_event(failed, event),
            _ => {}
        }
        verdict.is_ok()
    }

    /// Leaves out the selectors that need the whole event.
    #[inline]
    pub fn may_match(&self, facts: &impl Facts) -> bool {
        let Err(mut failed) = self.test_facts(facts) else { return true };
        if let Some(misses) = self.misses.as_ref().filter(|misses| misses.wants(failed)) {
            // A namespace that cannot be told is let through, but it is seldom other than it seems.
            if failed > Selector::Namespace && !self.allows_namespace(facts) {
                failed = Selector::Namespace;
            }
            misses.note_facts(failed, facts);
        }
        false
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

    /// Fails with the first selector that does not match.
    #[inline]
    fn test_facts(&self, facts: &impl Facts) -> Result<(), Selector> {
        let is = |glob: &Glob, text| glob.matches(&facts.text(text).unwrap_or_default());
        let has_object = || facts.is_resource_request();
        require(Selector::Verb, self.verb.allows(|glob| is(glob, Text::Verb)))?;
        require(Selector::Stage, self.stage.allows(|glob| is(glob, Text::Stage)))?;
        let is_resource = |resource: &Resource| has_object() && resource.matches(facts);
        require(Selector::Resource, self.resource.allows(is_resource))?;
        require(Selector::Name, self.name.allows(|glob| has_object() && is(glob, Text::Name)))?;
        require(Selector::Namespace, self.allows_namespace(facts) || facts.namespace_is_unknown())?;
        require(Selector::User, self.allows_user(facts))?;
        let is_in_group = |glob: &Glob| facts.any(List::Groups, |group| glob.matches(group));
        require(Selector::UserGroup, self.user_group.allows(is_in_group))?;
        let has_code = |code: &Code| facts.code().is_some_and(|found| code.matches(found));
        require(Selector::Code, self.code.allows(has_code))?;
        let is_from = |address: &Address| facts.any(List::SourceIps, |ip| address.matches(ip));
        require(Selector::SourceIp, self.source_ip.allows(is_from))?;
        require(Selector::AuditId, self.audit_id.allows(|glob| is(glob, Text::AuditId)))?;
        let is_in_period = || facts.time().is_some_and(|time| self.may_match_times(time, time));
        require(Selector::Time, self.time.is_none() || is_in_period())
    }

    #[inline]
    fn test_whole(&self, event: &Event) -> Result<(), Selector> {
        let involves = |glob| involves_credential(event, glob);
        require(Selector::Credential, self.credential.allows(involves))?;
        require(Selector::Grep, self.grep.allows(|regex| regex.is_match(event.as_bytes())))?;
        require(Selector::Where, self.conditions.iter().all(|condition| condition.matches(event)))
    }

    #[inline]
    fn allows_namespace(&self, facts: &impl Facts) -> bool {
        self.namespace.allows(|glob| {
            facts.is_resource_request()
                && glob.matches(&facts.text(Text::Namespace).unwrap_or_default())
        })
    }

    /// Each identity is judged alone, or `!system:*` would hide a person who impersonates a
    /// service account.
    #[inline]
    fn allows_user(&self, facts: &impl Facts) -> bool {
        let allows = |name: Cow<str>| self.user.allows(|glob| glob.matches(&name));
        !self.user.is_given()
            || allows(facts.text(Text::User).unwrap_or_default())
            || facts.text(Text::ImpersonatedUser).is_some_and(allows)
    }
}

#[inline]
fn require(selector: Selector, is_met: bool) -> Result<(), Selector> {
    if is_met { Ok(()) } else { Err(selector) }
}
