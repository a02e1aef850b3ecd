//! Reads what is new of a listing's objects into the inbox, and commits their positions with it.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::object::{self, ObjectReader};
use super::position::{
    ObjectPosition, ObjectProgress, PrefixChange, PrefixPosition, modified_millis, position_of,
};
use crate::input::cloud::FeedSettings;
use crate::input::cloud::inbox::{Inbox, InboxClosed};
use crate::input::files::{FollowedObject, ObjectFault, Reading};
use crate::input::lines::AtEnd;
use crate::pipeline::Block;
use crate::storage::bucket::{Bucket, BucketObject, REQUESTS_AT_ONCE};
use crate::untrusted::printable;

/// Small objects are gathered up to this size, so that they share a sync.
const COMMIT_BYTES: usize = 2 << 20;

/// Objects of the day that ends at this time, or of no day.
type DatedObjects = (Option<i64>, Vec<BucketObject>);

pub struct NewObjects<'a> {
    pub bucket: &'a Arc<Bucket>,
    pub settings: &'a FeedSettings,
}

impl NewObjects<'_> {
    /// Reads what is new of the objects. Returns `false` if one has changed meanwhile.
    pub fn read_new(
        &self,
        inbox: &mut Inbox<PrefixPosition>,
        (day, objects): DatedObjects,
        at_end: AtEnd,
    ) -> Result<bool> {
        let past = inbox.position().past.unwrap_or_default();
        let reading = Arc::<Reading>::default();
        let (mut objects, mut ahead) = (objects.into_iter(), VecDeque::new());
        let (mut change, mut is_complete) = (PrefixChange::default(), true);
        let result = loop {
            while ahead.len() < 2 * REQUESTS_AT_ONCE
                && let Some(object) = objects.next()
            {
                let known = inbox.position().objects.get(&object.key);
                let is_new = match known {
                    Some(known) => has_more(known, &object, at_end),
                    None => !past.covers(day, modified_millis(&object), &object.version),
                };
                if is_new {
                    let followed = FollowedObject::new(self.bucket.clone(), object.clone());
                    let before = known.map(|known| (&known.version, &known.read));
                    ahead.push_back((object::reader(followed, before, at_end, &reading), object));
                }
            }
            let Some((mut reader, object)) = ahead.pop_front() else { break Ok(is_complete) };
            match self.read_object(inbox, &mut change, &mut *reader, (day, &object)) {
                Ok(is_whole) => is_complete &= is_whole,
                Err(error) if error.is::<InboxClosed>() => return Err(error),
                Err(error) => break Err(error),
            }
        };
        // What was read before a failure counts, so that frequent failures still leave progress.
        if !change.objects.is_empty() {
            inbox.commit(change)?;
        }
        result
    }

    /// Keeps `change` in step with what is added to the inbox. Returns `false` if the object was
    /// deleted or replaced, which the next poll tells apart.
    fn read_object(
        &self,
        inbox: &mut Inbox<PrefixPosition>,
        change: &mut PrefixChange,
        reader: &mut dyn ObjectReader,
        (day, object): (Option<i64>, &BucketObject),
    ) -> Result<bool> {
        let (mut block, mut position) =
            (Block::default(), position_of(day, object, reader.progress()));
        loop {
            let fault = match reader.read(&mut block) {
                Ok(has_block) => {
                    if reader.take_was_replaced() {
                        self.note_replacement(inbox, change, &object.key)?;
                    }
                    inbox.add(&mut block);
                    (position.read, position.is_done) = (reader.progress(), !has_block);
                    None
                }
                Err(error) => Some(ObjectFault::of(error)?),
            };
            if let Some(ObjectFault::Unreadable(cause)) = fault {
                inbox.commit(std::mem::take(change))?;
                change
                    .objects
                    .insert(object.key.clone(), ObjectPosition { is_done: true, ..position });
                let cause = format!("{} cannot be read: {cause}", self.bucket.url(&object.key));
                return inbox
                    .commit_gap(&cause, (None, None), std::mem::take(change))
                    .map(|()| true);
            }
            position.is_done &= fault.is_none();
            change.objects.insert(object.key.clone(), position.clone());
            if inbox.added_bytes() >= COMMIT_BYTES || self.settings.stop.is_set() {
                inbox.commit(std::mem::take(change))?;
                self.settings.health.note_fetched_to(position.modified);
                ensure!(!self.settings.stop.is_set(), InboxClosed);
            }
            if position.is_done || fault.is_some() {
                return Ok(position.is_done);
            }
        }
    }

    fn note_replacement(
        &self,
        inbox: &mut Inbox<PrefixPosition>,
        change: &mut PrefixChange,
        key: &str,
    ) -> Result<()> {
        let url = self.bucket.url(key);
        if inbox.position().objects.get(key).is_some_and(|before| before.is_done) {
            tracing::warn!("{} was replaced, and is read from its start", printable(&url));
            return Ok(());
        }
        inbox.commit(std::mem::take(change))?;
        let cause = format!("{url} was replaced before it had been read to its end");
        inbox.commit_gap(&cause, (None, None), PrefixChange::default())
    }
}

fn has_more(known: &ObjectPosition, object: &BucketObject, at_end: AtEnd) -> bool {
    let has_half_a_line =
        matches!(known.read, ObjectProgress::Bytes { offset, .. } if offset < known.size);
    !known.is_done
        || (&known.version, known.size) != (&object.version, object.size)
        || has_half_a_line && at_end == AtEnd::Finish
}
