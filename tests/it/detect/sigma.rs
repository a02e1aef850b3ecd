//! Sigma's rules and filters. `tests/real/test_sigma.py` compares random ones with pySigma.

use serde_json::json;

use super::{detect, exec, fired, log, sigma, texts};
use crate::support::{Folder, event};

/// One item of a selection to a line, behind `+` if it matches the event and `-` if it does not.
const ITEMS: &str = r#"
+ verb: [list, GET]
- verb|cased: GET
+ user.username: ZOË
+ user.username: 'z?ë'
+ user.groups|all: [dev, ops]
- user.groups|neq: dev
+ impersonatedUser.username|neq: x
+ requestURI: '/a*\*\?b\c*'
- requestURI|startswith: '\*'
+ requestURI|contains|all: ['/a', 'b\c']
+ requestURI|endswith|windash: ' /x-y'
- requestURI|endswith|windash: ' /x/y'
+ userAgent|re: '^tool'
- userAgent|re: '^TOOL|^next|1.n'
+ userAgent|re|i|m: '^NEXT'
+ userAgent|re|s: '1.n'
+ sourceIPs|cidr: [10.0.0.0/8]
+ sourceIPs|cidr: 'fd00::/8'
+ sourceIPs|cidr: 10.1.2.3
+ sourceIPs|cidr: 10.1.0.0/22
+ sourceIPs|cidr: 8.0.0.0/6
+ sourceIPs|cidr: 10.1.9.9/16
- sourceIPs|cidr: 0.1.2.0/24
- sourceIPs|cidr: 10.1.2.4/30
- sourceIPs|cidr: 11.0.0.0/8
+ responseStatus.code: '200'
+ responseStatus.code|gte: 200
- responseStatus.code|lt: 30
+ requestObject.ratio: 1.50
+ requestObject.flag: yes
+ requestObject.nothing: null
+ requestObject.absent: null
- requestObject.empty: null
+ requestObject.empty: ''
- requestObject.nothing: '*'
+ requestObject.nothing|exists: true
+ requestObject.absent|exists: false
+ requestObject.items.name: b
+ annotations.authorization.k8s.io/decision: allow
+ objectRef.name|fieldref: requestObject.items.owner
+ requestURI|fieldref|contains: requestObject.items.name
- objectRef.name|fieldref: requestObject.absent
+ requestObject.coded|base64offset|contains: 'in/ba'
+ requestObject.coded|base64offset|contains|all: ['n/bas', '/bash']
- requestObject.coded|base64offset|contains: 'in/da'
+ requestObject.wide|wide|base64: id
+ requestObject.marked|utf16|base64: id
- requestObject.wide|utf16be|base64: id
+ stageTimestamp|hour: 12
+ stageTimestamp|week|lt: 10
- stageTimestamp|year: 2025
+ user.username|expand: '%people%'
+ '|all': [NEXT, ops]
+ '|all': [next, userAgent]
- '|all': [next, absent]
"#;

#[test]
fn each_modifier_does_its_part() {
    let one = event(
        1,
        json!({
            "user": {"username": "Zoë", "groups": ["dev", "ops"]}, "userAgent": "tool/1\nnext",
            "requestURI": "/ax*?b\\c -x-y", "sourceIPs": ["no address", "::ffff:10.1.2.3", "fd00::1"],
            "annotations": {"authorization.k8s.io/decision": "allow"},
            "requestObject": {
                "ratio": 1.5, "flag": true, "nothing": null, "empty": "",
                "items": [{"name": "a"}, {"name": "b", "owner": "WEB"}],
                "coded": "L2Jpbi9iYXNoIC1p", "wide": "aQBkAA==", "marked": "//5pAGQA",
            },
        }),
    );
    let mut rules = "- {list: people, items: [bob, zoë]}\n---\n".to_owned();
    for (number, item) in ITEMS.trim().lines().enumerate() {
        rules += &sigma(&format!("r{number}"), &format!("s: {{{}}}, condition: s", &item[2..]));
    }
    let fired = fired(detect(&rules, &[one], &[]));
    for (number, item) in ITEMS.trim().lines().enumerate() {
        assert_eq!(fired.contains(&format!("r{number}:1")), item.starts_with('+'), "{item}");
    }
}

#[test]
fn conditions_combine_selections() {
    let selections =
        "y1: {verb: get}, y2: [{verb: x}, {user.username: alice}], n1: [nowhere], _n2: {verb: x}";
    let cases = [
        ("y1 or n1 and n1", true),
        ("(y1 or n1) and n1", false),
        ("not n1 and not not y1", true),
        ("all of y* and not 1 of n*", true),
        ("all of them", false),
        ("all of *2", true),
        ("1 of _*", false),
        ("[n1, y2]", true),
    ];
    for (condition, holds) in cases {
        let rule = sigma("R", &format!("{selections}, condition: {condition}"));
        assert_eq!(
            fired(detect(&rule, &[event(1, json!({}))], &[])).len(),
            usize::from(holds),
            "{condition}"
        );
    }
}

#[test]
fn a_rule_fires_once_for_a_request_even_if_another_has_its_audit_id() {
    let stages = ["RequestReceived", "ResponseStarted", "ResponseComplete", "ResponseComplete"];
    let mut events = Vec::from(stages.map(|stage| event(1, json!({"stage": stage}))));
    events.push(event(1, json!({"requestReceivedTimestamp": "2026-03-01T12:00:00.000001Z"})));
    let alerts =
        detect(&sigma("R", "s: {verb: get}, condition: s"), &events, &[]).exits(0).events();
    assert_eq!(alerts.len(), 2);
    assert_ne!(alerts[0]["id"], alerts[1]["id"]);
}

#[test]
fn a_built_in_rule_takes_an_exception_and_can_be_turned_off() {
    let folder = Folder::new();
    let mut by_bob = exec(2);
    by_bob["user"]["username"] = "bob".into();
    folder.write("audit.log", log(&[exec(1), by_bob]));
    let users = |rules: &str, options: &[&str]| {
        folder.write("mine/own.yml", rules);
        let arguments = ["detect", "audit.log", "--rules", "builtin", "--rules", "mine"];
        texts(&folder.run(&[&arguments, options].concat()).exits(0).events(), "user")
    };
    let filter = |rules| {
        format!("title: F\nfilter: {{rules: {rules}, s: {{user.username: bob}}, condition: not s}}")
    };
    assert_eq!(users(&filter("[pod-exec]"), &[]), ["alice"]);
    assert_eq!(users(&filter("any"), &[]), ["alice"]);
    assert_eq!(users(&filter("[pod-attach]"), &[]), ["alice", "bob"]);
    assert_eq!(users(&filter("[pod-attach]"), &["--disable-rule", "pod-exec"]), [""; 0]);
    assert_eq!(users("- {rule: Exec into a pod, enabled: false}", &[]), [""; 0]);
}

#[test]
fn a_keyword_is_found_in_keys_too_and_an_escaped_percent_is_no_placeholder() {
    let events = [
        event(1, json!({"requestObject": {"spec": {"hostPID": true}}})),
        event(2, json!({"requestURI": "/100%/get%"})),
    ];
    let matching = |detection: &str| {
        fired(detect(
            &(sigma("R", &format!("s: {detection}, condition: s"))
                + "- {list: verbs, items: [get]}"),
            &events,
            &[],
        ))
    };
    assert_eq!(matching("[hostPID]"), ["R:1"]);
    assert_eq!(matching(r#"['"hostPID":true']"#), ["R:1"]);
    assert_eq!(matching(r"{requestURI|expand: '/100\%/%verbs%\%'}"), ["R:2"]);
}
