//! A page of Azure's listing, which is turned into the form that S3 and Cloud Storage share.

use object_store::Error;
use serde::Deserialize;

use super::{ListedFolder, ListedObject, ListingPage, no_listing};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AzurePage {
    blobs: AzureEntries,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureEntries {
    #[serde(default)]
    blob: Vec<AzureBlob>,
    #[serde(default)]
    blob_prefix: Vec<AzureFolder>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureFolder {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureBlob {
    name: String,
    properties: AzureProperties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureProperties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Last-Modified")]
    modified: String,
    #[serde(rename = "Creation-Time", default)]
    created: String,
    etag: Option<String>,
    blob_type: Option<String>,
    /// In an account with a hierarchical namespace, folders are listed among the blobs.
    resource_type: Option<String>,
}

impl AzurePage {
    pub(super) fn into_page(self) -> Result<ListingPage, Error> {
        let object = |AzureBlob { name, properties }: AzureBlob| {
            let parser = jiff::fmt::rfc2822::DateTimeParser::new();
            let modified = parser.parse_timestamp(&properties.modified).map_err(no_listing)?;
            let grows = properties.blob_type.as_deref() == Some("AppendBlob");
            Ok(ListedObject {
                key: name,
                size: properties.size,
                last_modified: modified,
                // A listing leaves out the quotes that a header has.
                e_tag: properties.etag.map(|e_tag| format!("\"{}\"", e_tag.trim_matches('"'))),
                appended_since: grows.then_some(properties.created),
            })
        };
        let AzureEntries { mut blob, blob_prefix } = self.blobs;
        blob.retain(|blob| blob.properties.resource_type.as_deref() != Some("directory"));
        let folders = blob_prefix.into_iter().map(|folder| ListedFolder { prefix: folder.name });
        Ok(ListingPage {
            contents: blob.into_iter().map(object).collect::<Result<_, Error>>()?,
            common_prefixes: folders.collect(),
            is_truncated: None,
            next_continuation_token: self.next_marker,
        })
    }
}
