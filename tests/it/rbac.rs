//! `rbac`, with and without `--against`. `tests/real/test_rbac.py` lets a server judge the result.

use serde_json::{Value, json};

use crate::support::{Folder, Output, event, probes, run, sample};

/// An allowed request by alice, as in `get shop deployments.apps/scale web` or `get /metrics`.
/// The namespace `-` is none.
fn request(words: &str) -> Value {
    let words = Vec::from_iter(words.split(' ').map(|word| if word == "-" { "" } else { word }));
    let allowed = json!({"authorization.k8s.io/decision": "allow"});
    let mut event =
        event(0, json!({"verb": words[0], "requestURI": words[1], "annotations": allowed}));
    let [_, namespace, kind, name @ ..] = &words[..] else {
        event.as_object_mut().unwrap().remove("objectRef");
        return event;
    };
    let name = name.join(" ");
    let (resource, subresource) = kind.split_once('/').unwrap_or((kind, ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let scope =
        if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    event["requestURI"] = json!(format!("/api/v1/{scope}{resource}/{name}/{subresource}"));
    event["objectRef"] = json!({
        "resource": resource, "namespace": namespace, "name": name, "apiGroup": group, "subresource": subresource,
    });
    event
}

fn with(words: &str, changes: Value) -> Value {
    let mut event = request(words);
    event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    event
}

fn answered(words: &str, code: u16) -> Value {
    with(words, json!({"responseStatus": {"code": code}}))
}

fn requests(all: &[&str]) -> Vec<Value> {
    all.iter().map(|words| request(words)).collect()
}

fn log(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn generate(events: &[Value], flags: &[&str]) -> Output {
    run(&[&["rbac", "--user", "alice"], flags].concat(), log(events))
}

fn objects(output: &Output) -> Vec<Value> {
    serde_saphyr::from_multiple(&output.text()).unwrap()
}

/// Each rule in the form that [`request`] takes, with commas in its lists.
fn rules(output: &Output) -> Vec<String> {
    let mut all = Vec::new();
    for role in objects(output) {
        for rule in role["rules"].as_array().into_iter().flatten() {
            let list = |key: &str| {
                let items = rule[key].as_array().into_iter().flatten();
                Vec::from_iter(items.map(|item| item.as_str().unwrap())).join(",")
            };
            let namespace = role["metadata"]["namespace"].as_str().unwrap_or("-");
            let resource = list("resources") + &list("nonResourceURLs");
            let kind = format!("{resource}.{}", list("apiGroups"));
            let words =
                [&list("verbs"), namespace, kind.trim_end_matches('.'), &list("resourceNames")];
            all.push(words.join(" ").trim_end().to_owned());
        }
    }
    all
}

#[test]
fn rules_allow_no_pair_of_verb_name_and_namespace_that_was_not_used() {
    let used = requests(&[
        "get shop configmaps a",
        "get shop configmaps b",
        "get shop configmaps c",
        "update shop configmaps c",
        "get batch configmaps a",
        "list - nodes",
        "get /metrics?x=1",
        "get shop deployments.apps/scale web",
    ]);
    let output = generate(&used, &[]).exits(0);
    let expected = [
        "get - /metrics",
        "list - nodes",
        "get batch configmaps a",
        "get shop configmaps a,b",
        "get,update shop configmaps c",
        "get shop deployments/scale.apps web",
    ];
    assert_eq!(rules(&output), expected);
}

#[test]
fn a_wider_right_takes_in_the_narrower_and_their_uses() {
    let late = json!({"stageTimestamp": "2026-03-02T08:00:00.500000Z"});
    let events = [
        with("watch - pods", json!({"stage": "RequestReceived"})),
        with("watch - pods", json!({"stage": "ResponseStarted"})),
        request("watch - pods"),
        // This one is still open.
        with("watch batch pods", json!({"stage": "ResponseStarted"})),
        with("watch shop pods web", late),
        with("get /version", json!({"user": {}, "stageTimestamp": "2026-03-04T12:00:00.000000Z"})),
    ];
    let output = generate(&events, &[]).exits(0);
    assert_eq!(rules(&output), ["watch - pods"]);
    let text = output.text();
    assert!(text.contains("# 3 uses, last at 2026-03-02T08:00:00Z.\n"), "{text}");
    assert!(text.contains("2026-03-01T12:00:00Z to 2026-03-04T12:00:00Z (3 days)"), "{text}");
    assert!(text.contains("A log cannot show") && text.contains("No list was seen"));
    let restarted = generate(&requests(&["watch shop pods", "list - pods"]), &[]);
    assert!(!restarted.exits(0).text().contains("No list was seen"));
}

#[test]
fn only_what_was_authorised_counts() {
    let undecided = |words, code: u16| {
        with(words, json!({"annotations": {}, "responseStatus": {"code": code}}))
    };
    let events = [
        with("list a pods", json!({"annotations": {"authorization.k8s.io/decision": "forbid"}})),
        undecided("list b pods", 403),
        undecided("list c pods", 429),
        undecided("list d pods", 200),
        answered("list e pods", 404),
        // Admission refused it, after RBAC had allowed it.
        answered("create f configmaps", 403),
        with("list g pods", json!({"impersonatedUser": {"username": "bob"}})),
        with(
            "list h pods",
            json!({"user": {"username": "bob"}, "impersonatedUser": {"username": "alice"}}),
        ),
    ];
    let expected = [
        "impersonate - users bob",
        "list d pods",
        "list e pods",
        "create f configmaps",
        "list h pods",
    ];
    assert_eq!(rules(&generate(&events, &[])), expected);
    let others = run(&["rbac", "--user", "*", "--user", "!alice"], log(&events));
    assert_eq!(rules(&others), ["impersonate - users alice", "list g pods"]);
}

#[test]
fn a_name_or_namespace_from_a_body_is_not_believed() {
    let forged =
        json!({"objectRef": {"resource": "configmaps", "namespace": "kube-system", "name": "a"}});
    let events =
        [with("create shop configmaps", forged), request("deletecollection shop services a")];
    assert_eq!(
        rules(&generate(&events, &[])),
        ["create shop configmaps", "deletecollection shop services"]
    );
}

#[test]
fn names_are_kept_where_they_are_few_and_stable() {
    let mut events = requests(&[
        "get a pods web-7d9c6b5f4d-x2x9z",
        "get b pods db-0",
        "create c pods/binding db-0",
        "watch d jobs.batch",
        "update d jobs.batch/status nightly",
        "get e namespaces e",
    ]);
    events.extend((0..9).map(|number| request(&format!("get f configmaps {number}"))));
    events.extend((0..8).map(|number| request(&format!("get g configmaps {number}"))));
    let automatic = [
        "get - namespaces e",
        "get a pods",
        "get b pods db-0",
        "create c pods/binding",
        "watch d jobs.batch",
        "update d jobs/status.batch",
        "get f configmaps",
        "get g configmaps 0,1,2,3,4,5,6,7",
    ];
    let output = generate(&events, &[]);
    assert_eq!(rules(&output), automatic);
    assert_eq!(output.text().matches("For any name").count(), 4);

    let always = rules(&generate(&events, &["--names", "always"]));
    let unnamed = Vec::from_iter(always.iter().filter(|rule| rule.split(' ').count() == 3));
    assert_eq!((always.len(), unnamed), (8, vec![&"watch d jobs.batch".to_owned()]));
    let never = generate(&events, &["--names", "never"]);
    assert!(!never.text().contains("resourceNames"));
    assert!(rules(&never).contains(&"get e namespaces".to_owned()));
}

#[test]
fn second_checks_are_added_where_the_identity_passed_them() {
    let events = [
        answered("patch a services web", 201),
        answered("patch b services web", 200),
        answered("update c leases.coordination.k8s.io lock", 201),
        answered("get d pods/exec web", 101),
        answered("create e pods/portforward web", 101),
        answered("get f pods/exec web", 403),
    ];
    let output = generate(&events, &[]);
    let expected = [
        "create,patch a services web",
        "patch b services web",
        "create,update c leases.coordination.k8s.io lock",
        "create,get d pods/exec web",
        "create,get e pods/portforward web",
        "get f pods/exec web",
    ];
    assert_eq!(rules(&output), expected);
    assert_eq!(output.text().matches("# 1 use,").count(), 6);
}

#[test]
fn an_impersonator_gets_the_groups_that_it_sent_and_always_with_names() {
    let as_user = |user: Value| with("list shop pods", json!({"impersonatedUser": user}));
    let account_groups =
        ["system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"];
    let events = [
        as_user(json!({"username": "system:serviceaccount:ci:x-x2x9z", "groups": account_groups})),
        as_user(
            json!({"username": "bob", "groups": ["dev", "system:authenticated"], "extra": {"a/b": ["c"]}}),
        ),
    ];
    let expected = [
        "impersonate - groups dev",
        "impersonate - users bob",
        "impersonate - userextras/a/b.authentication.k8s.io c",
        "impersonate ci serviceaccounts x-x2x9z",
    ];
    assert_eq!(rules(&generate(&events, &[]).exits(1)), expected);

    let mut constrained = as_user(json!({"username": "bob"}));
    constrained["authenticationMetadata"] =
        json!({"impersonationConstraint": "impersonate:user-info"});
    let expected = [
        "impersonate:user-info - users.authentication.k8s.io bob",
        "impersonate-on:user-info:list shop pods",
    ];
    assert_eq!(rules(&generate(&[constrained], &[])), expected);
}

#[test]
fn no_request_brings_a_wildcard_escalate_or_bind_into_a_rule() {
    for words in [
        "list shop *",
        "list shop pods.*",
        "get shop */status a",
        "get shop pods/* a",
        "get shop pods *",
        "list * pods",
        "get /*",
        "get /logs/%2A",
        "* /metrics",
        "escalate - clusterroles.rbac.authorization.k8s.io",
        "bind - clusterroles.rbac.authorization.k8s.io",
    ] {
        let output =
            generate(&requests(&[words, "list shop pods"]), &[]).exits(1).says("gets no rule");
        assert_eq!(rules(&output), ["list shop pods"], "{words}");
        assert!(output.text().contains("# WARNING: \"alice\" gets no rule"));
    }
}

#[test]
fn what_every_user_may_do_is_left_out() {
    let everyones = [
        "get /api",
        "get /apis/apps/v1",
        "get /openapi/v3",
        "get /healthz",
        "create - selfsubjectaccessreviews.authorization.k8s.io",
    ];
    let output = generate(&requests(&everyones), &[]).exits(0).says("no objects");
    assert!(objects(&output).is_empty());
    let others =
        requests(&["get /healthz/etcd", "head /healthz", "get /apiary", "get /openid/v1/jwks"]);
    assert_eq!(rules(&generate(&others, &[])).len(), 4);
    let anonymous = with("get /api", json!({"user": {"username": "system:anonymous"}}));
    assert_eq!(rules(&run(&["rbac", "--user", "system:*"], log(&[anonymous]))), ["get - /api"]);
}

#[test]
fn rules_that_lead_to_more_rights_are_flagged_in_both_outputs() {
    for (words, warning) in [
        ("list - secrets", "all Secrets"),
        ("create shop pods", "runs pods"),
        ("patch shop deployments.apps web", "runs pods"),
        ("create shop pods/exec web", "enters pods"),
        ("get - nodes/proxy worker", "kubelet"),
        ("create shop serviceaccounts/token web", "issues tokens"),
        ("create - clusterrolebindings.rbac.authorization.k8s.io", "changes RBAC"),
    ] {
        let text = generate(&[request(words)], &[]).exits(1).says(warning).text();
        assert!(
            text.lines().any(|line| line.starts_with("  # WARNING") && line.contains(warning)),
            "{text}"
        );
    }
    let harmless = requests(&[
        "get shop secrets one",
        "list - pods",
        "list - roles.rbac.authorization.k8s.io",
    ]);
    assert!(!generate(&harmless, &[]).exits(0).text().contains("# WARNING"));
    let master =
        with("list - pods", json!({"user": {"username": "alice", "groups": ["system:masters"]}}));
    generate(&[master], &[]).exits(1).says("no Role can limit");
}

#[test]
fn each_identity_gets_its_own_objects_and_its_text_stays_text() {
    let hostile = "a\"\n---\nkind: ClusterRole # \u{1b}[2J\u{2028}\u{85}é😀";
    let users =
        ["a/b", "a%b", "a-b", hostile, &"long".repeat(70), "system:serviceaccount:ci:builder"];
    let events = users.map(|name| {
        let object = json!({"resource": "pods", "subresource": "exec", "namespace": "shop", "name": hostile});
        with("get shop pods", json!({"user": {"username": name}, "objectRef": object}))
    });
    let output = run(&["rbac", "--user", "*"], log(&events)).exits(1);
    assert!(output.stdout.is_ascii() && output.stderr.is_ascii());
    assert!(!output.text().contains('\u{1b}') && !output.stderr.contains('\u{1b}'));
    let objects = objects(&output);
    let (mut names, mut subjects) = (Vec::new(), Vec::new());
    for [role, binding] in objects.as_chunks().0 {
        let name = role["metadata"]["name"].as_str().unwrap();
        assert!(
            name.len() <= 253 && !name.contains(['/', '%']) && !names.contains(&name),
            "{name}"
        );
        assert_eq!(binding["roleRef"]["name"], name);
        assert_eq!(role["rules"][0]["resourceNames"], json!([hostile]));
        names.push(name);
        subjects.push(&binding["subjects"][0]);
    }
    assert_eq!(subjects.len(), users.len());
    assert!(subjects.iter().any(|subject| subject["name"] == hostile));
    assert_eq!(
        subjects[5],
        &json!({"kind": "ServiceAccount", "namespace": "ci", "name": "builder"})
    );
}

#[test]
fn a_limit_or_an_unknown_user_fails_without_output() {
    let long = with(&format!("get /{}", "x".repeat(600)), json!({"auditID": "the-long-one"}));
    assert_eq!(generate(&[long], &[]).exits(2).says("the-long-one").text(), "");
    assert_eq!(generate(&[], &[]).exits(2).says("no allowed request").text(), "");
    run(&["rbac"], "").exits(2).says("--user");

    let line = |name| {
        let object = format!(r#""objectRef":{{"resource":"pods","name":"{name}"}}"#);
        let rest = r#""verb":"get","user":{"username":"a"},"responseStatus":{"code":200}"#;
        format!("{{\"auditID\":\"\",{object},{rest}}}\n")
    };
    let many = String::from_iter((0..100_001).map(line));
    let output = run(&["rbac", "--user", "a", "--names", "always"], &many);
    assert_eq!(output.exits(2).says("more than 100000").text(), "");
    assert_eq!(rules(&run(&["rbac", "--user", "a"], &many).exits(0)), ["get - pods"]);
}

#[test]
fn the_result_is_the_same_from_a_dataset_and_on_any_threads_and_all_of_it_is_used() {
    let folder = Folder::new();
    folder.write("audit.log", [probes(), sample()].concat());
    folder.run(&["convert", "audit.log", "--output", "dataset"]).exits(0);
    let from =
        |input, threads| folder.run(&["rbac", input, "--user", "*", "--threads", threads]).exits(1);
    let generated = from("audit.log", "1");
    assert!(rules(&generated).len() > 100);
    assert_eq!(from("audit.log", "4").text(), generated.text());
    assert_eq!(from("dataset", "2").text(), generated.text());

    folder.write("granted.yaml", generated.text());
    let compared = folder.run(&["rbac", "audit.log", "--user", "*", "--against", "granted.yaml"]);
    assert!(compared.text().contains(": used"));
    assert_eq!(compared.code, Some(0), "{}", compared.text());
}

const GRANTED: &str = r#"apiVersion: v1
items:
- kind: Role
  metadata: {name: app, namespace: shop}
  rules:
  - {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [a, b], verbs: [get]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [bind]}
- kind: RoleBinding
  metadata: {name: app, namespace: shop}
  roleRef: {kind: Role, name: app}
  subjects: [{kind: User, name: alice}]
- kind: ClusterRole
  metadata: {name: view}
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {view: "true"}}]}
  rules: null
- kind: ClusterRole
  metadata: {name: part, labels: {view: "true"}}
  rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]
- kind: RoleBinding
  metadata: {name: elsewhere, namespace: batch}
  roleRef: {kind: ClusterRole, name: view}
  subjects: [{kind: Group, name: dev}, {kind: ServiceAccount, name: idle}]
- kind: ClusterRole
  metadata: {name: nodes}
  rules: [{apiGroups: [""], resources: [nodes], verbs: ["*"]}, {nonResourceURLs: [/logs/*], verbs: [get]}]
- kind: ClusterRoleBinding
  metadata: {name: nodes}
  roleRef: {kind: ClusterRole, name: nodes}
  subjects: [{kind: User, name: alice}]
- kind: ClusterRoleBinding
  metadata: {name: dangling}
  roleRef: {kind: ClusterRole, name: gone}
  subjects: [{kind: User, name: alice}]
- kind: ClusterRoleBinding
  metadata: {name: system:discovery}
  roleRef: {kind: ClusterRole, name: system:discovery}
  subjects: [{kind: Group, name: system:authenticated}]
kind: List
"#;

fn compare(granted: impl AsRef<[u8]>, user: &str) -> Output {
    let folder = Folder::new();
    let used = ["list shop pods", "get shop secrets a", "get shop secrets c", "get - nodes worker"];
    folder.write("audit.log", log(&requests(&used)));
    folder.write("granted.yaml", granted);
    folder.run(&["rbac", "audit.log", "--user", user, "--against", "granted.yaml"])
}

#[test]
fn against_lists_the_rights_and_bindings_that_were_never_used() {
    let text = compare(GRANTED, "*").exits(1).text();
    let expected = "
alice
  ClusterRoleBinding dangling to ClusterRole gone: the role is not in the file
  ClusterRoleBinding nodes to ClusterRole nodes: partly used
    Resource  Name  Verbs  Use
    /logs/*         get    never
    nodes           *      only for get nodes
  RoleBinding batch/elsewhere to ClusterRole view, shared with the group dev: never used
    Resource  Name  Verbs  Use
    pods            list   never
  RoleBinding shop/app to Role app: partly used
    Resource                         Name  Verbs     Use
    pods                                   get       never
    pods/log                               get,list  never
    secrets                          b     get       never
    roles.rbac.authorization.k8s.io        bind      unknown: it may leave no event

system:serviceaccount:batch:idle (no allowed request in the log)
  RoleBinding batch/elsewhere to ClusterRole view: never used
    Resource  Name  Verbs  Use
    pods            list   never
";
    assert!(text.ends_with(expected), "{text}");
    compare(GRANTED, "nobody").exits(2).says("matches nobody");
}

#[test]
fn against_reads_a_file_however_it_was_saved() {
    let list: Value = serde_saphyr::from_str(GRANTED).unwrap();
    let items = list["items"].as_array().unwrap();
    let utf16 = format!("\u{feff}{GRANTED}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let documents =
        String::from_iter(items.iter().map(|item| format!("---\n{item}\n---\n# empty\n")));
    let expected = compare(GRANTED, "alice").text();
    for saved in [
        format!("\u{feff}{}", GRANTED.replace('\n', "\r\n")).into_bytes(),
        utf16,
        format!("{list:#}").into_bytes(),
        log(items).into_bytes(),
        (documents + "---\nkind: ConfigMap\ndata: {a: b}\n").into_bytes(),
    ] {
        assert_eq!(compare(&saved, "alice").exits(1).text(), expected, "{}", saved.escape_ascii());
    }
}

#[test]
fn against_names_what_is_wrong_with_a_file() {
    for (granted, cause) in [
        (GRANTED.replace("kind: List\n", ""), "cut short"),
        (GRANTED.replace("verbs: [bind]", "verbs: {a: b}"), "line 8"),
        (GRANTED.replace(", namespace: batch", ""), "\"elsewhere\" has no metadata.namespace"),
        (GRANTED.replace("Group, name: dev", "group, name: dev"), "the subject \"dev\""),
        ("NAME   ROLE\nadmin  ClusterRole/admin\n".to_owned(), "line 1"),
        (String::new(), "no bindings"),
    ] {
        assert_eq!(compare(granted, "alice").exits(2).says("granted.yaml").says(cause).text(), "");
    }
}
