//! The kinds of field, and what is known of each without an event.

use super::body::NodeId;
use super::falco_values::{Clock, FromList};
use super::parts::Parts;
use super::table::{FieldDefinition, Read, ValueType};
use super::transform::Transformer;
use crate::event::{self, Event, Keys, RefKey, UserKey};
use crate::json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Field {
    /// A JSON pointer: one value, whatever its type.
    Pointer(FieldPath),
    /// Dotted paths outside the bodies. They go through lists, and each element is a value.
    Dotted(Vec<FieldPath>),
    /// Dotted paths in a body, which one walk collects for all tests.
    InBody(BodyKind, Vec<NodeId>),
    /// One of Falco's fields that is worked out from a list.
    FalcoList(Box<Field>, FromList),
    QueryParameter(String),
    /// The name in the response, if the request is for a pod.
    PodName,
    Clock(Clock),
    Constant(Option<String>),
    /// The whole event, indented.
    Indented,
    /// The whole event, and each of its strings and keys without escapes, for Sigma's keywords.
    Strings,
    /// An entry of the table of fields.
    Named(&'static FieldDefinition),
    /// All values of another field as one text, as `--by` and `--columns` show them.
    Cell(Box<Field>),
    Transformed(Transformer, Vec<Field>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum BodyKind {
    Request,
    Response,
    /// The request's body, with the values of a JSON patch at the places where it puts them.
    Written,
}

impl BodyKind {
    pub fn source(self) -> event::EventKey {
        match self {
            Self::Request | Self::Written => event::EventKey::RequestObject,
            Self::Response => event::EventKey::ResponseObject,
        }
    }
}

/// A path whose first keys are ones that the scan of an event has found already.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FieldPath {
    pub start: PathStart,
    pub rest: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum PathStart {
    Root,
    /// Like the root, for a path that says that it means a key which a log shipper has added.
    AddedKeys,
    Top(event::EventKey),
    User(UserKey),
    ObjectRef(RefKey),
}

impl FieldPath {
    pub fn new(keys: &[impl AsRef<str>]) -> Self {
        let key = |at: usize| keys.get(at).map_or(&b""[..], |key| key.as_ref().as_bytes());
        let inner = match event::EventKey::from_name(key(0)) {
            Some(event::EventKey::User) => UserKey::from_name(key(1)).map(PathStart::User),
            Some(event::EventKey::ObjectRef) => RefKey::from_name(key(1)).map(PathStart::ObjectRef),
            _ => None,
        };
        let (start, used) = match (inner, event::EventKey::from_name(key(0))) {
            (Some(start), _) => (start, 2),
            (None, Some(field)) => (PathStart::Top(field), 1),
            (None, None) => (PathStart::Root, 0),
        };
        Self { start, rest: keys[used..].iter().map(|key| key.as_ref().to_owned()).collect() }
    }

    fn parts(&self) -> Parts {
        match self.start {
            PathStart::Root | PathStart::AddedKeys => Parts::WHOLE,
            PathStart::Top(event::EventKey::ImpersonatedUser) if self.rest == ["username"] => {
                Parts::IMPERSONATED_NAME
            }
            PathStart::Top(event::EventKey::ResponseStatus) if self.rest == ["code"] => Parts::CODE,
            PathStart::Top(key) => Parts::of(key),
            PathStart::User(key) => Parts::user(key),
            PathStart::ObjectRef(key) => Parts::object_ref(key),
        }
    }
}

impl PathStart {
    #[inline]
    pub fn value<'a>(self, event: &Event<'a>) -> Option<Value<'a>> {
        match self {
            Self::Root | Self::AddedKeys => Some(event.root()),
            Self::Top(field) => event.get(field),
            Self::User(field) => event.user(field),
            Self::ObjectRef(field) => event.object_ref(field),
        }
    }
}

impl Field {
    /// Whether each element of a list is a value of its own, and `null` is no text.
    #[inline]
    pub fn is_dotted(&self) -> bool {
        matches!(self, Self::Dotted(_) | Self::InBody(..))
    }

    /// Whether Falco takes it for a list, on which only some operators work.
    pub fn is_falco_list(&self) -> bool {
        match self {
            Self::FalcoList(_, taken) => taken.is_list,
            Self::Transformed(Transformer::List | Transformer::Getopt, _) => true,
            Self::Transformed(transformer, inputs) => {
                transformer.maps_each() && inputs[0].is_falco_list()
            }
            _ => false,
        }
    }

    /// The type that all its values have. It is `None` for a path, whose values can have any.
    pub fn value_type(&self) -> Option<ValueType> {
        match self {
            Self::Named(definition) => Some(definition.value_type),
            _ => None,
        }
    }

    /// The name under which its column may be kept between queries, if that is worth it: the field
    /// has one value at most, and not another in each event.
    pub fn kept_name(&self) -> Option<&'static str> {
        let Self::Named(definition) = self else { return None };
        let is_single = matches!(definition.read, Read::Json(_) | Read::Written(_));
        let repeats = !definition.parts.overlap(Parts::AUDIT_ID.and(Parts::TIMES).and(Parts::URI));
        (is_single && repeats && definition.value_type != ValueType::List)
            .then_some(definition.name)
    }

    /// Whether it is one of ours. Falco's fields keep Falco's meaning, in which all values are
    /// text.
    pub fn is_typed(&self) -> bool {
        self.is_dotted() || matches!(self, Self::Named(_))
    }

    /// Whether numbers compare as numbers.
    pub fn has_numbers(&self) -> bool {
        self.is_dotted()
            || self.value_type() == Some(ValueType::Number)
            || matches!(
                self,
                Self::Transformed(Transformer::Length, _)
                    | Self::Clock(Clock { is_number: true, .. })
            )
            || matches!(self, Self::Constant(Some(text)) if text.parse::<u64>().is_ok())
    }

    /// Whether it is a path at which the server writes nothing but text, so that `007` is not `7`.
    pub fn is_always_text(&self) -> bool {
        use event::EventKey::{RequestObject, ResponseObject, ResponseStatus};
        self.paths().first().is_some_and(|path| match path.start {
            PathStart::Top(RequestObject | ResponseObject | ResponseStatus) => false,
            PathStart::Root | PathStart::AddedKeys => false,
            PathStart::Top(_) | PathStart::User(_) | PathStart::ObjectRef(_) => true,
        })
    }

    fn paths(&self) -> &[FieldPath] {
        match self {
            Self::Pointer(path) => std::slice::from_ref(path),
            Self::Dotted(paths) => paths,
            _ => &[],
        }
    }

    /// Which of the scanned values it is, if it is exactly one.
    pub fn scanned(&self) -> Option<PathStart> {
        match self.paths() {
            [FieldPath { start, rest }] if rest.is_empty() => Some(*start),
            _ => None,
        }
    }

    pub fn is_response_code(&self) -> bool {
        let [FieldPath { start, rest }] = self.paths() else { return false };
        *start == PathStart::Top(event::EventKey::ResponseStatus) && rest[..] == ["code"]
    }

    /// The member of the event without which it is missing.
    pub fn within(&self) -> Option<event::EventKey> {
        match self {
            Self::InBody(body, _) => Some(body.source()),
            Self::FalcoList(list, _) => list.within(),
            Self::PodName => Some(event::EventKey::ResponseObject),
            Self::Named(definition) => definition.within,
            Self::Cell(inner) => inner.within(),
            Self::Transformed(_, inputs) => inputs.iter().find_map(Self::within),
            _ => match self.paths().first()?.start {
                PathStart::Top(field) => Some(field),
                _ => None,
            },
        }
    }

    /// All that is looked at to read it.
    pub fn parts(&self) -> Parts {
        match self {
            Self::Pointer(_) | Self::Dotted(_) => {
                self.paths().iter().map(FieldPath::parts).collect()
            }
            Self::QueryParameter(_) => Parts::URI,
            Self::Clock(_) => Parts::TIMES,
            Self::Constant(_) => Parts::NONE,
            Self::Named(definition) => definition.parts,
            Self::Cell(inner) => inner.parts(),
            Self::Transformed(_, inputs) => inputs.iter().map(Self::parts).collect(),
            Self::InBody(..)
            | Self::FalcoList(..)
            | Self::PodName
            | Self::Indented
            | Self::Strings => Parts::WHOLE,
        }
    }

    /// A rank by the work that it takes to read it.
    pub fn cost(&self) -> u8 {
        use event::EventKey::{RequestObject, ResponseObject};
        match self {
            Self::Indented | Self::Strings => 4,
            _ if matches!(self.within(), Some(RequestObject | ResponseObject)) => 3,
            _ if self.scanned().is_some() => 0,
            Self::Pointer(_) | Self::Dotted(_) | Self::Constant(_) => 1,
            _ => 2,
        }
    }
}
