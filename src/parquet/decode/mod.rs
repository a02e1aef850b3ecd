//! The column chunks of our own files become [`Table`]s: runs of rows, in which a cell is a key
//! into a dictionary.
//!
//! The parquet crate reads the footer and the page headers, and decodes times. The pages of
//! strings are decoded here, in just the encodings that we write; `docs/architecture.md` says why.

mod guard;
mod own_pages;
mod runs;
mod strings;
mod table;
mod times;
mod values;
mod window;

pub use guard::panic_as_error;
pub use own_pages::decompress;
pub use table::{Cells, Table, TableReader, cannot_decode};
pub use values::{Entries, EntriesBuilder, JsonFormat, JsonPrefix, JsonWriter};
pub use window::Window;
