//! Keeps `tail` from storing again what `convert` has stored of its logs, as after a back-fill that
//! took the live file too.
//!
//! A live writer must go on reading while its store is down. So it compares events only as long as
//! the store answers, and leaves any repeats after that to `compact`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::held::{HeldEvents, Match};
use crate::dataset::converted;
use crate::parquet::{RowEncoder, Rows};
use crate::pipeline::{DeferredWork, Position, Sink, Totals};
use crate::storage;
use crate::sys::threads::within;

const WAIT_FOR_STORE: Duration = Duration::from_secs(3);

/// The events of the dataset at `location`, if `convert` has ever written to it. Temporary files go
/// to `folder`.
pub fn held_if_converted(location: &str, folder: &Path) -> Result<Option<HeldEvents>> {
    let (location, folder) = (location.to_owned(), folder.to_owned());
    let open = move || -> Result<_> {
        let store = storage::open(location.as_ref())?;
        let has_converted = store.list_level("")?.1.iter().any(|name| name == converted::FOLDER);
        has_converted.then(|| HeldEvents::open(store, &folder)).transpose()
    };
    // The publisher reports a store that fails or hangs.
    Ok(within(WAIT_FOR_STORE, open)?.and_then(Result::ok).flatten())
}

/// Passes on the rows that `held` lacks.
pub struct UnconvertedSink<S> {
    pub sink: S,
    pub held: Option<HeldEvents>,
    pub totals: Arc<Totals>,
}

/// The indexes of the rows that `held` lacks.
fn new_rows(held: &mut HeldEvents, rows: &mut Rows) -> Result<Vec<usize>> {
    let events = rows.take_fingerprints();
    let mut is_new = vec![true; events.len()];
    for place in held.candidates(&events)? {
        is_new[place] = held.try_match(&events[place])? != Match::Held;
    }
    Ok((0..events.len()).filter(|&row| is_new[row]).collect())
}

impl<S: Sink<Encoder = RowEncoder>> Sink for UnconvertedSink<S> {
    type Encoder = RowEncoder;

    fn encoder(&self) -> RowEncoder {
        let encoder = self.sink.encoder();
        if self.held.is_some() { encoder.with_fingerprints() } else { encoder }
    }

    fn write(
        &mut self,
        mut rows: Rows,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        match self.held.as_mut().map(|held| new_rows(held, &mut rows)) {
            Some(Ok(new)) if new.len() < rows.len() => {
                self.totals.count_as_held((rows.len() - new.len()) as u64);
                rows.retain(&new);
            }
            Some(Err(error)) => {
                tracing::warn!(
                    "{error:#}; what `convert` has stored of these logs may be there twice, until \
                     `dataset compact` has run"
                );
                self.held = None;
            }
            _ => drop(rows.take_fingerprints()),
        }
        self.sink.write(rows, position)
    }

    fn finish(&mut self) -> Result<()> {
        self.sink.finish()
    }
}
