//! Finds the events in a line that is not simply one.
//!
//! One rule finds the events in any JSON ([`search`]), and another undoes what an exporter has done
//! to an event ([`reshaped`]). A wrapper that needs more has a small file of its own. What is
//! inside goes round again ([`unwrapper`]), so they nest in any order. All are read with the span
//! scanner, and an event comes through with its own bytes, however odd they are.

mod aks;
mod broken;
mod container;
pub mod csv_header;
pub mod csv_line;
mod envelope;
mod field_names;
mod foreign;
mod framing;
mod gke;
mod journald;
mod known_forms;
mod large;
mod marks;
mod object;
mod ocsf;
mod otlp;
mod piece;
mod prefix;
mod reshaped;
mod search;
pub mod split;
mod table;
mod text;
mod times;
pub mod torn;
mod unflatten;
mod unwrapper;
mod upgrade;

pub use envelope::as_item;
pub use framing::whole_records_len;
pub use marks::has_audit_marks;
pub use reshaped::UnreadablePart;
pub use text::byte_regex;
pub use times::parse as parse_exported_time;
pub use unwrapper::{Unwrapped, Unwrapper};
pub use upgrade::{Upgrader, is_plain, looks_compact, reads_as_itself};
