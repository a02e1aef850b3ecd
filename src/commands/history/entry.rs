//! One step of a history, and its JSON form.

use serde::{Deserialize, Serialize};

use super::difference::FieldChange;
use super::request::HistoryRequest;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectEffect {
    /// The request failed, was a dry run, or changed nothing.
    None,
    Created,
    Changed,
    /// The object's deletion has begun. It may wait for finalizers, or for a Pod to stop.
    Deleting,
    Deleted,
    /// The request did not make the change. It is the first to show it.
    Seen,
    Unknown,
}

#[derive(Debug, Clone, Serialize)]
pub struct HistoryEntry {
    #[serde(flatten)]
    pub(super) request: HistoryRequest,
    pub(super) effect: ObjectEffect,
    /// The UID tells apart objects that had the same name one after the other.
    pub(super) uid: String,
    pub(super) notes: Vec<String>,
    /// The deletions that led to this one. The last is the one that started it.
    pub(super) causes: Vec<HistoryRequest>,
    /// The user who made the request or its first cause. It is empty if the log does not show who
    /// that was.
    pub(super) started_by: String,
    /// The differences between two states that the server has returned.
    #[serde(skip)]
    pub(super) changes: Vec<FieldChange>,
    /// The changes that the request's body asks for, if the log does not show their result.
    #[serde(skip)]
    pub(super) requested: Vec<FieldChange>,
    /// Whether it is about nothing but `status` and the other fields that only `--all` shows.
    #[serde(skip)]
    pub(super) is_only_noise: bool,
}

impl HistoryEntry {
    pub(super) fn new(request: &HistoryRequest, effect: ObjectEffect) -> Self {
        Self {
            started_by: request.user.clone(),
            request: request.clone(),
            effect,
            uid: String::new(),
            notes: Vec::new(),
            causes: Vec::new(),
            changes: Vec::new(),
            requested: Vec::new(),
            is_only_noise: false,
        }
    }

    /// An entry for `changes` that `request` did not make, but is the first to show.
    pub(super) fn seen(request: &HistoryRequest, note: &str, changes: Vec<FieldChange>) -> Self {
        let (notes, started_by) = (vec![note.to_owned()], String::new());
        Self { notes, started_by, changes, ..Self::new(request, ObjectEffect::Seen) }
    }

    /// Writes the entry as one JSON object. Changed values are copied as text, since they may be
    /// nested too deeply for serde.
    pub fn to_json(&self) -> String {
        let list =
            |changes: &[FieldChange]| Vec::from_iter(changes.iter().map(change_json)).join(",");
        let mut json = serde_json::to_string(self).expect("every key is a string");
        json.pop();
        let (changes, requested) = (list(&self.changes), list(&self.requested));
        format!(r#"{json},"changes":[{changes}],"requested":[{requested}]}}"#)
    }
}

fn change_json(FieldChange { path, from, to }: &FieldChange) -> String {
    let mut json = format!(r#"{{"path":{}"#, serde_json::Value::from(&**path));
    for (key, value) in [("from", from), ("to", to)] {
        json.extend(value.iter().map(|value| format!(r#","{key}":{value}"#)));
    }
    json + "}"
}
