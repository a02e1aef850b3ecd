//! RBAC objects as kubectl prints them or people write them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::UTF_8;
use serde::{Deserialize, Deserializer};

use crate::untrusted::printable;

/// The limit on the file's size. It is far above a large cluster's objects, and stops a log that
/// was given by mistake.
const MAX_BYTES: u64 = 128 << 20;

/// A role, a binding, a list of objects, or an object of any other kind.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Kubernetes object")]
pub struct RbacObject {
    pub kind: String,
    pub metadata: RbacMetadata,
    #[serde(deserialize_with = "null_as_empty")]
    items: Vec<RbacObject>,
    #[serde(deserialize_with = "null_as_empty")]
    pub rules: Vec<GrantedRule>,
    pub aggregation_rule: Option<AggregationRule>,
    pub role_ref: Reference,
    #[serde(deserialize_with = "null_as_empty")]
    pub subjects: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RbacMetadata {
    pub name: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub namespace: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub labels: BTreeMap<String, String>,
}

/// A binding's role, or one of its subjects.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GrantedRule {
    #[serde(deserialize_with = "null_as_empty")]
    pub verbs: Vec<String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub resources: Vec<String>,
    #[serde(deserialize_with = "null_as_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", deserialize_with = "null_as_empty")]
    pub urls: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AggregationRule {
    #[serde(deserialize_with = "null_as_empty")]
    pub cluster_role_selectors: Vec<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    #[serde(deserialize_with = "null_as_empty")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_empty")]
    match_expressions: Vec<LabelExpression>,
}

#[derive(Deserialize)]
struct LabelExpression {
    key: String,
    operator: LabelOperator,
    #[serde(default, deserialize_with = "null_as_empty")]
    values: Vec<String>,
}

#[derive(Deserialize)]
enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |LabelExpression { key, operator, values }: &LabelExpression| {
            let is_listed = labels.get(key).is_some_and(|value| values.contains(value));
            match operator {
                LabelOperator::In => is_listed,
                LabelOperator::NotIn => !is_listed,
                LabelOperator::Exists => labels.contains_key(key),
                LabelOperator::DoesNotExist => !labels.contains_key(key),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}

/// Go writes an empty list as `null`.
fn null_as_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Every object in a file of YAML or JSON, with lists taken apart.
pub fn read(path: &Path) -> Result<Vec<RbacObject>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is neither UTF-8 text, nor UTF-16 with a byte order mark");
    let documents = documents(&text).map_err(|cause| anyhow!("{}", printable(&cause)))?;

    let mut objects = Vec::new();
    for (document, number) in documents.into_iter().zip(1..) {
        unpack(document, &mut objects).with_context(|| format!("document {number}"))?;
    }
    Ok(objects)
}

fn documents(text: &str) -> Result<Vec<RbacObject>, String> {
    if text.trim_start().starts_with('{') {
        let documents = serde_json::Deserializer::from_str(text).into_iter();
        // YAML can start with a brace too.
        let as_json: Result<_, _> = documents.collect();
        return as_json.or_else(|error| yaml_documents(text).map_err(|_| error.to_string()));
    }
    yaml_documents(text)
}

fn yaml_documents(text: &str) -> Result<Vec<RbacObject>, String> {
    // The defaults suit small files. These grow with the text, and still stop a bomb of aliases.
    let most = text.len() + 1_000_000;
    let budget = serde_saphyr::budget! {
        max_events: most,
        max_nodes: most,
        max_documents: most,
        max_total_scalar_bytes: most + MAX_BYTES as usize,
    };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())
}

fn unpack(mut object: RbacObject, objects: &mut Vec<RbacObject>) -> Result<()> {
    if object.kind.is_empty() {
        // kubectl prints a list's kind after its items.
        bail!("an object has no kind; the file may have been cut short");
    }
    let Some(item_kind) = object.kind.strip_suffix("List") else {
        objects.push(object);
        return Ok(());
    };
    for mut item in std::mem::take(&mut object.items) {
        if item.kind.is_empty() {
            item.kind = item_kind.to_owned();
        }
        unpack(item, objects)?;
    }
    Ok(())
}
