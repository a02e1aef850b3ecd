//! Puts the records of an object in the order in which the server stored its states.
//!
//! An event is written after its change was stored, by one of several servers, so its time can be
//! later than that of the next change. `resourceVersion` has the true order. It is trusted only
//! between events that are close in time, since a restored etcd starts again from an earlier one.

use foldhash::HashMap;

use super::record::{ObjectAnswer, ObjectMention, ObjectRecord};
use crate::request::Outcome;

/// The server's limit on the time of a request, in microseconds.
const MAX_REQUEST_MICROS: i64 = 60_000_000;

/// A 404 that is this close to a write, in microseconds, may be from before or after it.
const RACE_MICROS: i64 = 2_000_000;

/// Returns one record for each request, in the order of storage. The result does not depend on the
/// order of `records`, or on copies among them.
pub fn in_order(records: Vec<ObjectRecord>) -> Vec<ObjectRecord> {
    let mut records = one_for_each_request(records);
    records.retain(|record| record.mention != ObjectMention::NotAmong);
    records.sort_by(|one, other| one.request.cmp(&other.request));
    drop_racing_reads(&mut records);
    by_version(records)
}

/// Keeps, of all stages and copies of each request, the record with the most information.
fn one_for_each_request(mut records: Vec<ObjectRecord>) -> Vec<ObjectRecord> {
    fn completeness(record: &ObjectRecord) -> impl Ord {
        let ObjectRecord { request, answer, sent, .. } = record;
        let is_sure = record.mention != ObjectMention::Perhaps;
        let has_answer = *answer != ObjectAnswer::Missing;
        (request.code.is_some(), is_sure, has_answer, sent.is_some(), request, answer, sent)
    }
    records.sort_by(|one, other| {
        let by_request = one.request.key.cmp(&other.request.key);
        by_request.then_with(|| completeness(other).cmp(&completeness(one)))
    });
    records.dedup_by(|lesser, kept| {
        let is_same = lesser.request.key == kept.request.key;
        kept.request.is_selected |= is_same && lesser.request.is_selected;
        is_same
    });
    records
}

/// Drops the reads that race with a write. A read can end before the write whose result it has
/// seen, and the change would then be listed under the read.
fn drop_racing_reads(records: &mut Vec<ObjectRecord>) {
    let writes = || records.iter().filter(|record| record.is_stored_write());
    let mut stored_at = HashMap::<u64, Vec<i64>>::default();
    for write in writes() {
        if let Some(version) = write.metadata.resource_version {
            stored_at.entry(version).or_default().push(write.request.time);
        }
    }
    let write_times = Vec::from_iter(writes().map(|write| write.request.time));
    let first_from =
        |times: &[i64], from| times.get(times.partition_point(|&it| it < from)).copied();
    records.retain_mut(|record| {
        let time = record.request.time;
        if record.answer == ObjectAnswer::NotFound {
            let next_write = first_from(&write_times, record.request.received - RACE_MICROS);
            if next_write.is_some_and(|write| write <= time + RACE_MICROS) {
                record.answer = ObjectAnswer::Missing;
                return !record.request.is_read();
            }
        }
        let times = record.metadata.resource_version.and_then(|version| stored_at.get(&version));
        let write = times.and_then(|times| first_from(times, time - MAX_REQUEST_MICROS));
        !(record.request.is_read()
            && write.is_some_and(|write| (time..time + MAX_REQUEST_MICROS).contains(&write)))
    });
}

/// Sorts the records that have a version among themselves, and leaves all others in their places.
fn by_version(records: Vec<ObjectRecord>) -> Vec<ObjectRecord> {
    let mut latest = HashMap::<&str, Vec<(i64, u64)>>::default();
    let is_done = |record: &ObjectRecord| record.request.outcome == Outcome::Succeeded;
    for record in records.iter().filter(|record| is_done(record)) {
        if let Some(version) = record.metadata.resource_version {
            let seen = latest.entry(&record.metadata.uid).or_default();
            seen.push((record.request.time, version.max(seen.last().map_or(0, |last| last.1))));
        }
    }
    // A removal has no version of its own, and comes after all else that names the same UID.
    let version_of = |record: &ObjectRecord| {
        let Some(seen) = latest.get(&*record.metadata.uid).filter(|_| record.is_gone) else {
            return record.metadata.resource_version;
        };
        let nearby =
            seen.partition_point(|&(time, _)| time <= record.request.time + MAX_REQUEST_MICROS);
        seen[..nearby].last().map(|&(_, version)| version)
    };

    // Each entry holds the number of etcd restores before a record, its version, whether it removes
    // the object, and its index.
    let mut versioned = Vec::new();
    let (mut restores, mut highest) = (0, (0, i64::MIN));
    for (index, record) in records.iter().enumerate() {
        let is_sure = is_done(record) && record.mention == ObjectMention::Named;
        let Some(version) = version_of(record).filter(|_| is_sure) else { continue };
        let time = record.request.time;
        if version < highest.0 && time - highest.1 > MAX_REQUEST_MICROS {
            (restores, highest) = (restores + 1, (version, time));
        } else if version > highest.0 {
            highest = (version, time);
        }
        versioned.push((restores, version, record.is_gone, index));
    }
    let places = Vec::from_iter(versioned.iter().map(|&(.., index)| index));
    versioned.sort_unstable();
    let mut new_place = Vec::from_iter(0..records.len());
    for (place, (.., index)) in places.into_iter().zip(versioned) {
        new_place[index] = place;
    }
    let mut placed = Vec::from_iter(new_place.into_iter().zip(records));
    placed.sort_unstable_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, record)| record).collect()
}
