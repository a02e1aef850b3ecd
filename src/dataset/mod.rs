//! A Parquet dataset: its columns, the names of its files, where it is kept, and what it records.

pub mod columns;
pub mod converted;
mod delivery;
pub mod manifest;
pub mod missing;
mod name;
mod sink;
pub mod store;

pub use delivery::{Delivery, WrittenFile};
pub use name::{FileName, UNDATED, day_folder, day_of_key, span_of_day};
pub use sink::{ParquetSettings, ParquetSink};
