//! Parquet format 1: events as columns, and back. `docs/analysis.md` describes it for its readers.
//!
//! Writing has two steps, both of which run on any worker. [`rows`] copies what a block's events
//! need and keeps each repeated value once. [`row_group`] later joins many such batches, and parses
//! each distinct value once for all the rows that share it.
//!
//! Reading goes from [`read`], which uses [`prune`] to fetch as little as it can, to [`assemble`].

mod assemble;
mod chunk;
mod hybrid;
mod leaf;
mod prune;
mod read;
mod row_group;
mod rows;
mod schema;
mod shape;

pub use assemble::{Assembler, Table};
pub use read::{ParquetFile, SelectedRows, StorageError, Stored, Unreadable};
pub use row_group::{RowGroup, encode_row_groups, file_writer, span_of_both};
pub use rows::{RowEncoder, Rows};
