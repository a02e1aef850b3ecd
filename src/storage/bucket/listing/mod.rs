//! Listings in which any key may occur.
//!
//! object_store fails a whole listing for one key that is no tidy path, such as `logs//a.log`. So
//! it only signs, sends and retries the request, and the answer comes past it in a [`ListingXml`].

mod azure;

use std::collections::HashSet;
use std::time::SystemTime;

use object_store::Error;
use object_store::list::PaginatedListOptions;
use serde::{Deserialize, Serialize};

use self::azure::AzurePage;
use super::answers::{ListingXml, has_root};
use super::service::{BucketClient, BucketService};

#[derive(Debug, Clone)]
pub struct BucketObject {
    /// The object's key below the bucket's prefix.
    pub key: String,
    pub size: u64,
    pub modified: SystemTime,
    pub version: ObjectVersion,
}

/// What tells an object from another that had its key. State folders store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectVersion {
    /// The ETag of an object that can only be replaced as a whole.
    Fixed(Option<String>),
    /// When one of Azure's append blobs was created. Its ETag changes as it grows, but the bytes
    /// that it has never do.
    AppendBlob(String),
}

impl ObjectVersion {
    /// The ETag that a read has to insist on.
    pub(super) fn e_tag(&self) -> Option<String> {
        match self {
            Self::Fixed(e_tag) => e_tag.clone(),
            Self::AppendBlob(_) => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct BucketListing {
    pub objects: Vec<BucketObject>,
    /// The keys of the folders, each with a slash at its end. Only a listing with a delimiter has
    /// any.
    pub folders: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListingPage {
    #[serde(default)]
    contents: Vec<ListedObject>,
    #[serde(default)]
    common_prefixes: Vec<ListedFolder>,
    is_truncated: Option<bool>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedObject {
    key: String,
    size: u64,
    last_modified: jiff::Timestamp,
    e_tag: Option<String>,
    /// When it was created, if it is an append blob.
    #[serde(skip)]
    appended_since: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedFolder {
    prefix: String,
}

impl ListingPage {
    fn parse(xml: &[u8], service: BucketService) -> Result<Self, Error> {
        if service == BucketService::Azure {
            return quick_xml::de::from_reader::<_, AzurePage>(xml)
                .map_err(no_listing)?
                .into_page();
        }
        // Every field may be absent, so any other document would pass for an empty listing.
        if !has_root(xml, "ListBucketResult") {
            return Err(failure("the answer is no listing of a bucket".into()));
        }
        quick_xml::de::from_reader(xml).map_err(no_listing)
    }

    /// A key beyond `start`, up to which this page has everything. A server may cut objects and
    /// folders apart from each other, so it is the earlier of their ends.
    fn complete_up_to(&self, start: Option<&str>) -> Option<String> {
        let keys = || self.contents.iter().map(|listed| &listed.key);
        let folders = || self.common_prefixes.iter().map(|folder| &folder.prefix);
        if !keys().is_sorted() || !folders().is_sorted() {
            return None;
        }
        // After a folder's own name, some servers would give that folder again for its keys.
        let past_folders = folders().next_back().map(|folder| format!("{folder}{}", char::MAX));
        let ends = keys().next_back().cloned().into_iter().chain(past_folders);
        ends.filter(|end| Some(end.as_str()) > start).min()
    }
}

/// Fetches every page, with keys from the bucket's root. An entry may come more than once.
pub async fn list(
    client: &dyn BucketClient,
    service: BucketService,
    prefix: &str,
    mut options: PaginatedListOptions,
) -> Result<BucketListing, Error> {
    options.extensions.insert(ListingXml::default());
    let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
    let mut listing = BucketListing::default();
    let mut used_tokens = HashSet::new();
    let mut complete_up_to = None;
    loop {
        let mut answer = client.list_paginated(prefix, options.clone()).await?.result;
        let ListingXml(xml) = answer.extensions.remove().unwrap_or_default();
        let page = ListingPage::parse(&xml, service)?;
        complete_up_to = page.complete_up_to(complete_up_to.as_deref()).or(complete_up_to);
        listing.folders.extend(page.common_prefixes.into_iter().map(|folder| folder.prefix));
        listing.objects.extend(page.contents.into_iter().map(|listed| BucketObject {
            key: listed.key,
            size: listed.size,
            modified: SystemTime::UNIX_EPOCH + listed.last_modified.as_duration().unsigned_abs(),
            version: match listed.appended_since {
                Some(created) => ObjectVersion::AppendBlob(created),
                None => ObjectVersion::Fixed(listed.e_tag),
            },
        }));

        let token = page.next_continuation_token.filter(|token| !token.is_empty());
        let is_truncated = page.is_truncated.unwrap_or(token.is_some());
        options.page_token = token.filter(|token| used_tokens.insert(token.clone()));
        if options.page_token.is_some() {
            continue;
        }
        if !is_truncated {
            return Ok(listing);
        }
        if complete_up_to <= options.offset {
            let cause = "the server cuts the listing short, and goes on neither by a continuation \
                         token nor by start-after";
            return Err(failure(cause.into()));
        }
        options.offset.clone_from(&complete_up_to);
    }
}

fn no_listing(error: impl std::fmt::Display) -> Error {
    failure(format!("the answer is no listing of a bucket: {error}"))
}

fn failure(cause: String) -> Error {
    Error::Generic { store: "bucket", source: cause.into() }
}
