//! What lets an engine rule out a row group without reading it.

use parquet::bloom_filter::Sbbf;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// A longer minimum or maximum is cut, since every reader fetches the whole footer.
const BOUND_BYTES: usize = 64;

/// A smaller row group gets no bloom filter, as its audit IDs are about as cheap to fetch.
const BLOOM_FILTER_ROWS: usize = 4096;

/// A filter's size must be a power of two, and this limit gives it 5 to 10 bits for each ID.
const MOST_FALSE_POSITIVES: f64 = 0.15;

/// The statistics of a column of strings. `values` must be UTF-8.
pub fn of_texts<'a>(values: impl Iterator<Item = &'a [u8]>, nulls: u64) -> Statistics {
    let (min, max) = bounds(values).unzip();
    let is_exact = |bound: Option<&[u8]>| bound.is_some_and(|text| text.len() <= BOUND_BYTES);
    let lower = min.map(|text| ByteArray::from(start_of(text).as_bytes().to_vec()));
    let upper = max.map(|text| ByteArray::from(upper_bound(text)));
    let statistics = ValueStatistics::new(lower, upper, None, Some(nulls), false);
    Statistics::ByteArray(
        statistics.with_min_is_exact(is_exact(min)).with_max_is_exact(is_exact(max)),
    )
}

pub fn of_numbers(values: impl Iterator<Item = i32>, nulls: u64) -> Statistics {
    let (min, max) = bounds(values).unzip();
    Statistics::int32(min, max, None, Some(nulls), false)
}

fn bounds<T: Ord + Copy>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(min, max), value| (min.min(value), max.max(value))))
}

/// The whole characters among the first [`BOUND_BYTES`].
fn start_of(text: &[u8]) -> &str {
    text[..text.len().min(BOUND_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A short text that is no less than `text`. UTF-8's bytes sort as its characters do.
fn upper_bound(text: &[u8]) -> Vec<u8> {
    if text.len() > BOUND_BYTES {
        let mut start = start_of(text).to_owned();
        while let Some(last) = start.pop() {
            if let Some(next) = (last..=char::MAX).nth(1) {
                start.push(next);
                return start.into_bytes();
            }
        }
    }
    text.to_vec()
}

pub fn bloom_filter<'a>(values: impl Iterator<Item = &'a [u8]>, rows: usize) -> Option<Sbbf> {
    if rows < BLOOM_FILTER_ROWS {
        return None;
    }
    let mut filter = Sbbf::new_with_num_of_bytes(rows);
    values.for_each(|value| filter.insert(value));
    filter.fold_to_target_fpp(MOST_FALSE_POSITIVES);
    Some(filter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_that_are_cut_are_utf_8_and_still_enclose_the_value() {
        let characters = ['a', '\u{7f}', 'é', '\u{7ff}', '\u{d7ff}', '\u{ffff}', char::MAX];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let first = random.usize(..characters.len());
            let character = |_| characters[random.usize(first..characters.len())];
            let text: String = (0..first * 7 % 11 + 14).map(character).collect();
            let text = text.repeat(random.usize(0..4));

            let statistics = of_texts(std::iter::once(text.as_bytes()), 0);
            let min = str::from_utf8(statistics.min_bytes_opt().unwrap()).unwrap();
            let max = str::from_utf8(statistics.max_bytes_opt().unwrap()).unwrap();
            assert!(min <= &*text && &*text <= max, "{text:?}");
            assert!(!statistics.min_is_exact() || min == text);
            assert!(!statistics.max_is_exact() || max == text);
            let can_be_cut = text.chars().take(16).any(|character| character != char::MAX);
            assert!(min.len() <= BOUND_BYTES && (max.len() <= BOUND_BYTES + 1 || !can_be_cut));
        }
    }
}
