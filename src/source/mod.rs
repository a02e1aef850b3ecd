//! Where blocks come from: stored files, live logs, and the spool of `serve`.

pub mod files;
pub mod follow;
mod lines;
pub mod spool;

/// A stream of bytes, perhaps behind a decompressor.
pub type Reader = Box<dyn std::io::Read + Send>;
