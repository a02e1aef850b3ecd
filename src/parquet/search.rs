//! Runs a [`Scan`] on one row group. Each test reads only its own columns, of the rows that are left,
//! and only a row that the sink needs whole becomes an event.

use std::cmp::Reverse;

use anyhow::{Result, ensure};

use super::aids::Aids;
use super::group::{GroupReader, MAX_SPAN, runs_of};
use super::memo::UNDECIDED;
use super::selected::SelectedRows;
use crate::event::EventKey;
use crate::field::Parts;
use crate::pipeline::{Facet, FacetColumn, Frame, NewestRows, PassedOver, Scan};
use crate::request::{RequestKey, StageLinks, StageNote};
use crate::select::{RowTest, Selector};

/// Each row of the group is in one of these.
#[derive(Default)]
pub struct Found {
    /// The number of rows that the selectors have ruled out.
    pub pruned: u64,
    pub passed_over: PassedOver,
    pub frame: Option<Frame>,
    /// The phases that the frame's ends without a number lack.
    pub lacking: u32,
    /// These have yet to pass the selectors.
    pub events: SelectedRows,
}

/// Which loose ends of a frame get the number of their request. Open stages always do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// Those whose numbers the aids have, so that no audit ID is read.
    Stored,
    /// Only the others, and no open stage. The events are left out.
    Rest,
    All,
}

pub fn search(group: GroupReader, scan: &Scan, numbering: Numbering) -> Result<Found> {
    let (all, times) = (group.rows, group.footer.times_in(group.index));
    let mut search = Search { group, scan, numbering, found: Found::default() };
    if all == 0
        || times.is_some_and(|(first, last)| !scan.wants_times(first, last))
        || !search.may_have_id()?
    {
        return Ok(Found { pruned: all as u64, ..Found::default() });
    }
    let mut runs = Vec::new();
    if scan.selectors.is_empty() && scan.needs.events.is_none() && scan.needs.newest.is_none() {
        runs.push(0..all);
    } else {
        for start in (0..all).step_by(MAX_SPAN) {
            let rows = Vec::from_iter(start as u32..all.min(start + MAX_SPAN) as u32);
            runs.extend(runs_of(&search.sort_out(rows)?));
        }
    }
    if numbering != Numbering::Rest {
        search.found.events = search.group.events(runs, scan.body_use)?;
    }
    Ok(search.found)
}

struct Search<'a> {
    group: GroupReader<'a>,
    scan: &'a Scan,
    numbering: Numbering,
    found: Found,
}

impl Search<'_> {
    fn may_have_id(&self) -> Result<bool> {
        let Some(ids) = self.scan.selectors.audit_id.only_literals() else { return Ok(true) };
        let may_have = self.group.may_have_one_of(&ids)?;
        if !may_have {
            self.scan.selectors.note_unseen_miss(Selector::AuditId);
        }
        Ok(may_have)
    }

    /// Accounts for `rows`, and returns those that must become events.
    fn sort_out(&mut self, mut rows: Vec<u32>) -> Result<Vec<u32>> {
        let (scan, count, mut events) = (self.scan, rows.len(), Vec::new());
        for test in &scan.tests.of_any_row {
            self.retain(test, &mut rows, &mut events)?;
        }
        if !scan.selectors.has_all_times(self.group.footer.times_in(self.group.index)) {
            let times = self.event_times(&rows)?.into_iter();
            keep(
                &mut rows,
                times.map(|it| it.is_some_and(|it| scan.selectors.may_match_times(it, it))),
            );
        }
        let needs = &scan.needs;
        if !scan.tests.of_regular_rows.is_empty()
            || needs.events.is_some()
            || needs.newest.is_some()
        {
            let irregular = self.group.irregular(&rows)?;
            move_out(&mut rows, &irregular, &mut events);
        }
        for test in &scan.tests.of_regular_rows {
            self.retain(test, &mut rows, &mut events)?;
        }
        self.found.pruned += (count - rows.len() - events.len()) as u64;

        if scan.tests.is_exact && !rows.is_empty() {
            scan.selectors.note_unseen_match();
        }
        if let Some(newest) = &needs.newest {
            self.keep_newest(newest, &mut rows)?;
        }
        match (&needs.events, &needs.facets) {
            _ if rows.is_empty() => {}
            (Some(wanted), None) => {
                let marks = self.marks(wanted, &rows)?;
                let marks = Vec::from_iter(rows.iter().map(|&row| marks[row as usize % MAX_SPAN]));
                move_out(&mut rows, &marks, &mut events);
                self.pass_over(&rows)?;
            }
            (Some(wanted), Some(facets)) if let Some(aids) = self.group.aids(scan.redacts)? => {
                self.move_requests_out(wanted, &aids.links, &mut rows, &mut events)?;
                self.found.frame = Some(self.frame(facets, aids, &rows)?);
            }
            _ => events.append(&mut rows),
        }
        // These are a few lists that are each in order, which this sort merges.
        events.sort();
        Ok(events)
    }

    /// Keeps the rows that pass, and moves those that cannot be told to `undecided`.
    fn retain(
        &mut self,
        test: &RowTest,
        rows: &mut Vec<u32>,
        undecided: &mut Vec<u32>,
    ) -> Result<()> {
        self.scan.check_stop()?;
        let results = self
            .group
            .map(test.parts, rows, &mut |event, cluster| test.passes(event, cluster).into())?;
        if results.contains(&UNDECIDED) {
            undecided
                .extend(rows.iter().zip(&results).filter(|it| *it.1 == UNDECIDED).map(|it| it.0));
        }
        keep(rows, results.into_iter().map(|result| result == 1));
        Ok(())
    }

    /// By its place in its span, whether a row is one of `rows` and may pass all tests of a list.
    fn marks(&mut self, lists: &[Vec<RowTest>], rows: &[u32]) -> Result<Vec<bool>> {
        let mut marks = vec![false; self.group.rows.min(MAX_SPAN)];
        for tests in lists {
            let (mut passing, mut undecided) = (rows.to_vec(), Vec::new());
            tests.iter().try_for_each(|test| self.retain(test, &mut passing, &mut undecided))?;
            passing.iter().chain(&undecided).for_each(|&row| marks[row as usize % MAX_SPAN] = true);
        }
        Ok(marks)
    }

    /// Moves the rows that are needed whole to `events`. The other stages of their requests go with
    /// them, so that neither needs its audit ID to find the other.
    fn move_requests_out(
        &mut self,
        wanted: &[Vec<RowTest>],
        links: &StageLinks,
        rows: &mut Vec<u32>,
        events: &mut Vec<u32>,
    ) -> Result<()> {
        let needs_event = |note: &StageNote| *note == StageNote::NEEDS_EVENT;
        if wanted.is_empty() && !links.notes.iter().fold(false, |any, note| any | needs_event(note))
        {
            return Ok(());
        }
        let mut marks = self.marks(wanted, rows)?;
        links.spread(&mut marks);
        let is_whole = |&row: &u32| marks[row as usize] | needs_event(&links.notes[row as usize]);
        let marks = Vec::from_iter(rows.iter().map(is_whole));
        move_out(rows, &marks, events);
        Ok(())
    }

    fn event_times(&mut self, rows: &[u32]) -> Result<Vec<Option<i64>>> {
        let [received, mut staged] = self.group.times(rows)?;
        staged
            .iter_mut()
            .zip(received)
            .for_each(|(staged, received)| *staged = staged.or(received));
        Ok(staged)
    }

    fn pass_over(&mut self, rows: &[u32]) -> Result<()> {
        self.found.passed_over.rows += rows.len() as u64;
        if self.scan.needs.times {
            let times = self.event_times(rows)?.into_iter().flatten().map(|time| (time, time));
            let span = &mut self.found.passed_over.times;
            *span = times.chain(*span).reduce(super::span_of_both);
        }
        Ok(())
    }

    /// Rows that tie with the last wanted one are kept too. A row without a time is the oldest.
    fn keep_newest(&mut self, newest: &NewestRows, rows: &mut Vec<u32>) -> Result<()> {
        let times =
            Vec::from_iter(self.event_times(rows)?.into_iter().map(|it| it.unwrap_or(i64::MIN)));
        let mut earlier = Vec::from_iter(times.iter().copied().filter(|&time| time < newest.until));
        let mut from = newest.from();
        if earlier.len() > newest.count {
            from = from.max(*earlier.select_nth_unstable_by_key(newest.count, |&it| Reverse(it)).1);
        }
        let count = rows.len();
        keep(rows, times.iter().map(|time| (from..=newest.until).contains(time)));
        self.found.passed_over.rows += (count - rows.len()) as u64;
        Ok(())
    }

    fn frame(&mut self, facets: &[Facet], aids: Aids, rows: &[u32]) -> Result<Frame> {
        let Aids { mut links, mut bytes, received } = aids;
        if rows.len() < self.group.rows {
            let stored = std::mem::take(&mut links.numbers);
            (links, bytes) =
                (links.among(rows), rows.iter().map(|&row| bytes[row as usize]).collect());
            for (row, number) in stored {
                if let Some(place) =
                    rows.binary_search(&row).ok().filter(|&it| links.notes[it].is_loose())
                {
                    links.number(place, number);
                }
            }
        }
        self.number_loose_rows(&mut links, rows)?;
        let facets =
            facets.iter().map(|facet| self.column_of(facet, rows)).collect::<Result<_>>()?;
        let times =
            if self.scan.needs.times { self.group.times(rows)? } else { Default::default() };
        Ok(Frame { links, bytes, times, facets, received, unnumbered: None })
    }

    /// Works out the numbers that the aids do not have, as far as they are needed now.
    fn number_loose_rows(&mut self, links: &mut StageLinks, rows: &[u32]) -> Result<()> {
        const KEY: Parts = (Parts::AUDIT_ID.and(Parts::USER_NAME).and(Parts::VERB))
            .and(Parts::of(EventKey::RequestReceivedTimestamp));
        let unnumbered = links.notes.iter().map(|note| if note.is_numbered() { 0 } else { note.0 });
        let any_unnumbered = StageNote(unnumbered.fold(0, |any, note| any | note));
        match self.numbering {
            Numbering::Stored => self.found.lacking = any_unnumbered.lacking(),
            Numbering::Rest => links.numbers.clear(),
            Numbering::All => {}
        }
        let is_due = |note: StageNote| {
            !note.is_numbered()
                && (note.is_open() && self.numbering != Numbering::Rest
                    || note.lacking() != 0 && self.numbering != Numbering::Stored)
        };
        if !is_due(any_unnumbered) {
            return Ok(());
        }
        let places = Vec::from_iter((0..rows.len()).filter(|&place| is_due(links.notes[place])));
        let mut numbers = Vec::with_capacity(places.len());
        self.group.map(
            KEY,
            &Vec::from_iter(places.iter().map(|&place| rows[place])),
            &mut |event, _| {
                numbers.push(RequestKey::of(event).number());
                0
            },
        )?;
        ensure!(numbers.len() == places.len(), NOT_AS_AIDS_SAY);
        places.into_iter().zip(numbers).for_each(|(place, number)| links.number(place, number));
        links.numbers.sort();
        Ok(())
    }

    fn column_of(&mut self, facet: &Facet, rows: &[u32]) -> Result<FacetColumn> {
        self.scan.check_stop()?;
        let (mut column, mut with_value) = (FacetColumn::default(), None);
        if let Some(test) = &facet.only_if {
            self.retain(test, with_value.insert(rows.to_vec()), &mut Vec::new())?;
        }
        let ids = self.group.map(
            facet.parts,
            with_value.as_deref().unwrap_or(rows),
            &mut |event, cluster| column.values.id_of(|out| (facet.write)(event, cluster, out)),
        )?;
        ensure!(!ids.contains(&UNDECIDED), NOT_AS_AIDS_SAY);
        column.ids = match with_value {
            None => ids,
            Some(with_value) => {
                let (mut all, mut place) = (vec![0; rows.len()], 0);
                for (row, id) in with_value.into_iter().zip(ids) {
                    place += rows[place..].iter().take_while(|&&earlier| earlier < row).count();
                    all[place] = id;
                }
                all
            }
        };
        Ok(column)
    }
}

const NOT_AS_AIDS_SAY: &str = "a row is not what the file's aids say";

/// Keeps each row for which `verdicts` has `true`. They come at random, so this takes no branch.
fn keep(rows: &mut Vec<u32>, verdicts: impl Iterator<Item = bool>) {
    let mut kept = 0;
    for (place, passes) in verdicts.enumerate() {
        rows[kept] = rows[place];
        kept += usize::from(passes);
    }
    rows.truncate(kept);
}

/// Moves each row for which `marks` has `true` to `into`. Empty marks move none.
fn move_out(rows: &mut Vec<u32>, marks: &[bool], into: &mut Vec<u32>) {
    if marks.contains(&true) {
        into.extend(
            rows.iter().zip(marks).filter(|(_, is_marked)| **is_marked).map(|(row, _)| row),
        );
        keep(rows, marks.iter().map(|is_marked| !is_marked));
    }
}
