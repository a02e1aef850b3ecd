//! What selectors ask of an event. A Parquet row can answer too, before it is made an event.

use std::borrow::Cow;

use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;
use crate::request::{credential_issued, credentials_used, impersonated_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFact {
    User,
    ImpersonatedUser,
    Verb,
    Stage,
    Group,
    Resource,
    Subresource,
    /// The one the policy saw, which a caller cannot forge.
    Namespace,
    /// `objectRef`'s, which a create has too.
    Name,
    AuditId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListFact {
    Groups,
    SourceIps,
    UsedCredentials,
    IssuedCredentials,
}

pub trait Facts {
    fn text(&self, text: TextFact) -> Option<Cow<'_, str>>;
    fn any(&self, list: ListFact, test: impl FnMut(&str) -> bool) -> bool;
    fn is_resource_request(&self) -> bool;
    fn code(&self) -> Option<i64>;
    fn time(&self) -> Option<i64>;

    /// Whether [`TextFact::Namespace`] cannot be told from what is at hand.
    fn namespace_is_unknown(&self) -> bool {
        false
    }
}

impl Facts for Event<'_> {
    fn text(&self, text: TextFact) -> Option<Cow<'_, str>> {
        let value = match text {
            TextFact::User => self.user(UserKey::Username),
            TextFact::ImpersonatedUser => impersonated_name(self),
            TextFact::Verb => self.get(EventKey::Verb),
            TextFact::AuditId => self.get(EventKey::AuditId),
            TextFact::Stage => self.get(EventKey::Stage),
            TextFact::Group => self.object_ref(RefKey::ApiGroup),
            TextFact::Resource => self.object_ref(RefKey::Resource),
            TextFact::Subresource => self.object_ref(RefKey::Subresource),
            TextFact::Name => self.object_ref(RefKey::Name),
            TextFact::Namespace => {
                return Some(match self.target().namespace {
                    Cow::Borrowed(namespace) => String::from_utf8_lossy(namespace),
                    Cow::Owned(namespace) => {
                        String::from_utf8_lossy(&namespace).into_owned().into()
                    }
                });
            }
        };
        value?.as_str()
    }

    fn any(&self, list: ListFact, mut test: impl FnMut(&str) -> bool) -> bool {
        let is_met = |item: Value| item.as_str().is_some_and(|item| test(&item));
        let items = |list: Option<_>| list.into_iter().flat_map(Value::items);
        match list {
            ListFact::Groups => items(self.user(UserKey::Groups)).any(is_met),
            ListFact::SourceIps => items(self.get(EventKey::SourceIps)).any(is_met),
            ListFact::UsedCredentials => credentials_used(self).any(is_met),
            ListFact::IssuedCredentials => credential_issued(self).is_some_and(is_met),
        }
    }

    fn is_resource_request(&self) -> bool {
        Event::is_resource_request(self)
    }

    fn code(&self) -> Option<i64> {
        self.response_code()
    }

    fn time(&self) -> Option<i64> {
        Event::time(self)
    }
}
