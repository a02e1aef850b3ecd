//! The operating system: the disk, stdout, signals, threads and the exit status.

pub mod backoff;
pub mod disk;
pub mod exit;
pub mod failpoint;
pub mod guard;
pub mod hash;
pub mod open_files;
pub mod plural;
pub mod random;
pub mod recent_map;
pub mod signals;
pub mod stdout;
pub mod stored_format;
pub mod threads;
