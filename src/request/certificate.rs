//! What a CertificateSigningRequest asks for, and the ID of the certificate that it is given.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer};
use x509_cert::der::{AnyRef, Decode, Reader, SliceReader, Tag, Tagged};

use crate::event::{Event, EventKey, RefKey};
use crate::json::Value;

/// The object identifiers of a name's parts, as DER has them.
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const ORGANIZATION: &[u8] = &[0x55, 4, 10];

/// Who the holder of a client certificate is to kube-apiserver. The texts are the requester's.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct CertificateSubject {
    pub user: String,
    pub groups: Vec<String>,
}

impl CertificateSubject {
    /// The subject that a CertificateSigningRequest asks for, or `None` if that cannot be told.
    pub fn of_object(signing_request: Value) -> Option<Self> {
        let pem = decoded(signing_request.get("spec")?.get("request")?)?;
        // The server passes over a block that it finds malformed. So of several, any may be a decoy.
        if memchr::memmem::find_iter(&pem, b"-----BEGIN").count() != 1 {
            return None;
        }
        let der = CertificateSigningRequestDer::from_pem_slice(&pem).ok()?;
        let information = *items(AnyRef::from_der(&der).ok()?)?.first()?;
        let mut subject = Self::default();
        // x509-cert's own types refuse a name that is not canonical, and the server takes it.
        for set in items(*items(information)?.get(1)?)? {
            for attribute in items(set)? {
                let [kind, value, ..] = items(attribute)?[..] else { return None };
                match kind.value() {
                    COMMON_NAME => subject.user = text(value),
                    ORGANIZATION => subject.groups.push(text(value)),
                    _ => {}
                }
            }
        }
        Some(subject)
    }

    pub fn of_event(event: &Event) -> Option<Self> {
        Self::of_object(signing_request(event)?)
    }
}

/// The CertificateSigningRequest that `event` shows. The server's answer comes first, since an
/// approver can put any `spec` into its request, which the server ignores.
pub fn signing_request<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    event.object_ref(RefKey::Resource).filter(|it| it.is("certificatesigningrequests"))?;
    let bodies = [EventKey::ResponseObject, EventKey::RequestObject].map(|key| event.get(key));
    let has_request = |body: &Value| body.get("spec").and_then(|it| it.get("request")).is_some();
    bodies.into_iter().flatten().find(has_request)
}

/// The ID that the server logs for requests made with the certificate in the object's `status`.
pub fn certificate_id(signing_request: Value) -> Option<String> {
    let pem = decoded(signing_request.get("status")?.get("certificate")?)?;
    let hash = digest(&SHA256, &CertificateDer::from_pem_slice(&pem).ok()?);
    let digits = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
    Some(format!("X509SHA256={}", String::from_iter(digits)))
}

/// Whether a signer may store a certificate with this request. It looks only at the resource.
pub fn may_issue_certificate(event: &Event) -> bool {
    let is = |key, text| event.object_ref(key).is_some_and(|value| value.is(text));
    is(RefKey::Subresource, "status") && is(RefKey::Resource, "certificatesigningrequests")
}

/// The ID of the certificate that a signer stores with this request.
pub fn certificate_issued(event: &Event) -> Option<String> {
    let body = event.get(EventKey::RequestObject).filter(|_| may_issue_certificate(event))?;
    certificate_id(body)
}

fn decoded(bytes: Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(bytes.as_bytes()?).ok()
}

/// The members of a sequence or a set.
fn items(list: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let (mut reader, mut items) = (SliceReader::new(list.value()).ok()?, Vec::new());
    while !reader.is_finished() {
        items.push(reader.decode().ok()?);
    }
    Some(items)
}

fn text(string: AnyRef) -> String {
    match string.tag() {
        Tag::BmpString => {
            let (text, _) = encoding_rs::UTF_16BE.decode_without_bom_handling(string.value());
            // The server drops a final NUL of this type.
            text.strip_suffix('\0').unwrap_or(&text).to_owned()
        }
        _ => String::from_utf8_lossy(string.value()).into_owned(),
    }
}
