//! Works out the aids of a row group, once its columns have been encoded.

use anyhow::Result;
use bytes::BufMut;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{AidsSummary, FORMAT, are_linked, figures};
use crate::event::{EventKey, Keys, UserKey};
use crate::json::Value;
use crate::parquet::chunk::Compressor;
use crate::parquet::rows::{BatchRows, DistinctValues, Rows};
use crate::redact::RULES_VERSION;
use crate::request::{Linker, Phase, RequestKey, RequestStage, StageNote};

/// The numbers of loose rows take up to one part in this many of a row group, and a little more in
/// a small one. A reader works out those that do not fit from the audit IDs.
const NUMBERS_SHARE: u64 = 40;
const NUMBERS_ALLOWANCE: u64 = 256;

/// If at most one row in this many lacks RequestReceived, the policy does not omit that stage.
const FEW_LACKING: usize = 64;

/// The `user` and the `verb` of each row, which are part of its request's key.
#[derive(Default)]
pub struct Callers<'a> {
    pub users: DistinctValues<'a>,
    pub verbs: DistinctValues<'a>,
}

/// `group_bytes` is the size of the row group's columns.
pub fn encode(
    runs: &[BatchRows],
    callers: &Callers,
    group_bytes: u64,
    compressor: &mut Compressor,
) -> Result<(Vec<u8>, AidsSummary)> {
    let notes = link(runs, callers, group_bytes);
    let (mut sizes, mut numbers) = (Vec::with_capacity(notes.len()), Vec::new());
    let (mut first, mut last, mut incomplete_rows) = (i64::MAX, i64::MIN, 0);
    for_each_row(runs, |row, batch, place| {
        let (note, received) = (notes[row], received(batch, place));
        sizes.push(batch.aids[place].bytes());
        if note.is_numbered() {
            let user =
                callers.users.value_of(row).and_then(|user| user.get(UserKey::Username.name()));
            let [user, verb] = [user, callers.verbs.value_of(row)]
                .map(|it| it.and_then(Value::as_bytes).unwrap_or_default());
            numbers.put_u64_le(
                RequestKey::of_parts(audit_id(batch, place), received, user, verb).number(),
            );
        }
        if let Some(time) = received.filter(|_| !note.is_numbered() || note.is_open()) {
            (first, last) = (first.min(time), last.max(time));
        }
        incomplete_rows +=
            u32::from(note == StageNote::NEEDS_EVENT || note.is_open() & !note.is_numbered());
    });
    // A later stage is mostly longer than the one before by one of a few amounts.
    for (row, note) in notes.iter().enumerate().rev() {
        sizes[row] =
            sizes[row].wrapping_sub(sizes[row - note.distance()] * u32::from(note.distance() > 0));
    }

    let mut sections = vec![[first, last].map(i64::to_le_bytes).concat()];
    figures::encode(&notes, std::iter::repeat(false), &mut sections);
    figures::encode(&sizes, are_linked(&notes), &mut sections);
    sections.push(numbers);
    let summary =
        AidsSummary { versions: FORMAT << u8::BITS | u32::from(RULES_VERSION), incomplete_rows };
    Ok((compressor.compress_sections(&sections)?, summary))
}

/// Links the rows, and marks as numbered those whose partners are likely to be in another row group.
fn link(runs: &[BatchRows], callers: &Callers, group_bytes: u64) -> Vec<StageNote> {
    let times = runs.iter().flat_map(|run| &run.batch.times[run.rows.clone()]);
    let start = times.filter_map(|times| times.event_time()).min();
    let (mut linker, mut are_earlier) =
        (Linker::with_room_for(callers.users.rows.len()), Vec::new());
    for_each_row(runs, |row, batch, place| {
        let received = received(batch, place);
        are_earlier.push(received < start);
        let Some((phase, is_long_running)) = batch.aids[place].stage() else {
            return linker.pass_over();
        };
        // Within a row group, this tells requests apart as their real numbers do, and is quicker.
        let caller = u64::from(callers.users.rows[row]) << 32 | u64::from(callers.verbs.rows[row]);
        let request =
            xxh3_64_with_seed(audit_id(batch, place), caller) ^ RequestKey::spread(received);
        linker.push(RequestStage { request, phase, is_long_running });
    });
    let mut notes = linker.take().notes;
    let count_loose = |test: &dyn Fn(usize, StageNote) -> bool| {
        notes.iter().enumerate().filter(|&(row, &note)| note.is_loose() && test(row, note)).count()
    };
    let lacks_received = |_, note: StageNote| note.lacking() & Phase::Received.bit() != 0;
    let are_few = count_loose(&lacks_received) <= are_earlier.len() / FEW_LACKING;
    let is_stream_or_open = |_, note: StageNote| note.lacking() != Phase::Received.bit();
    let is_at_an_edge =
        |row: usize, note| is_stream_or_open(row, note) || are_few || are_earlier[row];
    let room = (NUMBERS_ALLOWANCE + group_bytes / NUMBERS_SHARE) as usize / size_of::<u64>();
    let choices: [&dyn Fn(usize, StageNote) -> bool; 2] = [&is_at_an_edge, &is_stream_or_open];
    if let Some(is_chosen) = choices.into_iter().find(|&choice| count_loose(choice) <= room) {
        for (row, note) in notes.iter_mut().enumerate().filter(|(_, note)| note.is_loose()) {
            *note = if is_chosen(row, *note) { note.numbered() } else { *note };
        }
    }
    notes
}

/// Gives `take` the number of each row, its batch and its place there.
#[inline]
fn for_each_row<'a>(runs: &[BatchRows<'a>], mut take: impl FnMut(usize, &'a Rows, usize)) {
    let mut row = 0;
    for run in runs {
        for place in run.rows.clone() {
            take(row, run.batch, place);
            row += 1;
        }
    }
}

#[inline]
fn received(batch: &Rows, place: usize) -> Option<i64> {
    batch.times[place].get(EventKey::RequestReceivedTimestamp)
}

#[inline]
fn audit_id(batch: &Rows, place: usize) -> &[u8] {
    batch.plain[EventKey::AuditId.index()].value(place).unwrap_or_default()
}
