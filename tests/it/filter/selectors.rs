//! Selectors and the text format.

use serde_json::json;

use crate::support::logs::{run_line, with_dataset};
use crate::support::{Folder, event, run, sample};

fn log() -> String {
    let object = |resource: &str, more: serde_json::Value| {
        let mut object = json!({"resource": resource, "namespace": "shop", "name": "web"});
        object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        object
    };
    let changes = [
        json!({"sourceIPs": ["203.0.113.7", "10.1.2.3"]}),
        json!({"verb": "create", "requestURI": "/api/v1/namespaces/shop/pods/web/exec?a=b&command=sh",
            "objectRef": object("pods", json!({"subresource": "exec"})), "responseStatus": {"code": 101},
            "stage": "ResponseStarted", "sourceIPs": ["2001:db8::7"]}),
        json!({"verb": "delete", "objectRef": object("deployments", json!({"apiGroup": "apps"})),
            "user": {"username": "system:admin", "groups": ["system:masters"]},
            "impersonatedUser": {"username": "bob"}, "responseStatus": {"code": 403},
            "stageTimestamp": "2026-03-02T00:00:00.000000Z"}),
        json!({"verb": "create", "requestURI": "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            "objectRef": object("clusterroles", json!({"apiGroup": "rbac.authorization.k8s.io", "name": "forged"})),
            "responseStatus": {"code": 503}, "sourceIPs": ["::ffff:10.9.9.9"]}),
        json!({"requestURI": "/healthz", "objectRef": null, "user": {}, "responseStatus": null, "stageTimestamp": null}),
    ];
    (0..).zip(changes).map(|(number, changes)| format!("{}\n", event(number, changes))).collect()
}

#[test]
fn selectors_pick_the_same_events_from_json_and_from_parquet() {
    let cases = [
        ("--user alice", "013"),
        ("--user bob", "2"),
        ("--user system:* --user alice", "0123"),
        ("--user !system:*", "01234"),
        ("--user !bob", "01234"),
        ("--user * --user !bob --user !system:*", "013"),
        ("--user system:* --user !system:admin", ""),
        ("--user-group system:masters", "2"),
        ("--user-group !dev", "24"),
        ("--verb create,delete", "123"),
        ("--verb CREATE,Delete", "123"),
        ("--verb !GET", "123"),
        ("--audit-id 1,3", "13"),
        ("--audit-id !0", "1234"),
        ("--verb create --resource pods", "1"),
        ("-n shop", "012"),
        ("-n !shop", "34"),
        ("--namespace=", "3"),
        ("--name forged", "3"),
        ("--resource pods", "01"),
        ("--resource pods/exec", "1"),
        ("--resource pods --resource !*/exec", "0"),
        ("--resource deployments.apps", "2"),
        ("--resource deployments.batch", ""),
        ("--resource deploy", "2"),
        ("--resource Deployment.v1.apps", "2"),
        ("--resource deploy.batch", ""),
        ("--resource po/exec,ClusterRoles.rbac", "13"),
        ("--resource !pod", "234"),
        ("--resource *.rbac.authorization.k8s.io", "3"),
        ("--resource !*", "4"),
        ("--stage ResponseStarted", "1"),
        ("--code 403 --code 5xx", "23"),
        ("--code !2xx", "1234"),
        ("--source-ip 10.0.0.0/8", "03"),
        ("--source-ip 2001:db8:0::7", "1"),
        ("--since 2026-03-02", "2"),
        ("--until 2026-03-02", "0134"),
        ("--since 2026-03-01T13:00:00.002+01:00 --until 2026-03-01T12:00:00.0020001Z", "013"),
        ("--grep command=(sh|bash)", "1"),
        ("--grep !shop", "4"),
    ];
    let folder = Folder::new();
    folder.write("in.log", log());
    folder.run(&["convert", "in.log", "-o", "in.parquet"]).exits(0);
    for (flags, expected) in cases {
        for input in ["in.log", "in.parquet"] {
            let arguments: Vec<_> = ["filter", input].into_iter().chain(flags.split(' ')).collect();
            let events = folder.run(&arguments).exits(0).says("read 5 events").events();
            let found: String =
                events.iter().map(|event| event["auditID"].as_str().unwrap()).collect();
            assert_eq!(found, expected, "{flags} on {input}");
        }
    }
}

#[test]
fn a_duration_counts_back_from_now() {
    let ago = |hours| json!({"stageTimestamp": jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours)});
    let log = format!("{}\n{}\n", event(30, ago(30)), event(1, ago(1)));
    assert_eq!(run(&["filter", "--since", "1d"], &log).exits(0).events()[0]["auditID"], "1");
    run(&["filter", "--until", "2h"], &log).exits(0).says("kept 1,");
}

#[test]
fn impossible_values_are_errors() {
    let cases = [
        ("--stage ResponseCompleted", "no such stage"),
        ("--since 2026-02-30", "2026-02-30"),
        ("--until noon", "expected a time such as"),
        ("--since 2026-03-02 --until 2026-03-01", "later than"),
        ("--code 40", "HTTP status"),
        ("--source-ip 10.0.0.0/33", "IP address"),
        ("--grep (", "unclosed"),
    ];
    for (flags, message) in cases {
        run(&["filter"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>(), "")
            .exits(2)
            .says(message);
    }
}

#[test]
fn who_deleted_it_has_one_answer_from_logs_and_from_a_dataset() {
    let folder = Folder::new();
    folder.write("logs/audit.log.zst", zstd::encode_all(&sample()[..], 1).unwrap());
    folder.run(&["convert", "logs", "-o", "dataset"]).exits(0);
    let ask = |input| {
        folder
            .run(&["filter", input, "--verb", "delete", "--resource", "deployments", "-n", "batch"])
            .exits(0)
    };
    assert_eq!(ask("logs").text(), ask("dataset").text());
    assert_eq!(ask("logs").events()[0]["user"]["username"], "alice@example.com");
}

#[test]
fn text_is_aligned_and_shows_control_characters() {
    let hostile = event(5, json!({"user": {"username": "東京\u{1b}[2J\nx"}}));
    let text = run(&["filter", "--format", "text"], format!("{}{hostile}", log())).exits(0).text();
    let expected = [
        "2026-03-01T12:00:00.002Z alice                                 get     pods shop/web                                     200   2.0ms",
        "2026-03-01T12:00:00.002Z alice                                 create  pods/exec shop/web                                101   2.0ms (started) $ sh",
        "2026-03-02T00:00:00.000Z system:admin as bob                   delete  deployments.apps shop/web                         403   12.0h",
        "2026-03-01T12:00:00.002Z alice                                 create  clusterroles.rbac.authorization.k8s.io forged     503   2.0ms",
        "2026-03-01T12:00:00.000Z -                                     get     /healthz                                          -         -",
        r"2026-03-01T12:00:00.002Z 東京\u{1b}[2J\nx                      get     pods shop/web                                     200   2.0ms",
    ];
    assert_eq!(text.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn grep_finds_the_same_in_a_log_and_in_its_dataset_however_the_log_is_spelled() {
    let changes = json!({"requestURI": "/exec?command=sh&container=app", "userAgent": "zoë/1 <x>",
                         "requestObject": {"run": "a&&b"}});
    let line = |number| event(number, changes.clone()).to_string();
    let log = [
        line(1),
        line(2).replace("\":", "\": ").replace(",\"", ", \""),
        line(3).replace('&', r"\u0026").replace('ë', r"\u00eb").replace('/', r"\/"),
    ];
    let folder = with_dataset(log.join("\n"));
    for (pattern, expected) in [
        ("sh&container", "1 2 3"),
        (r"sh\\u0026container", "1 2 3"),
        ("zoë/1.<x>", "1 2 3"),
        (r#""run":"a&&b""#, "1 2 3"),
        (r#""verb":"get","user":."username":"alice","groups""#, "1 2 3"),
        (r#""resource":"pods","namespace""#, "1 2 3"),
        (r#""code":200"#, "1 2 3"),
        ("!sh&container", ""),
        ("u00eb", ""),
    ] {
        for input in ["in.log", "archive"] {
            let output = run_line(&folder, &format!("filter {input} --grep {pattern}")).exits(0);
            assert_eq!(super::ids(&output), expected, "{input} {pattern}");
        }
    }
}
