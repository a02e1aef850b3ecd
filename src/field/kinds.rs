//! The places in an event that a test can look at.

use super::body::NodeId;
use super::derived::Derived;
use super::falco_values::{Clock, FromList};
use super::transform::Transformer;
use crate::event::{self, Event, Keys, RefField, UserField};
use crate::json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Field {
    /// A JSON pointer: one value, whatever its type.
    Pointer(Path),
    /// Dotted paths outside the bodies. They go through lists, and each element is a value.
    Dotted(Vec<Path>),
    /// Dotted paths in a body, which one walk collects for all tests.
    InBody(Body, Vec<NodeId>),
    /// One of Falco's fields that is worked out from a list.
    FalcoList(Box<Field>, FromList),
    QueryParameter(String),
    /// The name in the response, if the request is for a pod.
    PodName,
    Clock(Clock),
    Constant(Option<String>),
    /// The whole event, indented.
    Indented,
    /// Every string of the event, for Sigma's keywords.
    Strings,
    Derived(Derived),
    Transformed(Transformer, Vec<Field>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Body {
    Request,
    Response,
    /// The request's body, with the values of a JSON patch at the places where it puts them.
    Written,
}

impl Body {
    pub fn source(self) -> event::Field {
        match self {
            Self::Request | Self::Written => event::Field::RequestObject,
            Self::Response => event::Field::ResponseObject,
        }
    }
}

/// A path whose first keys are ones that the scan of an event has found already.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Path {
    pub start: Start,
    pub rest: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Start {
    Root,
    Top(event::Field),
    User(UserField),
    ObjectRef(RefField),
}

impl Path {
    pub fn new(keys: &[impl AsRef<str>]) -> Self {
        let key = |at: usize| keys.get(at).map_or(&b""[..], |key| key.as_ref().as_bytes());
        let inner = match event::Field::from_name(key(0)) {
            Some(event::Field::User) => UserField::from_name(key(1)).map(Start::User),
            Some(event::Field::ObjectRef) => RefField::from_name(key(1)).map(Start::ObjectRef),
            _ => None,
        };
        let (start, used) = match (inner, event::Field::from_name(key(0))) {
            (Some(start), _) => (start, 2),
            (None, Some(field)) => (Start::Top(field), 1),
            (None, None) => (Start::Root, 0),
        };
        Self { start, rest: keys[used..].iter().map(|key| key.as_ref().to_owned()).collect() }
    }
}

impl Start {
    #[inline]
    pub fn value<'a>(self, event: &Event<'a>) -> Option<Value<'a>> {
        match self {
            Self::Root => Some(event.root()),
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

    /// Whether its values have types, so that numbers compare as numbers. Falco's are all text.
    pub fn has_numbers(&self) -> bool {
        self.is_dotted() || matches!(self, Self::Transformed(Transformer::Length, _))
    }

    fn paths(&self) -> &[Path] {
        match self {
            Self::Pointer(path) => std::slice::from_ref(path),
            Self::Dotted(paths) => paths,
            _ => &[],
        }
    }

    /// Which of the scanned values it is, if it is exactly one.
    pub fn scanned(&self) -> Option<Start> {
        match self.paths() {
            [Path { start, rest }] if rest.is_empty() => Some(*start),
            _ => None,
        }
    }

    pub fn is_response_code(&self) -> bool {
        let [Path { start, rest }] = self.paths() else { return false };
        *start == Start::Top(event::Field::ResponseStatus) && rest[..] == ["code"]
    }

    /// The member of the event without which it is missing.
    pub fn within(&self) -> Option<event::Field> {
        match self {
            Self::InBody(body, _) => Some(body.source()),
            Self::FalcoList(list, _) => list.within(),
            Self::PodName => Some(event::Field::ResponseObject),
            Self::Derived(derived) => derived.within(),
            Self::Transformed(_, inputs) => inputs.iter().find_map(Self::within),
            _ => match self.paths().first()?.start {
                Start::Top(field) => Some(field),
                _ => None,
            },
        }
    }

    /// A rank by the work that it takes to read it.
    pub fn cost(&self) -> u8 {
        use event::Field::{RequestObject, ResponseObject};
        match self {
            Self::Indented | Self::Strings => 4,
            _ if matches!(self.within(), Some(RequestObject | ResponseObject)) => 3,
            _ if self.scanned().is_some() => 0,
            Self::Pointer(_) | Self::Dotted(_) | Self::Constant(_) => 1,
            _ => 2,
        }
    }
}
