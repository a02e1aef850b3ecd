//! The fields of an event that users name: in `--where`, `--by`, `--columns` and rules.
//!
//! [`Field::named`] is the one way from a name to a field, and a [`FieldReader`] the one way to its
//! values. A new field is one entry in [`table`].

mod body;
mod derived;
mod falco_fields;
mod falco_values;
mod item;
mod kinds;
mod named;
mod names;
mod parts;
mod path;
mod reader;
pub mod table;
mod transform;

pub use body::BodyPaths;
pub use derived::assumed_identities;
pub use falco_fields::all_names as falco_field_names;
pub use item::{FieldValue, lower_case, number, parsed};
pub use kinds::{Field, PathStart};
pub use named::NamedField;
pub use names::FieldError;
pub use parts::Parts;
pub use reader::FieldReader;
pub use transform::Transformer;
