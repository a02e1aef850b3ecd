//! Who we are to AWS, Google Cloud and Azure, and how their APIs are called.
//!
//! object_store finds most credentials, and renews them. These files add the ones that it lacks,
//! and lend them to requests that are not for a bucket.

pub mod api;
pub mod aws;
mod aws_profile;
pub mod azure;
pub mod google;
mod renewed;

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use object_store::RetryConfig;
use tokio::runtime::Runtime;

/// The runtime on which all requests to a cloud are made.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| anyhow!("cannot start the client for the cloud: {error}"))
}

/// This must be called before any HTTP client is built.
pub fn install_tls() {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// object_store only bridges a hiccup. Its callers decide how long an outage is waited for.
pub fn quick_retries() -> RetryConfig {
    RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() }
}

/// An environment variable. An empty one counts as not set, as it does for the clouds' own tools.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Fails for an endpoint without TLS, unless the variable `allowing` is set.
pub fn refuse_plain_http(service: &str, endpoint: Option<&str>, allowing: &str) -> Result<()> {
    anyhow::ensure!(
        !endpoint.is_some_and(|url| url.starts_with("http://")) || variable(allowing).is_some(),
        "the {service} endpoint is plain http://; set {allowing}=true to use it all the same"
    );
    Ok(())
}
