//! Some rows of a row group, in order.

use std::ops::Range;

#[derive(Clone)]
pub enum RowList {
    /// The first so many. Most questions start with all rows, and to list those would take a
    /// noticeable part of their time.
    First(u32),
    Listed(Vec<u32>),
}

impl Default for RowList {
    fn default() -> Self {
        Self::First(0)
    }
}

impl RowList {
    pub fn len(&self) -> usize {
        match self {
            Self::First(count) => *count as usize,
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, place: usize) -> u32 {
        match self {
            Self::First(_) => place as u32,
            Self::Listed(rows) => rows[place],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let (count, listed) = match self {
            Self::First(count) => (*count, &[][..]),
            Self::Listed(rows) => (0, &rows[..]),
        };
        (0..count).chain(listed.iter().copied())
    }

    /// What `convert` makes of the item of each row.
    #[inline]
    pub fn gather<T: Copy, U>(&self, by_row: &[T], convert: impl Fn(T) -> U) -> Vec<U> {
        match self {
            Self::First(count) => by_row[..*count as usize].iter().map(|&it| convert(it)).collect(),
            Self::Listed(rows) => rows.iter().map(|&row| convert(by_row[row as usize])).collect(),
        }
    }

    /// The rows as runs of neighbours.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let span = |run: &[u32]| run[0] as usize..run[run.len() - 1] as usize + 1;
        match self {
            Self::First(count) => Vec::from_iter((*count > 0).then_some(0..*count as usize)),
            Self::Listed(rows) => rows.chunk_by(|row, next| row + 1 == *next).map(span).collect(),
        }
    }

    /// Appends to `out` the rows from the place `first` on for which `verdicts` has `true`. Those
    /// come at random, so this takes no branch.
    #[inline]
    pub fn pick(
        &self,
        first: usize,
        verdicts: impl ExactSizeIterator<Item = bool>,
        out: &mut Vec<u32>,
    ) {
        let mut count = out.len();
        out.resize(count + verdicts.len(), 0);
        for (place, is_picked) in (first..).zip(verdicts) {
            out[count] = self.get(place);
            count += usize::from(is_picked);
        }
        out.truncate(count);
    }

    /// The rows that pass `test`. Unlike [`Self::pick`], it touches little more memory than it fills.
    #[inline]
    pub fn pick_where(&self, test: impl Fn(u32) -> bool) -> Vec<u32> {
        const AT_ONCE: usize = 1024;
        let (mut picked, mut out) = ([0; AT_ONCE], Vec::with_capacity(self.len()));
        for start in (0..self.len()).step_by(AT_ONCE) {
            let (places, mut count) = (start..self.len().min(start + AT_ONCE), 0);
            let mut pick = |row| {
                picked[count % AT_ONCE] = row;
                count += usize::from(test(row));
            };
            match self {
                Self::First(_) => places.for_each(|row| pick(row as u32)),
                Self::Listed(rows) => rows[places].iter().for_each(|&row| pick(row)),
            }
            out.extend_from_slice(&picked[..count]);
        }
        out
    }

    /// Keeps just `rows`, which are some of these.
    pub fn narrow_to(&mut self, rows: Vec<u32>) {
        if rows.len() < self.len() {
            *self = Self::Listed(rows);
        }
    }

    /// Keeps each row for which `verdicts` has `true`.
    pub fn retain(&mut self, verdicts: impl ExactSizeIterator<Item = bool>) {
        let mut kept = Vec::new();
        self.pick(0, verdicts, &mut kept);
        self.narrow_to(kept);
    }

    /// Moves the rows that are `marked` to `into`. `marked` is by row, and may be empty.
    pub fn move_out(&mut self, marked: &[bool], into: &mut Vec<u32>) {
        if marked.contains(&true) {
            let marks = Vec::from_iter(self.iter().map(|row| marked[row as usize]));
            self.pick(0, marks.iter().copied(), into);
            self.retain(marks.iter().map(|is_marked| !is_marked));
        }
    }
}
