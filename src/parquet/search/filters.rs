//! Runs tests and conditions on the columns that they read.

use std::cell::RefCell;

use anyhow::Result;

use super::Search;
use crate::event::Event;
use crate::parquet::memo::UNDECIDED;
use crate::parquet::row_list::RowList;
use crate::pipeline::FacetValues;
use crate::select::condition::{Sieve, Verdict};
use crate::select::{RowFilter, RowTest};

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
            self.group.map(parts, due_rows, results_of, &mut |first, ids| {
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
            })?;
        }
        holding.sort();
        rows.narrow_to(holding);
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
