//! JSON as byte ranges: check the grammar, find values, splice changes. No tree, no copies.
//!
//! The grammar is Go's, because kube-apiserver logs a patch as the client's own bytes: strings may
//! hold invalid UTF-8 and lone surrogates, numbers may have any size, and keys may repeat. A
//! stricter reader would let any caller hide an event.

mod edit;
pub mod expected;
mod extent;
mod scan;
mod string;
#[cfg(test)]
pub(crate) mod tests;
mod value;
mod yaml;

pub use edit::Edits;
pub use extent::Extent;
pub use scan::{Cause, MAX_DEPTH, ObjectScan, SyntaxError, skip_space, string_end, value_end};
pub use string::{is_unicode, repair, unescape, write_string, write_string_as_go};
pub use value::{Kind, Member, Value, is_key, strings, strings_and_keys, write_compact};
pub use yaml::write_yaml;
