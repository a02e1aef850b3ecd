//! Which of the files in a folder or under a bucket's prefix are read, and in what order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, BufReader, Read};

use super::Input;
use crate::input::backup_names::{
    Age, before_compression, readings, sort_backups, without_compression,
};
use crate::input::compression::{HEAD_BYTES, unpack, up_to_damage};
use crate::input::first_event::{event_time, read_line, skip_hole};
use crate::untrusted::printable;

/// A live file, if there is one, and its backups.
#[derive(Default)]
struct RotatedLog {
    backups: Vec<(Age, Input)>,
    /// The live file, after any archives that have its name.
    unrotated: Vec<Input>,
}

pub fn is_hidden(name: &str) -> bool {
    // A key in a bucket can have `.` or `..` as a part.
    name.starts_with(['.', '_']) && ![".", ".."].contains(&name.trim_end_matches('/'))
}

/// Takes files with their `/`-separated names below a folder, and gives those to read, in order:
/// by folder, then by the name of the live log, then by age.
pub fn in_read_order(mut files: Vec<(String, Input)>) -> Vec<Input> {
    files.retain(|(name, _)| !name.split('/').any(is_hidden));
    drop_twins(&mut files);
    files.sort_by(|(one, _), (other, _)| one.cmp(other));
    let names: HashSet<String> = files.iter().map(|(name, _)| name.clone()).collect();

    let mut logs: BTreeMap<_, RotatedLog> = BTreeMap::new();
    for (name, input) in files {
        let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let (log, age) = place(file, |log| names.contains(&format!("{folder}{log}")));
        let folders: Vec<_> = folder.split_terminator('/').map(pad_numbers).collect();
        let log = logs.entry((folders, pad_numbers(&log), format!("{folder}{log}"))).or_default();
        match age {
            Some(age) => log.backups.push((age, input)),
            None => log.unrotated.insert(0, input),
        }
    }
    logs.into_values().flat_map(RotatedLog::into_inputs).collect()
}

/// The name of the live log that `file` belongs to, and its age if it is a backup.
fn place(file: &str, exists: impl Fn(&str) -> bool) -> (String, Option<Age>) {
    let mut readings = readings(file);
    readings.retain(|reading| reading.is_evident() || exists(&reading.log));
    match readings.into_iter().min_by_key(|it| (it.has_added_extension, it.log.len())) {
        Some(reading) => (reading.log, Some(reading.age)),
        None => (without_compression(file).to_owned(), None),
    }
}

impl RotatedLog {
    fn into_inputs(mut self) -> Vec<Input> {
        // An empty file has no first event to go by, and no place is wrong for it.
        let (empty, mut backups): (Vec<_>, _) =
            self.backups.into_iter().partition(|(_, input)| input.size == Some(0));
        sort_backups(&mut backups, |(age, _)| age, |(_, input)| first_event_time(input));
        if let Some(live) = self.unrotated.last()
            && let Some((_, copy)) = backups.pop_if(|(age, it)| awaits_truncation(age, it, live))
        {
            let (copy, live) = (printable(&copy.name), printable(&live.name));
            tracing::info!("skipped {copy}: it is a copy of {live}, which is not truncated yet");
        }
        let mut inputs: Vec<_> = empty.into_iter().chain(backups).map(|(_, input)| input).collect();
        inputs.append(&mut self.unrotated);
        inputs
    }
}

/// Whether logrotate has copied the live file but not truncated it yet. kube-apiserver itself never
/// copies.
fn awaits_truncation(age: &Age, newest_backup: &Input, live: &Input) -> bool {
    let files = newest_backup.local_file().zip(live.local_file());
    !age.is_by_server() && files.is_some_and(|(backup, live)| backup.is_copy_of(live))
}

fn first_event_time(input: &Input) -> Option<i64> {
    let mut text = BufReader::new(input.open().and_then(unpack).ok()?.reader);
    let mut line = Vec::new();
    skip_hole(&mut text).and_then(|_| read_line(&mut text, &mut line)).ok()?;
    event_time(&line)
}

/// Of a file and its compressed twin, keeps one. An archive is written under its final name while
/// the file that it is made of still exists. An archive with other events only shares that name,
/// and is read too.
fn drop_twins(files: &mut Vec<(String, Input)>) {
    let by_name: HashMap<&str, &Input> = files.iter().map(|(name, it)| (&**name, it)).collect();
    let mut dropped = HashSet::new();
    for (name, archive) in files.iter() {
        let Some(plain_name) = before_compression(name) else { continue };
        let Some(plain) = by_name.get(plain_name) else { continue };
        // A file that cannot be read is kept, so that it is reported in its turn.
        let (Ok(packed), Ok(plain)) = (text_head(archive), text_head(plain)) else { continue };
        // One byte is too little even to show that the archive is one.
        if plain.starts_with(&packed) || archive.size == Some(1) {
            dropped.insert(name.clone());
        } else if packed.starts_with(&plain) {
            dropped.insert(plain_name.to_owned());
        }
    }
    files.retain(|(name, _)| !dropped.contains(name));
}

fn text_head(input: &Input) -> io::Result<Vec<u8>> {
    let mut text = BufReader::new(unpack(input.open()?)?.reader);
    let mut head = Vec::new();
    up_to_damage(skip_hole(&mut text))?;
    up_to_damage(text.take(HEAD_BYTES as u64).read_to_end(&mut head))?;
    Ok(head)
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
