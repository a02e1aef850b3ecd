//! Which files of a folder are read, and in what order. The rules go by names alone, so that they
//! hold for any listing.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use walkdir::WalkDir;

use super::{Input, cannot_read};
use crate::sys::untrusted::printable;

const COMPRESSED: [&str; 2] = [".gz", ".zst"];

/// Every file under `root` that is to be read. One that links lead to twice is read once.
pub fn list(root: &Path) -> Result<Vec<Input>> {
    let walk = WalkDir::new(root).follow_links(true).min_depth(1).into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden(&entry.file_name().to_string_lossy())) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) if metadata.is_file() => {
                let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned();
                files.push((name.clone(), (name, path, metadata)));
            }
            Ok(_) => {}
            Err(error) => pass_over(error, root)?,
        }
    }
    if files.is_empty() {
        tracing::warn!("{} has no files to read", printable(&root.to_string_lossy()));
    }
    let mut seen = HashSet::new();
    let files =
        arrange(files).into_iter().filter(|(.., file)| seen.insert((file.dev(), file.ino())));
    let input = |(name_in_folder, path, file)| Input {
        name_in_folder,
        in_folder: true,
        ..Input::file(path, &file)
    };
    Ok(files.map(input).collect())
}

/// A link that leads nowhere, or in a circle, hides no events. A folder that is closed to us may.
fn pass_over(error: walkdir::Error, root: &Path) -> Result<()> {
    let name = error.path().unwrap_or(root).to_string_lossy().into_owned();
    match error.into_io_error() {
        Some(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(error).context(cannot_read(&name));
        }
        _ => tracing::info!("skipped {}: it leads to no file", printable(&name)),
    }
    Ok(())
}

/// A backup may have been compressed since its folder was listed.
pub fn open_listed(path: &Path) -> io::Result<File> {
    File::open(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => File::open(path.with_added_extension("gz")).or(Err(error)),
        _ => Err(error),
    })
}

/// Takes files with their `/`-separated names below a folder, and gives those to read, in order.
pub fn arrange<T>(mut files: Vec<(String, T)>) -> Vec<T> {
    files.retain(|(name, _)| !name.split('/').any(is_hidden));
    // While both exist, the server is still writing the compressed one.
    let names: HashSet<String> = files.iter().map(|(name, _)| name.clone()).collect();
    files.retain(|(name, _)| uncompressed(name).is_none_or(|plain| !names.contains(plain)));
    files.sort_by_cached_key(|(name, _)| (place(name), name.clone()));
    files.into_iter().map(|(_, file)| file).collect()
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

pub fn uncompressed(name: &str) -> Option<&str> {
    COMPRESSED.iter().find_map(|extension| name.strip_suffix(extension))
}

/// Where a file stands among those rotated from one log, oldest first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    /// `audit-2026-07-23T18-32-12.345.log` or `audit.log-20260723`: the digits of the time.
    Dated(String),
    /// `audit.log.2`
    Numbered(Reverse<u32>),
    Live,
}

/// Sorts by folder, then by the name of the live log, then by age.
fn place(name: &str) -> (Vec<String>, String, Age) {
    static DATED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)[-._](?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[-._T:]?\d)*Z?")
            .expect("it is valid")
    });
    let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
    let file = uncompressed(file).unwrap_or(file);
    let numbered =
        file.rsplit_once('.').and_then(|(log, number)| Some((log, number.parse().ok()?)));
    let (log, age) = match (DATED.find(file), numbered) {
        (Some(time), _) => {
            let digits = time.as_str().chars().filter(char::is_ascii_digit).collect();
            ([&file[..time.start()], &file[time.end()..]].concat(), Age::Dated(digits))
        }
        (None, Some((log, number))) => (log.to_owned(), Age::Numbered(Reverse(number))),
        (None, None) => (file.to_owned(), Age::Live),
    };
    (folder.split('/').map(pad_numbers).collect(), pad_numbers(&log), age)
}

/// Makes `part-2` sort before `part-10`.
fn pad_numbers(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = |run| match String::from_utf8_lossy(run) {
        digits if digits.starts_with(|first: char| first.is_ascii_digit()) => {
            format!("{digits:0>20}")
        }
        text => text.into_owned(),
    };
    runs.map(padded).collect()
}

#[cfg(test)]
mod tests {
    fn arranged<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        super::arrange(names.map(|name| (name.to_owned(), name)).collect())
    }

    #[test]
    fn backups_come_oldest_first_and_before_the_live_log() {
        let orders = [
            "audit-2026-01-09T23-00-00.000.log.gz audit-2026-01-10T01-00-00.000.log audit.log",
            "audit-2026-01-09T23-00-00.001 audit-2026-01-09T23-00-00.002.gz audit",
            "audit.log.10.gz audit.log.2.zst audit.log.1 audit.log",
            "audit.log-20251231.gz audit.log-20260101 audit.log",
            "0.log.20260101-090000.gz 0.log.20260101-120000 0.log 1.log",
            "top.log 2026/9/part-2 2026/9/part-10 2026/10/part-1",
        ];
        for order in orders {
            assert_eq!(arranged(order.rsplit(' ')).join(" "), order);
        }
    }

    #[test]
    fn hidden_names_and_compressed_twins_are_left_out() {
        let names = "a.log a.log.gz b/a.log.gz .c.log _state/d.log b/.git/e b/_SUCCESS";
        assert_eq!(arranged(names.split(' ')), ["a.log", "b/a.log.gz"]);
    }
}
