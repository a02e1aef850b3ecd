//! The manifest: hash chains of records that say which files a dataset should have.
//!
//! ```text
//! _dataset/id.json                                          the name that every record carries
//! _manifest/<writer>/0000000001-<start of its hash>.jsonl   what one writer added
//! _manifest/days/2026-03-01/0000000001.jsonl                what was compacted or pruned in one day
//! ```
//!
//! A record is always published before the files that it adds, and before those that it replaces
//! are removed. So a file without a record is never a writer's work in progress. No record is ever
//! changed or removed. `docs/dataset.md` has the format.

mod admission;
mod chain;
mod day;
mod finding;
mod hash;
mod head;
mod history;
mod identity;
mod inventory;
mod keys;
mod record;
mod unrecorded;
mod writer;

pub use admission::{Applicant, Refusal, mark_signed, refuse_if_signed};
pub use chain::{Chain, StoredRecord, Trust};
pub use day::{Fate, edited_days, files_to_read, read_day_chain, was_removed};
pub use finding::{Finding, Kind};
pub use hash::{Sha256, hash_file};
pub use head::{Head, KeptHead, Origin};
pub use history::History;
pub use identity::{DatasetId, IDENTITY_KEY, place_of};
pub use inventory::{Inventory, Listing, Snapshot};
pub use keys::{PublicKey, SigningKey};
pub use record::{
    Command, FOLDER, ListedFile, Record, RecordKey, ReplacedFile, SignedRecord, day_chain,
};
pub use unrecorded::{Omissions, Unrecorded};
pub use writer::{Commit, IDLE_INTERVAL, Writer};
