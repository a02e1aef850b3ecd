//! What selectors ask of an event. A Parquet row can answer too, before it is made an event.

use std::borrow::Cow;

use crate::event::{Event, Field, RefField, UserField};
use crate::json::Value;
use crate::request::{credential_issued, credentials_used, impersonated_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Text {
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
pub enum List {
    Groups,
    SourceIps,
    UsedCredentials,
    IssuedCredentials,
}

pub trait Facts {
    fn text(&self, text: Text) -> Option<Cow<'_, str>>;
    fn any(&self, list: List, test: impl FnMut(&str) -> bool) -> bool;
    fn is_resource_request(&self) -> bool;
    fn code(&self) -> Option<i64>;
    fn time(&self) -> Option<i64>;

    /// Whether [`Text::Namespace`] cannot be told from what is at hand.
    fn namespace_is_unknown(&self) -> bool {
        false
    }
}

impl Facts for Event<'_> {
    fn text(&self, text: Text) -> Option<Cow<'_, str>> {
        let value = match text {
            Text::User => self.user(UserField::Username),
            Text::ImpersonatedUser => impersonated_name(self),
            Text::Verb => self.get(Field::Verb),
            Text::AuditId => self.get(Field::AuditId),
            Text::Stage => self.get(Field::Stage),
            Text::Group => self.object_ref(RefField::ApiGroup),
            Text::Resource => self.object_ref(RefField::Resource),
            Text::Subresource => self.object_ref(RefField::Subresource),
            Text::Name => self.object_ref(RefField::Name),
            Text::Namespace => {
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

    fn any(&self, list: List, mut test: impl FnMut(&str) -> bool) -> bool {
        let is_met = |item: Value| item.as_str().is_some_and(|item| test(&item));
        let items = |list: Option<_>| list.into_iter().flat_map(Value::items);
        match list {
            List::Groups => items(self.user(UserField::Groups)).any(is_met),
            List::SourceIps => items(self.get(Field::SourceIps)).any(is_met),
            List::UsedCredentials => credentials_used(self).any(is_met),
            List::IssuedCredentials => credential_issued(self).is_some_and(is_met),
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
