//! The Google Cloud identity, for Cloud Storage and for Pub/Sub.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};

use super::renewed::{RenewedCredentials, output_of};
use super::{install_tls, quick_retries, refuse_plain_http, variable};

/// Each of these names credentials that object_store reads.
const CREDENTIAL_VARIABLES: [&str; 6] = [
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_BEARER_TOKEN",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "SERVICE_ACCOUNT",
];

/// gcloud may print a token from its cache, which it renews only in its last few minutes.
const GCLOUD_TOKEN_USE: Duration = Duration::from_secs(120);

pub fn storage_builder() -> Result<GoogleCloudStorageBuilder> {
    let endpoint = variable("GOOGLE_BASE_URL");
    refuse_plain_http("Cloud Storage", endpoint.as_deref(), "GOOGLE_ALLOW_HTTP")?;
    Ok(with_identity())
}

/// The tokens have the scope `cloud-platform`, so they serve every API.
pub fn credentials() -> Result<GcpCredentialProvider> {
    // object_store gives out its chain of credentials only with a bucket's client.
    let client = with_identity().with_bucket_name("none").with_retry(quick_retries()).build();
    Ok(client.context("cannot use the Google Cloud credentials")?.credentials().clone())
}

/// Credentials in a variable come first, then gcloud's two kinds of login, and then the metadata
/// server, which is how GKE's workload identity works.
fn with_identity() -> GoogleCloudStorageBuilder {
    static GCLOUD: LazyLock<GcpCredentialProvider> =
        LazyLock::new(|| RenewedCredentials::new(gcloud_token));
    install_tls();
    let builder = GoogleCloudStorageBuilder::from_env();
    if CREDENTIAL_VARIABLES.into_iter().any(|name| variable(name).is_some()) {
        return builder;
    }
    let folder = variable("CLOUDSDK_CONFIG").map(PathBuf::from);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".config/gcloud")));
    let existing = |name| Some(folder.as_ref()?.join(name)).filter(|path| path.exists());
    if let Some(file) = existing("application_default_credentials.json") {
        builder.with_application_credentials(file.to_string_lossy())
    } else if existing("credentials.db").is_some() {
        builder.with_credentials(GCLOUD.clone())
    } else {
        builder
    }
}

fn gcloud_token() -> Result<(GcpCredential, Duration)> {
    const NAME: &str = "`gcloud auth print-access-token`";
    let printed = output_of(NAME, Command::new("gcloud").args(["auth", "print-access-token"]))?;
    let token = printed.trim_ascii();
    ensure!(!token.is_empty() && token.iter().all(u8::is_ascii_graphic), "{NAME} printed no token");
    Ok((GcpCredential { bearer: String::from_utf8_lossy(token).into() }, GCLOUD_TOKEN_USE))
}
