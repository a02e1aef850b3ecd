//! Notes what the selectors turn away until the first event matches, to explain an empty result.
//!
//! Only the last selector that any event reaches is of interest, since it has let nothing through.
//! So no selector is tested that would not be anyway, and a value that was seen before costs a
//! hash.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};

use foldhash::fast::RandomState;

use super::facts::{ListFact, TextFact};
use super::selector::Selector;
use crate::event::time::MICROS_PER_SECOND;
use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;
use crate::redact::{Redactor, may_be_token_name};
use crate::sys::guard::lock;

/// The limits on the values that are noted. Callers choose those, so there can be any number of any
/// length.
const MAX_VALUES: usize = 10_000;
const MAX_VALUE_BYTES: usize = 256;

const RECENT_SLOTS: usize = 1 << 14;

/// How many selectors have been looked at once an event has matched.
const ALL_PASSED: usize = usize::MAX;

pub struct Misses {
    redactor: Option<Redactor>,
    /// Nothing is noted about a [`Selector`] with a lower number. It is read without the lock.
    first_of_interest: AtomicUsize,
    /// Hashes of values that have been noted, each in the slot that its low bits give.
    recent: Box<[AtomicU64]>,
    hasher: RandomState,
    blocker: Mutex<Option<Blocker>>,
    has_matched: AtomicBool,
    /// The times that were turned away, in whole seconds, so that threads seldom write them.
    earliest_second: AtomicI64,
    latest_second: AtomicI64,
}

/// The selector that has let nothing through.
#[derive(Debug, Clone)]
pub struct Blocker {
    pub selector: Selector,
    /// What the events that reached it have in its place.
    pub seen: BTreeSet<String>,
}

impl Blocker {
    pub fn is_full(&self) -> bool {
        self.seen.len() >= MAX_VALUES
    }
}

impl std::fmt::Debug for Misses {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Misses").finish_non_exhaustive()
    }
}

impl Misses {
    pub fn new(redactor: Option<Redactor>) -> Self {
        Self {
            redactor,
            first_of_interest: AtomicUsize::new(0),
            recent: (0..RECENT_SLOTS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
            blocker: Mutex::default(),
            has_matched: AtomicBool::new(false),
            earliest_second: AtomicI64::new(i64::MAX),
            latest_second: AtomicI64::new(i64::MIN),
        }
    }

    #[inline]
    pub fn note_match(&self) {
        if !self.has_matched.load(Relaxed) {
            self.has_matched.store(true, Relaxed);
            self.first_of_interest.store(ALL_PASSED, Relaxed);
        }
    }

    #[inline]
    pub fn wants(&self, selector: Selector) -> bool {
        selector as usize >= self.first_of_interest.load(Relaxed)
    }

    /// The bytes of the event tell whether its value is new, without decoding it.
    pub fn note_event(&self, selector: Selector, event: &Event) {
        let object_ref = |field| event.object_ref(field);
        let one = |value| [value, None, None];
        let values = match selector {
            Selector::Verb => one(event.get(EventKey::Verb)),
            Selector::Stage => one(event.get(EventKey::Stage)),
            Selector::Resource => {
                [RefKey::Resource, RefKey::ApiGroup, RefKey::Subresource].map(object_ref)
            }
            Selector::Name => one(object_ref(RefKey::Name)),
            Selector::Namespace => [
                object_ref(RefKey::Namespace),
                event.get(EventKey::Verb),
                object_ref(RefKey::Resource),
            ],
            Selector::User => {
                [event.user(UserKey::Username), event.get(EventKey::ImpersonatedUser), None]
            }
            Selector::UserGroup => one(event.user(UserKey::Groups)),
            Selector::Code => one(event.get(EventKey::ResponseStatus)),
            Selector::SourceIp => one(event.get(EventKey::SourceIps)),
            Selector::AuditId => one(event.get(EventKey::AuditId)),
            Selector::Credential => one(event.user(UserKey::Extra)),
            _ => one(None),
        };
        if !self.is_new((selector, values.map(|value| value.map(Value::raw)))) {
            return;
        }
        self.note_facts(selector, event);
    }

    fn note_facts(&self, selector: Selector, event: &Event) {
        let text = |text: TextFact| text.of(event).unwrap_or_default();
        let note = |value: &str| {
            if self.is_new((selector, value)) {
                self.add(selector, value);
            }
        };
        let note_each = |list: ListFact| {
            note("");
            list.any(event, |item| {
                note(item);
                false
            });
        };
        match selector {
            Selector::Verb => note(&text(TextFact::Verb)),
            Selector::Stage => note(&text(TextFact::Stage)),
            Selector::Resource => {
                let parts = [TextFact::Resource, TextFact::Group, TextFact::Subresource].map(text);
                if self.is_new(&parts) {
                    let [resource, group, subresource] = parts;
                    let dot = if group.is_empty() { "" } else { "." };
                    let slash = if subresource.is_empty() { "" } else { "/" };
                    self.add(selector, &format!("{resource}{dot}{group}{slash}{subresource}"));
                }
            }
            Selector::Name => {
                let [group, resource, name] =
                    [TextFact::Group, TextFact::Resource, TextFact::Name].map(text);
                let is_hidden =
                    self.redactor.is_some() && may_be_token_name(&group, &resource, &name);
                note(if is_hidden { "" } else { &name });
            }
            Selector::Namespace => note(&text(TextFact::Namespace)),
            Selector::User => {
                note(&text(TextFact::User));
                TextFact::ImpersonatedUser.of(event).inspect(|name| note(name));
            }
            Selector::UserGroup => note_each(ListFact::Groups),
            Selector::Code if self.is_new(event.response_code()) => {
                self.add(
                    selector,
                    &event.response_code().map(|code| code.to_string()).unwrap_or_default(),
                );
            }
            Selector::SourceIp => note_each(ListFact::SourceIps),
            Selector::AuditId => note(&text(TextFact::AuditId)),
            Selector::Credential => note_each(ListFact::UsedCredentials),
            _ => note(""),
        }
    }

    /// Notes that events from between these times, both included, lie outside the period.
    #[inline]
    pub fn note_times(&self, earliest: i64, latest: i64) {
        let [earliest, latest] = [earliest, latest].map(|time| time.div_euclid(MICROS_PER_SECOND));
        if earliest < self.earliest_second.load(Relaxed) {
            self.earliest_second.fetch_min(earliest, Relaxed);
        }
        if latest > self.latest_second.load(Relaxed) {
            self.latest_second.fetch_max(latest, Relaxed);
        }
    }

    #[inline]
    fn is_new(&self, value: impl Hash) -> bool {
        let hash = self.hasher.hash_one(value);
        // A value may be in either of two slots, or two common ones would push each other out.
        let slots = [hash, hash >> 32].map(|bits| &self.recent[bits as usize % RECENT_SLOTS]);
        let held = slots.map(|slot| slot.load(Relaxed));
        let is_new = !held.contains(&hash);
        if is_new {
            slots[usize::from(held[0] != 0)].store(hash, Relaxed);
        }
        is_new
    }

    /// An empty `value` only notes that the selector was reached.
    #[cold]
    pub fn add(&self, selector: Selector, value: &str) {
        let mut blocker = lock(&self.blocker);
        blocker.take_if(|earlier| earlier.selector < selector);
        let blocker = blocker.get_or_insert_with(|| Blocker { selector, seen: BTreeSet::new() });
        if blocker.selector != selector || blocker.is_full() {
            return;
        }
        if (1..=MAX_VALUE_BYTES).contains(&value.len()) {
            let shown = self.redactor.as_ref().map(|it| it.redact_text(value.as_bytes()));
            let shown = String::from_utf8_lossy(shown.as_deref().unwrap_or(value.as_bytes()));
            blocker.seen.insert(shown.into_owned());
        }
        self.first_of_interest
            .fetch_max(selector as usize + usize::from(blocker.is_full()), Relaxed);
    }

    /// `None` if an event has matched, or there was none.
    pub fn blocker(&self) -> Option<Blocker> {
        let blocker = lock(&self.blocker).clone();
        // A dataset's days and row groups are ruled out by their times, and none of them is read.
        let of_time =
            self.times().map(|_| Blocker { selector: Selector::Time, seen: BTreeSet::new() });
        blocker.or(of_time).filter(|_| !self.has_matched.load(Relaxed))
    }

    /// The first and the last second of the times that were turned away, in microseconds.
    pub fn times(&self) -> Option<[i64; 2]> {
        let seconds = [&self.earliest_second, &self.latest_second].map(|it| it.load(Relaxed));
        (seconds[0] <= seconds[1]).then(|| seconds.map(|it| it.saturating_mul(MICROS_PER_SECOND)))
    }
}
