//! The columns of a frame: decoded for some rows, or taken from those that are kept.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Search;
use super::frame::NOT_AS_AIDS_SAY;
use crate::event::Event;
use crate::parquet::kept::{KeptColumn, PackedNumbers};
use crate::parquet::memo::UNDECIDED;
use crate::parquet::row_list::RowList;
use crate::parquet::schema::{RECEIVED_TIME, STAGE_TIME};
use crate::pipeline::{Facet, FacetColumn, FacetValues, Frame};
use crate::request::StageLinks;

/// A column is decoded for all rows, to be kept, if a query needs at least one row in so many.
const WORTH_KEEPING: usize = 8;

/// The name under which durations are kept. No field can have it.
const DURATIONS: &str = "(durations)";

/// These stand among the kept durations for none, and for one that does not fit.
const NONE_KEPT: u32 = u32::MAX;
const TOO_LONG: u32 = u32::MAX - 1;

impl Search<'_> {
    pub(super) fn column_of(&mut self, facet: &Facet, rows: &RowList) -> Result<FacetColumn> {
        self.scan.check_stop()?;
        let of_all_rows = |search: &mut Self| {
            let column = search.work_out(facet, &search.group.all_rows())?;
            Ok(column.map(|FacetColumn { ids, values }| (ids, values)))
        };
        match facet.kept_as.map(|name| self.keep(name, rows, of_all_rows)).transpose()?.flatten() {
            Some(kept) => Ok(FacetColumn {
                ids: kept.numbers.of_rows(rows, |id| id),
                values: kept.values.clone(),
            }),
            None => self.work_out(facet, rows)?.context(NOT_AS_AIDS_SAY),
        }
    }

    /// What [`Frame::durations`] has for `rows`, whose links those are.
    pub(super) fn durations(&mut self, links: &StageLinks, rows: &RowList) -> Result<Vec<u64>> {
        let packed = |duration: u64| match duration {
            Frame::NO_DURATION => NONE_KEPT,
            _ => duration.min(TOO_LONG.into()) as u32,
        };
        let of_all_rows = |search: &mut Self| {
            let all = search.decode_durations(&search.group.all_rows())?;
            Ok(Some((all.iter().map(|&it| packed(it)).collect(), FacetValues::default())))
        };
        if let Some(kept) = self.keep(DURATIONS, rows, of_all_rows)? {
            let unpacked = |it: u32| if it == NONE_KEPT { Frame::NO_DURATION } else { it.into() };
            let durations = kept.numbers.of_rows(rows, unpacked);
            let mut with_notes = durations.iter().zip(&links.notes);
            if !with_notes.any(|(&it, note)| it == u64::from(TOO_LONG) && !note.is_long_running()) {
                return Ok(durations);
            }
        }
        self.decode_durations(rows)
    }

    pub(super) fn kept_column(&self, name: &'static str) -> Option<Arc<KeptColumn>> {
        self.kept?.get((self.group.footer.number, self.group.index, name))
    }

    /// The kept column of that name. If there is none, and it is worth it for `rows`, `of_all_rows`
    /// makes one.
    fn keep(
        &mut self,
        name: &'static str,
        rows: &RowList,
        of_all_rows: impl FnOnce(&mut Self) -> Result<Option<(Vec<u32>, FacetValues)>>,
    ) -> Result<Option<Arc<KeptColumn>>> {
        let (known, is_worth_it) =
            (self.kept_column(name), rows.len() * WORTH_KEEPING >= self.group.rows);
        let Some(kept) = self.kept.filter(|it| known.is_none() && is_worth_it && it.has_room())
        else {
            return Ok(known);
        };
        let place = (self.group.footer.number, self.group.index, name);
        Ok(of_all_rows(self)?.map(|(numbers, values)| {
            kept.keep(place, KeptColumn { numbers: PackedNumbers::new(numbers), values })
        }))
    }

    fn decode_durations(&mut self, rows: &RowList) -> Result<Vec<u64>> {
        const TIMES: [usize; 2] = [RECEIVED_TIME, STAGE_TIME];
        let mut durations = Vec::with_capacity(rows.len());
        self.group.for_each_table(&TIMES, rows, &mut |table, _, places| {
            let [received, staged] = TIMES.map(|column| table.numbers(column));
            durations.extend(places.iter().map(|&place| {
                let time = |times: &[Option<i64>]| *times.get(place as usize)?;
                Frame::duration_between([time(received), time(staged)])
            }));
        })?;
        Ok(durations)
    }

    /// `None` if the columns of one of `rows` make no regular event.
    fn work_out(&mut self, facet: &Facet, rows: &RowList) -> Result<Option<FacetColumn>> {
        let mut with_value = None;
        if let Some(test) = &facet.only_if {
            self.retain(test, with_value.insert(rows.clone()), &mut Vec::new())?;
        }
        let (FacetColumn { mut ids, mut values }, mut is_undecided) =
            (FacetColumn::default(), false);
        ids.reserve(with_value.as_ref().unwrap_or(rows).len());
        let id_of = &mut |event: &Event, cluster: Option<&str>| {
            values.id_of(|out| (facet.write)(event, cluster, out))
        };
        self.group.map(
            facet.parts,
            with_value.as_ref().unwrap_or(rows),
            id_of,
            &mut |_, more| {
                is_undecided |= more.iter().fold(0, |any, id| any | id) == UNDECIDED;
                ids.extend_from_slice(more);
            },
        )?;
        if let Some(with_value) = with_value {
            let (some, mut place) = (std::mem::replace(&mut ids, vec![0; rows.len()]), 0);
            for (row, id) in with_value.iter().zip(some) {
                while rows.get(place) < row {
                    place += 1;
                }
                ids[place] = id;
            }
        }
        Ok((!is_undecided).then_some(FacetColumn { ids, values }))
    }
}
