//! Authentication: which senders may write events.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use rustls::ServerConfig;
use subtle::ConstantTimeEq;

use super::refusal::RequestRefusal;
use super::tls::TlsFiles;
use super::watched::WatchedFiles;
use crate::untrusted::printable;

#[derive(Debug, Default)]
pub struct AccessConfig {
    pub tls: Option<TlsFiles>,
    pub client_names: Vec<String>,
    pub token_file: Option<PathBuf>,
    /// Allows what is otherwise refused as unsafe.
    pub insecure: bool,
}

/// Checks every kind of credential that it was set up with.
pub struct Gate {
    tls: Option<WatchedFiles<ServerConfig>>,
    client_names: Vec<String>,
    /// The tokens are hashed, so that the time of a comparison does not give away even their
    /// length.
    tokens: Option<WatchedFiles<Vec<blake3::Hash>>>,
}

impl AccessConfig {
    pub fn has_client_ca(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some())
    }

    /// Refuses settings that are unsafe on `address`, and reads the files.
    pub fn into_gate(self, address: SocketAddr) -> Result<Gate> {
        if let Some(danger) = self.danger(address) {
            ensure!(self.insecure, "{danger}. To start all the same, add --insecure");
            tracing::warn!("{danger}");
        }
        if self.has_client_ca() && self.client_names.is_empty() {
            tracing::warn!(
                "without --client-name, any certificate of --client-ca can write events; if that \
                 is the cluster's CA, every kubelet can forge them"
            );
        }
        let tls = self.tls.map(|files| WatchedFiles::new(files.paths(), move || files.load()));
        let watch = |path: PathBuf| WatchedFiles::new(vec![path.clone()], move || tokens(&path));
        let (tls, tokens) = (tls.transpose()?, self.token_file.map(watch).transpose()?);
        Ok(Gate { tls, client_names: self.client_names, tokens })
    }

    fn danger(&self, address: SocketAddr) -> Option<String> {
        let is_open = !self.has_client_ca() && self.token_file.is_none();
        if self.token_file.is_some() && self.tls.is_none() {
            Some("--token-file needs --tls-cert: the API server sends no token without TLS".into())
        } else if is_open && !address.ip().to_canonical().is_loopback() {
            Some(format!(
                "without authentication, whoever reaches {address} can forge events; use \
                 --client-ca or --token-file"
            ))
        } else {
            None
        }
    }
}

/// Reads the tokens, one to a line. Several are allowed, so that an old and a new one can overlap.
fn tokens(path: &Path) -> Result<Vec<blake3::Hash>> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let tokens: Vec<_> = lines.filter(|line| !line.is_empty()).map(blake3::hash).collect();
    ensure!(!tokens.is_empty(), "{} holds no token", path.display());
    Ok(tokens)
}

impl Gate {
    pub(super) fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.tls.as_ref().map(WatchedFiles::get)
    }

    /// Checks a request's credentials. `names` come from a certificate that the handshake has
    /// verified.
    pub(super) fn check(
        &self,
        names: &[String],
        headers: &HeaderMap,
    ) -> Result<(), RequestRefusal> {
        let is_listed = names.iter().any(|name| self.client_names.contains(name));
        if !is_listed && !self.client_names.is_empty() {
            return Err(RequestRefusal::NotListed(printable(&names.join(", ")).into_owned()));
        }
        let Some(tokens) = &self.tokens else { return Ok(()) };
        let offered = blake3::hash(bearer_token(headers).ok_or(RequestRefusal::BadToken)?);
        let is_offered = |token: &blake3::Hash| token.as_bytes().ct_eq(offered.as_bytes()).into();
        if tokens.get().iter().any(is_offered) { Ok(()) } else { Err(RequestRefusal::BadToken) }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_go_without_authentication() {
        let tls =
            |client_ca| Some(TlsFiles { certificate: "c".into(), key: "k".into(), client_ca });
        let is_safe =
            |access: &AccessConfig, at: &str| access.danger(at.parse().unwrap()).is_none();
        let encrypted = AccessConfig { tls: tls(None), ..AccessConfig::default() };
        let mutual = AccessConfig { tls: tls(Some("ca".into())), ..AccessConfig::default() };
        let token = AccessConfig {
            tls: tls(None),
            token_file: Some("t".into()),
            ..AccessConfig::default()
        };

        for local in ["127.0.0.1:1", "127.1.2.3:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(is_safe(&AccessConfig::default(), local), "{local}");
        }
        for other in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(
                !is_safe(&AccessConfig::default(), other) && !is_safe(&encrypted, other),
                "{other}"
            );
            assert!(is_safe(&mutual, other) && is_safe(&token, other), "{other}");
        }
    }
}
