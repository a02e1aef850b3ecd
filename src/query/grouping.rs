//! Groups the rows of a frame by the IDs of their values, without a look at the values.

use foldhash::HashMap;

use crate::pipeline::FacetColumn;

/// With up to this many possible pairs of a group and a value, each has a place in a table.
const MAX_PLACES: usize = 1 << 16;

pub struct Groups {
    /// The group of each of the rows that were given.
    pub of_row: Vec<u32>,
    /// Every group's number is below this. Some may have no row.
    pub count: usize,
}

/// Rows share a group if they have the same value in each of `columns`.
pub fn group(columns: &[FacetColumn], rows: &[u32]) -> Groups {
    let mut groups = Groups { of_row: vec![0; rows.len()], count: 1 };
    for column in columns {
        let (values, ids) = (column.values.len(), rows.iter().map(|&row| column.ids[row as usize]));
        let pairs = groups.of_row.iter_mut().zip(ids);
        if groups.count == 1 || groups.count * values <= MAX_PLACES.min(rows.len()) {
            pairs.for_each(|(group, id)| *group = *group * values as u32 + id);
            groups.count *= values;
        } else {
            let mut numbers = HashMap::<u64, u32>::default();
            for (group, id) in pairs {
                let next = numbers.len() as u32;
                *group = *numbers.entry(u64::from(*group) << 32 | u64::from(id)).or_insert(next);
            }
            groups.count = numbers.len();
        }
    }
    groups
}
