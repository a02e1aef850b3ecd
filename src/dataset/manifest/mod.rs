//! The manifest: hash chains of records that say which files a dataset should have.
//!
//! ```text
//! _manifest/<writer>/0000000001-<start of its hash>.jsonl   what one writer added
//! _manifest/days/2026-03-01/0000000001.jsonl                what was compacted or pruned in one day
//! ```
//!
//! A record is always published before the files that it adds, and before those that it replaces
//! are removed. So a file without a record is never a writer's work in progress. No record is ever
//! changed or removed. `docs/dataset.md` has the format.

mod hash;
mod head;
mod keys;
mod record;
mod writer;

pub use hash::Sha256;
pub use head::Head;
pub use keys::{PublicKey, SigningKey};
pub use record::{Command, FOLDER, ListedFile, Record, RecordKey, ReplacedFile, SignedRecord};
pub use writer::{Commit, IDLE_INTERVAL, Writer};
