//! Finds how much of an unreadable record can be kept as evidence without keeping a credential.
//!
//! Credentials stand in bodies, error texts and webhooks' patches, so the record is cut where the
//! first of those begins. That is only safe if the record begins where its event does: the rest of
//! a torn line may begin in the middle of a Secret.

use super::lazy_regex::{LazyRegex, lazy_regex};

/// Text without a quote is no JSON. Up to this length it is a stray message, and not a piece of a
/// long string.
const MAX_PLAIN_BYTES: usize = 120;

/// How kube-apiserver begins every event.
const SERVER_HEADER: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/"#;

/// The key of a body, as the server and the exporters spell it. It may be escaped within a string.
static BODY: LazyRegex = lazy_regex!(
    r#"(?i-u)[\\"._]+(?:request|response)(?:[-_.]?object|[\\"]+\s*:)|(?:request|response)[-_.]?object\s*[:=]"#
);

/// What ends the safe part wherever it stands: a webhook's patch, an OAuth token as a name, and a
/// hole that a crash has left, after which any part of another event may follow.
static UNSAFE: LazyRegex =
    lazy_regex!(r"(?i-u)patch[._]webhook|oauth(?:access|authorize)tokens|\x00");

/// The keys of error text. A shipper's envelope has them too, so they count only within the event.
static ERROR_TEXT: LazyRegex = lazy_regex!(r#"(?i-u)[\\"._]+(?:message|details|data)[\\"]+\s*:"#);

/// Words that show that a record is an audit event.
static EVENT_WORD: LazyRegex =
    lazy_regex!(r"(?i-u)audit\.k8s\.io/v1|audit_?id|request_?uri|response_?status|protoPayload");

/// The start of `record` that lies before any body or error text. It may be empty.
pub fn safe_start(record: &[u8]) -> &[u8] {
    let start_of = |regex: &LazyRegex, from| regex.find_at(record, from).map(|found| found.start());
    let body = start_of(&BODY, 0);
    let end = body.into_iter().chain(start_of(&UNSAFE, 0)).min().unwrap_or(record.len());
    let Some(first_quote) = memchr::memchr(b'"', record) else {
        return if record.len() <= MAX_PLAIN_BYTES { &record[..end] } else { b"" };
    };
    let Some(within_event) = start_of(&EVENT_WORD, 0).into_iter().chain(body).min() else {
        return if SERVER_HEADER.starts_with(record) { record } else { b"" };
    };
    let before_quote = record[..first_quote].trim_ascii_end();
    let opens_object = before_quote.ends_with(b"{") && before_quote.len() <= MAX_PLAIN_BYTES;
    if !opens_object || !stays_open(record.get(first_quote..within_event).unwrap_or_default()) {
        return b"";
    }
    &record[..start_of(&ERROR_TEXT, within_event).map_or(end, |text| text.min(end))]
}

/// Whether the object whose members begin `text` is still open at the end of it. One that closes
/// before any sign of an event was a part of some body.
fn stays_open(text: &[u8]) -> bool {
    let step = |depth: usize, byte: &u8| match byte {
        b'{' => Some(depth + 1),
        b'}' => depth.checked_sub(1),
        _ => Some(depth),
    };
    text.iter().try_fold(0, step).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"7","user":{"username":"eve"},"#;

    const SECRET_PARTS: [&str; 4] = [
        r#""requestObject":{"kind":"Secret","data":{"a":"CANARY","b":"CANARY"}}"#,
        r#""responseObject":{"items":[{"name":"A","value":"CANARY"},{"value":"CANARY"}]}"#,
        r#""responseStatus":{"metadata":{},"status":"Failure","message":"bad: {\"a\":\"CANARY\"}"}"#,
        r#""annotations":{"patch.webhook.admission.k8s.io/round_0_index_0":"{\"value\":\"CANARY\"}"}"#,
    ];

    fn kept(record: &str) -> &str {
        std::str::from_utf8(safe_start(record.as_bytes())).unwrap()
    }

    #[test]
    fn no_piece_of_an_event_that_has_a_quote_keeps_a_secret() {
        for part in SECRET_PARTS {
            let event = format!(r#"{HEADER}{part},"stageTimestamp":"2026-03-01T12:00:00Z"}}"#);
            let wrapped = format!(r#"{{"message":{}}}"#, serde_json::json!(event));
            for text in [&event, &wrapped, &format!("{event}{event}")] {
                for start in 0..text.len() {
                    let ends = (start..=text.len()).rev().step_by(7);
                    for piece in ends.map(|end| &text[start..end]).filter(|it| it.contains('"')) {
                        assert!(!kept(piece).contains("CANARY"), "{piece}");
                    }
                }
                assert!(kept(text).contains("eve"), "{text}");
            }
        }
    }

    #[test]
    fn all_before_a_body_or_an_error_text_is_kept() {
        let cases = [
            (format!("{HEADER}{}", SECRET_PARTS[0]), HEADER.to_owned()),
            (format!(r#"{HEADER}"responseStatus":{{"code":403"#), String::new()),
            (format!("2026-03-01T12:00:00Z stdout F {HEADER}"), String::new()),
            (format!("{HEADER}\0\0CANARY\"}}"), HEADER.to_owned()),
            (r#"{"protoPayload":{"a":1,"request":{"b"#.into(), r#"{"protoPayload":{"a":1,"#.into()),
            (r#"{"kind":"Ev"#.into(), String::new()),
            ("disk full".into(), String::new()),
        ];
        for (record, shortened) in &cases {
            assert_eq!(kept(record), if shortened.is_empty() { record } else { shortened });
        }
    }

    #[test]
    fn nothing_is_kept_of_what_may_be_a_body_or_a_piece_of_one() {
        let secret = r#"{"kind":"Secret","stringData":{"password":"CANARY"}}"#;
        for record in [secret, &"Q0FOQVJZ".repeat(20), r#"7,get,"{""password"":""CANARY""}""#] {
            assert_eq!(kept(record), "");
        }
    }
}
