//! The three kinds of bucket, and the client of each.

use std::sync::Arc;

use anyhow::Result;
use object_store::ObjectStore;
use object_store::aws::{AmazonS3ConfigKey, Checksum};
use object_store::list::PaginatedListStore;

use super::answers::CheckedAnswers;
use crate::cloud::aws::AwsAccount;
use crate::cloud::{azure, google, quick_retries};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BucketService {
    S3,
    Gcs,
    Azure,
}

pub trait BucketClient: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> BucketClient for T {}

impl BucketService {
    /// The service that a URL names, and the rest of the URL after its `://`.
    pub fn of_url(url: &str) -> Option<(Self, &str)> {
        match url.split_once("://")? {
            ("s3", rest) => Some((Self::S3, rest)),
            ("gs", rest) => Some((Self::Gcs, rest)),
            ("az", rest) => Some((Self::Azure, rest)),
            _ => None,
        }
    }

    pub(super) fn client(self, bucket: &str) -> Result<Arc<dyn BucketClient>> {
        Ok(match self {
            Self::S3 => {
                let mut builder = AwsAccount::from_environment()?
                    .s3_builder()?
                    .with_bucket_name(bucket)
                    .with_retry(quick_retries())
                    // Keys are deleted one by one, and some servers lack the request for many.
                    .with_disable_bulk_delete(true)
                    .with_http_connector(CheckedAnswers::S3_OR_GCS);
                // A bucket with Object Lock refuses an upload without a checksum. This one costs
                // nothing, since the request's signature needs the same hash.
                if builder.get_config_value(&AmazonS3ConfigKey::Checksum).is_none() {
                    builder = builder.with_checksum_algorithm(Checksum::SHA256);
                }
                Arc::new(builder.build()?)
            }
            Self::Gcs => {
                let builder = google::storage_builder()?.with_bucket_name(bucket);
                let builder = builder.with_http_connector(CheckedAnswers::S3_OR_GCS);
                Arc::new(builder.with_retry(quick_retries()).build()?)
            }
            Self::Azure => {
                let builder = azure::storage_builder()?.with_container_name(bucket);
                let builder = builder.with_http_connector(CheckedAnswers::AZURE);
                Arc::new(builder.with_retry(quick_retries()).build()?)
            }
        })
    }

    /// The permission that a kind of request needs, as the cloud's own policies name it.
    pub(super) fn permission(self, action: BucketAction) -> &'static str {
        use BucketAction::{Delete, List, LookUp, Read, Write, WriteTo};
        match (self, action) {
            (Self::S3, List) => "s3:ListBucket",
            (Self::S3, Read | LookUp) => "s3:GetObject",
            (Self::S3, Write | WriteTo) => "s3:PutObject",
            (Self::S3, Delete) => "s3:DeleteObject",
            (Self::Gcs, List) => "storage.objects.list",
            (Self::Gcs, Read | LookUp) => "storage.objects.get",
            (Self::Gcs, Write | WriteTo) => "storage.objects.create",
            (Self::Gcs, Delete) => "storage.objects.delete",
            (Self::Azure, List | Read | LookUp) => "the role Storage Blob Data Reader",
            (Self::Azure, Write | WriteTo | Delete) => "the role Storage Blob Data Contributor",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum BucketAction {
    List,
    LookUp,
    Read,
    Write,
    /// A write that only tries the bucket, so that its error names no key.
    WriteTo,
    Delete,
}

impl BucketAction {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::LookUp => "look up",
            Self::Read => "read",
            Self::Write => "write",
            Self::WriteTo => "write to",
            Self::Delete => "delete",
        }
    }
}
