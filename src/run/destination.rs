//! Where `--output` leads, and how a dataset there is opened.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::dataset::ParquetSettings;
use crate::storage::bucket::{self, Bucket};
use crate::storage::{Folder, STAGING, Store};
use crate::sys::disk::FileMode;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    File(PathBuf),
    Folder(PathBuf),
    /// An `s3://`, `gs://` or `az://` URL.
    Bucket(String),
    /// An `http://` or `https://` URL.
    Http(String),
}

impl Destination {
    pub fn parse(path: &Path) -> Result<Self> {
        let text = path.to_string_lossy();
        Ok(match text.split_once("://") {
            _ if bucket::is_url(&text) && text.ends_with(".parquet") => {
                bail!("{text}: a bucket takes a dataset, not one file; name a prefix")
            }
            _ if bucket::is_url(&text) => Self::Bucket(text.into_owned()),
            Some(("http" | "https", _)) => Self::Http(text.into_owned()),
            Some((scheme, _)) if !scheme.contains('/') => {
                bail!(
                    "{text}: the URLs that can be written to are s3://, gs://, az://, http:// \
                     and https://"
                )
            }
            _ if text == "-" => Self::Stdout,
            _ if looks_like_no_folder(&text) && !path.exists() => bail!(
                "{text} would be a new folder; write ./{text} for that, - for stdout, or a URL with \
                 s3://, gs://, az://, http:// or https://"
            ),
            _ if text.ends_with(".parquet") => Self::File(path.to_owned()),
            _ => Self::Folder(path.to_owned()),
        })
    }

    pub fn is_dataset(&self) -> bool {
        matches!(self, Self::Folder(_) | Self::Bucket(_))
    }

    /// Finds wrong credentials or a missing bucket before there is anything to lose.
    pub fn check_writable(&self) -> Result<()> {
        match self {
            Self::Bucket(url) => {
                Bucket::new(url)?.check_writable(&format!("{STAGING}/write-check"))
            }
            _ => Ok(()),
        }
    }
}

/// Whether it is `stdout`, or a URL whose scheme is missing or mistyped.
fn looks_like_no_folder(text: &str) -> bool {
    let first = text.split('/').next().unwrap_or_default().to_ascii_lowercase();
    let is_address = first.rsplit_once(':').is_some_and(|(before, port)| {
        let is_host = before.starts_with(|it: char| it.is_ascii_alphabetic() || it == '[')
            || before.parse::<Ipv4Addr>().is_ok();
        ["s3", "gs", "az", "http", "https"].contains(&before)
            || is_host && port.parse::<u16>().is_ok()
    });
    is_address || text.eq_ignore_ascii_case("stdout")
}

/// What a command does while a bucket cannot be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outages {
    /// Fails at the start, and later waits for the bucket.
    Wait,
    /// Asks nothing of the bucket at the start, and lets each later request fail.
    Fail,
}

#[derive(Debug, Clone)]
pub struct DatasetConfig {
    pub cluster: Option<String>,
    pub max_file_size: u64,
    pub file_mode: FileMode,
    /// The Ed25519 key that signs the manifest.
    pub sign_key: Option<PathBuf>,
}

impl DatasetConfig {
    pub fn settings(&self) -> ParquetSettings {
        ParquetSettings {
            cluster: self.cluster.as_deref().map(Arc::from),
            mode: self.file_mode,
            max_file_size: Some(self.max_file_size),
            flush_interval: None,
        }
    }

    pub fn open_store(&self, destination: &Destination, outages: Outages) -> Result<Store> {
        match destination {
            Destination::Folder(folder) => Folder::for_writing(folder, self.file_mode),
            Destination::Bucket(url) => {
                let mut bucket = Bucket::new(url)?;
                if outages == Outages::Wait {
                    destination.check_writable()?;
                    bucket.patience = bucket::PATIENCE;
                }
                Ok(Arc::new(bucket))
            }
            Destination::Http(_) => bail!(
                "Parquet cannot go to an HTTP receiver; `filter --output URL` sends events there"
            ),
            _ => bail!("Parquet cannot go to stdout; name a .parquet file or a folder"),
        }
    }
}
