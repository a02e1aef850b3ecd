//! A prefix of an S3 bucket, behind blocking calls. The usual `AWS_*` variables configure it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::Runtime;

use crate::sys::backoff::Backoff;
use crate::sys::untrusted::printable;

/// Larger files are uploaded in parts of this size, so that none is held in memory whole.
const PART_BYTES: u64 = 8 << 20;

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
}

#[derive(Debug, Clone)]
pub struct Object {
    /// Below the prefix.
    pub key: String,
    pub size: u64,
    pub modified: SystemTime,
    e_tag: Option<String>,
}

/// Whether S3 gave no clear answer, as opposed to a refusal.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|failure: &Failure| failure.is_outage)
}

/// object_store's messages already hold their causes, so this one has no chain to repeat them.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    message: String,
    is_outage: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut root: &dyn std::error::Error = &error;
        while let Some(cause) = root.source() {
            root = cause;
        }
        let hint = match error {
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
                "access denied; check the AWS credentials and the bucket's policy: "
            }
            Error::NotFound { .. } => "no such bucket or object: ",
            _ => "",
        };
        let (mut message, root) = (format!("{hint}{error}"), root.to_string());
        if !message.contains(&root) {
            message = format!("{message}: {root}");
        }
        Self {
            message: printable(&message).into_owned(),
            is_outage: matches!(error, Error::Generic { .. }),
        }
    }
}

impl Bucket {
    /// Makes no request yet.
    pub fn new(url: &str) -> Result<Self> {
        let url = url.trim_end_matches('/');
        let rest = url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!bucket.is_empty(), "{url}: expected s3://bucket/prefix");
        Path::parse(prefix).with_context(|| format!("{url} is no valid S3 prefix"))?;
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
        let client =
            AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(quick_retries).build();
        let client =
            client.map_err(Failure::from).with_context(|| format!("cannot set up {url}"))?;
        Ok(Self {
            client,
            url: url.to_owned(),
            prefix: prefix.to_owned(),
            patience: Duration::ZERO,
        })
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.url).trim_end_matches('/').to_owned()
    }

    fn path(&self, key: &str) -> Result<Path, Error> {
        Ok(Path::parse(format!("{}/{key}", self.prefix))?)
    }

    fn call<T>(
        &self,
        action: &str,
        key: &str,
        request: impl AsyncFn(&Path) -> Result<T, Error>,
    ) -> Result<T> {
        let runtime =
            RUNTIME.as_ref().map_err(|error| anyhow!("cannot start the S3 client: {error}"))?;
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let result = runtime.block_on(async { request(&self.path(key)?).await });
            let cannot = || format!("cannot {action} {}", printable(&self.url(key)));
            match result.map_err(Failure::from).with_context(cannot) {
                Err(error) if is_outage(&error) && started.elapsed() < self.patience => {
                    let pause = backoff.next_pause();
                    tracing::warn!("{error:#}; trying again in {pause:.1?}");
                    std::thread::sleep(pause);
                }
                result => return result,
            }
        }
    }

    /// Every object below `folder`, at any depth.
    pub fn list(&self, folder: &str) -> Result<Vec<Object>> {
        self.call("list", folder, async |path| {
            self.client.list(Some(path)).map_ok(|meta| self.object(meta)).try_collect().await
        })
    }

    pub fn find(&self, key: &str) -> Result<Option<Object>> {
        let found =
            self.call("look up", key, async |path| if_found(self.client.head(path).await))?;
        Ok(found.map(|meta| self.object(meta)))
    }

    fn object(&self, meta: object_store::ObjectMeta) -> Object {
        let whole: &str = meta.location.as_ref();
        let key =
            whole.strip_prefix(&self.prefix).unwrap_or(whole).trim_start_matches('/').to_owned();
        Object { key, size: meta.size, modified: meta.last_modified.into(), e_tag: meta.e_tag }
    }

    pub fn read(&self, key: &str) -> Result<Option<Bytes>> {
        self.call("read", key, async |path| match if_found(self.client.get(path).await)? {
            Some(reply) => reply.bytes().await.map(Some),
            None => Ok(None),
        })
    }

    /// Fails if the object has been replaced since it was listed.
    pub fn read_range(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        self.call("read", &object.key, async |path| {
            let options = GetOptions {
                if_match: object.e_tag.clone(),
                range: Some(range.clone().into()),
                ..GetOptions::default()
            };
            self.client.get_opts(path, options).await?.bytes().await
        })
    }

    /// Returns `false` if the key is taken, perhaps by this very call, when a reply was lost.
    pub fn create(&self, key: &str, bytes: &Bytes) -> Result<bool> {
        self.call("write", key, async |path| {
            match self.client.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await {
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
                result => result.map(|_| true),
            }
        })
    }

    /// Uploads a file unless its key exists. No other file may ever be given that key.
    pub fn upload(&self, file: &std::path::Path, key: &str) -> Result<()> {
        let cannot_read = || format!("cannot read {}", file.display());
        if file.metadata().with_context(cannot_read)?.len() <= PART_BYTES {
            let created =
                self.create(key, &std::fs::read(file).with_context(cannot_read)?.into())?;
            // S3 also says "conflict" while an earlier try is under way, which may yet fail.
            ensure!(
                created || self.find(key)?.is_some(),
                "the upload of {} was in conflict",
                self.url(key)
            );
            return Ok(());
        }
        self.call("write", key, async |path| {
            if if_found(self.client.head(path).await)?.is_some() {
                return Ok(());
            }
            let mut upload = self.client.put_multipart(path).await?;
            let sent = send_parts(file, &mut *upload).await;
            if sent.is_err() {
                // After a lost reply to the last step, the retry is told that the upload is gone.
                if if_found(self.client.head(path).await)?.is_some() {
                    return Ok(());
                }
                upload.abort().await.ok();
            }
            sent
        })
    }

    /// Moves an object within the bucket. Returns `false` if there is no such object.
    pub fn rename(&self, from: &str, to: &str) -> Result<bool> {
        let exists = self.find(to)?.is_some();
        let copy = async |path: &Path| if_found(self.client.copy(&self.path(from)?, path).await);
        // Another process may have moved it in between.
        let moved = exists || self.call("write", to, copy)?.is_some() || self.find(to)?.is_some();
        self.delete(from).map(|()| moved)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.call("delete", key, async |path| if_found(self.client.delete(path).await).map(drop))
    }

    /// Finds wrong credentials or a missing bucket before there is anything to lose.
    pub fn check_writable(&self, key: &str) -> Result<()> {
        self.call("write to", "", async |_| {
            self.client.put(&self.path(key)?, Bytes::new().into()).await
        })?;
        // A writer need not have the right to delete.
        self.delete(key).ok();
        Ok(())
    }
}

async fn send_parts(
    file: &std::path::Path,
    upload: &mut dyn object_store::MultipartUpload,
) -> Result<(), Error> {
    let local = |error: std::io::Error| Error::Generic { store: "local", source: error.into() };
    let file = File::open(file).map_err(local)?;
    loop {
        let mut part = Vec::with_capacity(PART_BYTES as usize);
        if (&file).take(PART_BYTES).read_to_end(&mut part).map_err(local)? == 0 {
            return upload.complete().await.map(drop);
        }
        upload.put_part(part.into()).await?;
    }
}

fn if_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
