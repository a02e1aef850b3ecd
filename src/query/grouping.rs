//! Groups the rows of a frame by the IDs of their values, without a look at the values.

use foldhash::HashMap;

use crate::pipeline::FacetColumn;

/// Up to this many combinations of IDs are numbered without a hash, each ID being a digit.
const MAX_PLACES: usize = 1 << 14;

/// Rows share a group if they have the same value in each column.
pub struct Grouping<'a> {
    /// Each column, with its pairs unless it is a digit.
    columns: Vec<(&'a FacetColumn, Option<Pairs>)>,
    places: usize,
    groups: Vec<u32>,
}

/// Numbers each pair of a group by the earlier columns and an ID.
#[derive(Default)]
struct Pairs {
    numbers: HashMap<u64, u32>,
    by_number: Vec<(u32, u32)>,
}

impl<'a> Grouping<'a> {
    pub fn new(columns: &'a [FacetColumn]) -> Self {
        let (mut places, mut is_digit) = (1, true);
        let columns = Vec::from_iter(columns.iter().map(|column| {
            let more = places * column.values.len();
            is_digit &= places == 1 || more <= MAX_PLACES.min(column.ids.len());
            places = if is_digit { more } else { places };
            (column, (!is_digit).then(Pairs::default))
        }));
        Self { columns, places, groups: Vec::new() }
    }

    /// The group of each of `rows`, which are in order, and a number that all groups so far are
    /// below. Some of those may have no row.
    pub fn groups_of(&mut self, rows: &[u32]) -> (&[u32], usize) {
        if let ([(only, _)], &[first, .., last]) = (&self.columns[..], rows)
            && (last - first) as usize == rows.len() - 1
        {
            return (&only.ids[first as usize..=last as usize], self.places);
        }
        self.groups.clear();
        // The first column is always a digit.
        match self.columns.first() {
            Some((first, _)) => self.groups.extend(rows.iter().map(|&row| first.ids[row as usize])),
            None => self.groups.resize(rows.len(), 0),
        }
        let mut count = self.places;
        for (column, pairs) in self.columns.iter_mut().skip(1) {
            let (ids, values) = (&column.ids[..], column.values.len() as u32);
            let groups = self.groups.iter_mut().zip(rows.iter().map(|&row| ids[row as usize]));
            let Some(Pairs { numbers, by_number }) = pairs else {
                groups.for_each(|(group, id)| *group = *group * values + id);
                continue;
            };
            for (group, id) in groups {
                let number = numbers.entry(u64::from(*group) << 32 | u64::from(id));
                *group = *number.or_insert_with(|| {
                    by_number.push((*group, id));
                    by_number.len() as u32 - 1
                });
            }
            count = numbers.len();
        }
        (&self.groups, count)
    }

    /// Replaces the content of `values` with those of a group that has a row.
    pub fn values_of(&self, mut group: u32, values: &mut Vec<&'a [u8]>) {
        values.clear();
        for (column, pairs) in self.columns.iter().rev() {
            let count = column.values.len() as u32;
            let id;
            (group, id) = match pairs {
                Some(pairs) => pairs.by_number[group as usize],
                None => (group / count, group % count),
            };
            values.push(column.values.get(id));
        }
        values.reverse();
    }
}
