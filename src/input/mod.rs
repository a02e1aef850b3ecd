//! Files, folders and stdin as sources of blocks.

pub mod forms;
pub mod lines;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::pipeline::{Block, Source};
use crate::select::Selectors;
use lines::{AtEnd, LineCutter};

/// One file, or stdin.
#[derive(Debug, Clone)]
pub struct Input {
    /// As shown in messages.
    pub name: Arc<str>,
    pub location: Location,
    /// The stored size, where it is known beforehand.
    pub size: Option<u64>,
}

#[derive(Debug, Clone)]
pub enum Location {
    Stdin,
    File(PathBuf),
}

/// The inputs that the command line names, in the order they are read. None means stdin.
pub fn find(arguments: &[PathBuf]) -> Result<Vec<Input>> {
    let stdin = || Input { name: "stdin".into(), location: Location::Stdin, size: None };
    if arguments.is_empty() {
        return Ok(vec![stdin()]);
    }
    let named = |path: &PathBuf| {
        if path == Path::new("-") {
            return Ok(stdin());
        }
        let name: Arc<str> = path.to_string_lossy().into();
        let size = path.metadata().with_context(|| format!("cannot read {name}"))?.len();
        Ok(Input { name, location: Location::File(path.clone()), size: Some(size) })
    };
    arguments.iter().map(named).collect()
}

impl Input {
    /// The source may leave out events that cannot match `selectors`.
    pub fn source(&self, _selectors: &Selectors) -> Box<dyn Source> {
        Box::new(Lines { input: self.clone(), reader: None, cutter: LineCutter::default() })
    }
}

struct Lines {
    input: Input,
    reader: Option<Box<dyn Read + Send>>,
    cutter: LineCutter,
}

impl Source for Lines {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let cannot_read = || format!("cannot read {}", self.input.name);
        let reader = match (&mut self.reader, &self.input.location) {
            (Some(reader), _) => reader,
            (none, Location::Stdin) => none.insert(Box::new(std::io::stdin())),
            (none, Location::File(path)) => {
                none.insert(Box::new(File::open(path).with_context(cannot_read)?))
            }
        };
        let more = self.cutter.cut(reader, block, AtEnd::Finish).with_context(cannot_read)?;
        block.origin = self.input.name.clone();
        block.stored_bytes = block.bytes().len() as u64;
        Ok(more)
    }
}
