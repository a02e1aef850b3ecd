//! Object stores.

pub mod s3;
