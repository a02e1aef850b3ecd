//! The fewest removals and insertions that turn one list of lines or items into another.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

/// The exact search takes quadratic time on lists that a caller has built for it. Longer lists get
/// the search that Git uses, which settles for a slightly larger script where the exact one would
/// take long.
const MAX_EXACT_ITEMS: usize = 2000;

/// After this, what is left of the lists counts as replaced whole.
const MAX_TIME: Duration = Duration::from_secs(2);

/// Each part of `old` that is removed, with the part of `new` that stands in its place. One of the
/// two may be empty.
pub fn replaced_parts<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<(Range<usize>, Range<usize>)> {
    let is_short = old.len() + new.len() <= MAX_EXACT_ITEMS;
    let algorithm = if is_short { Algorithm::RawMyers } else { Algorithm::Myers };
    let deadline = Some(Instant::now() + MAX_TIME);
    let (mut parts, mut is_after_change) = (Vec::<(Range<usize>, Range<usize>)>::new(), false);
    let (mut old_at, mut new_at) = (0, 0);
    for step in similar::capture_diff_slices_deadline(algorithm, old, new, deadline) {
        let (tag, removed, added) = step.as_tag_tuple();
        let (removed, added) = (old_at..old_at + removed.len(), new_at..new_at + added.len());
        (old_at, new_at) = (removed.end, added.end);
        match parts.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if is_after_change => (last.0.end, last.1.end) = (old_at, new_at),
            _ => parts.push((removed, added)),
        }
        is_after_change = tag != DiffTag::Equal;
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::replaced_parts;

    /// The length of the longest common subsequence, by the textbook's table.
    fn common(old: &[u8], new: &[u8]) -> usize {
        let mut row = vec![0; new.len() + 1];
        for item in old {
            let above = row.clone();
            for (at, other) in new.iter().enumerate() {
                row[at + 1] =
                    if item == other { above[at] + 1 } else { row[at].max(above[at + 1]) };
            }
        }
        row[new.len()]
    }

    #[test]
    fn the_parts_give_the_new_list_and_short_lists_get_the_fewest() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest in [[40; 300].as_slice(), &[20_000]].concat() {
            let mut list = || Vec::from_iter((0..random.usize(..longest)).map(|_| random.u8(..4)));
            let (old, new) = (list(), list());
            let (parts, mut edited) = (replaced_parts(&old, &new), old.clone());
            for (removed, added) in parts.iter().rev().cloned() {
                edited.splice(removed, new[added].iter().copied());
            }
            assert_eq!(edited, new);
            let removed: usize = parts.iter().map(|(removed, _)| removed.len()).sum();
            assert!(longest > 40 || old.len() - removed == common(&old, &new));
        }
    }
}
