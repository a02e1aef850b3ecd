//! What a question needs of every row, and no few columns can tell: the size of its event, and which
//! other rows are stages of its request. `docs/analysis.md` has the format.
//!
//! The aids of a row group stand outside the schema, so that other programs pass over them.

mod encode;
mod figures;
mod fold;

use anyhow::{Result, ensure};
use bytes::Buf;

pub use self::encode::{Callers, encode};
pub use self::fold::FoldedRows;
use crate::redact::RULES_VERSION;
use crate::request::{StageLinks, StageNote};

const FORMAT: u32 = 1;

/// No aids take more room than this for each row, and for their heads.
const MAX_ROW_BYTES: usize = 20;
const MAX_HEAD_BYTES: usize = 4096;

/// What the footer says of a row group's aids, beside their length and checksum.
#[derive(Debug, Clone, Copy)]
pub struct AidsSummary {
    /// The format, and in the low byte the version of the redaction rules.
    pub versions: u32,
    /// How many rows need their event, or their audit ID, whatever the question.
    pub incomplete_rows: u32,
}

impl AidsSummary {
    /// Whether this release would write the same aids. With `redacts`, that includes which rows
    /// they take to be free of credentials.
    pub fn is_current(self, redacts: bool) -> bool {
        self.versions >> u8::BITS == FORMAT && (!redacts || self.versions as u8 == RULES_VERSION)
    }
}

pub struct Aids {
    pub links: StageLinks,
    /// The size of each row's event as a JSON line, less that of the stage that it is linked to.
    sizes: Vec<u32>,
    /// Whether no row needs its event, and every open one has its number.
    pub is_complete: bool,
    /// The span of the receive times of all rows, less the ends that have a number.
    pub received: Option<(i64, i64)>,
}

impl Aids {
    /// The links, and the size of each row's event.
    pub fn of_all_rows(self) -> (StageLinks, Vec<u32>) {
        let Self { links, mut sizes, .. } = self;
        // Stages come at random, so a size is multiplied away rather than branched around.
        for (row, note) in links.notes.iter().enumerate().take(sizes.len()) {
            let earlier = sizes[row - note.distance()] * u32::from(note.distance() > 0);
            sizes[row] = sizes[row].wrapping_add(earlier);
        }
        (links, sizes)
    }

    /// The same for just `rows`, which are in order.
    pub fn of_rows(self, rows: &[u32]) -> (StageLinks, Vec<u32>) {
        let mut links = self.links.among(rows);
        self.copy_numbers(rows, &mut links);
        (links, rows.iter().map(|&row| self.size_of(row as usize)).collect())
    }

    fn size_of(&self, row: usize) -> u32 {
        self.links.stages_up_to(row).fold(0, |sum, row| self.sizes[row].wrapping_add(sum))
    }

    /// Gives the loose ones of `rows`, whose `links` those are, the numbers that are stored.
    fn copy_numbers(&self, rows: &[u32], links: &mut StageLinks) {
        for (row, number) in &self.links.numbers {
            if let Some(place) =
                rows.binary_search(row).ok().filter(|&it| links.notes[it].is_loose())
            {
                links.number(place, *number);
            }
        }
    }
}

/// Reads the aids of a row group of so many rows.
pub fn decode(stored: &[u8], summary: AidsSummary, rows: usize) -> Result<Aids> {
    let plain = super::decode::decompress(stored, MAX_HEAD_BYTES + rows * MAX_ROW_BYTES)?;
    let rest = &mut &plain[..];
    let (first, last) = (rest.try_get_i64_le()?, rest.try_get_i64_le()?);
    let notes =
        Vec::from_iter(figures::decode(rest, (0..rows).map(|_| false))?.into_iter().map(StageNote));
    let sizes = figures::decode(rest, are_linked(&notes))?;
    let is_outside = (0..)
        .zip(&notes)
        .fold(false, |any, (row, note): (u32, _)| any | (note.distance() as u32 > row));
    ensure!(!is_outside, "a link leads out of the row group");

    // Few rows have a number, so they are looked for in many at a time.
    let mut numbers = Vec::new();
    for (start, notes) in (0..).step_by(32).zip(notes.chunks(32)) {
        if StageNote(notes.iter().fold(0, |any, note| any | note.0)).is_numbered() {
            for (row, _) in (start..).zip(notes).filter(|(_, note)| note.is_numbered()) {
                numbers.push((row, rest.try_get_u64_le()?));
            }
        }
    }
    let (links, received) =
        (StageLinks { notes, numbers }, (first <= last).then_some((first, last)));
    Ok(Aids { links, sizes, is_complete: summary.incomplete_rows == 0, received })
}

fn are_linked(notes: &[StageNote]) -> impl ExactSizeIterator<Item = bool> + Clone {
    notes.iter().map(|note| note.distance() > 0)
}
