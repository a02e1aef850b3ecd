//! The fields of an event that users name: in conditions, rules, `--columns` and `--by`.

mod body;
mod credential;
mod derived;
mod falco_fields;
mod falco_values;
mod item;
mod kinds;
mod named;
mod names;
mod transform;

pub use body::{BodyPaths, Found};
pub use credential::{ISSUED_CREDENTIAL, USED_CREDENTIAL, credential_issued, credentials_used};
pub use derived::Outcome;
pub use falco_fields::all_names as falco_field_names;
pub use falco_values::{indented, query_parameter};
pub use item::{Item, Visit, lower_case, number, parsed};
pub use kinds::{Body, Field, Path, Start};
pub use named::{NamedField, duration_micros, object};
pub use names::FieldError;
pub use transform::Transformer;
