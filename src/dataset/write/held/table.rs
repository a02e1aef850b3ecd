//! A sorted multiset of fingerprints in bounded memory. Its oldest pages go to a temporary file.
//!
//! A log is nearly in time order, so neighbouring events need the same few pages.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::parquet::Fingerprint;

const PAGE_ENTRIES: usize = if cfg!(test) { 4 } else { 512 };

/// This many pages take up to 17 MB.
const PAGES_IN_MEMORY: usize = if cfg!(test) { 3 } else { 512 };

const ENTRY_BYTES: usize = Fingerprint::BYTES + 12;

#[derive(Debug, Clone, Copy)]
pub struct FingerprintEntry {
    pub fingerprint: Fingerprint,
    /// How many events with this fingerprint the dataset has.
    count: u32,
    /// How many of them are paired with events of the input that has the number `input`.
    matched: u32,
    input: u32,
}

impl FingerprintEntry {
    /// Pairs an event of `input` with one of these. Returns `false` if all are paired already.
    pub fn try_match(&mut self, input: u32) -> bool {
        if self.input != input {
            (self.input, self.matched) = (input, 0);
        }
        let is_free = self.matched < self.count;
        self.matched += u32::from(is_free);
        is_free
    }
}

enum FingerprintPage {
    InMemory(Vec<FingerprintEntry>),
    /// Holds the number of entries. Each page has a place of its own in the file.
    OnDisk(usize),
}

pub struct FingerprintTable {
    /// The number of each page, by the least fingerprint that belongs in it.
    starts: BTreeMap<Fingerprint, usize>,
    pages: Vec<FingerprintPage>,
    /// The numbers of the pages in memory, oldest first.
    in_memory: VecDeque<usize>,
    folder: PathBuf,
    file: Option<File>,
}

impl FingerprintTable {
    /// The temporary file is made in `folder`, if one is needed.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            starts: BTreeMap::from([(Fingerprint::of_key(i64::MIN, 0), 0)]),
            pages: vec![FingerprintPage::InMemory(Vec::new())],
            in_memory: VecDeque::from([0]),
            folder,
            file: None,
        }
    }

    pub fn insert(&mut self, mut fingerprints: Vec<Fingerprint>) -> io::Result<()> {
        // The stable sort makes use of the runs that are in order already.
        fingerprints.sort();
        let mut rest = &fingerprints[..];
        while let Some(first) = rest.first() {
            let (start, number) = self.page_for(first);
            let end = self.page_after(&start).map(|(end, _)| end);
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|it| end.is_none_or(|end| *it < end)));

            let mut entries = self.take(number)?;
            let new =
                |fingerprint| FingerprintEntry { fingerprint, count: 1, matched: 0, input: 0 };
            entries.extend(own.iter().copied().map(new));
            entries.sort_by_key(|entry| entry.fingerprint);
            entries.dedup_by(|new, kept| {
                let is_same = new.fingerprint == kept.fingerprint;
                kept.count = kept.count.saturating_add(u32::from(is_same));
                is_same
            });
            let share = entries.len().div_ceil(entries.len().div_ceil(PAGE_ENTRIES));
            for (index, part) in entries.chunks(share).enumerate() {
                if index == 0 {
                    self.pages[number] = FingerprintPage::InMemory(part.to_vec());
                    continue;
                }
                self.starts.insert(part[0].fingerprint, self.pages.len());
                self.make_room()?;
                self.in_memory.push_back(self.pages.len());
                self.pages.push(FingerprintPage::InMemory(part.to_vec()));
            }
        }
        Ok(())
    }

    /// Shows `visit` the entries from `from` on, in order, until it returns `false`.
    pub fn visit(
        &mut self,
        from: &Fingerprint,
        mut visit: impl FnMut(&mut FingerprintEntry) -> bool,
    ) -> io::Result<()> {
        let mut next = Some(self.page_for(from));
        while let Some((start, number)) = next {
            let mut entries = self.take(number)?;
            let first = entries.partition_point(|entry| entry.fingerprint < *from);
            let goes_on = entries[first..].iter_mut().all(&mut visit);
            self.pages[number] = FingerprintPage::InMemory(entries);
            next = if goes_on { self.page_after(&start) } else { None };
        }
        Ok(())
    }

    fn page_for(&self, fingerprint: &Fingerprint) -> (Fingerprint, usize) {
        let page = self.starts.range(..=fingerprint).next_back();
        page.map(|(start, number)| (*start, *number)).expect("the first page starts before all")
    }

    fn page_after(&self, start: &Fingerprint) -> Option<(Fingerprint, usize)> {
        let page = self.starts.range((Excluded(start), Unbounded)).next();
        page.map(|(start, number)| (*start, *number))
    }

    /// Takes a page's entries, from disk if need be. The caller must put them back before it
    /// touches another page.
    fn take(&mut self, number: usize) -> io::Result<Vec<FingerprintEntry>> {
        let length = match &mut self.pages[number] {
            FingerprintPage::InMemory(entries) => return Ok(std::mem::take(entries)),
            FingerprintPage::OnDisk(length) => *length,
        };
        self.make_room()?;
        self.in_memory.push_back(number);
        let mut bytes = vec![0; length * ENTRY_BYTES];
        self.file()?.read_exact_at(&mut bytes, place_of(number))?;
        let entry = |bytes: &[u8; ENTRY_BYTES]| {
            let (fingerprint, counts) = bytes.split_first_chunk()?;
            let [count, matched, input] = *counts.as_chunks().0 else { return None };
            let [count, matched, input] = [count, matched, input].map(u32::from_le_bytes);
            let fingerprint = Fingerprint::read(fingerprint);
            Some(FingerprintEntry { fingerprint, count, matched, input })
        };
        Ok(bytes.as_chunks().0.iter().filter_map(entry).collect())
    }

    fn make_room(&mut self) -> io::Result<()> {
        let is_full = self.in_memory.len() >= PAGES_IN_MEMORY;
        let Some(oldest) = self.in_memory.pop_front_if(|_| is_full) else { return Ok(()) };
        let entries = self.take(oldest)?;
        let mut bytes = Vec::with_capacity(entries.len() * ENTRY_BYTES);
        for FingerprintEntry { fingerprint, count, matched, input } in &entries {
            fingerprint.write(&mut bytes);
            bytes.extend([count, matched, input].map(|it| it.to_le_bytes()).as_flattened());
        }
        self.pages[oldest] = FingerprintPage::OnDisk(entries.len());
        self.file()?.write_all_at(&bytes, place_of(oldest))
    }

    fn file(&mut self) -> io::Result<&File> {
        Ok(match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        })
    }
}

fn place_of(page: usize) -> u64 {
    page as u64 * (PAGE_ENTRIES * ENTRY_BYTES) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_like_a_map_although_few_pages_fit_in_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || Fingerprint {
            kind: random.u32(..2),
            details: [random.u32(..2), 1, 2, 3, 4, 5, 6],
            ..Fingerprint::of_key(random.i64(-20..20), random.u64(..3))
        };
        let mut table = FingerprintTable::new(std::env::temp_dir());
        let mut held = BTreeMap::<Fingerprint, u32>::new();
        for input in 1..20 {
            let mut matched = BTreeMap::<Fingerprint, u32>::new();
            for round in 0..200 {
                if round % 100 == 0 {
                    let new: Vec<_> = (0..25).map(|_| any()).collect();
                    new.iter().for_each(|it| *held.entry(*it).or_default() += 1);
                    table.insert(new).unwrap();
                }
                let (wanted, mut is_matched) = (any(), false);
                let visit = |entry: &mut FingerprintEntry| {
                    is_matched = entry.fingerprint == wanted && entry.try_match(input);
                    false
                };
                table.visit(&wanted, visit).unwrap();
                let matched = matched.entry(wanted).or_default();
                assert_eq!(is_matched, *matched < held.get(&wanted).copied().unwrap_or(0));
                *matched += u32::from(is_matched);
                let in_memory =
                    table.pages.iter().filter(|it| matches!(it, FingerprintPage::InMemory(_)));
                assert!(in_memory.count() <= PAGES_IN_MEMORY);
            }
        }
        let mut all = Vec::new();
        let collect = |entry: &mut FingerprintEntry| {
            all.push((entry.fingerprint, entry.count));
            true
        };
        table.visit(&Fingerprint::of_key(i64::MIN, 0), collect).unwrap();
        assert_eq!(all, Vec::from_iter(held));
    }
}
