//! Names as kubectl takes them, credentials, and what is said when nothing matches.

use serde_json::json;

use super::ids;
use crate::support::logs::{log_of, run_line, with_dataset};
use crate::support::run;

#[test]
fn a_short_name_means_the_built_in_resource_and_still_a_custom_one_of_that_name() {
    let log = log_of(
        [
            ("services", ""),
            ("services", "serving.knative.dev"),
            ("svc", "example.com"),
            ("events", "events.k8s.io"),
        ]
        .map(|(resource, group)| json!({"objectRef": {"resource": resource, "apiGroup": group}})),
    );
    for (typed, expected) in [("svc", "0 2"), ("Service", "0"), ("Services", "0 1"), ("ev", "3")] {
        assert_eq!(ids(&run(&["filter", "--resource", typed], &log).exits(0)), expected, "{typed}");
    }
}

#[test]
fn a_person_who_impersonates_a_service_account_is_a_person() {
    let account = json!({"username": "system:serviceaccount:ci:builder"});
    let folder =
        with_dataset(log_of([json!({"impersonatedUser": account}), json!({"user": account})]));
    for input in ["in.log", "archive"] {
        assert_eq!(ids(&run_line(&folder, &format!("filter {input} --user !system:*"))), "0");
    }
}

#[test]
fn a_credential_is_found_where_it_was_minted_and_where_it_was_used() {
    let extra = |id| json!({"extra": {"authentication.kubernetes.io/credential-id": [id]}});
    let folder = with_dataset(log_of([
        json!({"user": extra("X509SHA256=ff"),
            "annotations": {"authentication.kubernetes.io/issued-credential-id": "JTI=8e84"}}),
        json!({"user": extra("JTI=8e84")}),
        json!({"user": extra("JTI=0f41")}),
        // A caller chooses these.
        json!({"impersonatedUser": extra("JTI=8e84"), "userAgent": "JTI=8e84"}),
    ]));
    let cases = [("8e84", "0 1"), ("JTI=8e84", "0 1"), ("0f*,ff", "0 2"), ("!JTI=*", "3")];
    for input in ["in.log", "archive"] {
        for (typed, expected) in cases {
            let output = run_line(&folder, &format!("filter {input} --credential {typed}"));
            assert_eq!(ids(&output.exits(0)), expected, "{typed} in {input}");
        }
        run_line(&folder, &format!("filter {input} --credential 8e8"))
            .says("--credential 8e8 matched nothing; seen: JTI=8e84\n");
    }
}

fn busy_log() -> String {
    let of_pod = |part| json!({"resource": "pods", "namespace": "shop", "subresource": part});
    log_of([
        json!({"user": {"username": "alice@example.com"}, "objectRef": of_pod("log")}),
        json!({"user": {"username": "bob"}, "verb": "create", "objectRef": of_pod("exec")}),
        json!({"user": {"username": "eve\u{1b}[2J"}, "verb": "delete"}),
    ])
}

#[test]
fn an_empty_result_is_explained_alike_from_a_file_a_pipe_and_a_dataset() {
    let cases = [
        ("--user alice", "--user alice matched nothing; seen: alice@example.com"),
        ("--user eve", r"--user eve matched nothing; seen: eve\u{1b}[2J"),
        (
            "--user bob,carol",
            "--user bob,carol matched nothing; seen: bob; a name may hold a comma, so repeat --user \
             for each",
        ),
        (
            "--verb exec",
            "--verb exec matched nothing; seen: get, delete, create; exec is no verb of the API, so \
             try --resource pods/exec",
        ),
        (
            "--resource pods/logs",
            "--resource pods/logs matched nothing; seen: pods/log; try --resource pods/log",
        ),
        (
            "--user bob --verb get",
            "--user bob matched nothing among the events of --verb get; seen: alice@example.com",
        ),
        ("--user carol -n shpo", "--namespace shpo matched nothing; seen: shop"),
        ("--code 5xx", "--code 5xx matched nothing; seen: 200"),
        (
            "--grep nowhere --user bob",
            "--grep nowhere matched nothing among the events of --user bob",
        ),
        (
            "--since 2026-03-01T13:00",
            "--since 2026-03-01T13:00:00Z matched nothing; seen: times within 2026-03-01T12:00:00Z \
             to 2026-03-01T12:00:00Z",
        ),
    ];
    let folder = with_dataset(busy_log());
    for (flags, hint) in cases {
        let piped =
            run(&Vec::from_iter(["filter"].into_iter().chain(flags.split(' '))), busy_log());
        let stored = ["filter in.log", "filter archive", "count archive --by user --format json"]
            .map(|command| run_line(&folder, &format!("{command} {flags}")));
        for output in stored.into_iter().chain([piped]) {
            assert_eq!(output.exits(0).says(&format!("warning: {hint}\n")).text(), "");
        }
    }
}

#[test]
fn the_days_of_a_dataset_that_are_not_read_are_named() {
    run_line(&with_dataset(busy_log()), "filter archive --until 2020-01-01")
        .exits(0)
        .says("seen: times within 2026-03-01T00:00:00Z to 2026-03-01T23:59:59Z");
}

#[test]
fn there_is_no_hint_if_an_event_matched_or_there_was_none() {
    for (user, log) in [("eve*", busy_log()), ("alice", String::new())] {
        let output = run(&["filter", "--user", user], log).exits(0);
        assert!(!output.stderr.contains("matched nothing"), "{}", output.stderr);
    }
}

#[test]
fn only_so_many_values_are_remembered() {
    let log = String::from_iter(
        (0..10_100).map(|id| format!("{{\"auditID\":\"{id}\",\"verb\":\"get\"}}\n")),
    );
    run(&["filter", "--audit-id", "x"], log).exits(0).says("(of the first 10000 values)");
}

#[test]
fn a_time_that_was_printed_can_be_pasted_back() {
    let log = busy_log();
    for format in [["--format", "text"], ["--columns", "time"]] {
        let text = run(&["filter", format[0], format[1]], &log).exits(0).text();
        let time = text.lines().last().unwrap().split(' ').next().unwrap();
        run(&["filter", "--since", time], &log).exits(0).says("kept 3,");
        run(&["filter", "--until", time], &log).exits(0).says("kept 0,");
    }
}

#[test]
fn all_conditions_must_hold() {
    let folder = with_dataset(log_of([0, 0, 5].into_iter().zip(["patch", "update", "patch"]).map(
        |(replicas, verb)| json!({"verb": verb, "requestObject": {"spec": {"replicas": replicas}}}),
    )));
    let scaled_down = ["--where", "requestObject.spec.replicas < 1"];
    for input in ["in.log", "archive"] {
        let filter =
            |more: &[&str]| folder.run(&[&["filter", input], &scaled_down[..], more].concat());
        assert_eq!(ids(&filter(&[]).exits(0)), "0 1");
        assert_eq!(ids(&filter(&["--where", "ka.verb = patch"]).exits(0)), "0");
        filter(&["--audit-id", "2"]).exits(0).says(
            "--where 'requestObject.spec.replicas < 1' matched nothing among the events of --audit-id 2",
        );
        filter(&["--where", "verb ="]).exits(2).says("--where \"verb =\": ");
    }
}

#[test]
fn a_dataset_knows_which_selectors_a_log_was_converted_with() {
    for flag in ["--audit-id=0", "--credential=1", "--where=ka.verb = get"] {
        let folder = with_dataset(busy_log());
        folder.run(&["convert", "in.log", "-o", "archive", flag]).says("other selectors");
    }
}

#[test]
fn a_hint_shows_nothing_that_redaction_removes() {
    let token = format!("CANARY{}", "x".repeat(37));
    let object =
        json!({"resource": "oauthaccesstokens", "apiGroup": "oauth.openshift.io", "name": token});
    let log = log_of([json!({"objectRef": object}), json!({"user": {"username": "ghp_CANARY"}})]);
    let folder = crate::support::Folder::new();
    folder.write("audit.log", log);
    folder.run(&["convert", "audit.log", "--output", "out", "--no-redact"]).exits(0);
    for command in [&["filter"][..], &["count", "--by=verb"], &["detect"]] {
        for input in ["audit.log", "out"] {
            for selector in ["--name=api", "--user=bob"] {
                let hint = |option| {
                    folder
                        .run(&[command, &[input, selector, option]].concat())
                        .says("seen: ")
                        .stderr
                };
                let redacted = hint(r"--redact-pattern=ghp_\w+");
                assert!(!redacted.contains("CANARY"), "{command:?}: {redacted}");
                assert!(hint("--no-redact").contains("CANARY"));
            }
        }
    }
}
