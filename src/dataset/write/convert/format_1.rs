//! Resumes an input from a record of format 1.
//!
//! That format knows an input by its first line, and a position by a count of lines and a hash of
//! the last one. If the first is a banner and the last is blank or half-written, another log fits
//! just as well. So a position counts only if its last line holds an audit ID, or if the commit's
//! own files hold the events that come before it in this input.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use parquet::schema::parser::parse_message_type;
use xxhash_rust::xxh3::xxh3_64;

use super::first_event::audit_id_in;
use super::prefix::{lines, record_in};
use crate::dataset::converted::{ConvertRecord, Format1Position, hash};
use crate::event::EventKey;
use crate::input::files::Input;
use crate::input::formats::{Unwrapped, Unwrapper};
use crate::pipeline::Block;
use crate::storage::Store;

/// How many events before a position are looked for. A policy may have dropped most of them.
const EVENTS_LOOKED_FOR: usize = 10_000;

pub struct Format1Candidate {
    pub number: u64,
    pub record: Arc<ConvertRecord>,
    pub position: Format1Position,
}

/// Hashes of the audit IDs in each record's files, by the record's number. `None` if a file is gone
/// or cannot be read.
pub type StoredEvents = HashMap<u64, Option<HashSet<u64>>>;

fn read_audit_ids(store: &Store, record: &ConvertRecord) -> Result<Option<HashSet<u64>>> {
    let mut ids = HashSet::new();
    for name in &record.files {
        let Some(file) = store.read(name.as_str())? else { return Ok(None) };
        // The parquet crate does not promise an error for every kind of damage.
        match std::panic::catch_unwind(|| audit_ids_in_file(file.into())) {
            Ok(Ok(more)) => ids.extend(more),
            _ => return Ok(None),
        }
    }
    Ok(Some(ids))
}

fn audit_ids_in_file(file: Bytes) -> Result<Vec<u64>> {
    let column = parse_message_type("message arrow_schema { optional binary audit_id (STRING); }")?;
    let mut ids = Vec::new();
    for row in SerializedFileReader::new(file)?.get_row_iter(Some(column))? {
        ids.extend(row?.get_string(0).ok().map(|id| xxh3_64(id.as_bytes())));
    }
    Ok(ids)
}

/// Reads ahead to find the furthest of the `candidates` that `input` really passes through.
/// Returns it with the number of the input's records up to there.
pub fn resume<'a>(
    input: &Input,
    starts_with_event: bool,
    candidates: &'a [Format1Candidate],
    store: &Store,
    stored: &mut StoredEvents,
) -> Result<Option<(&'a Format1Candidate, u64)>> {
    let mut ahead: Vec<_> = candidates.iter().collect();
    ahead.sort_by_key(|candidate| std::cmp::Reverse(candidate.position.records));
    let (mut source, mut block) = (input.source(), Block::default());
    let mut unwrapper = Unwrapper::default();
    let mut recent_ids = VecDeque::new();
    let (mut line_count, mut record_count) = (0, 0);
    let mut found = None;
    while !ahead.is_empty() && source.read(&mut block)? {
        for line in lines(block.bytes()) {
            let text = line.trim_ascii_end();
            if line_count == 0 && text.is_empty() {
                continue;
            }
            line_count += 1;
            record_count += u64::from(!record_in(line).is_empty());
            let mut is_event = false;
            unwrapper.line(line, &mut |found| {
                if let Unwrapped::Event(event) = found {
                    is_event = true;
                    recent_ids
                        .push_back(xxh3_64(&event.text(EventKey::AuditId).unwrap_or_default()));
                }
            });
            recent_ids.drain(..recent_ids.len().saturating_sub(EVENTS_LOOKED_FOR));

            while let Some(candidate) = ahead.pop_if(|it| it.position.records <= line_count) {
                let Format1Position { last_length, last_hash, .. } = &candidate.position;
                let known = text.get(..*last_length).filter(|known| hash(&[known]) == *last_hash);
                let Some(known) = known else { continue };
                // If the line has grown since, it was half a line, and was rejected.
                let has_grown = text.len() > known.len();
                let mut is_proven = audit_id_in(known).is_some() || is_event && !has_grown;
                if !is_proven {
                    if let Entry::Vacant(place) = stored.entry(candidate.number) {
                        place.insert(read_audit_ids(store, &candidate.record)?);
                    }
                    // Other logs may share the first event too.
                    let shared = usize::from(starts_with_event && line_count > 2);
                    is_proven = match &stored[&candidate.number] {
                        Some(ids) => recent_ids.iter().skip(shared).any(|id| ids.contains(id)),
                        None => starts_with_event,
                    };
                }
                if is_proven {
                    let rejected = u64::from(has_grown && !record_in(line).is_empty());
                    let before = found.map_or(0, |(_, records)| records);
                    found = Some((candidate, before.max(record_count - rejected)));
                }
            }
        }
        block.clear();
    }
    Ok(found)
}
