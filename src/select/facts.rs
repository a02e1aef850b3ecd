//! What selectors ask of an event.

use std::borrow::Cow;

use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;
use crate::request::certificate::certificate_issued;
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

impl TextFact {
    pub fn of<'a>(self, event: &Event<'a>) -> Option<Cow<'a, str>> {
        let value = match self {
            Self::User => event.user(UserKey::Username),
            Self::ImpersonatedUser => impersonated_name(event),
            Self::Verb => event.get(EventKey::Verb),
            Self::AuditId => event.get(EventKey::AuditId),
            Self::Stage => event.get(EventKey::Stage),
            Self::Group => event.object_ref(RefKey::ApiGroup),
            Self::Resource => event.object_ref(RefKey::Resource),
            Self::Subresource => event.object_ref(RefKey::Subresource),
            Self::Name => event.object_ref(RefKey::Name),
            Self::Namespace => {
                return Some(match event.target().namespace {
                    Cow::Borrowed(namespace) => String::from_utf8_lossy(namespace),
                    Cow::Owned(namespace) => {
                        String::from_utf8_lossy(&namespace).into_owned().into()
                    }
                });
            }
        };
        value?.as_str()
    }
}

impl ListFact {
    pub fn any(self, event: &Event, mut test: impl FnMut(&str) -> bool) -> bool {
        let is_met = |item: Value| item.as_str().is_some_and(|item| test(&item));
        let items = |list: Option<_>| list.into_iter().flat_map(Value::items);
        match self {
            Self::Groups => items(event.user(UserKey::Groups)).any(is_met),
            Self::SourceIps => items(event.get(EventKey::SourceIps)).any(is_met),
            Self::UsedCredentials => credentials_used(event).any(is_met),
            Self::IssuedCredentials => {
                credential_issued(event).is_some_and(is_met)
                    || certificate_issued(event).is_some_and(|id| test(&id))
            }
        }
    }
}
