//! Parquet format 1: events as columns, and back. `docs/analysis.md` describes it for its readers.
//!
//! Writing has two steps, both of which run on any worker. [`rows`] copies what a block's events
//! need and keeps each repeated value once. [`row_group`] later joins many such batches, and parses
//! each distinct value once for all the rows that share it. [`write`] puts the row groups
//! into a file, with its [`checksums`].
//!
//! Reading goes from [`read`], which uses [`prune`] to fetch as little as it can, to [`assemble`].

mod assemble;
mod checksums;
mod chunk;
mod hybrid;
mod job;
mod leaf;
mod prune;
mod read;
mod row_group;
mod rows;
mod schema;
mod shape;
mod stored;
mod write;

pub use assemble::{Assembler, Table};
pub use checksums::starts_like_parquet;
pub use job::{Encoded, Job, MAX_ENCODED_DAYS};
pub use read::{ParquetFile, SelectedRows, Unreadable};
pub use row_group::{RowGroup, encode_row_groups, span_of_both};
pub use rows::{RowEncoder, Rows};
pub use stored::{StorageError, Stored};
pub use write::FileWriter;
