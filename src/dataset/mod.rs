//! A Parquet dataset: the names of its files, what it records, and how it is written and looked
//! after.

pub mod converted;
pub mod day_index;
mod delivery;
pub mod manifest;
pub mod missing;
mod name;
mod sink;
pub mod upkeep;
pub mod write;

pub use delivery::Delivery;
pub use name::{FileName, UNDATED, day_folder, day_of_key, span_of_day};
pub use sink::{ParquetSettings, ParquetSink};
