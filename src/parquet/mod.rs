//! Parquet format 1: events as columns, and back. `docs/analysis.md` describes it for its readers.
//!
//! Writing has two steps, both of which run on any worker. [`rows`] copies what a block's events
//! need and keeps each repeated value once. [`row_group`] later joins many such batches, and parses
//! each distinct value once for all the rows that share it. [`write`] puts the row groups
//! into a file, with its [`checksums`].
//!
//! Reading starts at [`read`]. [`prune`] finds the rows that may match from a few columns,
//! [`decode`] makes tables of those rows, or [`foreign`] does if another program wrote the file,
//! and [`assemble`], on any worker, makes events of a table.

mod arrow;
mod assemble;
mod checksums;
mod chunk;
mod decode;
mod foreign;
mod fuzzing;
mod hybrid;
mod job;
mod leaf;
mod prune;
mod read;
mod row_group;
mod rows;
mod schema;
mod selected;
mod shape;
mod stored;
mod time_text;
mod verdicts;
mod write;

pub use arrow::{arrow_schema, record_batches};
pub use checksums::starts_like_parquet;
pub use fuzzing::check_reading;
pub use job::{EncodeJob, Encoded, MAX_ENCODED_DAYS};
pub use read::{ParquetFile, UnreadableFile};
pub use row_group::{RowGroup, encode_row_groups, span_of_both};
pub use rows::{Fingerprint, RowEncoder, Rows};
pub use selected::SelectedRows;
pub use stored::{RandomAccess, StorageError};
pub use write::FileWriter;
