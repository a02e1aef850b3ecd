//! Selectors: which events a command looks at.
//!
//! Of one flag's values, some positive one (if there are any) and no negated one must match.
//! Different flags must all match.

mod credential;
mod facts;
mod pattern;
mod values;

use std::ops::Range;

use regex::bytes::Regex;

pub use credential::credentials_used;
pub use facts::{Facts, List, Text};
use pattern::{Address, Choice, Code, Glob, Resource};
pub use values::SelectorValues;

use crate::event::Event;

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
    /// In microseconds.
    pub time: Option<Range<i64>>,
    pub grep: Choice<Regex>,
}

impl Selectors {
    #[inline]
    pub fn matches(&self, event: &Event) -> bool {
        self.may_match(event) && self.grep.allows(|regex| regex.is_match(event.as_bytes()))
    }

    /// All but `--grep`, which needs the whole event.
    #[inline]
    pub fn may_match(&self, facts: &impl Facts) -> bool {
        let is = |glob: &Glob, text| glob.matches(&facts.text(text).unwrap_or_default());
        let is_object = |glob, text| facts.is_resource_request() && is(glob, text);
        self.verb.allows(|glob| is(glob, Text::Verb))
            && self.stage.allows(|glob| is(glob, Text::Stage))
            && self
                .resource
                .allows(|resource| facts.is_resource_request() && resource.matches(facts))
            && self.name.allows(|glob| is_object(glob, Text::Name))
            && (self.namespace.allows(|glob| is_object(glob, Text::Namespace))
                || facts.namespace_is_unknown())
            && self.user.allows(|glob| {
                is(glob, Text::User)
                    || facts.text(Text::ImpersonatedUser).is_some_and(|name| glob.matches(&name))
            })
            && self.user_group.allows(|glob| facts.any(List::Groups, |group| glob.matches(group)))
            && self.code.allows(|code| facts.code().is_some_and(|found| code.matches(found)))
            && self.source_ip.allows(|address| facts.any(List::SourceIps, |ip| address.matches(ip)))
            && self
                .time
                .as_ref()
                .is_none_or(|span| facts.time().is_some_and(|time| span.contains(&time)))
    }

    /// Whether an event from between these two times, both included, could match.
    pub fn may_match_times(&self, earliest: i64, latest: i64) -> bool {
        self.time.as_ref().is_none_or(|span| span.start <= latest && earliest < span.end)
    }
}
