//! A prefix in a bucket, to which Firehose, Azure Monitor or a sink of Cloud Logging writes.
//!
//! They all write into folders that are named after the day. Only the latest days are listed, and
//! only their objects remembered, so a poll costs the same however old the bucket is.

mod dates;
mod feed;
mod new_objects;
mod object;
mod position;
mod walk;

pub use feed::PrefixFeed;
