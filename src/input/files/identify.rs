//! Says what an input seems to be that is no audit log, and what to do about it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use self::OtherKind::{WithEvents, WithoutEvents};
use crate::input::formats::byte_regex;

/// What an input seems to be, if it is no readable audit log. The text completes "it seems to be".
#[derive(Clone, Copy)]
pub enum OtherKind {
    /// Skipping the input may well leave events out.
    WithEvents(&'static str),
    WithoutEvents(&'static str),
}

/// Patterns for the start of an input. The first that matches counts.
const KINDS: [(&str, OtherKind); 12] = [
    (
        r"type=\w+ msg=audit\(",
        WithoutEvents(
            "a log of Linux auditd, which ausearch reads; Kubernetes writes its own to the file \
         that kube-apiserver's --audit-log-path names",
        ),
    ),
    (
        r#" AUDIT: id=""#,
        WithEvents(
            "in kube-apiserver's legacy text format, which lacks most fields; start the server \
         with --audit-log-format=json",
        ),
    ),
    (
        r#""kind"\s*:\s*"AdmissionReview""#,
        WithoutEvents(
            "AdmissionReview objects, which admission webhooks get; audit events come from \
         kube-apiserver's --audit-log-path or --audit-webhook-config-file",
        ),
    ),
    (
        r#"(?m)^kind: *["']?Policy\b|\A[^\n]*"kind":"Policy""#,
        WithoutEvents("an audit policy; pass it with --policy"),
    ),
    (
        r#""(involvedObject|regarding)"\s*:"#,
        WithoutEvents(
            "Kubernetes Events, as from `kubectl get events`; audit events come from \
         kube-apiserver's --audit-log-path",
        ),
    ),
    (
        r#"(?i)\A[^{]*[,;\t] *"? *audit[ _]?id *"?[,;\t]"#,
        WithEvents(
            "CSV with a header that is not as it was exported; it must be among the first 32 lines, \
         with no spaces in its names, and lines must not end in CR alone",
        ),
    ),
    (r#"""auditID"""#, WithEvents("CSV with no event in its first 4 MiB; export it as JSON")),
    (
        r"(?m)^(protoPayload|insertId): ?",
        WithEvents("the YAML of `gcloud logging read`; pass --format=json to it"),
    ),
    (
        r#"\A[^\n]*"auditID"[^\n]*"(remoteAddr|requestTimestamp)""#,
        WithoutEvents(
            "Rancher's own API audit log; Kubernetes writes its own to the file that \
         kube-apiserver's --audit-log-path names",
        ),
    ),
    (r"(?m)^[- ]*auditID: ", WithEvents("YAML; audit events are read as JSON")),
    (r"\AH4sI", WithEvents("gzip in base64; pipe it in through `base64 -d`")),
    (r"[\x01-\x08\x0e-\x1a][^\n]*[\x00-\x08\x0e-\x1a]", WithoutEvents("binary data")),
];

/// Identifies an input in which no event was found, by its first bytes.
pub fn known_kind(head: &[u8]) -> Option<OtherKind> {
    static PATTERNS: LazyLock<[Regex; KINDS.len()]> =
        LazyLock::new(|| KINDS.map(|(pattern, _)| byte_regex(pattern)));
    PATTERNS.iter().zip(KINDS).find(|(pattern, _)| pattern.is_match(head)).map(|(_, kind)| kind.1)
}
