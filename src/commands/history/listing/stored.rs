//! An entry as it waits in a sort. Its public JSON leaves things out, so this has a form of its own.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ChangedObject;
use crate::commands::history::body::Owner;
use crate::commands::history::difference::FieldChange;
use crate::commands::history::entry::{HistoryEntry, ObjectEffect};
use crate::commands::history::request::HistoryRequest;
use crate::request::{Outcome, service_account};

/// An entry, with what is needed to find the change that led to it.
#[derive(Serialize, Deserialize)]
pub struct ReplayedChange {
    pub object: ChangedObject,
    #[serde(with = "StoredEntry")]
    pub entry: HistoryEntry,
    pub owners: Vec<Owner>,
    /// The [`actor_of`] each request that wrote the object's status.
    pub controllers: BTreeSet<String>,
    /// Whether it is bookkeeping.
    pub is_routine: bool,
    /// Whether it is of the resource whose changes are listed.
    pub is_asked_for: bool,
}

impl ReplayedChange {
    pub fn into_bytes(self) -> Vec<u8> {
        serde_json::to_vec(&self).expect("every key is a string")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

/// The program behind a request. Controllers that share a user differ in their agents.
pub fn actor_of(request: &HistoryRequest) -> String {
    match service_account(&request.user) {
        Some(_) => request.user.clone(),
        None => format!("{} {}", request.user, request.agent),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "HistoryEntry")]
struct StoredEntry {
    #[serde(with = "StoredRequest")]
    request: HistoryRequest,
    effect: ObjectEffect,
    uid: String,
    notes: Vec<String>,
    #[serde(with = "stored_requests")]
    causes: Vec<HistoryRequest>,
    started_by: String,
    changes: Vec<FieldChange>,
    requested: Vec<FieldChange>,
    is_only_noise: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "HistoryRequest")]
struct StoredRequest {
    time: i64,
    received: i64,
    audit_id: String,
    user: String,
    impersonated: String,
    credential: String,
    ip: String,
    agent: String,
    verb: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
    code: Option<i64>,
    outcome: Outcome,
    key: u128,
    is_selected: bool,
}

mod stored_requests {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{HistoryRequest, StoredRequest};

    #[derive(Serialize, Deserialize)]
    struct Item(#[serde(with = "StoredRequest")] HistoryRequest);

    pub fn serialize<S: Serializer>(all: &[HistoryRequest], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(all.iter().cloned().map(Item))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<HistoryRequest>, D::Error> {
        Ok(Vec::<Item>::deserialize(input)?.into_iter().map(|item| item.0).collect())
    }
}
