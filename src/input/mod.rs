//! Where blocks come from: stored files, live logs, clouds, and the spool.

mod backup_names;
pub mod cloud;
mod compression;
pub mod files;
mod first_event;
pub mod follow;
pub mod formats;
mod lines;
pub mod local_file;
pub mod spool;

/// A stream of bytes, perhaps behind a decompressor.
pub type ByteReader = Box<dyn std::io::Read + Send>;
