//! A prefix of a bucket on S3, Google Cloud Storage or Azure, behind blocking calls.

mod answers;
mod failure;
mod listing;
mod pending;
mod service;
mod store;
mod write;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use object_store::list::PaginatedListOptions;
use object_store::path::{Path, PathPart};
use object_store::{Error, GetOptions, GetResult, ObjectStoreExt};
use tokio::sync::Semaphore;

use self::answers::AppendBlobCreated;
use self::failure::{BucketFailure, is_missing_object};
pub use self::listing::{BucketListing, BucketObject, ObjectVersion};
pub use self::pending::PendingRead;
use self::service::{BucketAction, BucketClient, BucketService};
use crate::cloud::runtime;
use crate::sys::backoff::Backoff;
use crate::untrusted::printable;

/// Larger files are uploaded in parts of this size, so that none is held in memory whole.
const PART_BYTES: u64 = 8 << 20;

/// Uploads that run at once hold no more than this in memory together.
const UPLOAD_BYTES: usize = 2 * PART_BYTES as usize;

/// In a bucket the time goes into waiting, so more requests run at once than there are CPUs.
pub const REQUESTS_AT_ONCE: usize = 32;

/// How long a command that has nothing else to do waits for an outage to end.
pub const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone)]
pub struct Bucket {
    client: Arc<dyn BucketClient>,
    service: BucketService,
    /// A URL such as `s3://bucket/prefix`, with no slash at its end.
    url: String,
    prefix: String,
    /// How long a call is tried again while the server cannot be reached.
    pub patience: Duration,
    /// The semaphore has a permit for each of [`UPLOAD_BYTES`].
    upload_memory: Arc<Semaphore>,
}

/// Whether `location` names a bucket, and not a path.
pub fn is_url(location: &str) -> bool {
    BucketService::of_url(location).is_some()
}

/// Whether the server gave no clear answer, so that waiting may help. All else is a lasting
/// refusal.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &BucketFailure| failure.is_outage)
}

/// Whether an object has been deleted or replaced since it was listed.
pub fn is_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &BucketFailure| failure.is_gone)
}

/// Whether an object lies in a storage class such as Glacier, and must be restored to be read.
pub fn is_archived(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &BucketFailure| failure.is_archived)
}

impl Bucket {
    /// Sets up the client, but makes no request yet.
    pub fn new(url: &str) -> Result<Self> {
        let url = url.trim_end_matches('/');
        let (service, rest) =
            BucketService::of_url(url).with_context(|| format!("{url}: the bucket has no name"))?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!bucket.is_empty(), "{url}: the bucket has no name");
        let prefix = prefix.trim_start_matches('/');
        request_path(prefix).with_context(|| format!("{url} is no valid prefix"))?;
        // The messages of object_store already hold their causes.
        let client = service.client(bucket).map_err(|error| match error.is::<Error>() {
            true => anyhow!("cannot set up {url}: {error}"),
            false => error,
        })?;
        Ok(Self {
            client,
            service,
            url: url.to_owned(),
            prefix: prefix.to_owned(),
            patience: Duration::ZERO,
            upload_memory: Arc::new(Semaphore::new(UPLOAD_BYTES)),
        })
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.url).trim_end_matches('/').to_owned()
    }

    pub fn has_prefix(&self) -> bool {
        !self.prefix.is_empty()
    }

    /// The URL without the slashes before the prefix, which make no difference.
    pub fn canonical_url(&self) -> String {
        let root = self.url.strip_suffix(&self.prefix).unwrap_or(&self.url).trim_end_matches('/');
        format!("{root}/{}", self.prefix).trim_end_matches('/').to_owned()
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
        action: BucketAction,
        key: &str,
        request: impl AsyncFn(&Path) -> Result<T, Error>,
    ) -> Result<T> {
        let runtime = runtime()?;
        let cannot = || format!("cannot {} {}", action.verb(), printable(&self.url(key)));
        let path = self.path(key).with_context(cannot)?;
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let result = runtime.block_on(request(&path));
            let failure = |error| BucketFailure::new(error, self.service.permission(action));
            match result.map_err(failure).with_context(cannot) {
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
    pub fn list(&self, folder: &str) -> Result<Vec<BucketObject>> {
        self.list_by_start(&with_slash(folder))
    }

    /// Every object whose key starts so, in the order of their keys.
    pub fn list_by_start(&self, start: &str) -> Result<Vec<BucketObject>> {
        Ok(self.listing(start, PaginatedListOptions::default())?.objects)
    }

    /// What lies directly in `folder`. The folders in it end in a slash.
    pub fn list_level(&self, folder: &str) -> Result<BucketListing> {
        self.list_level_by_start(&with_slash(folder))
    }

    /// As [`Self::list_level`], for a folder's key with its slash, as a listing gives it.
    pub fn list_level_by_start(&self, start: &str) -> Result<BucketListing> {
        let options = PaginatedListOptions { delimiter: Some("/".into()), ..Default::default() };
        self.listing(start, options)
    }

    fn listing(&self, start: &str, options: PaginatedListOptions) -> Result<BucketListing> {
        let prefix = with_slash(&self.prefix);
        let whole_start = format!("{prefix}{start}");
        let mut listing =
            self.call(BucketAction::List, start.trim_end_matches('/'), async |_| {
                listing::list(&*self.client, self.service, &whole_start, options.clone()).await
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

    pub fn find(&self, key: &str) -> Result<Option<BucketObject>> {
        let head = || GetOptions { head: true, ..Default::default() };
        let found = self.call(BucketAction::LookUp, key, async |path| {
            if_found(self.client.get_opts(path, head()).await)
        })?;
        Ok(found.map(|GetResult { meta, extensions, .. }| BucketObject {
            key: key.to_owned(),
            size: meta.size,
            modified: meta.last_modified.into(),
            version: match extensions.get() {
                Some(AppendBlobCreated(time)) => ObjectVersion::AppendBlob(time.clone()),
                None => ObjectVersion::Fixed(meta.e_tag),
            },
        }))
    }

    pub fn read(&self, key: &str) -> Result<Option<Bytes>> {
        self.call(BucketAction::Read, key, async |path| {
            match if_found(self.client.get(path).await)? {
                Some(reply) => reply.bytes().await.map(Some),
                None => Ok(None),
            }
        })
    }

    /// Fails if the object has been replaced since it was listed.
    pub fn read_range(&self, object: &BucketObject, range: Range<u64>) -> Result<Bytes> {
        self.call(BucketAction::Read, &object.key, async |path| {
            get_range(&*self.client, path, object.version.e_tag(), range.clone()).await
        })
    }

    /// Like [`Self::read_range`], but returns at once.
    pub fn start_read(&self, object: &BucketObject, range: Range<u64>) -> PendingRead {
        let (client, path) = (self.client.clone(), self.path(&object.key).ok());
        let e_tag = object.version.e_tag();
        PendingRead::start(range.clone(), runtime().ok(), async move {
            get_range(&*client, &path?, e_tag, range).await.ok()
        })
    }
}

async fn get_range(
    client: &dyn BucketClient,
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
