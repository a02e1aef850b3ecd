//! Redaction, and `--redact-pattern`.

mod evidence;

use serde_json::{Value, json};

use crate::support::{event, lines, probes, repository_file, run, sample};

const GONE: &str = "[REDACTED]";

/// The made-up credentials of the test data: plain, in base64 and in hex.
const CREDENTIALS: [&str; 8] = [
    "CANARY",
    "Q0FOQVJZ",
    "43414e415259",
    "7351902468",
    "not-a-real",
    "bm90LWEtcmVhbC",
    "synthetic-",
    "c3ludGhldGlj",
];

fn leaks() -> Vec<u8> {
    repository_file("tests/data/redact/leaks.log.zst")
}

fn holds_credentials(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    CREDENTIALS.iter().any(|credential| line.contains(credential))
}

/// Also checks that the result can be read, and that redacting it again changes nothing.
#[track_caller]
fn redact_with(options: &[&str], log: impl AsRef<[u8]>) -> Vec<u8> {
    let arguments = [&["filter"], options].concat();
    let once = run(&arguments, &log).exits(0);
    assert_eq!(lines(&once.stdout).count(), lines(log.as_ref()).count());
    let twice = run(&arguments, &once.stdout).exits(0);
    for (once, twice) in lines(&once.stdout).zip(lines(&twice.stdout)) {
        assert_eq!(String::from_utf8_lossy(once), String::from_utf8_lossy(twice));
    }
    once.stdout
}

#[track_caller]
fn redact_event(options: &[&str], changes: Value) -> Value {
    serde_json::from_slice(&redact_with(options, event(1, changes).to_string())).unwrap()
}

/// The line of a patch with exactly these bytes.
fn patch_line(resource: &str, patch: &str) -> String {
    let changes =
        json!({"verb": "patch", "objectRef": {"resource": resource}, "requestObject": "?"});
    event(1, changes).to_string().replace(r#""?""#, patch)
}

fn redacted_leak(audit_id: &str) -> Value {
    let (log, id) = (leaks(), format!(r#""auditID":"{audit_id}""#));
    let line = lines(&log).find(|line| String::from_utf8_lossy(line).contains(&id)).unwrap();
    serde_json::from_slice(&redact_with(&[], line)).unwrap()
}

#[test]
fn no_credential_that_a_real_server_logged_is_left() {
    let log = [leaks(), probes(), sample()].concat();
    assert!(lines(&log).filter(|line| holds_credentials(line)).count() > 100);
    for line in lines(&redact_with(&[], log)) {
        let line = String::from_utf8_lossy(line);
        // A ConfigMap is not taken for a credential.
        let is_config_map = line.contains(r#""auditID":"wrong-url-short""#);
        assert!(is_config_map || !holds_credentials(line.as_bytes()), "{line}");
    }
}

#[test]
fn events_with_credentials_are_marked_and_all_others_keep_their_bytes() {
    let log = [probes(), sample()].concat();
    for (before, after) in lines(&log).zip(lines(&redact_with(&[], &log))) {
        let text = String::from_utf8_lossy(after);
        assert_eq!(before != after, holds_credentials(before), "{text}");
        assert_eq!(before != after, text.contains(r#""audit-proc/redacted":"true""#), "{text}");
    }
}

#[test]
fn keys_and_harmless_values_stay() {
    let secret = redacted_leak("create");
    assert_eq!(secret["responseObject"]["data"], json!({"password": GONE, "user": GONE}));
    assert_eq!(secret["responseObject"]["metadata"]["name"], "db");
    assert_eq!(
        redacted_leak("merge")["requestObject"],
        json!({"data": {"new": GONE, "gone": null}})
    );
    let operations = redacted_leak("jp")["requestObject"].clone();
    let values: Vec<_> = operations.as_array().unwrap().iter().map(|op| &op["value"]).collect();
    assert_eq!(json!(values), json!([GONE, {"y": GONE}, {"team": "keep-label"}]));

    let env = &redacted_leak("pod")["requestObject"]["spec"]["containers"][0]["env"];
    assert_eq!(env[0], json!({"name": "LOG_LEVEL", "value": "keep-debug"}));
    assert_eq!(env[1], json!({"name": "DB_PASSWORD", "value": GONE}));
    assert_eq!(env[2]["valueFrom"]["secretKeyRef"]["key"], "password");

    let annotations = &redacted_leak("partial1")["responseObject"]["metadata"]["annotations"];
    let applied = annotations["kubectl.kubernetes.io/last-applied-configuration"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(applied).unwrap()["data"], json!({"password": GONE}));

    let annotations = &redacted_leak("hook-secret-hooked")["annotations"];
    let patch = annotations["patch.webhook.admission.k8s.io/round_0_index_0"].as_str().unwrap();
    assert!(patch.contains(r#""path":"/stringData","value":{"password":"[REDACTED]"}"#), "{patch}");
}

#[test]
fn an_error_keeps_its_cause_and_loses_its_quotation() {
    let message = |id| redacted_leak(id)["responseStatus"]["message"].as_str().unwrap().to_owned();
    assert_eq!(
        message("strict-sm"),
        r#" "" is invalid: patch: Invalid value: "[REDACTED]": strict decoding error: unknown field "what""#
    );
    assert!(message("immutable2").ends_with("field is immutable when `immutable` is set"));
    assert!(message("pod-immutable").ends_with("previously negative)\n[REDACTED]"));
    assert!(message("pod-immutable-near").contains("keep-debug"));
}

#[test]
fn error_text_is_redacted_wherever_it_stands() {
    let hunk =
        "spec: Forbidden: pod updates\n@@ -1,7 +1,7 @@\n \"Value\": \"CANARY\",\n- \"Name\": \"A\"";
    let job = r#"Invalid value: core.PodSpec{Env:[]core.EnvVar{core.EnvVar{Name:"TOKEN", Value:"CANARY"}}}"#;
    let log = [
        json!({"responseStatus": {"code": 422, "message": hunk}}),
        json!({"responseObject": {"kind": "Event", "message": job}}),
        json!({"responseStatus": {"metadata": {}, "status": "Failure", "code": 422},
               "responseObject": {"kind": "Status", "message": hunk}}),
    ];
    for changes in log {
        assert!(!redact_event(&[], changes).to_string().contains("CANARY"));
    }
}

#[test]
fn a_sensitive_body_of_unknown_shape_is_removed() {
    for id in ["case", "nested", "meta-data", "string", "sm-list", "sm-array", "jp-object"] {
        let event = redacted_leak(id);
        assert_eq!(event.get("requestObject"), None, "{id}");
        assert_eq!(event["annotations"]["audit-proc/redacted"], "true");
    }
}

#[test]
fn no_spelling_of_a_patch_hides_a_credential() {
    let secrets = [
        r#"{"kind":"Status","data":{"a":"CANARY"}}"#,
        r#"{ "data" : { "$patch" : "CANARY" } }"#,
        r#"[{"op":"add","path":"/data/a","path":"/type","value":"CANARY"}]"#,
        r#"[{"op":"add","path":"\/d\u0061ta\u002fa","value":"CANARY","value":"CANARY"}]"#,
        r#"{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"data: CANARY"}}}"#,
    ];
    let pods = [
        r#"{"env" : [ {"value":"CANARY" , "name":"TOKEN"} ]}"#,
        r#"{"env":[{"name":"TOKEN","name":"A","value":"CANARY","value":"CANARY"}]}"#,
        r#"{"env":[{"name":"DB\u005fPASS","value":["CANARY"]}]}"#,
        r#"{"en\u0076":[[{"name":"TOKEN","value":"CANARY"}]]}"#,
        r#"{"env":[{"name":"A","valueFrom":{"env":[{"name":"TOKEN","value":"CANARY"}]}}]}"#,
        r#"{"env":[{"name":"DATABASE_URL","value":"postgres://app:CANARY@db/shop"}]}"#,
        r#"{"env":{"TOKEN":"CANARY"}}"#,
        r#"[{"op":"add","path":"\/spec\/env\/0\/value","value":"CANARY"}]"#,
        r#"{"a":"{\u0022kind\u0022:\u0022Secret\u0022,\u0022data\u0022:{\u0022a\u0022:\u0022CANARY\u0022}}"}"#,
        r#"{"data":{"a":"{\"b\":\"CANARY\",\"env\":{\"TOKEN\":\"x\"}}"},"kind":"Secret"}"#,
    ];
    let patches = secrets.map(|patch| patch_line("secrets", patch)).into_iter();
    let log: Vec<_> = patches.chain(pods.map(|patch| patch_line("pods", patch))).collect();
    for line in lines(&redact_with(&[], log.join("\n"))) {
        assert!(!holds_credentials(line), "{}", String::from_utf8_lossy(line));
    }
}

#[test]
fn credentials_go_from_env_in_every_shape_and_their_names_stay() {
    let secret = json!({"kind": "Secret", "data": {"keep": "CANARY"}});
    let add = |path: &str, value| json!([{"op": "add", "path": path, "value": value}]);
    let variable = |value: &str| json!({"env": [{"name": "keep", "value": value}]});
    let bodies = [
        variable("jdbc:postgresql://db/shop?user=app&password=CANARY"),
        variable("https://CANARY@git.example.com/shop.git"),
        variable("app:CANARY@tcp(db)/shop"),
        json!({"manifests": json!([secret]).to_string()}),
        json!({"manifests": [secret.to_string()]}),
        json!({"patch": add("/spec/env/-", json!({"name": "keep_TOKEN", "value": "CANARY"})).to_string()}),
        json!({"env": ["keep=1", "DB_PASSWORD=CANARY", "URL=https://app:CANARY@db"]}),
        json!({"env": "keep_PASSWORD=CANARY"}),
        json!({"env": {"DB_PASSWORD": {"value": "CANARY"}, "MODE": {"value": "keep"}}}),
        json!({"env": {"keep": {"value": "https://app:CANARY@db"}, "PIN_SECRET": 7351902468_u64}}),
        json!({"env": [{"key": "DB_PASSWORD", "value": "CANARY", "note": "keep"}]}),
        add("/keep/env/DB_PASSWORD", json!("CANARY")),
        add("/keep/env/DB_PASSWORD", json!({"value": "CANARY"})),
        add("/keep/env/URL", json!("https://app:CANARY@db/?a=b")),
        add("/spec/env/-", json!("keep_PASSWORD=CANARY")),
        add("/spec/env", json!(["keep=1", "DB_PASSWORD=CANARY"])),
        add("/spec/env", json!({"DB_PASSWORD": {"value": "CANARY"}, "MODE": {"value": "keep"}})),
    ];
    let log = bodies.map(|body| patch_line("widgets", &body.to_string())).join("\n");
    for line in lines(&redact_with(&[], log)) {
        let text = String::from_utf8_lossy(line);
        assert!(!holds_credentials(line) && text.contains("keep"), "{text}");
    }

    let harmless = [
        variable("postgres://app@db/shop?sslmode=require"),
        json!({"env": ["MODE=fast", "DB_PASSWORD=", "DB_PASSWORD"], "labels": {"env": "prod"}}),
        json!({"env": {"DB_PASSWORD": {"valueFrom": {"secretKeyRef": {"key": "password"}}}}}),
        add("/spec/env/MODE", json!("fast")),
    ];
    let log = harmless.map(|body| patch_line("widgets", &body.to_string()) + "\n").concat();
    assert_eq!(String::from_utf8(redact_with(&[], &log)).unwrap(), log);
}

#[test]
fn nesting_as_deep_as_the_server_allows_is_walked() {
    let entry = r#"{"env":[{"name":"TOKEN","value":"CANARY"}]}"#;
    let shells = [
        (r#"{"env":[{"valueFrom":"#, "}]}"),
        (r#"{"kind":"Secret","data":{"a":"#, "}}"),
        (r#"[{"op":"add","path":"/env/0","value":"#, "}]"),
    ];
    for (open, close) in shells {
        let patch = [open.repeat(3300), entry.into(), close.repeat(3300)].concat();
        assert!(!holds_credentials(&redact_with(&[], patch_line("pods", &patch))));
    }
    let in_strings = (0..8).fold(entry.to_owned(), |inner, _| json!({"a": inner}).to_string());
    assert!(!holds_credentials(&redact_with(&[], patch_line("pods", &in_strings))));
}

#[test]
fn oauth_tokens_go_from_bodies_and_unhashed_ones_from_the_url_too() {
    let token = |name: &str| {
        json!({
            "requestURI": format!("/apis/oauth.openshift.io/v1/oauthaccesstokens/{name}"),
            "objectRef": {"resource": "oauthaccesstokens", "apiGroup": "oauth.openshift.io", "name": name},
            "responseObject": {"kind": "OAuthAccessToken", "metadata": {"name": name},
                               "userName": "alice", "authorizeToken": "CANARY", "refreshToken": "CANARY"},
        })
    };
    let hashed = redact_event(&[], token("sha256~0123456789"));
    assert_eq!(hashed["objectRef"]["name"], "sha256~0123456789");
    assert_eq!(hashed["responseObject"]["refreshToken"], GONE);
    assert_eq!(hashed["responseObject"]["userName"], "alice");
    assert!(!redact_event(&[], token("CANARY-0123456789")).to_string().contains("CANARY"));
}

#[test]
fn a_pattern_matches_the_decoded_text_of_values() {
    let line = patch_line("configmaps", r#"{"card-1":"a\u0020card-\u00312, b","n":"card"}"#);
    let redacted = redact_with(&["--redact-pattern", r"card-\d+"], line);
    let event: Value = serde_json::from_slice(&redacted).unwrap();
    assert_eq!(event["requestObject"], json!({"card-1": "a [REDACTED], b", "n": "card"}));
    assert_eq!(event["annotations"], json!({"audit-proc/redacted": "true"}));
}

#[test]
fn no_pattern_breaks_an_event_or_uncovers_a_credential() {
    let log = leaks();
    let log =
        lines(&log).step_by(4).filter(|line| line.len() < 5000).collect::<Vec<_>>().join(&b'\n');
    for pattern in [".*", r#"["\\{]"#, "[A-Z]+", r"\b\w", "^.", "x?", "data|Secret"] {
        let redacted = redact_with(&["--redact-pattern", pattern], &log);
        for line in lines(&redacted) {
            let event: Value = serde_json::from_str(&String::from_utf8_lossy(line)).unwrap();
            assert_eq!(event["stage"], "ResponseComplete");
            assert!(event["stageTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
            assert!(
                event["auditID"] == "wrong-url-short" || !event.to_string().contains("Q0FOQVJZ")
            );
        }
    }
}

#[test]
fn a_bad_pattern_is_refused() {
    run(&["filter", "--redact-pattern", "("], "").exits(2).says("invalid --redact-pattern");
}

#[test]
fn without_redaction_every_byte_stays() {
    assert!(run(&["filter", "--no-redact"], leaks()).exits(0).stdout == leaks());
}
