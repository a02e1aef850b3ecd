//! Folds the earlier stages of each request into its end, for a question that reads nothing of them
//! but their sizes. That halves the rows whose values it needs.

use super::Aids;
use crate::parquet::row_list::RowList;
use crate::request::{Phase, StageLinks, StageNote};

/// A look at all rows pays if at least one in so many is given.
const MANY_ONE_IN: usize = 3;

/// What is left of some rows: their ends, and the stages whose end is not among them.
pub struct FoldedRows {
    pub rows: Vec<u32>,
    pub links: StageLinks,
    /// For an end, this includes the stages that were folded into it.
    pub bytes: Vec<u32>,
}

impl FoldedRows {
    /// Just the ends that lack a stage and a number.
    pub fn unnumbered_ends(self) -> Self {
        let all = self.rows.into_iter().zip(self.links.notes).zip(self.bytes);
        let ((rows, notes), bytes) =
            all.filter(|((_, note), _)| note.lacking() != 0 && !note.is_numbered()).unzip();
        Self { rows, links: StageLinks { notes, numbers: Vec::new() }, bytes }
    }
}

impl Aids {
    pub fn fold(&self, rows: &RowList) -> FoldedRows {
        let notes = &self.links.notes[..];
        if rows.len() == notes.len() {
            return self.fold_whole_requests(rows);
        }
        let mut is_given = vec![false; notes.len()];
        rows.iter().for_each(|row| is_given[row as usize] = true);
        // A test on the caller or the object leaves all of a request's stages, or none.
        let is_parted =
            |(row, note): (usize, &StageNote)| is_given[row] != is_given[row - note.distance()];
        if rows.len() * MANY_ONE_IN > notes.len() && !notes.iter().enumerate().any(is_parted) {
            return self.fold_whole_requests(rows);
        }
        let mut is_folded = vec![false; notes.len()];
        rows.iter().for_each(|row| {
            let (row, is_end) = (row as usize, notes[row as usize].is_end());
            let middle = row - notes[row].distance() * usize::from(is_end);
            let first = middle - notes[middle].distance() * usize::from(is_end);
            // Where there is no such stage, this is said of the row itself, and then taken back.
            (is_folded[first], is_folded[middle], is_folded[row]) = (true, true, false);
        });
        self.fold_into(rows.pick_where(|row| !is_folded[row as usize]), |row| is_given[row])
    }

    fn fold_whole_requests(&self, rows: &RowList) -> FoldedRows {
        let notes = &self.links.notes[..];
        let stands_alone = |note: StageNote| note.is_end() | note.is_open();
        self.fold_into(rows.pick_where(|row| stands_alone(notes[row as usize])), |_| true)
    }

    /// Which stages a request has comes at random, so absent ones are multiplied away.
    fn fold_into(&self, rows: Vec<u32>, is_given: impl Fn(usize) -> bool) -> FoldedRows {
        let (notes, sizes) = (&self.links.notes[..], &self.sizes[..self.links.notes.len()]);
        let (mut new_notes, mut bytes) = (vec![StageNote(0); rows.len()], vec![0; rows.len()]);
        for ((&row, new_note), bytes) in rows.iter().zip(&mut new_notes).zip(&mut bytes) {
            let (last, note) = (row as usize, notes[row as usize]);
            if !note.is_end() {
                (*new_note, *bytes) = (note.without_end(), self.size_of(last));
                continue;
            }
            let middle = last - note.distance();
            let first = middle - notes[middle].distance();
            let (has_middle, has_first) = (u32::from(middle < last), u32::from(first < middle));
            let of_first = sizes[first] * has_first;
            let of_middle = of_first.wrapping_add(sizes[middle] * has_middle);
            let has_middle = has_middle & u32::from(is_given(middle));
            let has_first = has_first & u32::from(is_given(first));
            *bytes = (of_middle.wrapping_add(sizes[last]))
                .wrapping_add(of_middle * has_middle)
                .wrapping_add(of_first * has_first);
            let phases = has_middle * notes[middle].phase().bit();
            *new_note = note.folded(phases | (has_first * Phase::Received.bit()));
        }
        let mut links = StageLinks { notes: new_notes, numbers: Vec::new() };
        self.copy_numbers(&rows, &mut links);
        FoldedRows { rows, links, bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::{Linker, RequestStage};

    #[test]
    fn any_rows_fold_as_their_links_say() {
        let mut random = fastrand::Rng::with_seed(1);
        for (share, by_request) in
            [0, 10, 50, 95, 100].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let (mut linker, count) = (Linker::default(), 3000);
            let mut rows = Vec::new();
            for row in 0..count as u32 {
                let (request, phase) = (random.u64(..20), Phase::of_number(random.u32(..3)));
                linker.push(RequestStage { request, phase, is_long_running: request % 2 == 0 });
                let chance = if by_request { request * 5 } else { random.u64(..100) };
                rows.extend((chance < share).then_some(row));
            }
            let links = linker.take();
            let sizes = Vec::from_iter((0..count).map(|_| random.u32(1..9000)));
            let stored = |row: usize| match links.notes[row].distance() {
                0 => sizes[row],
                distance => sizes[row].wrapping_sub(sizes[row - distance]),
            };
            let stored = (0..count).map(stored).collect();
            let aids = Aids { links, sizes: stored, is_complete: true, received: None };

            let among = aids.links.among(&rows);
            let expected = (among.notes.iter().enumerate())
                .filter(|(_, note)| note.is_open() || note.phase() == Phase::Ended)
                .map(|(place, note)| {
                    let stages = among.stages_up_to(place).take(if note.is_open() { 1 } else { 3 });
                    let bytes = stages.map(|place| sizes[rows[place] as usize]).sum::<u32>();
                    let is_linked = note.distance() > 0 && !note.is_open();
                    (rows[place], note.0 & 0x7f, is_linked, bytes)
                });
            let folded = aids.fold(&RowList::Listed(rows.clone()));
            let found = (folded.links.notes.iter().enumerate()).map(|(place, note)| {
                (folded.rows[place], note.0 & 0x7f, note.has_earlier_stage(), folded.bytes[place])
            });
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
        }
    }
}
