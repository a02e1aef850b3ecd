//! Levels and stages, which events and policies share.

use std::fmt;

use crate::json::Value;

/// How much of a request is recorded. Each level holds all that the ones before it do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// The request is not recorded.
    None,
    /// Who did what, and the result, without bodies.
    Metadata,
    /// The metadata and the request's body.
    Request,
    /// The metadata and both bodies.
    RequestResponse,
}

/// The point in a request's life at which an event is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// Before the request is handled.
    RequestReceived,
    /// A long-running request has sent its headers. Also the only stage of a failed login.
    ResponseStarted,
    /// The response has been sent.
    ResponseComplete,
    /// The handler panicked.
    Panic,
}

macro_rules! named {
    ($set:ident: $($variant:ident),*) => {
        impl $set {
            pub(crate) const ALL: [Self; 4] = [$(Self::$variant),*];

            /// The spelling in events and policies.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($variant),)* }
            }

            pub(crate) fn from_name(name: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|known| known.name() == name)
            }

            #[inline]
            pub(crate) fn from_json(value: Value) -> Option<Self> {
                $(if value.raw() == concat!("\"", stringify!($variant), "\"").as_bytes() {
                    return Some(Self::$variant);
                })*
                Self::from_name(&value.as_str()?)
            }
        }

        impl fmt::Display for $set {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

named!(Level: None, Metadata, Request, RequestResponse);
named!(Stage: RequestReceived, ResponseStarted, ResponseComplete, Panic);
