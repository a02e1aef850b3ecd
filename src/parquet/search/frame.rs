//! Makes a frame of some rows from their columns and the row group's aids.

use anyhow::{Result, ensure};

use super::{Numbering, Search};
use crate::event::{Event, EventKey};
use crate::field::Parts;
use crate::parquet::aids::{Aids, FoldedRows};
use crate::parquet::row_list::RowList;
use crate::pipeline::{Facet, Frame};
use crate::request::{RequestKey, StageLinks, StageNote};
use crate::select::RowFilter;

pub(super) const NOT_AS_AIDS_SAY: &str = "a row is not what the file's aids say";

impl Search<'_> {
    /// Marks by row those that are needed whole. The other stages of their requests go with them, so
    /// that neither needs its audit ID to find the other.
    pub(super) fn whole_requests(
        &mut self,
        wanted: &[RowFilter],
        aids: &Aids,
        rows: &RowList,
    ) -> Result<Vec<bool>> {
        if wanted.is_empty() && aids.is_complete {
            return Ok(Vec::new());
        }
        let mut marks = self.marks(wanted, rows)?;
        aids.links.spread(&mut marks);
        for (mark, &note) in marks.iter_mut().zip(&aids.links.notes) {
            *mark |= note == StageNote::NEEDS_EVENT;
        }
        Ok(marks)
    }

    /// A second look needs nothing of a request's earlier stages, whatever the question.
    pub(super) fn frame(&mut self, facets: &[Facet], aids: Aids, rows: &RowList) -> Result<Frame> {
        let (received, events, folded) = (aids.received, rows.len(), &mut RowList::default());
        let (rows, (mut links, bytes)) = match rows {
            _ if self.scan.needs.folds_stages || self.numbering == Numbering::Rest => {
                let all = aids.fold(rows);
                let FoldedRows { rows, links, bytes } =
                    if self.numbering == Numbering::Rest { all.unnumbered_ends() } else { all };
                *folded = RowList::First(self.group.rows as u32);
                folded.narrow_to(rows);
                (&*folded, (links, bytes))
            }
            RowList::First(_) => (rows, aids.of_all_rows()),
            RowList::Listed(listed) => (rows, aids.of_rows(listed)),
        };
        self.number_loose_rows(&mut links, rows)?;
        let facets =
            facets.iter().map(|facet| self.column_of(facet, rows)).collect::<Result<_>>()?;
        let times =
            if self.scan.needs.times { self.group.times(rows)? } else { Default::default() };
        let durations =
            if self.scan.needs.durations { self.durations(&links, rows)? } else { Vec::new() };
        let folded = events - rows.len();
        Ok(Frame { links, bytes, folded, times, durations, facets, received, unnumbered: None })
    }

    /// Works out the numbers that the aids do not have, as far as they are needed now.
    fn number_loose_rows(&mut self, links: &mut StageLinks, rows: &RowList) -> Result<()> {
        const KEY: Parts = (Parts::AUDIT_ID.and(Parts::USER_NAME).and(Parts::VERB))
            .and(Parts::of(EventKey::RequestReceivedTimestamp));
        let unnumbered = links.notes.iter().map(|note| if note.is_numbered() { 0 } else { note.0 });
        let any_unnumbered = StageNote(unnumbered.fold(0, |any, note| any | note));
        if self.numbering == Numbering::Stored {
            self.found.lacking = any_unnumbered.lacking();
        }
        let is_due = |note: StageNote| {
            !note.is_numbered()
                && (note.is_open() || note.lacking() != 0 && self.numbering != Numbering::Stored)
        };
        if !is_due(any_unnumbered) {
            return Ok(());
        }
        let places = Vec::from_iter((0..rows.len()).filter(|&place| is_due(links.notes[place])));
        let due = RowList::Listed(places.iter().map(|&place| rows.get(place)).collect());
        let mut numbers = Vec::with_capacity(places.len());
        let note_number = &mut |event: &Event, _: Option<&str>| {
            numbers.push(RequestKey::of(event).number());
            0
        };
        self.group.map(KEY, &due, note_number, &mut |_, _| {})?;
        ensure!(numbers.len() == places.len(), NOT_AS_AIDS_SAY);
        places.into_iter().zip(numbers).for_each(|(place, number)| links.number(place, number));
        links.numbers.sort();
        Ok(())
    }
}
