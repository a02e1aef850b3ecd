//! The time that slow requests spent in admission webhooks, from the server's annotations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Serialize;

use crate::event::{Event, EventKey};
use crate::json::Value;
use crate::request::{Phase, object};

/// A caller can make up resources, so further rows are only counted.
const MAX_ROWS: usize = 1000;
const MAX_TEXT_BYTES: usize = 300;

/// The server notes one time for all webhooks of a kind, and only for a request of over half a second.
const KINDS: [&str; 2] = ["mutating", "validating"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct WebhookKey {
    pub kind: &'static str,
    /// The server names each mutating webhook that it calls, but a validating one only if it fails.
    pub webhooks: String,
    pub resource: String,
}

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct WebhookTimes {
    pub requests: u64,
    pub total_ms: f64,
    pub max_ms: f64,
}

/// The microseconds that one request spent in the webhooks of one kind.
pub struct WebhookCall(WebhookKey, u64);

/// Whether the annotations may have a time in webhooks.
#[inline]
pub fn has_webhook_time(event: &Event) -> bool {
    static KEY_END: LazyLock<Finder> = LazyLock::new(|| Finder::new("ting-webhook\""));
    event.get(EventKey::Annotations).is_some_and(|it| KEY_END.find(it.raw()).is_some())
}

impl WebhookCall {
    pub fn all_of(event: &Event) -> impl Iterator<Item = Self> {
        KINDS.into_iter().filter_map(|kind| {
            let annotations =
                event.get(EventKey::Annotations).filter(|_| Phase::of(event) == Phase::Ended)?;
            let text =
                annotations.get(&format!("apiserver.latency.k8s.io/{kind}-webhook"))?.as_str()?;
            // Go writes a duration as in `1m2.5s` or `750µs`.
            let micros = text.parse::<jiff::SignedDuration>().ok()?.as_micros().try_into().ok()?;
            let mut resource = Vec::new();
            object::write_resource(event, &mut resource);
            let [webhooks, resource] =
                [names(event, kind), String::from_utf8_lossy(&resource).into()]
                    .map(|text| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned());
            Some(Self(WebhookKey { kind, webhooks, resource }, micros))
        })
    }
}

fn names(event: &Event, kind: &str) -> String {
    let mut names = BTreeSet::new();
    for member in event.get(EventKey::Annotations).into_iter().flat_map(Value::members) {
        let (Some(key), Some(value)) = (member.key.as_str(), member.value.as_str()) else {
            continue;
        };
        let own_kind = match key.split_once(".webhook.admission.k8s.io/") {
            Some(("mutation" | "failed-open.mutation" | "failed-open.mutating", _)) => "mutating",
            Some(("failed-open.validating", _)) => "validating",
            _ => continue,
        };
        let in_json =
            Value::parse(value.as_bytes()).ok().and_then(|call| call.get("webhook")?.as_str());
        names.extend((own_kind == kind).then(|| in_json.as_deref().unwrap_or(&value).to_owned()));
    }
    // A webhook that fails closed is named only in the answer. Validation comes last, so if there is
    // a time for it, the failure was there.
    let has_validated = event
        .get(EventKey::Annotations)
        .and_then(|it| it.get("apiserver.latency.k8s.io/validating-webhook"));
    let message = event.get(EventKey::ResponseStatus).and_then(|it| it.get("message")?.as_str());
    let message = message.filter(|_| has_validated.is_some() == (kind == "validating"));
    let named = message.as_deref().and_then(|it| it.split_once("webhook \"")?.1.split_once('"'));
    names.extend(named.map(|(name, _)| name.to_owned()));
    Vec::from_iter(names).join(", ")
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
