//! `rbac --against`.

use serde_json::Value;

use super::{log, requests};
use crate::support::{Folder, Output};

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
