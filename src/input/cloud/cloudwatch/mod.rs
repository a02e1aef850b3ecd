//! `eks://CLUSTER`: the audit streams of an EKS cluster in CloudWatch Logs.

mod client;
mod feed;
mod period;
mod position;
mod slices;

pub use client::LogGroup;
pub(super) use feed::CloudWatchFeed;
pub use period::LogPeriod;

/// By default, an event may show up this long after the time that CloudWatch gives it.
const DEFAULT_LATENESS: std::time::Duration = std::time::Duration::from_secs(15 * 60);
