//! Which parts of an event some code reads. A dataset has a column for each part, so this says which
//! columns a question needs.

use crate::event::{EventKey, Keys, RefKey, UserKey};

const FIRST_OF_USER: usize = EventKey::ALL.len();
const FIRST_OF_OBJECT_REF: usize = FIRST_OF_USER + UserKey::ALL.len();
const FIRST_OTHER: usize = FIRST_OF_OBJECT_REF + RefKey::ALL.len();

/// A set of parts. Code that names too few gets a wrong answer, since the others are absent.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Parts(u64);

impl Parts {
    pub const NONE: Self = Self(0);
    pub const IMPERSONATED_NAME: Self = Self::bit(FIRST_OTHER);
    /// The receive time, or without one the stage time, but only to the minute.
    pub const MINUTE: Self = Self::bit(FIRST_OTHER + 1);
    pub const CLUSTER: Self = Self::bit(FIRST_OTHER + 2);
    /// The status code, without the rest of the status.
    pub const CODE: Self = Self::bit(FIRST_OTHER + 3);
    /// The namespace in the `requestURI` of a create or an update. The rest of it may be another's.
    pub const URI_OF_WRITES: Self = Self::bit(FIRST_OTHER + 4);
    /// Any part, even a key that no column has.
    pub const WHOLE: Self = Self(u64::MAX);

    pub const AUDIT_ID: Self = Self::of(EventKey::AuditId);
    pub const STAGE: Self = Self::of(EventKey::Stage);
    pub const VERB: Self = Self::of(EventKey::Verb);
    pub const URI: Self = Self::of(EventKey::RequestUri);
    pub const AGENT: Self = Self::of(EventKey::UserAgent);
    pub const SOURCE_IPS: Self = Self::of(EventKey::SourceIps);
    pub const STATUS: Self = Self::of(EventKey::ResponseStatus);
    pub const ANNOTATIONS: Self = Self::of(EventKey::Annotations);
    pub const USER_NAME: Self = Self::user(UserKey::Username);
    pub const NAME: Self = Self::object_ref(RefKey::Name);
    pub const TIMES: Self =
        Self::of(EventKey::RequestReceivedTimestamp).and(Self::of(EventKey::StageTimestamp));
    /// The API group, the resource and the subresource.
    pub const RESOURCE: Self = Self::object_ref(RefKey::ApiGroup)
        .and(Self::object_ref(RefKey::Resource))
        .and(Self::object_ref(RefKey::Subresource));
    /// What tells the namespace that the server saw, which on a write only the URL has.
    /// The API group's column also says whether there is an `objectRef`.
    pub const NAMESPACE: Self = Self::object_ref(RefKey::Namespace)
        .and(Self::object_ref(RefKey::ApiGroup))
        .and(Self::VERB)
        .and(Self::URI_OF_WRITES);

    const fn bit(index: usize) -> Self {
        Self(1 << index)
    }

    const fn bits(first: usize, count: usize) -> Self {
        Self(((1 << count) - 1) << first)
    }

    /// A member of the event, with all that is in it.
    pub const fn of(key: EventKey) -> Self {
        match key {
            EventKey::User => Self::bits(FIRST_OF_USER, UserKey::ALL.len()),
            EventKey::ObjectRef => Self::bits(FIRST_OF_OBJECT_REF, RefKey::ALL.len()),
            EventKey::ImpersonatedUser => Self::bit(key as usize).and(Self::IMPERSONATED_NAME),
            _ => Self::bit(key as usize),
        }
    }

    pub const fn user(key: UserKey) -> Self {
        Self::bit(FIRST_OF_USER + key as usize)
    }

    pub const fn object_ref(key: RefKey) -> Self {
        Self::bit(FIRST_OF_OBJECT_REF + key as usize)
    }

    pub const fn and(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub const fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub fn overlap(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    /// Whether a body is among them. To read one costs about as much as to read the whole event.
    pub fn need_whole_event(self) -> bool {
        self.overlap(Self::of(EventKey::RequestObject).and(Self::of(EventKey::ResponseObject)))
    }
}

impl FromIterator<Parts> for Parts {
    fn from_iter<T: IntoIterator<Item = Parts>>(all: T) -> Self {
        all.into_iter().fold(Self::NONE, Self::and)
    }
}
