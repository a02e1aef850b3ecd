//! Heads that were kept elsewhere. Only they can show that a chain's end, or all of it, is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Verdict;
use crate::dataset::manifest::{FOLDER, Finding, Head, History, Kind};
use crate::sys::disk;

const TITLE: &str = "# audit-proc dataset verify --heads";

/// A file that is about to be saved need not exist yet, so that one command serves every run.
pub fn read(paths: &[PathBuf], to_be_saved: Option<&Path>) -> Result<BTreeSet<Head>> {
    let mut heads = BTreeSet::new();
    for path in paths {
        if Some(&**path) == to_be_saved && !path.exists() {
            tracing::warn!(
                "{} does not exist yet, so this run has no heads to check",
                path.display()
            );
            continue;
        }
        let cannot = || format!("cannot read the heads in {}", path.display());
        let mut has_heads = false;
        for line in BufReader::new(File::open(path).with_context(cannot)?).split(b'\n') {
            let line = line.with_context(cannot)?;
            let found: Vec<_> = Head::find_all(&line).collect();
            has_heads |= !found.is_empty() || line.trim_ascii() == TITLE.as_bytes();
            heads.extend(found);
        }
        ensure!(
            has_heads,
            "{} has no heads: expected manifest-head=WRITER:NUMBER:SHA256",
            path.display()
        );
    }
    Ok(heads)
}

/// For each writer, the latest of the heads that its chain does not have.
fn lost<'a>(history: &History, expected: &'a BTreeSet<Head>) -> BTreeMap<&'a str, &'a Head> {
    let is_lost =
        |head: &&Head| !history.chains.get(&head.writer).is_some_and(|chain| chain.has(head));
    expected.iter().filter(is_lost).map(|head| (&*head.writer, head)).collect()
}

pub fn check(history: &History, expected: &BTreeSet<Head>, verdict: &mut Verdict) {
    for (writer, Head { sequence, .. }) in lost(history, expected) {
        let (kind, message) = match history.chains.get(writer).map(|chain| chain.head().sequence) {
            None => (
                Kind::WriterRemoved,
                format!("the whole chain is gone; it had reached record {sequence}"),
            ),
            Some(last) if last < *sequence => (
                Kind::RolledBack,
                format!("it ends at record {last}, but had reached record {sequence}"),
            ),
            Some(_) => {
                (Kind::RolledBack, format!("record {sequence} is no longer the one that it was"))
            }
        };
        verdict.findings.push(Finding::new(kind, format!("{FOLDER}/{writer}"), message));
    }
}

/// A head that was lost stays in the file, or the next run would pass.
pub fn save(path: &Path, history: &History, expected: &BTreeSet<Head>) -> Result<()> {
    let mut heads: BTreeSet<_> = lost(history, expected).into_values().cloned().collect();
    for chain in history.chains.values() {
        let last = chain.records.iter().rfind(|stored| stored.trust.holds());
        heads.extend(last.map(|stored| stored.head()));
    }
    // A run with the wrong key trusts nothing, and must forget nothing.
    let mut latest = BTreeMap::new();
    latest.extend(expected.iter().map(|head| (&head.writer, head)));
    for head in latest.into_values() {
        let mut later = heads.range(head..).take_while(|saved| saved.writer == head.writer);
        if later.next().is_none() {
            heads.insert(head.clone());
        }
    }
    let mut text = format!("{TITLE}\n");
    text.extend(heads.iter().map(|head| format!("{head}\n")));
    // A rename would put a file in the place of a pipe or a link.
    if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
        return std::fs::write(path, text)
            .with_context(|| format!("cannot write {}", path.display()));
    }
    disk::replace(path, text.as_bytes())
}
