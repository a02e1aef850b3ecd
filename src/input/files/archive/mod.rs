//! tar and zip, read as folders. No log is unpacked to disk.

mod datasets;
mod tar;
mod zip;

use std::sync::Arc;
use std::{fmt, io};

use anyhow::Result;

use self::datasets::{ArchivedDatasets, is_day_file};
use super::decode::{Archive, DecodedContent};
use super::expansion::Expansion;
use super::listed::Missed;
use super::order::{in_read_order, is_hidden};
use super::{Input, Location};
use crate::input::ByteReader;
use crate::input::backup_names::without_compression;
use crate::select::Selectors;

/// How deeply archives may nest. An archive can be made to hold itself.
const MAX_DEPTH: usize = 4;

/// Reading a compressed tar in another order than its own means starting it again. Past this many
/// bytes of that, its own order is kept.
const MAX_REREAD_BYTES: u64 = 4 << 30;

type OpenMember = dyn Fn() -> io::Result<ByteReader> + Send + Sync;

/// A file in an archive.
#[derive(Clone)]
pub struct ArchiveMember {
    pub(super) open: Arc<OpenMember>,
    pub(super) expansion: Arc<Expansion>,
    /// How many archives are around it.
    pub(super) depth: usize,
    /// In a compressed tar, the offset up to which all must be read before it.
    pub(super) offset_in_stream: Option<u64>,
}

impl fmt::Debug for ArchiveMember {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Member")
    }
}

/// What an archive says of one of its files.
struct ArchiveEntry {
    path: String,
    /// `None` in a tar that can be read only once.
    size: Option<u64>,
    /// Opens the file. The error says why it cannot be read.
    open: Result<Arc<OpenMember>, String>,
    offset_in_stream: Option<u64>,
}

/// The entries of an archive. Nothing after an error is used.
type ArchiveEntries = Box<dyn Iterator<Item = io::Result<ArchiveEntry>> + Send>;

pub type ArchiveInputs = Box<dyn Iterator<Item = Input> + Send>;

/// The members, if the name and the content of `input` both show an archive. They are then inputs
/// of their own, which `convert` knows and resumes one by one.
pub fn members_by_name(input: &Input, selectors: &Selectors) -> Option<Vec<Input>> {
    let name = without_compression(&input.name);
    let is_named = input.name.ends_with(".zip")
        || [".tar", ".tgz", ".tbz2", ".txz", ".tzst"].iter().any(|it| name.ends_with(it));
    // An input that cannot be read is reported in its turn.
    let content = (is_named && input.size.is_some()).then(|| input.decode())?;
    let Ok(DecodedContent::Archive(archive)) = content else { return None };
    Some(members(input, archive, selectors).ok()?.collect())
}

/// Returns an archive's members in the order of a folder's files. A tar that can be read only once
/// keeps its own order.
pub fn members(input: &Input, archive: Archive, selectors: &Selectors) -> Result<ArchiveInputs> {
    if input.depth() >= MAX_DEPTH {
        let cause = format!("it lies within {MAX_DEPTH} other archives, which is the limit");
        return Ok(Box::new([Input::unreadable(&input.name, cause)].into_iter()));
    }
    let expansion = archive.expansion.clone();
    expansion.add_stored(input.size.filter(|_| input.depth() == 0).unwrap_or(0));
    let can_be_listed = archive.is_zip || input.size.is_some();
    let entries =
        if archive.is_zip { zip::entries(input, archive)? } else { tar::entries(input, archive)? };

    let (outer, mut has_failed) = (input.clone(), false);
    let members = entries.map_while(move |entry| {
        let counted = entry.and_then(|entry| expansion.add_member().map(|()| entry));
        if std::mem::replace(&mut has_failed, counted.is_err()) {
            return None;
        }
        Some(match counted {
            Ok(entry) => as_input(&outer, entry, &expansion),
            Err(error) => (String::new(), Input::unreadable(&outer.name, describe(&error))),
        })
    });
    let mut datasets = ArchivedDatasets::new(input.name.clone(), selectors);
    if !can_be_listed {
        return Ok(in_own_order(members, datasets));
    }
    let (mut files, mut faults) = (Vec::new(), Vec::new());
    for (path, member) in members {
        match datasets.copy_if_needed(&path, &member) {
            Err(error) => faults.push(Input::unreadable(&member.name, error)),
            Ok(()) if path.is_empty() => faults.push(member),
            Ok(()) => files.push((path, member)),
        }
    }
    let (mut members, gone) = datasets.keep_current(in_read_order(files));
    let offset = |input: &Input| input.member()?.offset_in_stream;
    let offsets: Vec<u64> = members.iter().filter_map(offset).collect();
    let restarts = offsets.windows(2).filter(|pair| pair[1] < pair[0]);
    if restarts.map(|pair| pair[1]).sum::<u64>() > MAX_REREAD_BYTES {
        members.sort_by_key(offset);
    }
    Ok(Box::new(members.into_iter().chain(faults).chain(gone)))
}

/// Gives the members of a piped tar as they come. The files of datasets come last, when it is known
/// which of them are to be read.
fn in_own_order(
    mut members: impl Iterator<Item = (String, Input)> + Send + 'static,
    mut datasets: ArchivedDatasets,
) -> ArchiveInputs {
    let (mut held, mut last) = (Vec::new(), None::<ArchiveInputs>);
    Box::new(std::iter::from_fn(move || {
        while last.is_none()
            && let Some((path, member)) = members.next()
        {
            let name = member.name.clone();
            let set_aside = if path.split('/').any(is_hidden) {
                datasets.copy_if_needed(&path, &member)
            } else if !is_day_file(&path) {
                return Some(member);
            } else if member.may_match(&datasets.selectors) {
                datasets.hold(member).map(|member| held.push((path, member)))
            } else {
                Ok(())
            };
            if let Err(error) = set_aside {
                return Some(Input::unreadable(&name, error));
            }
        }
        let rest = || -> ArchiveInputs {
            let (files, gone) = datasets.keep_current(in_read_order(std::mem::take(&mut held)));
            Box::new(files.into_iter().chain(gone))
        };
        last.get_or_insert_with(rest).next()
    }))
}

fn describe(error: &io::Error) -> String {
    let damaged =
        || format!("the archive is damaged or cut short, and is read only up to there: {error}");
    Missed::inside(error).map_or_else(damaged, |missed| missed.to_string())
}

/// Returns the entry's path in the archive, and the entry as an input. Parts such as `..` are
/// dropped from the path.
fn as_input(archive: &Input, entry: ArchiveEntry, expansion: &Arc<Expansion>) -> (String, Input) {
    let ArchiveEntry { path, size, open, offset_in_stream } = entry;
    let parts: Vec<_> =
        path.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part)).collect();
    let path = parts.join("/");
    let (expansion, depth) = (expansion.clone(), archive.depth() + 1);
    let member =
        |open| Location::Member(ArchiveMember { open, expansion, depth, offset_in_stream });
    let input = Input {
        name: format!("{}/{path}", archive.name).into(),
        name_in_folder: format!("{}/{path}", archive.name_in_folder),
        location: open.map_or_else(Location::Unreadable, member),
        size,
        modified: archive.modified,
        in_folder: true,
    };
    (path, input)
}
