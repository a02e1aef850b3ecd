//! Says what an input seems to be that is no audit log, and what to do about it.

use regex::bytes::Regex;

/// How much of an input is looked at.
pub const HEAD_BYTES: usize = 4096;

/// Archives that may well hold a log, but not as text.
pub fn packed_format(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a zip archive; unpack it and name the folder",
        [b'7', b'z', 0xbc, 0xaf, ..] => "a 7z archive; unpack it and name the folder",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz; pipe it in through `xz -dc`",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "compressed with bzip2; pipe it in through `bzip2 -dc`"
        }
        [0x04, 0x22, 0x4d, 0x18, ..] => "compressed with lz4; pipe it in through `lz4 -dc`",
        [0xff, 0xfe, 0, 0, ..] | [0xfe, 0xff, 0, 0, ..] => "UTF-32; save it as UTF-8",
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => "compressed too many times over",
        _ if matches!(head.get(256..263), Some(b"\0ustar\0" | b"\0ustar ")) => {
            "a tar archive; unpack it and name the folder"
        }
        _ => return None,
    })
}

/// The first pattern that matches counts.
const KINDS: [(&str, &str); 9] = [
    (
        r"type=\w+ msg=audit\(",
        "a log of Linux auditd, which ausearch reads; Kubernetes writes its own to the file \
         that kube-apiserver's --audit-log-path names",
    ),
    (
        r#" AUDIT: id=""#,
        "in kube-apiserver's legacy text format, which lacks most fields; start the server \
         with --audit-log-format=json",
    ),
    (
        r#""kind"\s*:\s*"AdmissionReview""#,
        "AdmissionReview objects, which admission webhooks get; audit events come from \
         kube-apiserver's --audit-log-path or --audit-webhook-config-file",
    ),
    (
        r#"(?m)^kind: *["']?Policy\b|\A[^\n]*"kind":"Policy""#,
        "an audit policy; pass it with --policy",
    ),
    (
        r#""(involvedObject|regarding)"\s*:"#,
        "Kubernetes Events, as from `kubectl get events`; audit events come from \
         kube-apiserver's --audit-log-path",
    ),
    (r#"""auditID""|\A[^{\n]*,"?AuditId"?,"#, "CSV; export it as JSON"),
    (r"(?m)^[- ]*auditID: ", "YAML; audit events are read as JSON"),
    (r"\AH4sI", "gzip in base64; pipe it in through `base64 -d`"),
    (r"[\x01-\x08\x0e-\x1a][^\n]*[\x00-\x08\x0e-\x1a]", "binary data"),
];

/// For an input in which no event was found.
pub fn known_kind(head: &[u8]) -> Option<&'static str> {
    static PATTERNS: std::sync::LazyLock<[Regex; KINDS.len()]> = std::sync::LazyLock::new(|| {
        KINDS.map(|(pattern, _)| Regex::new(&format!("(?-u){pattern}")).expect("it is valid"))
    });
    PATTERNS.iter().zip(KINDS).find(|(pattern, _)| pattern.is_match(head)).map(|(_, kind)| kind.1)
}
