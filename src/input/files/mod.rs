//! Files, folders and stdin as sources of blocks.
//!
//! ```text
//! folder, tar, zip -> Input::open -> decode (compression, UTF-16) -> one record a line -> blocks
//! ```
//!
//! Only that much is serial. The workers then take each record apart, in [`crate::input::formats`].

mod archive;
mod csv_rows;
mod datasets;
mod decode;
mod documents;
mod expansion;
mod folder;
mod followed;
mod identify;
mod listed;
mod order;
mod parquet;
mod ranges;
mod read_ahead;
mod reading;
mod remote;
mod sample;
mod source;
mod successors;
#[cfg(test)]
pub(super) mod tests;
mod text;
mod vetting;

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::Metadata;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Date;

use self::datasets::Manifests;
use self::decode::{DecodedContent, decode};
pub use self::followed::{FollowedObject, ObjectFault};
pub use self::listed::ListedFile;
use self::listed::Missed;
pub use self::order::is_hidden;
use self::parquet::{RowGroupShare, span_of_folder};
use self::ranges::StoredFile;
use self::reading::FileVersion;
pub use self::reading::{Footers, Reading};
use self::remote::RemoteReader;
use self::source::InputSource;
use self::successors::Successors;
use super::ByteReader;
use super::backup_names::without_compression;
use super::cloud::cloudwatch::LogPeriod;
use super::local_file::FileStamp;
use crate::dataset::day_folder;
use crate::parquet::RandomAccess;
use crate::pipeline::Source;
use crate::select::Selectors;
use crate::storage::{Store, bucket};
use crate::sys::disk;
use crate::untrusted::printable;

/// One thing to read: a file, an object in a bucket, a member of an archive, or stdin.
#[derive(Debug, Clone, Default)]
pub struct Input {
    /// The name that messages show.
    pub name: Arc<str>,
    /// The path below the folder it was found in, or else the last part of its name.
    name_in_folder: String,
    pub location: Location,
    /// The stored size, where it is known beforehand.
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    /// Whether the input was found in a folder and not named. If it is no audit log, it is then
    /// skipped with a note.
    pub in_folder: bool,
}

#[derive(Debug, Clone, Default)]
pub enum Location {
    #[default]
    Stdin,
    File(ListedFile),
    Bucket(remote::Remote),
    CloudWatch(Arc<LogPeriod>),
    Member(archive::ArchiveMember),
    /// A placeholder for events that cannot be read, with the reason.
    Unreadable(String),
}

/// The inputs that the command line names, in the order they are read. None means stdin.
///
/// Local files are held open until their inputs are dropped, so that rotation cannot take them.
pub fn find(arguments: &[PathBuf]) -> Result<Vec<Input>> {
    find_for(arguments, &Selectors::default())
}

/// As [`find`], but does not even list the days of a dataset that `selectors` rule out.
pub fn find_for(arguments: &[PathBuf], selectors: &Selectors) -> Result<Vec<Input>> {
    if arguments.is_empty() {
        ensure!(
            !io::stdin().is_terminal(),
            "no input; name a file, a folder or a bucket, pipe a log in, or give - to paste one"
        );
        return Ok(vec![Input::stdin()]);
    }
    // All names are looked up before any file is opened. If each then opens as the same file, no
    // rotation has passed a file from one name to another meanwhile.
    let mut manifests = Manifests::new(selectors);
    let mut found = vec![Vec::new(); arguments.len()];
    let mut local = Vec::new();
    for (path, inputs) in arguments.iter().zip(&mut found) {
        let is_local = path != Path::new("-") && cloud_url(path).is_none();
        let metadata = is_local.then(|| path.metadata()).transpose();
        if metadata.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            *inputs = manifests.gone_with(path);
        }
        let metadata = if inputs.is_empty() { metadata } else { Ok(None) };
        local.push(metadata.with_context(|| cannot_read(&path.to_string_lossy()))?);
    }
    let successors = Arc::<Successors>::default();
    let (mut named, mut places) = (Vec::new(), HashMap::new());
    for (place, (path, metadata)) in arguments.iter().zip(&local).enumerate() {
        let Some(metadata) = metadata.as_ref().filter(|it| !it.is_dir()) else { continue };
        let file = ListedFile::new(path.clone(), metadata, &successors);
        let is_settled = file.was(&FileStamp::of(metadata));
        named.push(Input::listed(file, metadata));
        found[place].extend((!is_settled).then(|| Input::unsettled(path)));
        places.entry(path.as_path()).or_insert_with(Vec::new).push(place);
    }
    for input in manifests.drop_named_twice(named)? {
        if let Some(place) = places.get_mut(input.path()).and_then(Vec::pop) {
            found[place].insert(0, input);
        }
    }
    for ((path, metadata), inputs) in arguments.iter().zip(&local).zip(&mut found) {
        match (cloud_url(path), metadata) {
            (Some(url), _) if is_metered(path) => {
                let period = LogPeriod::find(url, selectors.time.as_ref())?;
                let (name, location) = (period.name(), Location::CloudWatch(period));
                inputs.push(Input { name, location, ..Input::default() });
            }
            (Some(url), _) if url.starts_with("pubsub://") => bail!(
                "{}: reading a subscription takes its messages away, so only `tail` does that; \
                 let it write a dataset, and read that",
                printable(url)
            ),
            (Some(url), _) => *inputs = remote::find(url, selectors, &mut manifests)?,
            (None, None) if path == Path::new("-") => inputs.push(Input::stdin()),
            (None, Some(it)) if it.is_dir() => {
                *inputs = manifests.list_current(|| folder::list(path, selectors, &successors))?;
            }
            (None, _) => {}
        }
    }
    let unpacked =
        |input: Input| archive::members_by_name(&input, selectors).unwrap_or_else(|| vec![input]);
    Ok(found.into_iter().flatten().flat_map(unpacked).collect())
}

/// The files of one day of a dataset that hold each of its events once, each with its key.
pub fn day_files(root: &Store, day: Date) -> Result<Vec<(String, Input)>> {
    datasets::current_in_day(root, day, || {
        let mut inputs = match root.bucket() {
            Some(bucket) => remote::in_folder(bucket, &day_folder(day))?,
            None => {
                let path =
                    root.local_path().context("the store is neither a bucket nor a folder")?;
                let successors = Arc::default();
                let listed = |path: PathBuf| {
                    let metadata = path.metadata().ok().filter(Metadata::is_file)?;
                    Some(Input::listed(ListedFile::new(path, &metadata, &successors), &metadata))
                };
                disk::list(&path.join(day_folder(day)))?.into_iter().filter_map(listed).collect()
            }
        };
        inputs
            .retain(|input| input.name.ends_with(".parquet") && !is_hidden(&input.name_in_folder));
        Ok(inputs)
    })
}

/// Whether `argument` names CloudWatch, whose quota limits reading to a few MB a second.
pub fn is_metered(argument: &Path) -> bool {
    argument.to_str().is_some_and(|url| url.starts_with("eks://"))
}

fn cloud_url(path: &Path) -> Option<&str> {
    path.to_str()
        .filter(|url| bucket::is_url(url) || is_metered(path) || url.starts_with("pubsub://"))
}

fn cannot_read(name: &str) -> String {
    format!("cannot read {}", printable(name))
}

impl Input {
    fn stdin() -> Self {
        Self { name: "stdin".into(), ..Self::default() }
    }

    fn listed(file: ListedFile, metadata: &Metadata) -> Self {
        Self {
            name: file.to_string_lossy().into(),
            name_in_folder: file.file_name().unwrap_or_default().display().to_string(),
            location: Location::File(file),
            size: metadata.is_file().then_some(metadata.len()),
            modified: metadata.modified().ok(),
            in_folder: false,
        }
    }

    /// An input that only reports why the events of `name` cannot be read.
    fn unreadable(name: &str, cause: impl Display) -> Self {
        let location = Location::Unreadable(format!("{cause:#}"));
        Self { name: name.into(), location, size: Some(0), ..Self::default() }
    }

    /// Reports that `path` did not keep still while it was listed.
    fn unsettled(path: &Path) -> Self {
        Self::unreadable(&path.to_string_lossy(), Missed::Unsettled)
    }

    /// The input's path or URL.
    fn path(&self) -> &Path {
        self.local_file().map_or(Path::new(&*self.name), |file| file)
    }

    fn local_file(&self) -> Option<&ListedFile> {
        match &self.location {
            Location::File(file) => Some(file),
            _ => None,
        }
    }

    fn member(&self) -> Option<&archive::ArchiveMember> {
        match &self.location {
            Location::Member(member) => Some(member),
            _ => None,
        }
    }

    /// How many archives are around the input.
    fn depth(&self) -> usize {
        self.member().map_or(0, |member| member.depth)
    }

    fn decode(&self) -> io::Result<DecodedContent> {
        decode(self.open()?, self.member().map(|member| &member.expansion))
    }

    /// Opens the input for reading at any offset. `None` if it does not allow that.
    pub fn stored(&self) -> io::Result<Option<Box<dyn RandomAccess>>> {
        Ok(match &self.location {
            Location::Bucket(object) => Some(Box::new(object.clone())),
            Location::File(file) if self.size.is_some() => {
                Some(Box::new(StoredFile::new(file.open_stored()?)?))
            }
            _ => None,
        })
    }

    /// Opens an input whose format is read from its end. `content` starts with `magic`, and is
    /// copied to a temporary file if it comes from a pipe or out of compression.
    /// The flag says that it is no copy.
    fn stored_or_copy(
        &self,
        magic: &[u8],
        content: impl Read,
    ) -> Result<(Box<dyn RandomAccess>, bool)> {
        let length = magic.len() as u64;
        Ok(match self.stored()? {
            Some(stored) if stored.size() >= length && stored.read_range(0..length)? == magic => {
                (stored, true)
            }
            _ => (Box::new(StoredFile::temporary_copy(content)?), false),
        })
    }

    /// How much has been read, from 0 to 1, of an input that goes by time and has no size.
    pub fn share_read(&self) -> Option<f64> {
        let Location::CloudWatch(period) = &self.location else { return None };
        Some(period.share_read())
    }

    /// A name that stays the same when the file is compressed or its folder is moved.
    pub fn plain_name(&self) -> &str {
        without_compression(&self.name_in_folder)
    }

    /// `false` if the name alone shows that no event in it can match.
    pub fn may_match(&self, selectors: &Selectors) -> bool {
        self.times().is_none_or(|(first, last)| selectors.may_match_times(first, last))
    }

    /// The day of a dataset's file, as its first and last microsecond.
    fn times(&self) -> Option<(i64, i64)> {
        let folder = self.path().parent().filter(|_| self.name.ends_with(".parquet"))?;
        span_of_folder(folder.file_name()?.to_str()?)
    }

    /// `None` if the input cannot be opened a second time, or a change to it would not show.
    fn version(&self) -> Option<FileVersion> {
        let is_stored = matches!(self.location, Location::File(_) | Location::Bucket(_));
        Some((self.name.clone(), self.size.filter(|_| is_stored)?, self.modified?))
    }

    /// Returns one source that gives all the input's records as lines.
    pub fn source(&self) -> Box<dyn Source> {
        Box::new(InputSource::new(self.clone(), Arc::default(), RowGroupShare::WHOLE))
    }

    /// Sources to be read one after the other, which may leave out events that cannot match.
    pub fn sources(&self, reading: &Arc<Reading>) -> Vec<Box<dyn Source>> {
        let mut shares = Vec::from_iter(RowGroupShare::all_of(self));
        shares.retain(|_| self.may_match(&reading.scan.selectors));
        if reading.scan.needs.newest.is_some() {
            shares.reverse();
        }
        let source = |share| Box::new(InputSource::new(self.clone(), reading.clone(), share)) as _;
        shares.into_iter().map(source).collect()
    }

    /// The stored bytes, from their start.
    pub fn open(&self) -> io::Result<ByteReader> {
        match &self.location {
            Location::Stdin => Ok(Box::new(io::stdin())),
            Location::Bucket(object) => Ok(Box::new(RemoteReader::new(object.clone(), 0))),
            Location::CloudWatch(_) => Err(io::Error::other("it has events, but is no file")),
            Location::Member(member) => (member.open)(),
            Location::File(file) => file.reader(),
            Location::Unreadable(cause) => Err(io::Error::other(cause.clone())),
        }
    }
}
