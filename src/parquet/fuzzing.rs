//! Reads any bytes as a Parquet file, for `fuzz/` and for a quick run of the same in the tests.

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::read::ParquetFile;
use super::search::Numbering;
use crate::event::Event;
use crate::pipeline::{Scan, StoredRows};
use crate::select::{SelectorValues, Selectors};

/// A few bytes can hold billions of rows of nulls, which are valid but slow.
const MAX_ROWS: u64 = 10_000;

/// Returns the number of events in `file`.
///
/// # Panics
///
/// If a row is not one line, its layout is not what a scan finds, or a search misses it.
pub fn check_reading(file: &[u8]) -> Result<usize> {
    let file = ParquetFile::open(Box::new(Bytes::copy_from_slice(file)))?;
    let one = |value: &str| vec![value.to_owned()];
    let none = SelectorValues::default;
    let searches = [
        SelectorValues { user: one("a*"), verb: one("!list"), ..none() },
        SelectorValues { user_group: one("dev"), source_ip: one("10.0.0.0/8"), ..none() },
        SelectorValues { credential: one("JTI=*"), ..none() },
    ];
    // These go by `api_group`, statistics or a bloom filter, which damage can set
    // at odds with the rest of a row.
    let unchecked = [
        SelectorValues { resource: one("pods"), namespace: one("shop"), name: one("*"), ..none() },
        SelectorValues { since: Some(0), code: one("2xx"), ..none() },
        SelectorValues { audit_id: one("1"), ..none() },
    ];
    let mut count = 0;
    for group in 0..file.footer.row_groups() {
        ensure!(file.footer.rows_in(group) <= MAX_ROWS, "it has too many rows");
        let all = regular_events(&file, group, &Selectors::default());
        for values in &unchecked {
            drop(regular_events(&file, group, &values.resolve()?));
        }
        for values in &searches {
            let selectors = values.resolve()?;
            if let (Ok(all), Ok(found)) = (&all, regular_events(&file, group, &selectors)) {
                let matches = |text: &&Vec<u8>| selectors.matches(&Event::parse_edited(text), None);
                assert!(all.iter().filter(matches).eq(found.iter().filter(matches)), "{values:?}");
            }
        }
        count += all?.len();
    }
    Ok(count)
}

/// The rows that need no scan.
fn regular_events(file: &ParquetFile, group: usize, selectors: &Selectors) -> Result<Vec<Vec<u8>>> {
    let scan = Scan::of_selectors(selectors.clone());
    let (mut selected, mut events) =
        (file.search(group, &scan, Numbering::All)?.events, Vec::new());
    while let Some(rows) = selected.next_rows()? {
        rows.for_each(&mut |row| {
            let Ok((line, layout)) = row else { return };
            let text = &line[..line.len() - 1];
            assert_eq!(memchr::memchr(b'\n', line), Some(text.len()));
            if let Some(layout) = layout {
                assert!(Event::parse(text).is_ok_and(|scanned| layout.is_that_of(&scanned)));
                events.push(text.to_vec());
            }
        });
    }
    Ok(events)
}

#[cfg(test)]
mod tests {
    use super::check_reading;

    /// The seeds were written by other programs, so no checksum keeps damage from the decoders.
    #[test]
    fn damage_to_a_file_without_checksums_causes_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let rounds = std::env::var("MUTATIONS").map_or(100, |count| count.parse().unwrap());
        for name in ["dictionaries", "plain", "deltas", "duckdb"] {
            let path = format!("{}/fuzz/seeds/parquet/{name}", env!("CARGO_MANIFEST_DIR"));
            let seed = std::fs::read(path).unwrap();
            assert_eq!(check_reading(&seed).unwrap(), 10, "{name}");

            let mut refused = 0;
            for _ in 0..rounds {
                let mut damaged = seed.clone();
                for _ in 0..random.usize(1..4) {
                    let byte = &mut damaged[random.usize(..seed.len())];
                    *byte =
                        [*byte ^ 1 << random.u8(..8), random.u8(..), 0, 0xff][random.usize(..4)];
                }
                refused += usize::from(check_reading(&damaged).is_err());
            }
            assert!((rounds / 10..rounds * 9 / 10).contains(&refused), "{name}: {refused}");
        }
    }
}
