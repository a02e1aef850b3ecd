//! What all else stands on: the disk, S3, stdout, signals, sorting, and text that cannot be trusted.

pub mod backoff;
pub mod disk;
pub mod failpoint;
pub mod hash;
pub mod open_files;
pub mod plural;
pub mod random;
pub mod s3;
pub mod signals;
pub mod sort;
pub mod spill;
pub mod stdout;
pub mod stored_format;
pub mod threads;
pub mod untrusted;
