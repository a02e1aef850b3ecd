//! Parquet format 1: events as columns, and back. `docs/analysis.md` describes it for its readers.
//!
//! Writing has two steps, both of which run on any worker. [`rows`] copies what a block's events
//! need and keeps each repeated value once. [`row_group`] later joins many such batches, and parses
//! each distinct value once for all the rows that share it. [`write`] puts the row groups
//! into a file, with their [`aids`] and [`checksums`].
//!
//! Reading starts at [`read`]. [`search`] sorts out a row group's rows on a few columns, which
//! [`group`] fetches. [`decode`] makes tables of the rows that are needed whole, or [`foreign`] does
//! if another program wrote the file, and [`assemble`], on any worker, makes events of a table.

mod aids;
mod arrow;
mod assemble;
mod checksums;
mod chunk;
mod decode;
mod escapes;
mod footer;
mod foreign;
mod fuzzing;
mod group;
mod hybrid;
mod job;
mod kept;
mod leaf;
mod memo;
mod partition;
mod read;
mod row_group;
mod row_list;
mod rows;
mod schema;
mod search;
mod selected;
mod shape;
mod stored;
mod time_text;
mod write;
mod write_uris;

pub use arrow::{arrow_schema, record_batches};
pub use checksums::{first_read, starts_like_parquet};
pub use footer::{Footer, UnreadableFile};
pub use fuzzing::check_reading;
pub use job::{EncodeJob, Encoded, MAX_ENCODED_DAYS};
pub use kept::KeptColumns;
pub use read::ParquetFile;
pub use row_group::{RowGroup, encode_row_groups, span_of_both};
pub use rows::{Fingerprint, RowEncoder, Rows};
pub use search::{Found, Numbering};
pub use selected::SelectedRows;
pub use stored::{RandomAccess, StorageError, joined};
pub use write::FileWriter;
