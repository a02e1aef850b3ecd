//! A prefix of an S3 bucket, behind blocking calls. The usual `AWS_*` variables configure it.

mod answers;
mod failure;
mod listing;
mod pending;
mod store;
mod write;

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::list::PaginatedListOptions;
use object_store::path::{Path, PathPart};
use object_store::{Error, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use self::answers::CheckedAnswers;
use self::failure::{S3Failure, is_missing_object};
pub use self::listing::{S3Listing, S3Object};
pub use self::pending::PendingRead;
use crate::sys::backoff::Backoff;
use crate::untrusted::printable;

/// Larger files are uploaded in parts of this size, so that none is held in memory whole.
const PART_BYTES: u64 = 8 << 20;

/// Uploads that run at once hold no more than this in memory together.
const UPLOAD_BYTES: usize = 2 * PART_BYTES as usize;

/// On S3 the time goes into waiting, so more requests run at once than there are CPUs.
pub const REQUESTS_AT_ONCE: usize = 32;

/// How long a command that has nothing else to do waits for an outage to end.
pub const PATIENCE: Duration = Duration::from_secs(600);

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
});

#[derive(Debug, Clone)]
pub struct Bucket {
    client: AmazonS3,
    /// `s3://bucket/prefix`, with no slash at its end.
    url: String,
    prefix: String,
    /// How long a call is tried again while S3 cannot be reached.
    pub patience: Duration,
    /// The semaphore has a permit for each of [`UPLOAD_BYTES`].
    upload_memory: Arc<Semaphore>,
}

/// Whether S3 gave no clear answer, so that waiting may help. All else is a lasting refusal.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &S3Failure| failure.is_outage)
}

/// Whether an object has been deleted or replaced since it was listed.
pub fn is_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &S3Failure| failure.is_gone)
}

/// Whether an object lies in a storage class such as Glacier, and must be restored to be read.
pub fn is_archived(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &S3Failure| failure.is_archived)
}

impl Bucket {
    /// Sets up the client, but makes no request yet.
    pub fn new(url: &str) -> Result<Self> {
        let url = url.trim_end_matches('/');
        let rest = url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!bucket.is_empty(), "{url}: expected s3://bucket/prefix");
        let prefix = prefix.trim_start_matches('/');
        request_path(prefix).with_context(|| format!("{url} is no valid S3 prefix"))?;
        let plain_http = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
            .iter()
            .any(|name| std::env::var(name).is_ok_and(|endpoint| endpoint.starts_with("http://")));
        ensure!(
            !plain_http || std::env::var_os("AWS_ALLOW_HTTP").is_some(),
            "the S3 endpoint is plain http://; set AWS_ALLOW_HTTP=true to use it all the same"
        );

        // It fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let quick_retries = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(quick_retries)
            // Keys are deleted one by one, and some servers lack the request for many.
            .with_disable_bulk_delete(true)
            .with_http_connector(CheckedAnswers);
        // A bucket with Object Lock refuses an upload without a checksum. This one costs nothing,
        // since the request's signature needs the same hash.
        if builder.get_config_value(&AmazonS3ConfigKey::Checksum).is_none() {
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }
        let client = builder
            .build()
            .map_err(S3Failure::from)
            .with_context(|| format!("cannot set up {url}"))?;
        Ok(Self {
            client,
            url: url.to_owned(),
            prefix: prefix.to_owned(),
            patience: Duration::ZERO,
            upload_memory: Arc::new(Semaphore::new(UPLOAD_BYTES)),
        })
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.url).trim_end_matches('/').to_owned()
    }

    /// The key from the bucket's root.
    fn whole_key(&self, key: &str) -> String {
        let slash = if self.prefix.is_empty() || key.is_empty() { "" } else { "/" };
        format!("{}{slash}{key}", self.prefix)
    }

    fn path(&self, key: &str) -> Result<Path> {
        request_path(&self.whole_key(key))
    }

    /// Fails for a key that can be listed, but not named in a request.
    pub fn check_key(&self, key: &str) -> Result<()> {
        self.path(key).map(drop)
    }

    fn call<T>(
        &self,
        action: &str,
        key: &str,
        request: impl AsyncFn(&Path) -> Result<T, Error>,
    ) -> Result<T> {
        let runtime = runtime()?;
        let cannot = || format!("cannot {action} {}", printable(&self.url(key)));
        let path = self.path(key).with_context(cannot)?;
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let result = runtime.block_on(request(&path));
            match result.map_err(S3Failure::from).with_context(cannot) {
                Err(error) if is_outage(&error) && started.elapsed() < self.patience => {
                    let pause = backoff.next_pause();
                    tracing::warn!("{error:#}; trying again in {pause:.1?}");
                    std::thread::sleep(pause);
                }
                result => return result,
            }
        }
    }

    /// Every object below `folder`, at any depth, in the order of their keys.
    pub fn list(&self, folder: &str) -> Result<Vec<S3Object>> {
        self.list_by_start(&with_slash(folder))
    }

    /// Every object whose key starts so, in the order of their keys.
    pub fn list_by_start(&self, start: &str) -> Result<Vec<S3Object>> {
        Ok(self.listing(start, PaginatedListOptions::default())?.objects)
    }

    /// What lies directly in `folder`. The folders in it end in a slash.
    pub fn list_level(&self, folder: &str) -> Result<S3Listing> {
        let options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        self.listing(&with_slash(folder), options)
    }

    fn listing(&self, start: &str, options: PaginatedListOptions) -> Result<S3Listing> {
        let prefix = with_slash(&self.prefix);
        let whole_start = format!("{prefix}{start}");
        let mut listing = self.call("list", start.trim_end_matches('/'), async |_| {
            listing::list(&self.client, &whole_start, options.clone()).await
        })?;
        let keys = listing.objects.iter_mut().map(|object| &mut object.key);
        for key in keys.chain(&mut listing.folders) {
            *key = key.strip_prefix(&prefix).unwrap_or(key).to_owned();
        }
        listing.objects.sort_by(|one, other| one.key.cmp(&other.key));
        listing.folders.sort();
        // The pages of a listing that was cut short may overlap.
        listing.objects.dedup_by(|one, other| one.key == other.key);
        listing.folders.dedup();
        Ok(listing)
    }

    pub fn find(&self, key: &str) -> Result<Option<S3Object>> {
        let found =
            self.call("look up", key, async |path| if_found(self.client.head(path).await))?;
        Ok(found.map(|meta| S3Object {
            key: key.to_owned(),
            size: meta.size,
            modified: meta.last_modified.into(),
            e_tag: meta.e_tag,
        }))
    }

    pub fn read(&self, key: &str) -> Result<Option<Bytes>> {
        self.call("read", key, async |path| match if_found(self.client.get(path).await)? {
            Some(reply) => reply.bytes().await.map(Some),
            None => Ok(None),
        })
    }

    /// Fails if the object has been replaced since it was listed.
    pub fn read_range(&self, object: &S3Object, range: Range<u64>) -> Result<Bytes> {
        self.call("read", &object.key, async |path| {
            get_range(&self.client, path, object.e_tag.clone(), range.clone()).await
        })
    }

    /// Like [`Self::read_range`], but returns at once.
    pub fn start_read(&self, object: &S3Object, range: Range<u64>) -> PendingRead {
        let (client, path) = (self.client.clone(), self.path(&object.key).ok());
        let e_tag = object.e_tag.clone();
        PendingRead::start(range.clone(), runtime().ok(), async move {
            get_range(&client, &path?, e_tag, range).await.ok()
        })
    }
}

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| anyhow!("cannot start the S3 client: {error}"))
}

async fn get_range(
    client: &AmazonS3,
    path: &Path,
    e_tag: Option<String>,
    range: Range<u64>,
) -> Result<Bytes, Error> {
    let options = GetOptions { if_match: e_tag, range: Some(range.into()), ..Default::default() };
    client.get_opts(path, options).await?.bytes().await
}

fn with_slash(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

/// `Path::parse` would refuse the empty part in `a//b`, which S3 allows.
fn request_path(key: &str) -> Result<Path> {
    let parts = key.split('/').map_while(|part| PathPart::parse(part).ok());
    let path = parts.fold(Path::default(), Path::join);
    ensure!(
        path.as_ref() == key,
        "a key cannot be requested if it starts with a slash, or has a control character or \
         a part that is `.` or `..`; copy the object to another key"
    );
    Ok(path)
}

fn if_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if is_missing_object(&error) => Ok(None),
        other => other.map(Some),
    }
}
