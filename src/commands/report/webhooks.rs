//! The admission webhooks of slow requests, as far as the server names them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Serialize;

use crate::event::{Event, EventKey};
use crate::json::Value;
use crate::request::{duration_micros, is_long_running, object};

/// A caller can make up resources, so further rows are only counted.
const MAX_ROWS: usize = 1000;
const MAX_TEXT_BYTES: usize = 300;

/// Past this, the server notes one time for all webhooks of a kind. Some of its versions never do.
const SLOW_MICROS: i64 = 500_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct WebhookKey {
    pub kind: &'static str,
    /// The server names each mutating webhook that it calls, but a validating one only if it fails.
    pub webhooks: String,
    pub resource: String,
    /// The times are of the `webhooks`, or of the whole `request` where the server has noted none.
    pub time_of: &'static str,
}

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct WebhookTimes {
    pub requests: u64,
    pub total_ms: f64,
    pub max_ms: f64,
}

/// The microseconds that one request spent in the webhooks of one kind.
pub struct WebhookCall(WebhookKey, u64);

/// Whether this member of the event may name a webhook, or have the time of some.
#[inline]
pub fn mentions_webhook(event: &Event, member: EventKey) -> bool {
    static WORD: LazyLock<Finder> = LazyLock::new(|| Finder::new("webhook"));
    event.get(member).is_some_and(|it| WORD.find(it.raw()).is_some())
}

impl WebhookCall {
    #[inline]
    pub fn all_of(event: &Event) -> Vec<Self> {
        let members = [EventKey::Annotations, EventKey::ResponseStatus];
        let has_any = members.into_iter().any(|member| mentions_webhook(event, member));
        let duration = has_any.then(|| duration_micros(event)).flatten();
        let Some(duration) = duration.filter(|&it| it > SLOW_MICROS && !is_long_running(event))
        else {
            return Vec::new();
        };
        let mut resource = Vec::new();
        object::write_resource(event, &mut resource);
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        let call = |(kind, names): (_, BTreeSet<String>)| {
            let (time_of, micros) = match noted_micros(event, kind) {
                Some(micros) => ("webhooks", micros),
                None if names.is_empty() => return None,
                None => ("request", duration.unsigned_abs()),
            };
            let webhooks = cut(&Vec::from_iter(names).join(", "));
            let resource = cut(&String::from_utf8_lossy(&resource));
            Some(Self(WebhookKey { kind, webhooks, resource, time_of }, micros))
        };
        ["mutating", "validating"].into_iter().zip(names(event)).filter_map(call).collect()
    }
}

fn noted_micros(event: &Event, kind: &str) -> Option<u64> {
    let key = format!("apiserver.latency.k8s.io/{kind}-webhook");
    let text = event.get(EventKey::Annotations)?.get(&key)?.as_str()?;
    // Go writes a duration as in `1m2.5s` or `750µs`.
    text.parse::<jiff::SignedDuration>().ok()?.as_micros().try_into().ok()
}

/// The names of the mutating webhooks, and of the validating ones.
fn names(event: &Event) -> [BTreeSet<String>; 2] {
    let [mut mutating, mut validating] = [BTreeSet::new(), BTreeSet::new()];
    for member in event.get(EventKey::Annotations).into_iter().flat_map(Value::members) {
        let (Some(key), Some(value)) = (member.key.as_str(), member.value.as_str()) else {
            continue;
        };
        let names = match key.split_once(".webhook.admission.k8s.io/") {
            Some(("mutation" | "failed-open.mutation" | "failed-open.mutating", _)) => {
                &mut mutating
            }
            Some(("failed-open.validating", _)) => &mut validating,
            _ => continue,
        };
        let in_json =
            Value::parse(value.as_bytes()).ok().and_then(|call| call.get("webhook")?.as_str());
        names.insert(in_json.as_deref().unwrap_or(&value).to_owned());
    }
    // A validating webhook that denies, or fails closed, is named only in the answer.
    let message = event.get(EventKey::ResponseStatus).and_then(|it| it.get("message")?.as_str());
    let named = message.as_deref().and_then(|it| it.split_once("webhook \"")?.1.split_once('"'));
    validating.extend(named.map(|(name, _)| name.to_owned()).filter(|it| !mutating.contains(it)));
    [mutating, validating]
}

#[derive(Default)]
pub struct Webhooks {
    /// The number of requests, and the sum and the greatest of their microseconds.
    rows: BTreeMap<WebhookKey, (u64, u64, u64)>,
    pub left_out: u64,
}

impl Webhooks {
    pub fn add(&mut self, WebhookCall(key, micros): WebhookCall) {
        if self.rows.len() == MAX_ROWS && !self.rows.contains_key(&key) {
            return self.left_out += 1;
        }
        let (requests, total, max) = self.rows.entry(key).or_default();
        (*requests, *total, *max) = (*requests + 1, total.saturating_add(micros), micros.max(*max));
    }

    /// The rows that have cost the most time come first.
    pub fn slowest(&self) -> Vec<(&WebhookKey, WebhookTimes)> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(_, (_, total, _))| std::cmp::Reverse(total));
        let times = |&(requests, total, max): &(u64, u64, u64)| WebhookTimes {
            requests,
            total_ms: total as f64 / 1000.0,
            max_ms: max as f64 / 1000.0,
        };
        rows.into_iter().map(|(key, sums)| (key, times(sums))).collect()
    }
}
