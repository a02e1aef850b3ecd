//! Finds and reads the files that `--rules` names.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::builtin;
use super::problems::RulePlace;
use crate::diagnostic::Diagnostic;

/// This limit is far above any real file of rules. It catches a log that was given by mistake.
const MAX_BYTES: u64 = 16 << 20;

pub struct RuleFile {
    pub place: RulePlace,
    pub text: Cow<'static, [u8]>,
    pub is_builtin: bool,
}

fn place_of(path: &Path) -> RulePlace {
    RulePlace { file: path.to_string_lossy().into(), line: 0 }
}

/// `source` is `builtin`, a file, or a folder, whose files are taken in the order of their names.
pub fn read(source: &Path, problems: &mut Vec<Diagnostic>) -> Vec<RuleFile> {
    if source == Path::new("builtin") {
        let file = |&(name, text): &(&str, &'static str)| RuleFile {
            place: place_of(&source.join(name)),
            text: text.as_bytes().into(),
            is_builtin: true,
        };
        return builtin::FILES.iter().map(file).collect();
    }
    if !source.is_dir() {
        return Vec::from_iter(read_file(source).map_err(|error| problems.push(error)).ok());
    }
    // A mounted ConfigMap has every file a second time, in a hidden folder.
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    let entries = WalkDir::new(source).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(is_shown) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() && is_yaml(entry.path()) => {
                files.extend(read_file(entry.path()).map_err(|error| problems.push(error)));
            }
            Ok(entry) => {
                let cause = "not read, since only .yml and .yaml files of a folder are";
                problems.push(place_of(entry.path()).note(cause));
            }
            Err(error) => problems.push(place_of(source).error(format!("cannot read: {error}"))),
        }
    }
    if files.is_empty() {
        problems.push(place_of(source).warning("this folder has no .yml or .yaml file"));
    }
    files
}

fn is_yaml(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yml") || extension.eq_ignore_ascii_case("yaml")
}

fn read_file(path: &Path) -> Result<RuleFile, Diagnostic> {
    let (place, mut text) = (place_of(path), Vec::new());
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text)) {
        Err(error) => Err(place.error(format!("cannot read the rules: {error}"))),
        Ok(length) if length as u64 > MAX_BYTES => {
            Err(place.error(format!("a file of rules may have {} MiB", MAX_BYTES >> 20)))
        }
        Ok(_) => Ok(RuleFile { place, text: text.into(), is_builtin: false }),
    }
}
