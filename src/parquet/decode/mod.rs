//! Column chunks become [`Table`]s: runs of rows, in which a cell is a key into a dictionary.
//!
//! The parquet crate reads the footer and the page headers, decompresses files without our
//! checksums, and decodes numbers. The pages of strings are decoded here, because its column readers
//! hide the dictionary keys, and those are what lets a value be escaped once and tested once.

mod delta;
mod guard;
mod numbers;
mod own_pages;
mod placement;
mod runs;
mod strings;
mod table;
mod values;
mod window;

pub use guard::panic_as_error;
pub use placement::Placement;
pub use table::{Cells, Table, TableReader};
pub use values::{Entries, Prefix, Speller, Spelling};
pub use window::Window;
