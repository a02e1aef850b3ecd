//! Datasets in an archive. Their manifests are copied to a temporary folder, so that the same code
//! judges their files as in a folder. No manifest holds an event.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{ArchiveMember, OpenMember};
use crate::dataset::{day_index, day_of_key, manifest};
use crate::input::files::datasets::{InputListing, Manifests};
use crate::input::files::order::is_hidden;
use crate::input::files::ranges::{RangeReader, StoredFile};
use crate::input::files::{Input, Location};
use crate::parquet::RandomAccess;
use crate::select::Selectors;
use crate::storage::STAGING;

#[derive(Default)]
pub struct ArchivedDatasets {
    archive: Arc<str>,
    pub selectors: Selectors,
    /// The temporary folder, which is made when the first member needs it.
    copy: Option<TempDir>,
    datasets: BTreeSet<PathBuf>,
    /// Holds the Parquet files that came through a pipe, one after the other.
    held: Option<Arc<File>>,
}

/// Whether a path in an archive is that of a dataset's file of events.
pub fn is_day_file(path: &str) -> bool {
    path.ends_with(".parquet") && path.rsplit('/').nth(1).and_then(day_of_key).is_some()
}

fn cannot_copy() -> String {
    format!("cannot copy it to {}", std::env::temp_dir().display())
}

impl ArchivedDatasets {
    pub fn new(archive: Arc<str>, selectors: &Selectors) -> Self {
        Self { archive, selectors: selectors.clone(), ..Self::default() }
    }

    /// Copies a hidden member, if a reader of its dataset would look at it.
    pub fn copy_if_needed(&mut self, path: &str, member: &Input) -> Result<()> {
        let parts: Vec<&str> = path.split('/').collect();
        let Some(place) = parts.iter().position(|part| is_hidden(part)) else { return Ok(()) };
        let folder = parts[place];
        let is_in_folder = place + 1 < parts.len();
        if !is_in_folder || ![manifest::FOLDER, day_index::FOLDER, STAGING].contains(&folder) {
            return Ok(());
        }
        let copy = match &mut self.copy {
            Some(copy) => copy,
            none => none.insert(tempfile::tempdir().with_context(cannot_copy)?),
        };
        let target = copy.path().join(path);
        target.parent().map_or(Ok(()), fs::create_dir_all).with_context(cannot_copy)?;
        let mut file = File::create(target).with_context(cannot_copy)?;
        // Outside the manifest, only the names of the files matter.
        if folder == manifest::FOLDER {
            self.datasets.insert(Path::new(&*self.archive).join(parts[..place].join("/")));
            let mut reader = member.open()?;
            if let Some(member) = member.member() {
                reader = member.expansion.limit(reader);
            }
            io::copy(&mut reader, &mut file).with_context(cannot_copy)?;
        }
        Ok(())
    }

    /// Makes a member of a piped tar readable later, as its manifest may come after it.
    pub fn hold(&mut self, mut input: Input) -> Result<Input> {
        let Some(member) = input.member().cloned() else { return Ok(input) };
        let held = match &mut self.held {
            Some(held) => held,
            none => none.insert(Arc::new(tempfile::tempfile().with_context(cannot_copy)?)),
        };
        let mut file = &**held;
        let start = file.stream_position()?;
        let length = io::copy(&mut input.open()?, &mut file).with_context(cannot_copy)?;
        let stored: Arc<dyn RandomAccess> = Arc::new(StoredFile::new(held.clone())?);
        let open: Arc<OpenMember> =
            Arc::new(move || Ok(Box::new(RangeReader::new(stored.clone(), start..start + length))));
        input.location = Location::Member(ArchiveMember { open, offset_in_stream: None, ..member });
        Ok(input)
    }

    /// Returns those of `inputs` that are to be read, and an input for each fault. Call it once all
    /// members have been seen.
    pub fn keep_current(&self, mut inputs: Vec<Input>) -> (Vec<Input>, Vec<Input>) {
        // A tar that was added to has a file twice. A dataset's files never change.
        let mut names = HashSet::new();
        inputs.retain(|input| !is_day_file(&input.name) || names.insert(input.name.clone()));
        let Some(copy) = &self.copy else { return (inputs, Vec::new()) };
        let datasets = self.datasets.iter().cloned().collect();
        let listing = InputListing { inputs: inputs.clone(), day_folders: Vec::new(), datasets };
        Manifests::of_archive(&self.selectors, Path::new(&*self.archive), copy.path())
            .keep_current(listing, true)
            .unwrap_or_else(|error| (inputs, vec![Input::unreadable(&self.archive, error)]))
    }
}
