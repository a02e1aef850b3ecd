//! How far an input has been read. Only the input understands it; the output saves it together
//! with what it has written, and hands it back after a restart.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Debug, Clone)]
pub struct Position {
    /// Which input this is. A later position of the same stream replaces an earlier one.
    pub stream: Arc<str>,
    pub value: PositionValue,
    /// A file that must be synced before the position is saved, or it could point past the end of
    /// what survives a power loss.
    pub unsynced: Option<Arc<File>>,
    /// Asks the output to commit up to here at once, because the input is short of space.
    pub commit_now: bool,
    /// If this is set, the position only stands for the bundle, and is not saved itself.
    pub bundle: Option<Arc<Bundle>>,
}

/// The positions of all streams, and what correlations remember of the events before them.
#[derive(Debug)]
pub struct Bundle {
    pub positions: Positions,
    pub windows: Arc<RawValue>,
}

/// The part of a position that is saved. Each source defines what is in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PositionValue(serde_json::Value);

impl PositionValue {
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        T::deserialize(&self.0)
    }
}

/// The latest position of each stream.
pub type Positions = BTreeMap<Arc<str>, Position>;

impl Position {
    pub fn new(stream: Arc<str>, value: &impl Serialize) -> Self {
        let value = PositionValue(serde_json::to_value(value).expect("a position is plain data"));
        Self { stream, value, unsynced: None, commit_now: false, bundle: None }
    }

    pub fn of_bundle(bundle: Bundle, commit_now: bool) -> Self {
        Self { commit_now, bundle: Some(Arc::new(bundle)), ..Self::new("bundle".into(), &()) }
    }
}
