//! The shape that the server nearly always gives each value, which the scan tries first.

use super::keys::{EventKey, RefKey, UserKey};
use crate::json::expected::{self, ExpectedValues};

pub trait UsualShape {
    /// The end of this key's value, which starts at `at`, if it has the usual shape.
    fn usual_end(self, text: &[u8], at: usize) -> Option<usize>;
}

impl UsualShape for EventKey {
    #[inline(always)]
    fn usual_end(self, text: &[u8], at: usize) -> Option<usize> {
        match self {
            Self::Kind => expected::literal(text, at, br#""Event""#),
            Self::ApiVersion => expected::literal(text, at, br#""audit.k8s.io/v1""#),
            Self::SourceIps => expected::strings(text, at),
            Self::ResponseStatus => expected::literal(text, at, br#"{"metadata":{},"code":200}"#),
            Self::Annotations => expected::map(text, at, ExpectedValues::Strings),
            _ => None,
        }
    }
}

impl UsualShape for UserKey {
    #[inline(always)]
    fn usual_end(self, text: &[u8], at: usize) -> Option<usize> {
        match self {
            Self::Groups => expected::strings(text, at),
            Self::Extra => expected::map(text, at, ExpectedValues::ListsOfStrings),
            Self::Username | Self::Uid => None,
        }
    }
}

/// All of these are strings, for which the general scan is as quick.
impl UsualShape for RefKey {
    #[inline(always)]
    fn usual_end(self, _: &[u8], _: usize) -> Option<usize> {
        None
    }
}
