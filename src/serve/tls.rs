//! The server's certificate, and the names in a client's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

/// All in PEM.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        [&self.certificate, &self.key].into_iter().chain(&self.client_ca).cloned().collect()
    }

    pub(super) fn load(&self) -> Result<ServerConfig> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let clients = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                WebPkiClientVerifier::builder_with_provider(roots(path)?, provider.clone())
                    .build()?
            }
        };
        let (chain, shown_key) = (certificates(&self.certificate)?, self.key.display());
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a private key from {shown_key}"))?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .with_context(|| {
                format!("cannot use the key {shown_key} with {}", self.certificate.display())
            })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = read.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(all)
}

fn roots(path: &Path) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).with_context(|| format!("cannot use {} as a CA", path.display()))?;
    }
    Ok(Arc::new(roots))
}

/// The common name, by which Kubernetes knows a client, and the DNS and URI alternative names.
pub fn names(certificate: &CertificateDer) -> Vec<String> {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return Vec::new() };
    let others = certificate.valid_dns_names().chain(certificate.valid_uri_names());
    common_names(certificate.subject()).chain(others).map(str::to_owned).collect()
}

/// A subject is a row of sets of (type, value) pairs.
fn common_names(subject: &[u8]) -> impl Iterator<Item = &str> {
    const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];
    der_values(subject).flat_map(der_values).filter_map(|pair| {
        let mut pair = der_values(pair);
        pair.next().filter(|&kind| kind == COMMON_NAME)?;
        str::from_utf8(pair.next()?).ok()
    })
}

/// The contents of the DER values that follow each other in `bytes`.
fn der_values(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = match bytes {
            [_, length @ ..=0x7f, rest @ ..] | [_, 0x81, length, rest @ ..] => {
                (u16::from(*length), rest)
            }
            [_, 0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
            _ => return None,
        };
        let (content, after) = rest.split_at_checked(length.into())?;
        bytes = after;
        Some(content)
    })
}
