//! The three ways in which Parquet files are committed. Each is a [`crate::dataset::Delivery`].

mod after_convert;
mod binding;
pub mod convert;
mod held;
mod publisher;
mod single_file;
mod stream;

pub use binding::{is_dataset_of, refuse_to_forget};
pub use publisher::{Backlog, Publisher};
pub use single_file::SingleFile;
pub use stream::{LiveDataset, LiveDatasetSettings};
