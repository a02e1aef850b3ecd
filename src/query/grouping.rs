//! Groups the rows of a frame by the IDs of their values, without a look at the values.

use foldhash::HashMap;

use crate::pipeline::FacetColumn;

/// Up to this many combinations of IDs are numbered without a hash, each ID being a digit.
const MAX_PLACES: usize = 1 << 14;

/// Rows share a group if they have the same value in each column.
pub struct Grouping<'a> {
    /// Each column, and if it is not a digit, the number of each pair of a group so far and an ID.
    columns: Vec<(&'a FacetColumn, Option<HashMap<u64, u32>>)>,
    places: usize,
    groups: Vec<u32>,
}

impl<'a> Grouping<'a> {
    pub fn new(columns: &'a [FacetColumn]) -> Self {
        let (mut places, mut is_digit) = (1, true);
        let columns = Vec::from_iter(columns.iter().map(|column| {
            let more = places * column.values.len();
            is_digit &= places == 1 || more <= MAX_PLACES.min(column.ids.len());
            places = if is_digit { more } else { places };
            (column, (!is_digit).then(HashMap::default))
        }));
        Self { columns, places, groups: Vec::new() }
    }

    /// The group of each of `rows`, and a number that all groups so far are below. Some of those may
    /// have no row.
    pub fn groups_of(&mut self, rows: &[u32]) -> (&[u32], usize) {
        self.groups.clear();
        // The first column is always a digit.
        match self.columns.first() {
            Some((first, _)) => self.groups.extend(rows.iter().map(|&row| first.ids[row as usize])),
            None => self.groups.resize(rows.len(), 0),
        }
        let mut count = self.places;
        for (column, numbers) in self.columns.iter_mut().skip(1) {
            let (ids, values) = (&column.ids[..], column.values.len() as u32);
            let pairs = self.groups.iter_mut().zip(rows.iter().map(|&row| ids[row as usize]));
            let Some(numbers) = numbers else {
                pairs.for_each(|(group, id)| *group = *group * values + id);
                continue;
            };
            for (group, id) in pairs {
                let next = numbers.len() as u32;
                *group = *numbers.entry(u64::from(*group) << 32 | u64::from(id)).or_insert(next);
            }
            count = numbers.len();
        }
        (&self.groups, count)
    }
}
