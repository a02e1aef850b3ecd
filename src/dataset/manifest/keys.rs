//! Ed25519 keys, in the PEM files that OpenSSL writes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};

use super::hash::Sha256;

/// What stands before the 32 bytes of an Ed25519 public key in DER (RFC 8410).
const PUBLIC_KEY_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// A private key that signs records. `Debug` shows only its public half.
#[derive(Debug, Clone)]
pub struct SigningKey(Arc<Ed25519KeyPair>);

impl SigningKey {
    pub fn load(path: &Path) -> Result<Self> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(&read(path)?).ok();
        // OpenSSL leaves the public half out of the file, so there is nothing to check it against.
        let pair = der.and_then(|der| {
            Ed25519KeyPair::from_pkcs8_maybe_unchecked(der.secret_pkcs8_der()).ok()
        });
        pair.map(|pair| Self(Arc::new(pair))).with_context(|| {
            format!(
                "{} is no unencrypted Ed25519 private key in PEM; \
                 make one with `openssl genpkey -algorithm ed25519`",
                path.display()
            )
        })
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey::new(self.0.public_key().as_ref())
    }

    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.0.sign(message).as_ref().to_vec()
    }
}

#[derive(Debug, Clone)]
pub struct PublicKey {
    pub(super) bytes: Vec<u8>,
    /// The hash of the key in DER, by which records name it.
    pub fingerprint: Sha256,
}

impl PublicKey {
    pub(super) fn new(bytes: &[u8]) -> Self {
        let fingerprint = Sha256::of(&[PUBLIC_KEY_PREFIX, bytes].concat());
        Self { bytes: bytes.to_vec(), fingerprint }
    }

    /// Loads every key in the file, and fails if there is none.
    pub fn load_all(path: &Path) -> Result<Vec<Self>> {
        let text = read(path)?;
        let parse = |der: SubjectPublicKeyInfoDer| {
            der.strip_prefix(PUBLIC_KEY_PREFIX).filter(|bytes| bytes.len() == 32).map(Self::new)
        };
        let keys: Option<Vec<_>> =
            SubjectPublicKeyInfoDer::pem_slice_iter(&text).map(|der| parse(der.ok()?)).collect();
        keys.filter(|keys| !keys.is_empty()).with_context(|| {
            format!(
                "{} is no Ed25519 public key in PEM; \
                 get it from the signing key with `openssl pkey -pubout -in KEY`",
                path.display()
            )
        })
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.bytes).verify(message, signature).is_ok()
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read the key {}", path.display()))
}
