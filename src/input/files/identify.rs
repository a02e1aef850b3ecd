//! Says what an input seems to be that is no audit log, and what to do about it.

use regex::bytes::Regex;

/// What an input is that is no audit log in a form that can be read.
#[derive(Clone, Copy)]
pub struct OtherKind {
    /// Completes "it seems to be".
    pub description: &'static str,
    /// Whether skipping the input may well leave events out.
    pub may_hold_events: bool,
}

pub const fn with_events(description: &'static str) -> OtherKind {
    OtherKind { description, may_hold_events: true }
}

pub const fn without_events(description: &'static str) -> OtherKind {
    OtherKind { description, may_hold_events: false }
}

/// The first pattern that matches counts.
const KINDS: [(&str, OtherKind); 12] = [
    (
        r"type=\w+ msg=audit\(",
        without_events(
            "a log of Linux auditd, which ausearch reads; Kubernetes writes its own to the file \
         that kube-apiserver's --audit-log-path names",
        ),
    ),
    (
        r#" AUDIT: id=""#,
        with_events(
            "in kube-apiserver's legacy text format, which lacks most fields; start the server \
         with --audit-log-format=json",
        ),
    ),
    (
        r#""kind"\s*:\s*"AdmissionReview""#,
        without_events(
            "AdmissionReview objects, which admission webhooks get; audit events come from \
         kube-apiserver's --audit-log-path or --audit-webhook-config-file",
        ),
    ),
    (
        r#"(?m)^kind: *["']?Policy\b|\A[^\n]*"kind":"Policy""#,
        without_events("an audit policy; pass it with --policy"),
    ),
    (
        r#""(involvedObject|regarding)"\s*:"#,
        without_events(
            "Kubernetes Events, as from `kubectl get events`; audit events come from \
         kube-apiserver's --audit-log-path",
        ),
    ),
    (
        r#"(?i)\A[^{]*[,;\t] *"? *audit[ _]?id *"?[,;\t]"#,
        with_events(
            "CSV with a header that is not as it was exported; it must be the first line, with \
         no spaces in or around its names, and lines must not end in CR alone",
        ),
    ),
    (r#"""auditID"""#, with_events("CSV with no event in its first 4 MiB; export it as JSON")),
    (
        r"(?m)^(protoPayload|insertId): ?",
        with_events("the YAML of `gcloud logging read`; pass --format=json to it"),
    ),
    (
        r#"\A[^\n]*"auditID"[^\n]*"(remoteAddr|requestTimestamp)""#,
        without_events(
            "Rancher's own API audit log; Kubernetes writes its own to the file that \
         kube-apiserver's --audit-log-path names",
        ),
    ),
    (r"(?m)^[- ]*auditID: ", with_events("YAML; audit events are read as JSON")),
    (r"\AH4sI", with_events("gzip in base64; pipe it in through `base64 -d`")),
    (r"[\x01-\x08\x0e-\x1a][^\n]*[\x00-\x08\x0e-\x1a]", without_events("binary data")),
];

/// For an input in which no event was found.
pub fn known_kind(head: &[u8]) -> Option<OtherKind> {
    static PATTERNS: std::sync::LazyLock<[Regex; KINDS.len()]> = std::sync::LazyLock::new(|| {
        KINDS.map(|(pattern, _)| Regex::new(&format!("(?-u){pattern}")).expect("it is valid"))
    });
    PATTERNS.iter().zip(KINDS).find(|(pattern, _)| pattern.is_match(head)).map(|(_, kind)| kind.1)
}
