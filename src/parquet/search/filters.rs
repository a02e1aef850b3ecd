//! Runs tests and conditions on the columns that they read.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;

use super::Search;
use crate::event::Event;
use crate::event::time::MICROS_PER_HOUR;
use crate::parquet::kept::KeptColumn;
use crate::parquet::memo::UNDECIDED;
use crate::parquet::row_list::RowList;
use crate::pipeline::FacetValues;
use crate::select::condition::{Sieve, Verdict};
use crate::select::{FirstOfEachHour, RowFilter, RowTest};

impl Search<'_> {
    /// Keeps the rows that pass, and moves those that cannot be told to `undecided`.
    pub(super) fn retain(
        &mut self,
        test: &RowTest,
        rows: &mut RowList,
        undecided: &mut Vec<u32>,
    ) -> Result<()> {
        self.scan.check_stop()?;
        let mut kept = Vec::new();
        self.group.map(
            test.parts,
            rows,
            &mut |event, cluster| test.passes(event, cluster).into(),
            &mut |first, results| {
                let any = results.iter().fold(0, |any, result| any | result);
                if any == UNDECIDED {
                    rows.pick(first, results.iter().map(|&result| result == UNDECIDED), undecided);
                }
                if any != 0 {
                    rows.pick(first, results.iter().map(|&result| result == 1), &mut kept);
                }
            },
        )?;
        rows.narrow_to(kept);
        Ok(())
    }

    /// Like [`Self::retain`], for the rows of which one of a sieve's conditions holds.
    pub(super) fn sift(
        &mut self,
        sieve: &Sieve,
        rows: &mut RowList,
        undecided: &mut Vec<u32>,
    ) -> Result<()> {
        let (first_step, first_state) = match sieve.start {
            Verdict::NeedsStep { step, state } => (step as usize, state),
            Verdict::Holds => return Ok(()),
            verdict => {
                undecided
                    .extend(std::mem::take(rows).iter().filter(|_| verdict == Verdict::NeedsEvent));
                return Ok(());
            }
        };
        if let Some(kept) = self.kept_for(sieve, first_step) {
            let verdict_of = |cell| {
                let mut results = Vec::new();
                sieve.write_results_of_cell(first_step, cell, &mut results);
                sieve.after(first_step, first_state, &results).as_final()
            };
            // One click of the page makes such a condition.
            if let Some(holds) = kept.values.iter().map(verdict_of).collect::<Option<Vec<bool>>>() {
                rows.narrow_to(kept.numbers.rows_with(&holds, rows));
                return Ok(());
            }
        }
        // For each step, the rows that wait for it, each with its state.
        let (mut waiting, mut holding) =
            (vec![Vec::<(u32, u32)>::new(); sieve.steps().len()], Vec::new());
        for (step, parts) in sieve.steps().enumerate().skip(first_step) {
            self.scan.check_stop()?;
            let mut due = std::mem::take(&mut waiting[step]);
            due.sort_by_key(|&(row, _)| row);
            let listed = RowList::Listed(due.iter().map(|&(row, _)| row).collect());
            let due_rows = if step == first_step { &*rows } else { &listed };
            let results = RefCell::new(FacetValues::default());
            // The verdict for each state, and then for each ID of the step's results.
            let mut known = Vec::<Vec<Option<Verdict>>>::new();
            let results_of = &mut |event: &Event, cluster: Option<&str>| {
                results.borrow_mut().id_of(|out| sieve.write_results(step, event, cluster, out))
            };
            let take = &mut |first, ids: &[u32]| {
                for (place, &id) in (first..).zip(ids) {
                    let state = due.get(place).map_or(first_state, |&(_, state)| state);
                    let verdict =
                        match known.get(state as usize).and_then(|known| known.get(id as usize)) {
                            Some(&Some(verdict)) => verdict,
                            _ if id == UNDECIDED => Verdict::NeedsEvent,
                            _ => {
                                let verdict = sieve.after(step, state, results.borrow().get(id));
                                *place_in(place_in(&mut known, state), id).insert(verdict)
                            }
                        };
                    match verdict {
                        Verdict::Fails => {}
                        Verdict::Holds => holding.push(due_rows.get(place)),
                        Verdict::NeedsEvent => undecided.push(due_rows.get(place)),
                        Verdict::NeedsStep { step, state } => {
                            waiting[step as usize].push((due_rows.get(place), state))
                        }
                    }
                }
            };
            match self.kept_for(sieve, step) {
                Some(kept) => {
                    let results_of = |cell| {
                        results
                            .borrow_mut()
                            .id_of(|out| sieve.write_results_of_cell(step, cell, out))
                    };
                    let by_value = Vec::from_iter(kept.values.iter().map(results_of));
                    take(0, &kept.numbers.of_rows(due_rows, |id| by_value[id as usize]));
                }
                None => self.group.map(parts, due_rows, results_of, take)?,
            }
        }
        holding.sort();
        rows.narrow_to(holding);
        Ok(())
    }

    /// The kept column whose values decide a step.
    fn kept_for(&self, sieve: &Sieve, step: usize) -> Option<Arc<KeptColumn>> {
        // A cell with a comma may stand for one value or for several.
        let kept = self.kept_column(sieve.field_of(step)?)?;
        let has_lists = kept.values.iter().any(|cell| cell.contains(&b','));
        (!has_lists).then_some(kept)
    }

    /// Like [`Self::retain`], for the rows that `first` picks.
    fn keep_first(
        &mut self,
        first: &FirstOfEachHour,
        rows: &mut RowList,
        undecided: &mut Vec<u32>,
    ) -> Result<()> {
        const NO_CLASS: u32 = 1 << u8::BITS;
        let (mut classed, mut likeness) = (Vec::new(), Vec::new());
        let class_of = &mut |event: &Event, _: Option<&str>| {
            (first.class_of)(event).map_or(NO_CLASS, u32::from)
        };
        self.group.map(first.class_parts, rows, class_of, &mut |start, classes| {
            rows.pick(start, classes.iter().map(|&class| class == UNDECIDED), undecided);
            rows.pick(start, classes.iter().map(|&class| class < NO_CLASS), &mut classed);
            likeness.extend(
                classes.iter().filter(|&&class| class < NO_CLASS).map(|&it| u128::from(it)),
            );
        })?;
        rows.narrow_to(classed);
        for &parts in first.distinct {
            self.scan.check_stop()?;
            // Each distinct value is shown once, and so a counter is enough to tell them apart.
            let mut numbers = 0..;
            let number = &mut |_: &Event, _: Option<&str>| numbers.next().unwrap_or(UNDECIDED);
            self.group.map(parts, rows, number, &mut |start, numbers| {
                rows.pick(start, numbers.iter().map(|&number| number == UNDECIDED), undecided);
                for (likeness, &number) in likeness[start..].iter_mut().zip(numbers) {
                    *likeness = *likeness << u32::BITS | u128::from(number);
                }
            })?;
        }
        let mut earliest = HashMap::<(u128, i64), (i64, u32)>::default();
        self.group.event_times(rows, &mut |start, times| {
            for (place, time) in
                (start..).zip(times).filter_map(|(place, it)| Some((place, (*it)?)))
            {
                let (key, row) =
                    ((likeness[place], time.div_euclid(MICROS_PER_HOUR)), rows.get(place));
                let known = earliest.entry(key).or_insert((time, row));
                *known = (time, row).min(*known);
            }
        })?;
        let mut kept = Vec::from_iter(earliest.into_values().map(|(_, row)| row));
        kept.sort_unstable();
        rows.narrow_to(kept);
        Ok(())
    }

    /// Marks by row those of `rows` that may pass one of `filters`.
    pub(super) fn marks(&mut self, filters: &[RowFilter], rows: &RowList) -> Result<Vec<bool>> {
        let mut marks = vec![false; self.group.rows];
        for filter in filters {
            let (mut passing, mut undecided) = (rows.clone(), Vec::new());
            match filter {
                RowFilter::Test(test) => self.retain(test, &mut passing, &mut undecided)?,
                RowFilter::Conditions(sieve) => self.sift(sieve, &mut passing, &mut undecided)?,
                RowFilter::FirstOfEachHour(first) => {
                    self.keep_first(first, &mut passing, &mut undecided)?
                }
            }
            passing.iter().chain(undecided).for_each(|row| marks[row as usize] = true);
        }
        Ok(marks)
    }
}

/// The list grows to have that place.
#[cold]
fn place_in<T: Default>(list: &mut Vec<T>, place: u32) -> &mut T {
    list.resize_with(list.len().max(place as usize + 1), T::default);
    &mut list[place as usize]
}
