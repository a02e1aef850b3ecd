//! The three ways in which Parquet files are committed. Each is a [`crate::dataset::Delivery`].

pub mod convert;
mod single_file;
mod stream;

pub use single_file::SingleFile;
pub use stream::LiveDataset;
