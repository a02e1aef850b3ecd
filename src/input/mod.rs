//! Files, folders and stdin as sources of blocks.
//!
//! ```text
//! folder -> Input::open -> decode (gzip, zstd, UTF-16) -> one record to a line -> blocks
//! ```
//!
//! Only that much is serial. The workers then take each record apart, in [`forms`].

mod decode;
mod documents;
mod folder;
pub mod forms;
mod identify;
pub mod lines;
mod log;
mod source;
mod vetting;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::pipeline::Source;
use crate::select::Selectors;
use crate::untrusted::printable;

/// One file, or stdin.
#[derive(Debug, Clone)]
pub struct Input {
    /// As shown in messages.
    pub name: Arc<str>,
    pub location: Location,
    /// The stored size, where it is known beforehand.
    pub size: Option<u64>,
    /// It was found in a folder, not named: if it is no audit log, it is skipped with a note.
    pub in_folder: bool,
}

#[derive(Debug, Clone)]
pub enum Location {
    Stdin,
    File(PathBuf),
}

pub type Reader = Box<dyn Read + Send>;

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
        let metadata = path.metadata().with_context(|| cannot_read(&path.to_string_lossy()))?;
        if metadata.is_dir() {
            inputs.extend(folder::list(path)?);
        } else {
            inputs.push(Input::file(path.clone(), metadata.is_file().then_some(metadata.len())));
        }
    }
    Ok(inputs)
}

fn cannot_read(name: &str) -> String {
    format!("cannot read {}", printable(name))
}

impl Input {
    fn stdin() -> Self {
        Self { name: "stdin".into(), location: Location::Stdin, size: None, in_folder: false }
    }

    fn file(path: PathBuf, size: Option<u64>) -> Self {
        let name = path.to_string_lossy().into();
        Self { name, location: Location::File(path), size, in_folder: false }
    }

    /// The source may leave out events that cannot match `selectors`.
    pub fn source(&self, _selectors: &Selectors) -> Box<dyn Source> {
        Box::new(source::InputSource::new(self.clone()))
    }

    /// The stored bytes, from their start.
    pub fn open(&self) -> io::Result<Reader> {
        match &self.location {
            Location::Stdin => Ok(Box::new(io::stdin())),
            Location::File(path) if self.in_folder => Ok(Box::new(folder::open_listed(path)?)),
            Location::File(path) => Ok(Box::new(File::open(path)?)),
        }
    }
}
