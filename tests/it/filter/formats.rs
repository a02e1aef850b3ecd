//! CSV, YAML and the remarks of the text format. `tests/real/test_formats.py` has the terminal.

use serde_json::{Value, json};

use crate::support::logs::{log_of, run_line};
use crate::support::{Folder, events, numbered, run, sample};

#[test]
fn csv_has_every_field() {
    let log = log_of([json!({
        "user": {"username": "=cmd()", "groups": ["a", "b"],
            "extra": {"authentication.kubernetes.io/credential-id": ["JTI=1"]}},
        "impersonatedUser": {"username": "bob"}, "sourceIPs": ["1.1.1.1", "10.0.0.1"],
        "userAgent": "a \"b\"\n", "annotations": {"a.b/c": "yes"},
        "objectRef": {"resource": "deployments", "apiGroup": "apps", "subresource": "scale",
            "namespace": "shop", "name": "web"},
        "requestObject": {"items": [{"n": -1}, {"n": {"x": null}}]},
    })]);
    let cells = [
        ("time", "2026-03-01T12:00:00.002000Z"),
        ("user", "'=cmd()"),
        ("impersonated", "bob"),
        ("groups", r#""a,b""#),
        ("verb", "get"),
        ("resource", "deployments.apps/scale"),
        ("namespace", "shop"),
        ("name", "web"),
        ("object", "deployments.apps/scale shop/web"),
        ("code", "200"),
        ("duration", "0.002000"),
        ("stage", "ResponseComplete"),
        ("ip", "10.0.0.1"),
        ("agent", r#""a ""b""\n""#),
        ("uri", "/api/v1/namespaces/shop/pods/web"),
        ("audit-id", "0"),
        ("credential", "JTI=1"),
        ("cluster", ""),
        ("level", "Metadata"),
        ("annotations[a.b/c]", "yes"),
        ("requestObject.items.n", r#""'-1,{""x"":null}""#),
    ];
    let (header, row) = (cells.map(|cell| cell.0).join(","), cells.map(|cell| cell.1).join(","));
    let output = run(&["filter", "--format", "csv", "--columns", &header], log).exits(0);
    assert_eq!(output.text(), format!("{header}\n{row}\n"));
}

#[test]
fn csv_has_one_header_even_without_rows_and_no_empty_line() {
    assert_eq!(run(&["filter", "--columns", "verb"], "").exits(0).text(), "verb\n");
    let output = run(&["filter", "--columns", "cluster"], numbered(0..2000)).exits(0);
    assert!(output.text() == format!("cluster\n{}", "\"\"\n".repeat(2000)));
    let default = run(&["filter", "--format", "csv"], numbered([1])).exits(0).text();
    assert_eq!(Vec::from_iter(default.lines().map(|line| line.split(',').count())), [11, 11]);
}

#[test]
fn columns_that_cannot_be_given_are_errors() {
    for (flags, message) in [
        ("--columns usr", "did you mean user?"),
        ("--columns colour", "no audit event has the field colour"),
        ("--columns a..b", "a key of the path is empty"),
        ("--columns user --format arrow", "--columns needs --format csv"),
        ("--format arrow --output http://127.0.0.1:0", "--format arrow applies only to stdout"),
        ("--columns user --format yaml", "--columns needs --format csv"),
        ("--columns user --output http://127.0.0.1:0", "--columns applies only to stdout"),
    ] {
        run_line(&Folder::new(), &format!("filter {flags}")).exits(2).says(message);
    }
}

#[test]
fn yaml_gives_back_each_event() {
    let yaml = run(&["filter", "--no-redact", "--format", "yaml"], sample()).exits(0).text();
    let documents = yaml.strip_prefix("---\n").unwrap().split("\n---\n");
    let read = documents.map(|text| serde_saphyr::from_str::<Value>(&format!("{text}\n")).unwrap());
    assert!(Vec::from_iter(read) == events(&sample()));
}

#[test]
fn text_marks_what_did_not_happen_as_it_seems() {
    let dry = "/api/v1/namespaces/shop/pods/web?dryRun=All";
    let of_pod = |part| json!({"resource": "pods", "subresource": part});
    let cases = [
        (json!({"verb": "patch"}), ""),
        (json!({"verb": "patch", "requestURI": dry}), "(dry run)"),
        (json!({"verb": "patch", "requestURI": "/?x=dryRun=All&y;dryRun=All"}), ""),
        (json!({"verb": "get", "requestURI": dry}), ""),
        (json!({"verb": "delete", "requestObject": {"dryRun": ["All"]}}), "(dry run)"),
        (json!({"verb": "delete", "requestURI": dry, "requestObject": {}}), ""),
        (json!({"verb": "delete", "requestURI": dry}), "(dry run?)"),
        (json!({"verb": "delete", "requestURI": dry, "level": "Request"}), "(dry run)"),
        (
            json!({"verb": "create", "objectRef": of_pod("eviction"),
                "requestObject": {"deleteOptions": {"dryRun": ["All"]}}}),
            "(dry run)",
        ),
        (json!({"stage": "RequestReceived"}), "(received)"),
        (json!({"stage": "Panic"}), "(panic)"),
        (
            json!({"objectRef": of_pod("exec"), "requestURI": "/?command=sh&%63ommand=a+b%1B"}),
            r"$ sh 'a b\u{1b}'",
        ),
    ];
    let log = log_of(cases.iter().map(|(changes, _)| changes.clone()));
    let text = run(&["filter", "--format", "text"], log).exits(0).text();
    let remarks = Vec::from_iter(text.lines().map(|line| line[132..].trim_start()));
    assert_eq!(remarks, cases.map(|(_, remark)| remark));
}

#[test]
fn no_format_prints_a_credential_unless_redaction_is_turned_off() {
    let log = log_of([json!({"level": "RequestResponse", "objectRef": {"resource": "secrets"},
        "responseObject": {"kind": "Secret", "data": {"password": "aHVudGVyMg=="}}})]);
    for command in [
        "filter",
        "filter --format yaml",
        "filter --columns responseObject.data",
        "count --by responseObject.data",
    ] {
        let with = |flags| run(&Vec::from_iter(command.split(' ').chain(flags)), &log).exits(0);
        for flags in [vec![], vec!["--no-redact", "--redact"]] {
            let output = with(flags).says("; redacted 1 event, which --no-redact keeps whole");
            assert!(!output.text().contains("aHVudGVyMg"), "{command}");
        }
        for flags in [vec!["--no-redact"], vec!["--redact", "--no-redact"]] {
            let output = with(flags);
            assert!(output.text().contains("aHVudGVyMg") && !output.stderr.contains("redacted"));
        }
    }
    run(&["filter", "--no-redact", "--redact-pattern", "x"], "").exits(2).says("cannot be used");
}
