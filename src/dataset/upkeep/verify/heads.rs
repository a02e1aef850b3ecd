//! Heads that were kept elsewhere. Only they can show that a chain's end, or all of it, is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::VerifyRound;
use crate::dataset::manifest::{
    ChainHead, DatasetId, FOLDER, Finding, FindingKind, HeadOrigin, KeptHead, ManifestHistory,
};
use crate::sys::disk;

const TITLE: &str = "# audit-proc dataset verify --heads";

/// Reads the heads in `paths`. The file `to_be_saved` need not exist yet, so that the same command
/// serves for the first run and for later ones.
pub fn read(paths: &[PathBuf], to_be_saved: Option<&Path>) -> Result<BTreeSet<KeptHead>> {
    let mut heads = BTreeSet::new();
    for path in paths {
        let shown = path.display();
        if Some(&**path) == to_be_saved && !path.exists() {
            tracing::warn!("{shown} does not exist yet, so this run has no heads to check");
            continue;
        }
        let cannot = || format!("cannot read the heads in {shown}");
        let mut has_heads = false;
        for line in BufReader::new(File::open(path).with_context(cannot)?).split(b'\n') {
            let line = line.with_context(cannot)?;
            let found: Vec<_> = KeptHead::find_all(&line).collect();
            has_heads |= !found.is_empty() || line.trim_ascii() == TITLE.as_bytes();
            heads.extend(found);
        }
        ensure!(has_heads, "{shown} has no heads: expected manifest-head=WRITER:NUMBER:SHA256");
    }
    Ok(heads)
}

/// The heads that were given, by whether they are of the dataset that is being verified.
pub struct ExpectedHeads<'a> {
    history: &'a ManifestHistory,
    place: &'a str,
    pub own: Vec<&'a KeptHead>,
    others: Vec<&'a KeptHead>,
}

impl<'a> ExpectedHeads<'a> {
    /// A head is another dataset's only if both its ID and its place say so. Otherwise a dataset
    /// that was deleted and begun anew would be rid of its old heads.
    pub fn partition(
        heads: &'a BTreeSet<KeptHead>,
        history: &'a ManifestHistory,
        place: &'a str,
    ) -> Self {
        let origins = heads.iter().filter_map(|kept| kept.origin.as_ref());
        let own_origins = origins.filter(|origin| Some(&origin.dataset) == history.dataset());
        let places: BTreeSet<_> = own_origins.map(|it| it.place.as_str()).chain([place]).collect();
        let (own, others) = heads.iter().partition(|kept| {
            kept.origin.as_ref().is_none_or(|origin| places.contains(origin.place.as_str()))
        });
        Self { history, place, own, others }
    }

    /// Fails if all heads are of other datasets, since nothing would then be checked. With
    /// `starts_file` it only warns: several datasets may share a file, and this one's heads are
    /// about to be added.
    pub fn require_own(&self, starts_file: bool) -> Result<()> {
        let other = self.others.iter().find_map(|kept| kept.origin.as_ref());
        let Some(HeadOrigin { dataset, .. }) = other.filter(|_| self.own.is_empty()) else {
            return Ok(());
        };
        let cause = format!("no head is of this dataset or its place, but some are of {dataset}");
        ensure!(starts_file, "{cause}; either the heads or the dataset are the wrong ones");
        tracing::warn!("{cause}, so this run has no heads to check");
        Ok(())
    }

    /// For each writer, the latest of the heads that its chain does not have.
    fn lost(&self) -> BTreeMap<&'a str, &'a KeptHead> {
        let is_lost = |KeptHead { head, .. }: &&KeptHead| {
            !self.history.chains.get(&head.writer).is_some_and(|chain| chain.has(head))
        };
        self.own.iter().copied().filter(is_lost).map(|kept| (&*kept.head.writer, kept)).collect()
    }

    pub fn check(&self, round: &mut VerifyRound) {
        for (writer, KeptHead { head: ChainHead { sequence, .. }, .. }) in self.lost() {
            let last = self.history.chains.get(writer).map(|chain| chain.head().sequence);
            let kind = last.map_or(FindingKind::WriterRemoved, |_| FindingKind::RolledBack);
            let message = match last {
                None => format!("the whole chain is gone; it had reached record {sequence}"),
                Some(last) if last < *sequence => {
                    format!("it ends at record {last}, but had reached record {sequence}")
                }
                Some(_) => format!("record {sequence} is no longer the one that it was"),
            };
            round.findings.push(Finding::new(kind, format!("{FOLDER}/{writer}"), message));
        }
    }

    /// Saves the heads for the next run. A head that was lost stays in the file, or that run would
    /// pass.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut heads = self.updated();
        let mut latest = BTreeMap::new();
        latest.extend(self.others.iter().map(|&kept| ((&kept.origin, &kept.head.writer), kept)));
        heads.extend(latest.into_values().cloned());

        let mut text = format!("{TITLE}\n");
        text.extend(heads.iter().map(|head| format!("{head}\n")));
        // A rename would put a file in the place of a pipe or a link.
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            return std::fs::write(path, text)
                .with_context(|| format!("cannot write {}", path.display()));
        }
        disk::replace(path, text.as_bytes())
    }

    /// The heads of this dataset that the next run is to check, all marked with its present place.
    fn updated(&self) -> BTreeSet<KeptHead> {
        let here =
            |dataset: &DatasetId| HeadOrigin { dataset: dataset.clone(), place: self.place.into() };
        let moved_here =
            |kept: &KeptHead| kept.head.kept(kept.origin.as_ref().map(|it| here(&it.dataset)));
        let mut heads: BTreeSet<_> = self.lost().into_values().map(moved_here).collect();
        for chain in self.history.chains.values() {
            let last = chain.trusted().next_back();
            heads.extend(last.map(|stored| stored.head().kept(self.history.dataset().map(here))));
        }
        // A run with the wrong key trusts nothing, and must forget nothing.
        let mut latest = BTreeMap::new();
        latest.extend(self.own.iter().map(|&kept| (&kept.head.writer, kept)));
        for kept in latest.into_values() {
            let from = kept.head.kept(None);
            if heads.range(from..).next().is_none_or(|it| it.head.writer != kept.head.writer) {
                heads.insert(moved_here(kept));
            }
        }
        heads
    }
}
