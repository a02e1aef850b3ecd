//! The AWS identity and region, chosen in the order of AWS's own tools, and SigV4 signatures.

use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequest;

use super::aws_profile::AwsProfile;
use super::renewed::RenewedCredentials;
use super::{install_tls, quick_retries, refuse_plain_http, variable};
use crate::sys::guard::lock;

#[derive(Debug, Clone)]
pub struct AwsAccount {
    credentials: AwsCredentialProvider,
    pub region: Option<String>,
    /// The endpoint of all services that have none of their own.
    endpoint: Option<String>,
}

impl AwsAccount {
    /// Makes no request, and runs no program. All callers share one set of credentials.
    pub fn from_environment() -> Result<Self> {
        static FOUND: Mutex<Option<AwsAccount>> = Mutex::new(None);
        let mut found = lock(&FOUND);
        match &*found {
            Some(account) => Ok(account.clone()),
            None => Ok(found.insert(Self::find()?).clone()),
        }
    }

    fn find() -> Result<Self> {
        install_tls();
        let named = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let profile = match &named {
            Some(name) => Some(AwsProfile::read_named(name)?),
            None => AwsProfile::read("default")?,
        };
        let setting = |variables: [&str; 2], key| {
            variables.into_iter().find_map(variable).or_else(|| profile.as_ref()?.get(key))
        };
        let region = setting(["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
        let endpoint = setting(["AWS_ENDPOINT_URL", "AWS_ENDPOINT"], "endpoint_url");

        let is_set = |name| variable(name).is_some();
        let has_keys = is_set("AWS_ACCESS_KEY_ID") || is_set("AWS_SECRET_ACCESS_KEY");
        let has_web_identity = is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && is_set("AWS_ROLE_ARN");
        let has_container_role = is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                && is_set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
        let is_metadata_off =
            variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let is_in_force = |profile: &AwsProfile| {
            !has_keys && (named.is_some() || profile.has_credentials() && !has_web_identity)
        };
        let credentials: AwsCredentialProvider = match profile.filter(is_in_force) {
            Some(AwsProfile { name, .. }) => RenewedCredentials::new(move || {
                let keys = AwsProfile::read_named(&name)?.credentials();
                let keys = keys.and_then(|keys| check_sendable(&keys.0).map(|()| keys));
                keys.with_context(|| format!("cannot use the AWS profile {name}"))
            }),
            None if is_metadata_off && !(has_keys || has_web_identity || has_container_role) => {
                RenewedCredentials::new(|| {
                    bail!("there are no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID")
                })
            }
            None => {
                // object_store gives out its chain of credentials only with a bucket's client.
                let builder = AmazonS3Builder::from_env().with_bucket_name("none");
                let builder = region.iter().fold(builder, AmazonS3Builder::with_region);
                let client = builder.with_s3_express(false).with_retry(quick_retries()).build();
                client.context("cannot use the AWS credentials")?.credentials().clone()
            }
        };
        Ok(Self { credentials, region, endpoint })
    }

    /// The endpoint that the user has set for a service. `own_variable` sets it for that one alone.
    pub fn endpoint(&self, service: &str, own_variable: &str) -> Result<Option<String>> {
        let endpoint = variable(own_variable).or_else(|| self.endpoint.clone());
        refuse_plain_http(service, endpoint.as_deref(), "AWS_ALLOW_HTTP")?;
        Ok(endpoint)
    }

    pub fn s3_builder(&self) -> Result<AmazonS3Builder> {
        let builder = AmazonS3Builder::from_env().with_credentials(self.credentials.clone());
        let builder = self.region.iter().fold(builder, AmazonS3Builder::with_region);
        let endpoint = self.endpoint("S3", "AWS_ENDPOINT_URL_S3")?;
        Ok(endpoint.iter().fold(builder, AmazonS3Builder::with_endpoint))
    }

    /// Adds the headers of a SigV4 signature, which covers the body and all other headers.
    pub async fn sign(&self, request: &mut HttpRequest, service: &str, region: &str) -> Result<()> {
        let credential = self.credentials.get_credential().await;
        // The messages of object_store already hold their causes.
        let credential = credential.map_err(|error| anyhow!("{error}"))?;
        check_sendable(&credential)?;
        Ok(AwsAuthorizer::new(&credential, service, region).try_authorize(request, None)?)
    }
}

/// object_store panics on a key that cannot stand in a header.
fn check_sendable(credential: &AwsCredential) -> Result<()> {
    let mut sent = credential.token.iter().chain([&credential.key_id]);
    ensure!(
        sent.all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())),
        "the AWS key ID or session token has a space or a control character in it"
    );
    Ok(())
}

/// Whether `text` can be a region's name, and so can stand in a host name and in a header.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
