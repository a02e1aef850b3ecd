//! Runs a [`Scan`] on one row group. Each test reads only its own columns, of the rows that are left,
//! and only a row that the sink needs whole becomes an event.

mod columns;
mod filters;
mod frame;

use std::cmp::Reverse;

use anyhow::Result;

use super::group::{GroupReader, MAX_SEARCHED_ROWS};
use super::kept::KeptColumns;
use super::row_group::span_of_both;
use super::row_list::RowList;
use super::selected::SelectedRows;
use crate::field::Parts;
use crate::pipeline::{Frame, NewestRows, PassedOver, Scan};
use crate::request::Phase;
use crate::select::{RowFilter, RowTest, Selector};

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
    /// This costs no row.
    pub has_damaged_aids: bool,
}

/// Which loose ends of a frame get the number of their request. Open stages always do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// Those whose numbers the aids have, so that no audit ID is read.
    Stored,
    /// Only the others. The frame has no other row, and the events are left out.
    Rest,
    All,
}

pub fn search(
    group: GroupReader,
    scan: &Scan,
    numbering: Numbering,
    kept: Option<&KeptColumns>,
) -> Result<Found> {
    let (mut rows, times) = (group.all_rows(), group.footer.times_in(group.index));
    let mut search = Search { group, scan, numbering, kept, found: Found::default() };
    if times.is_some_and(|(first, last)| !scan.wants_times(first, last)) || !search.may_have_id()? {
        return Ok(Found { pruned: rows.len() as u64, ..Found::default() });
    }
    if rows.len() <= MAX_SEARCHED_ROWS {
        rows = search.sort_out(rows)?;
    }
    // To read all events is a way to check a file.
    if scan.selectors.is_empty() && !scan.needs.may_skip_events() {
        search.group.checked_aids(false)?;
    }
    search.found.has_damaged_aids = search.group.has_damaged_aids;
    if numbering != Numbering::Rest {
        search.found.events = search.group.events(rows, scan.body_use)?;
    }
    Ok(search.found)
}

struct Search<'a> {
    group: GroupReader<'a>,
    scan: &'a Scan,
    numbering: Numbering,
    kept: Option<&'a KeptColumns>,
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
    fn sort_out(&mut self, mut rows: RowList) -> Result<RowList> {
        let (needs, count, mut events) = (&self.scan.needs, rows.len(), Vec::new());
        self.select(&mut rows, &mut events)?;
        self.found.pruned = (count - rows.len() - events.len()) as u64;
        if let Some(newest) = &needs.newest {
            self.keep_newest(newest, &mut rows)?;
        }
        if let Some(count) = needs.slowest {
            self.keep_slowest(count, &mut rows)?;
        }
        match (&needs.events, &needs.facets) {
            (Some(wanted), None) => {
                rows.move_out(&self.marks(wanted, &rows)?, &mut events);
                self.pass_over(&rows)?;
            }
            (Some(wanted), Some(facets))
                if !rows.is_empty()
                    && let Some(aids) = self.group.aids(self.scan.redacts)? =>
            {
                rows.move_out(&self.whole_requests(wanted, &aids, &rows)?, &mut events);
                self.found.frame = Some(self.frame(facets, aids, &rows)?);
            }
            _ if events.is_empty() => return Ok(rows),
            _ => events.extend(rows.iter()),
        }
        // These are a few lists that are each in order, which this sort merges.
        events.sort();
        Ok(RowList::Listed(events))
    }

    /// Keeps the rows that match the selectors, and moves to `undecided` those that only their
    /// events can tell of.
    fn select(&mut self, rows: &mut RowList, undecided: &mut Vec<u32>) -> Result<()> {
        let Scan { selectors, tests, needs, .. } = self.scan;
        for test in &tests.of_any_row {
            self.retain(test, rows, undecided)?;
        }
        if !selectors.has_all_times(self.group.footer.times_in(self.group.index)) {
            let is_within =
                |time: &Option<i64>| time.is_some_and(|it| selectors.may_match_times(it, it));
            let mut kept = Vec::new();
            self.group.event_times(rows, &mut |first, times| {
                rows.pick(first, times.iter().map(is_within), &mut kept)
            })?;
            rows.narrow_to(kept);
        }
        let has_more_tests = !(tests.of_regular_rows.is_empty() && tests.conditions.is_empty());
        let may_skip_events = needs.may_skip_events();
        if has_more_tests || may_skip_events {
            rows.move_out(&self.group.irregular(rows)?, undecided);
        }
        for test in &tests.of_regular_rows {
            self.retain(test, rows, undecided)?;
        }
        for sieve in &tests.conditions {
            let before = rows.len() + undecided.len();
            self.sift(sieve, rows, undecided)?;
            if rows.len() + undecided.len() < before {
                selectors.note_unseen_miss(Selector::Where);
            }
        }
        if may_skip_events && !rows.is_empty() {
            selectors.note_unseen_match();
        }
        Ok(())
    }

    fn pass_over(&mut self, rows: &RowList) -> Result<()> {
        let PassedOver { rows: count, times: span } = &mut self.found.passed_over;
        *count += rows.len() as u64;
        if !self.scan.needs.times {
            return Ok(());
        }
        let GroupReader { footer, index, rows: all, .. } = self.group;
        if let Some(of_all) =
            footer.times_in(index).filter(|_| rows.len() == all && footer.has_checksums())
        {
            *span = Some(of_all);
            return Ok(());
        }
        self.group.event_times(rows, &mut |_, times| {
            *span =
                times.iter().flatten().map(|&time| (time, time)).chain(*span).reduce(span_of_both);
        })
    }

    /// Rows that tie with the last wanted one are kept too. A row without a time is the oldest.
    fn keep_newest(&mut self, newest: &NewestRows, rows: &mut RowList) -> Result<()> {
        let mut times = Vec::new();
        self.group.event_times(rows, &mut |_, more| {
            times.extend(more.iter().map(|it| it.unwrap_or(i64::MIN)))
        })?;
        let mut earlier = Vec::from_iter(times.iter().copied().filter(|&time| time < newest.until));
        let mut from = newest.from();
        if earlier.len() > newest.count {
            from = from.max(*earlier.select_nth_unstable_by_key(newest.count, |&it| Reverse(it)).1);
        }
        rows.retain(times.iter().map(|time| (from..=newest.until).contains(time)));
        self.found.passed_over.rows += (times.len() - rows.len()) as u64;
        Ok(())
    }

    /// Rows that tie with the last wanted one are kept too. A row without a duration is the fastest.
    fn keep_slowest(&mut self, count: u64, rows: &mut RowList) -> Result<()> {
        if rows.len() as u64 <= count {
            return Ok(());
        }
        let is_first_stage =
            RowTest::new(Parts::STAGE, |event, _| Phase::of(event) == Phase::Received);
        let is_first_stage = self.marks(&[RowFilter::Test(is_first_stage)], rows)?;
        let [received, staged] = self.group.times(rows)?;
        let duration = |(place, row): (usize, u32)| {
            staged[place]?.checked_sub(received[place]?).filter(|_| !is_first_stage[row as usize])
        };
        let durations = Vec::from_iter(rows.iter().enumerate().map(duration));
        let shortest =
            *durations.clone().select_nth_unstable_by_key(count as usize, |&it| Reverse(it)).1;
        rows.retain(durations.iter().map(|&duration| duration >= shortest));
        self.found.passed_over.rows += (durations.len() - rows.len()) as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::event::Event;
    use crate::parquet::{FileWriter, ParquetFile, RowEncoder, encode_row_groups};
    use crate::pipeline::{Encoder, Kept};
    use crate::select::SelectorValues;

    #[test]
    fn a_code_that_was_stored_as_a_string_is_left_to_its_event() {
        let mut encoder = RowEncoder::new(None);
        for code in ["200", "403", r#""403""#] {
            let event = format!(
                r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"1","user":{{}},
                "responseStatus":{{"code":{code}}},
                "requestReceivedTimestamp":"2026-03-01T12:00:00.000000Z"}}"#
            );
            encoder.push(&Kept::unchanged(&Event::parse(event.as_bytes()).unwrap()));
        }
        let mut file = FileWriter::new(Vec::new()).unwrap();
        file.append(encode_row_groups(&[encoder.take().0], false).unwrap().remove(0)).unwrap();
        let file = ParquetFile::open(Box::new(Bytes::from(file.finish().unwrap()))).unwrap();

        let none = SelectorValues::default;
        for values in [
            SelectorValues { code: vec!["403".into()], ..none() },
            SelectorValues { conditions: vec!["code = 403".into()], ..none() },
        ] {
            let scan = Scan::of_selectors(values.resolve().unwrap());
            assert_eq!(file.search(0, &scan, Numbering::All).unwrap().pruned, 1);
        }
    }
}
