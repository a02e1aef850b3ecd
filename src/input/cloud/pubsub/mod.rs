//! `pubsub://PROJECT/SUBSCRIPTION`: the entries that a sink of Cloud Logging publishes.

mod client;
mod feed;
mod join;
mod leases;
mod pieces;
mod position;

pub use client::Subscription;
pub use feed::PubSubFeed;
