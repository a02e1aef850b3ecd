//! Files, folders and stdin as sources of blocks.
//!
//! ```text
//! folder -> Input::open -> decode (gzip, zstd, UTF-16) -> one record to a line -> blocks
//! ```
//!
//! Only that much is serial. The workers then take each record apart, in [`crate::forms`].

mod decode;
mod documents;
mod folder;
mod identify;
mod parquet;
mod remote;
mod source;
#[cfg(test)]
pub(super) mod tests;
mod text;
mod vetting;

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};

use self::parquet::Share;
use self::source::InputSource;
use crate::pipeline::Source;
use crate::route::select::Selectors;
use crate::source::Reader;
use crate::sys::untrusted::printable;

/// One file, or stdin.
#[derive(Debug, Clone)]
pub struct Input {
    /// As shown in messages.
    pub name: Arc<str>,
    /// The path below the folder it was found in, or else the last part of its name.
    name_in_folder: String,
    pub location: Location,
    /// The stored size, where it is known beforehand.
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    /// It was found in a folder, not named: if it is no audit log, it is skipped with a note.
    pub in_folder: bool,
}

#[derive(Debug, Clone)]
pub enum Location {
    Stdin,
    File(PathBuf),
    S3(remote::Remote),
}

/// The inputs that the command line names, in the order they are read. None means stdin.
pub fn find(arguments: &[PathBuf]) -> Result<Vec<Input>> {
    if arguments.is_empty() {
        return Ok(vec![Input::stdin()]);
    }
    let mut inputs = Vec::new();
    for path in arguments {
        if path == Path::new("-") {
            inputs.push(Input::stdin());
            continue;
        }
        if let Some(url) = path.to_str().filter(|url| url.starts_with("s3://")) {
            inputs.extend(remote::list(url)?);
            continue;
        }
        let metadata = path.metadata().with_context(|| cannot_read(&path.to_string_lossy()))?;
        if metadata.is_dir() {
            inputs.extend(folder::list(path)?);
        } else {
            inputs.push(Input::file(path.clone(), &metadata));
        }
    }
    Ok(inputs)
}

fn cannot_read(name: &str) -> String {
    format!("cannot read {}", printable(name))
}

impl Input {
    fn stdin() -> Self {
        Self {
            name: "stdin".into(),
            name_in_folder: String::new(),
            location: Location::Stdin,
            size: None,
            modified: None,
            in_folder: false,
        }
    }

    fn file(path: PathBuf, metadata: &Metadata) -> Self {
        Self {
            name: path.to_string_lossy().into(),
            name_in_folder: path.file_name().unwrap_or_default().display().to_string(),
            location: Location::File(path),
            size: metadata.is_file().then_some(metadata.len()),
            modified: metadata.modified().ok(),
            in_folder: false,
        }
    }

    /// A name that stays the same when the file is compressed or its folder is moved.
    pub fn plain_name(&self) -> &str {
        folder::uncompressed(&self.name_in_folder).unwrap_or(&self.name_in_folder)
    }

    /// `false` if the name alone shows that no event in it can match.
    pub fn may_match(&self, selectors: &Selectors) -> bool {
        parquet::partition_may_match(self, selectors)
    }

    /// One source of all its records.
    pub fn source(&self) -> Box<dyn Source> {
        Box::new(InputSource::new(self.clone(), Arc::default(), Share::WHOLE))
    }

    /// Sources to be read one after the other, which may leave out events that cannot match.
    pub fn sources(&self, selectors: &Arc<Selectors>) -> Vec<Box<dyn Source>> {
        let source =
            |share| Box::new(InputSource::new(self.clone(), selectors.clone(), share)) as _;
        Share::all_of(self).filter(|_| self.may_match(selectors)).map(source).collect()
    }

    /// The stored bytes, from their start.
    pub fn open(&self) -> io::Result<Reader> {
        match &self.location {
            Location::Stdin => Ok(Box::new(io::stdin())),
            Location::S3(object) => Ok(Box::new(object.reader())),
            Location::File(path) if self.in_folder => Ok(Box::new(folder::open_listed(path)?)),
            Location::File(path) => Ok(Box::new(File::open(path)?)),
        }
    }
}
