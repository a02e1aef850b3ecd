use proptest::prelude::*;
use serde_json::json;

use super::target::ResourcePath;
use super::*;
use crate::json::tests::{any_json, seeded};

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn finds_every_field_in_any_order_and_spacing(
        fields in prop::sample::subsequence(&EventKey::ALL[2..], 0..=17).prop_shuffle(),
        values in prop::collection::vec(any_json(), 17),
        space in "[ \t\r\n]{0,2}",
    ) {
        let mut members = vec![r#""kind":"Event""#.to_owned()];
        for (field, value) in fields.iter().zip(&values) {
            members.push(format!("\"{}\"{space}:{space}{value}", field.name()));
        }
        members.push(format!(r#""apiVersion":"{API_VERSION}""#));
        let text = format!("{space}{{{space}{}{space}}}{space}", members.join(&format!("{space},{space}")));
        let event = Event::parse(text.as_bytes()).unwrap();
        let referee: serde_json::Value = serde_json::from_str(&text).unwrap();
        for &field in EventKey::ALL {
            let found = event.get(field).map(|value| serde_json::from_slice(value.raw()).unwrap());
            prop_assert_eq!(found.as_ref(), referee.get(field.name()));
        }
    }
}

#[test]
fn a_value_that_nearly_has_its_usual_shape_is_read_as_any_other() {
    let usual = concat!(
        r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"i","verb":"get","#,
        r#""user":{"groups":["a","b"],"extra":{"c":["d","e"],"f":["g"]}},"sourceIPs":["h","j"],"#,
        r#""responseStatus":{"metadata":{},"code":200},"annotations":{"k":"l","m":"\"n"}}"#
    );
    let changes = ["", " ", "\"", "\\", ",", ":", "[", "]", "{", "}", "0", "\u{1}"];
    let mut valid = 0;
    for (at, replaced) in (0..usual.len()).flat_map(|at| [(at, 0), (at, 1)]) {
        for change in changes {
            let text = [&usual[..at], change, &usual[at + replaced..]].concat();
            let Ok(referee) = serde_json::from_str::<serde_json::Value>(&text) else {
                assert!(Event::parse(text.as_bytes()).is_err(), "{text}");
                continue;
            };
            let event = match Event::parse(text.as_bytes()) {
                Ok(event) => event,
                Err(error) => {
                    assert_eq!(error.0, ParseFault::NoEvent, "{text}");
                    continue;
                }
            };
            let parsed = |value: Value| serde_json::from_slice(value.raw()).unwrap();
            for &field in EventKey::ALL {
                assert_eq!(
                    event.get(field).map(parsed).as_ref(),
                    referee.get(field.name()),
                    "{text}"
                );
            }
            for &field in UserKey::ALL {
                let expected = referee["user"].get(field.name());
                assert_eq!(event.user(field).map(parsed).as_ref(), expected, "{text}");
            }
            valid += 1;
        }
    }
    assert!(valid > 1000, "{valid}");
}

#[test]
fn keys_inside_a_body_are_not_the_events() {
    let text = br#"{"auditID":"a","requestObject":{"verb":"delete","user":{"username":"x"}},"verb":"get"}"#;
    let event = Event::parse(text).unwrap();
    assert_eq!(*event.text(EventKey::Verb).unwrap(), *b"get");
    assert_eq!(event.user(UserKey::Username), None);
}

#[test]
fn the_last_of_a_repeated_key_counts_however_it_is_escaped() {
    let text = br#"{"auditID":"a","verb":"get","user":{"uid":"1"},"\u0076erb":"list","user":{}}"#;
    let event = Event::parse(text).unwrap();
    assert_eq!(*event.text(EventKey::Verb).unwrap(), *b"list");
    assert_eq!(event.user(UserKey::Uid), None);
    assert_eq!(event.members(EventKey::Verb).count(), 2);
}

#[test]
fn other_json_is_no_event() {
    let fault = |text: &str| Event::parse(text.as_bytes()).unwrap_err().0;
    assert_eq!(fault("[]"), ParseFault::NoObject);
    assert_eq!(fault("{}"), ParseFault::NoEvent);
    assert_eq!(
        fault(r#"{"kind":"Event","apiVersion":"v1","reason":"Pulled"}"#),
        ParseFault::NoEvent
    );
    assert_eq!(
        fault(r#"{"auditID":"a","verb":"get",}"#).to_string(),
        "expected a key in double quotes at byte 29"
    );
}

#[test]
fn a_create_cannot_choose_the_name_and_namespace_that_the_policy_sees() {
    let target = |verb: &str, uri: &str| {
        let object = json!({"namespace": "forged", "name": "from-body"});
        let text = json!({"auditID": "a", "verb": verb, "requestURI": uri, "objectRef": object});
        let text = text.to_string();
        let target = Event::parse(text.as_bytes()).unwrap().target();
        format!("{}|{}", target.namespace.escape_ascii(), target.name.escape_ascii())
    };
    assert_eq!(target("create", "/apis/rbac.authorization.k8s.io/v1/clusterroles?x=/a"), "|");
    assert_eq!(target("create", "/api/v1/namespaces/shop/pods/w%65b/exec"), "shop|web");
    assert_eq!(target("update", "/api/v1/namespaces/shop/finalize"), "shop|shop");
    assert_eq!(target("list", "/api/v1/pods"), "forged|from-body");
}

#[test]
fn discovery_paths_are_no_resources() {
    for path in ["/", "/api", "/api/v1/", "/apis/apps/v1", "/healthz/a/b/c", "/api/v1/watch"] {
        assert_eq!(ResourcePath::parse(path.as_bytes()), None, "{path}");
    }
}

#[test]
fn times_read_as_jiff_reads_them_and_write_back() {
    for text in [
        "2024-02-29T23:59:59.999999Z",
        "1969-12-31T00:00:00.000001Z",
        "0001-01-01T00:00:00.000000Z",
    ] {
        let micros = time::ServerTimes::default().parse(text.as_bytes()).unwrap();
        assert_eq!(micros, text.parse::<jiff::Timestamp>().unwrap().as_microsecond());
        let mut out = Vec::new();
        time::write(&mut out, micros);
        assert_eq!(out, text.as_bytes());
    }
    assert_eq!(time::parse(b"1970-01-01T01:00:01+01:00"), Some(1_000_000));
    assert_eq!(time::parse(b"2023-02-29T00:00:00.000000Z"), None);
    assert_eq!(time::ServerTimes::default().parse(b"2016-12-31T23:59:60.000000Z"), None);
}

#[test]
fn adding_the_header_gives_what_a_new_scan_would() {
    let item = br#"{"auditID":"a","verb":"get","user":{"uid":"1"},"objectRef":{"name":"web"}}"#;
    let (mut text, mut unused) = (Vec::new(), Vec::new());
    let completed = Event::parse(item).unwrap().with_header(&mut text).unwrap();
    assert!(completed.has_v1_header());
    assert_eq!(
        format!("{completed:?}"),
        format!("{:?}", Event::parse(completed.as_bytes()).unwrap())
    );
    assert!(completed.with_header(&mut unused).is_none());
}

#[test]
fn an_event_at_the_start_of_a_text_is_the_one_that_it_is_alone() {
    let item = r#"{"auditID":"a","verb":"get","user":{"uid":"}"},"later":[{}] }"#;
    let list = format!("{item},{item}]}}");
    assert_eq!(
        format!("{:?}", Event::at_start_of(list.as_bytes())),
        format!("{:?}", Some(Event::parse(item.as_bytes()).unwrap()))
    );
    for other in [&item[..item.len() - 1], &list[item.len()..], r#"{"verb":"get"},"#, ""] {
        assert!(Event::at_start_of(other.as_bytes()).is_none(), "{other}");
    }
}

#[test]
fn the_time_before_has_no_bearing_on_a_time() {
    let mut times = time::ServerTimes::default();
    for base in ["2024-02-29T23:59:59.999999Z", "9999-12-30T22:00:00.999999Z"] {
        for (at, byte) in (0..base.len()).flat_map(|at| b"0169 :/Z".map(|byte| (at, byte))) {
            let mut text = base.as_bytes().to_vec();
            text[at] = byte;
            let referee = str::from_utf8(&text).unwrap().parse::<jiff::Timestamp>().ok();
            let expected = referee.map(|time| time.as_microsecond()).filter(|&micros| {
                let mut written = Vec::new();
                time::write(&mut written, micros);
                written == text
            });
            assert!(times.parse(base.as_bytes()).is_some());
            assert_eq!(times.parse(&text), expected, "{}", text.escape_ascii());
        }
    }
}
