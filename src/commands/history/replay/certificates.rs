//! What the entries of a CertificateSigningRequest say in words, as its fields are encoded.

use crate::commands::history::record::{ObjectAnswer, ObjectRecord};
use crate::request::Outcome;
use crate::request::certificate::{CertificateSubject, certificate_id};

/// Follows one name's signing requests through a replay.
#[derive(Default)]
pub struct CertificateNotes {
    /// Whom the stored request asks a certificate for, in words.
    stored_subject: Option<String>,
}

impl CertificateNotes {
    /// The notes for the entry of `record`. There are none for any other resource.
    pub fn of(&mut self, record: &ObjectRecord) -> Vec<String> {
        let request = &record.request;
        if request.resource != "certificatesigningrequests" {
            return Vec::new();
        }
        let answer = match &record.answer {
            ObjectAnswer::Object(body) => Some(body),
            _ => None,
        };
        // An approver can put any `spec` into its request, which the server ignores.
        let with_subject = answer.or(record.sent.as_ref().filter(|_| record.is_creation()));
        let subject = match with_subject {
            Some(body) => Some(in_words(CertificateSubject::of_object(body.shown()))),
            None => self.stored_subject.clone().filter(|_| !record.is_creation()),
        };
        let has_succeeded = request.outcome == Outcome::Succeeded;
        if has_succeeded {
            self.stored_subject.clone_from(&subject);
        }
        let issued = answer.or(record.sent.as_ref()).and_then(|body| certificate_id(body.shown()));
        let issued = issued.filter(|_| has_succeeded && request.subresource == "status");
        let is_step = record.is_creation() || request.subresource == "approval" || issued.is_some();
        let issued = issued.map(|id| format!("the certificate that was issued is {id}"));
        subject.filter(|_| is_step).into_iter().chain(issued).collect()
    }
}

fn in_words(subject: Option<CertificateSubject>) -> String {
    let Some(CertificateSubject { user, groups }) = subject else {
        return "its request cannot be read, so it is not known whom it is for".to_owned();
    };
    let quoted = |text: &String| serde_json::Value::from(&**text).to_string();
    let groups = match &groups[..] {
        [] => "no group".to_owned(),
        [only] => format!("the group {}", quoted(only)),
        _ => format!("the groups {}", Vec::from_iter(groups.iter().map(quoted)).join(", ")),
    };
    format!("it asks for a certificate for the user {} in {groups}", quoted(&user))
}
