//! The server's certificate, and the names in a client's.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use x509_cert::certificate::{Certificate, Version};
use x509_cert::der::{AnyRef, Decode, Tag};
use x509_cert::name::Name;
use x509_cert::spki::ObjectIdentifier;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const P_521: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.35");

const VERSION_1_ADVICE: &str = "X.509 v1, which is not supported; issue it again as v3, which \
    `openssl x509 -req` does when -extfile gives it an extension such as subjectAltName";
const P_521_ADVICE: &str =
    "on the curve P-521, which is not supported; use P-256, P-384, Ed25519 or RSA";

/// The server's TLS files, all in PEM.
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
        let verifier = |roots| WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let clients = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => verifier(roots(path)?).build()?,
        };
        let (chain, shown_key) = (certificates(&self.certificate)?, self.key.display());
        let shown = self.certificate.display();
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .with_context(|| format!("cannot read a private key from {shown_key}"))?;
        if let Ok(own) = Certificate::from_der(&chain[0]) {
            let version = own.tbs_certificate().version();
            ensure!(version != Version::V1, "the certificate {shown} is {VERSION_1_ADVICE}");
            ensure!(!has_p_521_key(&own), "the key of the certificate {shown} is {P_521_ADVICE}");
        }
        // PKCS #8 and SEC 1 both name the curve, by an identifier of five bytes (tag 6).
        let curve = [&[6, 5], P_521.as_bytes()].concat();
        let is_p_521 = memchr::memmem::find(key.secret_der(), &curve).is_some();
        ensure!(!is_p_521, "the key {shown_key} is {P_521_ADVICE}");
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .with_context(|| format!("cannot use the key {shown_key} with {shown}"))?;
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

fn has_p_521_key(certificate: &Certificate) -> bool {
    let curve = &certificate.tbs_certificate().subject_public_key_info().algorithm.parameters;
    curve.as_ref().is_some_and(|curve| curve.decode_as() == Ok(P_521))
}

/// Reads the CAs of clients. One of X.509 v1 is fine, since only its name and its key are used.
fn roots(path: &Path) -> Result<Arc<RootCertStore>> {
    let (mut roots, shown) = (RootCertStore::empty(), path.display());
    let mut unusable = 0;
    for certificate in certificates(path)? {
        unusable +=
            usize::from(Certificate::from_der(&certificate).is_ok_and(|ca| has_p_521_key(&ca)));
        roots.add(certificate).with_context(|| format!("cannot use {shown} as a CA"))?;
    }
    ensure!(unusable < roots.len(), "the key of the CA {shown} is {P_521_ADVICE}");
    if unusable > 0 {
        tracing::warn!("the clients of a CA in {shown} will be refused: its key is {P_521_ADVICE}");
    }
    Ok(Arc::new(roots))
}

/// Says why a handshake failed, in an operator's words where rustls has none.
pub fn handshake_failure(error: &io::Error) -> String {
    // rustls passes on the verifier's errors only by their names.
    let name = format!("{error:?}");
    if name.contains("UnsupportedCertVersion") {
        format!("the client's certificate is {VERSION_1_ADVICE}")
    } else if name.contains("UnsupportedSignatureAlgorithm") {
        format!(
            "the client's certificate needs an algorithm that is not supported. Its key and its \
             CA's must be P-256, P-384, Ed25519 or RSA, not P-521, and the hash not SHA-1 ({error})"
        )
    } else if name.contains("NoCertificatesPresented") {
        format!(
            "{error}. A client that has one also holds it back if it is from another CA than \
             --client-ca, or if its key is {P_521_ADVICE}"
        )
    } else {
        error.to_string()
    }
}

/// The common name, by which Kubernetes knows a client, and the DNS and URI alternative names.
pub fn names(certificate: &CertificateDer) -> Vec<String> {
    // Only the subject goes to x509-cert, which refuses some certificates that the handshake takes.
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return Vec::new() };
    let subject = AnyRef::new(Tag::Sequence, certificate.subject());
    let subject: Name = subject.and_then(|subject| subject.decode_as()).unwrap_or_default();
    let common = subject.iter().filter(|part| part.oid == COMMON_NAME);
    let common = common.filter_map(|part| str::from_utf8(part.value.value()).ok());
    let others = certificate.valid_dns_names().chain(certificate.valid_uri_names());
    common.chain(others).map(str::to_owned).collect()
}
