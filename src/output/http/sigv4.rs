//! Signs requests to Amazon OpenSearch.

use anyhow::{Context, Result};
use reqwest::{Request, Url};

use super::config::AwsService;
use crate::cloud::aws::{AwsAccount, is_region};

pub struct RequestSigner {
    account: AwsAccount,
    service: &'static str,
    region: String,
}

impl RequestSigner {
    pub fn new(url: &Url, service: AwsService) -> Result<Self> {
        let service = match service {
            AwsService::OpenSearch => "es",
            AwsService::OpenSearchServerless => "aoss",
        };
        let account = AwsAccount::from_environment()?;
        let region = region_in(url.host_str().unwrap_or_default(), service).map(String::from);
        let region = region.or(account.region.clone()).filter(|region| is_region(region));
        let region = region.context("--aws-sigv4 needs the receiver's region; set AWS_REGION")?;
        Ok(Self { account, service, region })
    }

    /// `body` is the request's own.
    pub async fn sign(&self, request: &mut Request, body: bytes::Bytes) -> Result<()> {
        let mut signed = hyper::Request::post(request.url().as_str()).body(body.into())?;
        // Only text can be signed, and AWS asks for no other header to be.
        let is_aws = |name: &str| name == "content-type" || name.starts_with("x-amz");
        let own = request.headers().iter();
        let own = own.filter(|(name, value)| is_aws(name.as_str()) && value.to_str().is_ok());
        signed.headers_mut().extend(own.map(|(name, value)| (name.clone(), value.clone())));
        self.account.sign(&mut signed, self.service, &self.region).await?;
        request.headers_mut().extend(signed.into_parts().0.headers);
        Ok(())
    }
}

/// The region in a name such as `search-audit-abc.eu-west-1.es.amazonaws.com`.
fn region_in<'a>(host: &'a str, service: &str) -> Option<&'a str> {
    host.split_once(&format!(".{service}.amazonaws.com"))?.0.rsplit('.').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amazons_own_names_have_the_region() {
        assert_eq!(region_in("search-a-b.eu-west-1.es.amazonaws.com", "es"), Some("eu-west-1"));
        assert_eq!(region_in("abc.cn-north-1.aoss.amazonaws.com.cn", "aoss"), Some("cn-north-1"));
        assert_eq!(region_in("search.example.com", "es"), None);
    }
}
