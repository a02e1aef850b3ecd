//! The options of Parquet output.

use std::path::PathBuf;

use super::{paths, units};
use crate::run::DatasetConfig;
use crate::sys::disk::FileMode;

#[derive(clap::Args)]
#[command(next_help_heading = "Parquet output")]
pub struct DatasetArgs {
    /// The value of the `cluster` column
    #[arg(long, value_name = "NAME", value_parser = cluster)]
    cluster: Option<String>,
    /// Start a new file of a dataset at about this size
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = units::size)]
    max_file_size: u64,
    /// Permissions of new files, in octal; new folders get the matching ones
    #[arg(long, value_name = "MODE", default_value = "0600", value_parser = file_mode)]
    file_mode: FileMode,
    /// Sign the dataset's manifest with this Ed25519 private key (PEM)
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
}

fn cluster(text: &str) -> Result<String, String> {
    paths::refuse_variable(text).map(|()| text.to_owned())
}

fn file_mode(text: &str) -> Result<FileMode, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|mode| mode & !0o177 == 0o600);
    let mode =
        mode.ok_or("expected an octal mode that lets the owner read and write, such as 0640")?;
    Ok(FileMode(mode))
}

impl DatasetArgs {
    pub fn config(&self) -> DatasetConfig {
        DatasetConfig {
            cluster: self.cluster.clone(),
            max_file_size: self.max_file_size,
            file_mode: self.file_mode,
            sign_key: self.sign_key.clone(),
        }
    }
}
