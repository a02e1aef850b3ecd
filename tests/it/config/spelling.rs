//! A value means what it looks like, or is refused, in a configuration and in flags.

use serde_json::json;

use super::{WITH_CONFIG, check, write_config};
use crate::support::dataset::numbers;
use crate::support::running::Running;
use crate::support::{Folder, event, numbered, run, wait_until};

fn log() -> String {
    let changes = [
        json!({"verb": "create"}),
        json!({"verb": "delete", "user": {"username": "Doe, Jane"}}),
        json!({"user": {"username": "CN=bob,O=shop"}, "objectRef": {"resource": "nodes"},
            "requestURI": "/api/v1/nodes"}),
    ];
    (0..).zip(changes).map(|(number, changes)| format!("{}\n", event(number, changes))).collect()
}

#[test]
fn what_would_be_misread_is_an_error_with_its_line() {
    let folder = Folder::new();
    for (line, cause) in [
        ("user: !system:*", "in quotes"),
        ("user: [!system:*, alice]", "in quotes"),
        ("user: [!system:*]", "in quotes"),
        ("user: ! system:*", "in quotes"),
        ("verb: !get list", "in quotes"),
        ("user: alice, bob", "each name by itself"),
        ("user: '!alice,!bob'", "each name by itself"),
        ("verb: create delete", "commas between values"),
        ("verb: create|delete", "commas between values"),
        ("verb: ''", "it is empty"),
        ("namespace: shop,", "no value beside it"),
        ("namespace: ${NS}", "${NS} is not expanded"),
        ("user: $ADMIN", "$ADMIN is not expanded"),
        ("cluster: $(NAME)", "$(NAME) is not expanded"),
        ("cluster: '{{ .Values.name }}'", "is not expanded"),
        ("where: user.username = \"${ADMIN}\"", "${ADMIN} is not expanded"),
        ("rejects: ${HOME}/rejects", "${HOME} is not expanded"),
        ("rejects: ~nobody/rejects", "only ~/ is expanded"),
        ("flush-interval: 00:05:00", "time of day"),
        ("no-redact: true", "keep one of them"),
    ] {
        let config = format!("outputs:\n  a:\n    output: out\n    redact: true\n    {line}\n");
        let said = check(&folder, config).exits(2).stderr;
        assert!(said.contains("outputs.yaml:5: ") && said.contains(cause), "{line}: {said}");
    }
    for output in ["${ARCHIVE}", "s3://$BUCKET/a", "s3:/audit", "search:9200/audit", "stdout"] {
        check(&folder, format!("outputs:\n  a:\n    output: {output}\n")).exits(2).says("yaml:3: ");
    }
    check(&folder, "outputs: {a: {output: ./stdout, where: 'requestURI contains \"${jndi:a}\"'}}")
        .exits(0);
}

#[test]
fn a_list_with_spaces_a_block_and_a_home_folder_mean_what_they_look_like() {
    let folder = Folder::new();
    folder.write("audit.log", log() + &numbered([3]));
    write_config(
        &folder,
        &[
            "a:\n    output: ~/a\n    verb: create, delete\n    flush-interval: 10ms",
            "b:\n    output: b\n    user: |\n      alice\n    flush-interval: 10ms",
        ],
    );
    let mut tail = folder.command(&["tail", "audit.log"]);
    let tail = Running::start(tail.args(WITH_CONFIG).env("HOME", folder.path("user")));
    let stored = || ["user/a", "b"].map(|dataset| numbers(&folder.path(dataset)));
    wait_until("both have their events", || stored().iter().all(|all| all.len() >= 2));
    tail.terminate().exits(0);
    assert_eq!(stored(), [[0, 1], [0, 3]]);
}

#[test]
fn spellings_of_one_value_in_a_flag_select_the_same() {
    for (flag, values, expected) in [
        ("--verb", &["create,delete", "create, delete", " Create ,DELETE", "! get"][..], "01"),
        ("--namespace", &["shop", "Shop", "shop, batch"], "01"),
        ("--resource", &["nodes", "secrets, nodes"], "2"),
        ("--audit-id", &["0,2", "0, 2"], "02"),
        ("--user", &["Doe, Jane", r"Doe\, Jane"], "1"),
        ("--user", &["!CN=bob,O=shop"], "01"),
    ] {
        for value in values {
            let kept = run(&["filter", flag, value], log()).exits(0).events();
            let ids = String::from_iter(kept.iter().map(|it| it["auditID"].as_str().unwrap()));
            assert_eq!(ids, expected, "{flag} {value}");
        }
    }
    let count = |by| run(&["count", "--by", by], log()).exits(0).text();
    assert_eq!(count("user, verb"), count("user,verb"));
}

#[test]
fn flags_that_would_be_misread_are_refused() {
    let folder = Folder::new();
    for arguments in [
        &["filter", "--user='!system:*'"][..],
        &["filter", r"--user=\!system:*"],
        &["filter", "--user=!alice,bob"],
        &["filter", "--verb=[create,delete]"],
        &["filter", "--until=23:59:59"],
        &["tail", "--check", "--user=alice,bob"],
        &["convert", "--output=$(ARCHIVE)"],
        &["convert", "--output=localhost:9000/audit"],
    ] {
        folder.run(arguments).exits(2);
    }
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
}
