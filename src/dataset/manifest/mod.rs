//! The manifest: hash chains of records that say which files a dataset should have.
//!
//! ```text
//! _dataset/id.json                                          the name that every record carries
//! _manifest/<writer>/0000000001-<start of its hash>.jsonl   what one writer added
//! _manifest/days/2026-03-01/0000000001.jsonl                the compactions and prunes of one day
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

pub use admission::{AdmissionRequest, WriterRefusal, mark_signed, refuse_if_signed};
pub use chain::{Chain, StoredRecord, Trust};
pub use day::{FileFate, edited_days, files_to_read, read_day_chain, was_removed};
pub use finding::{Finding, FindingKind};
pub use hash::{Sha256, hash_at, hash_file};
pub use head::{ChainHead, HeadOrigin, KeptHead};
pub use history::ManifestHistory;
pub use identity::{DatasetId, IDENTITY_KEY, place_of};
pub use inventory::{DatasetSnapshot, FileListing, Inventory, LONGEST_UPLOAD};
pub use keys::{PublicKey, SigningKey};
pub use record::{
    FOLDER, ManifestRecord, RecordKey, RecordedFile, ReplacedFile, SignedRecord, WriterCommand,
    day_chain,
};
pub use unrecorded::{Omissions, Unrecorded};
pub use writer::{ChainWriter, IDLE_INTERVAL};
