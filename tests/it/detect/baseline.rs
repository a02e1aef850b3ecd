//! What the baseline calls new, routine or a repeat. `inputs.rs` has where it learns from.

use serde_json::Value;

use super::requests::{events_of, story};
use super::{log, texts};
use crate::support::{Folder, run};

const ALL: [&str; 3] = ["detect", "--min-severity", "info"];

/// Checks the alerts of each line of a [`story`]: their severities and rules, with `; ` between them.
/// `?` stands for any.
#[track_caller]
fn check(lines: &str) -> Vec<Value> {
    let story = story(lines);
    let alerts = run(&ALL, log(&events_of(lines))).exits(0).events();
    for (event, expected) in story.iter().filter(|(_, expected)| *expected != "?") {
        let own = alerts
            .iter()
            .filter(|it| it["audit_ids"].as_array().unwrap().last() == Some(&event["auditID"]));
        let found = own.map(|it| format!("{} {}", it["severity"], it["rule"]).replace('"', ""));
        assert_eq!(Vec::from_iter(found).join("; "), *expected, "{event}");
    }
    alerts
}

#[test]
fn a_first_sensitive_action_is_new_once_its_caller_is_known_for_a_day() {
    let alerts = check(
        r#"
        1 09:00 bob get pods shop/web
        1 15:00 bob patch deployments.apps shop/web
        1 15:00 %shop:web get configmaps shop/web
        3 09:00 bob patch deployments.apps shop/web
        3 09:01 bob get secrets shop/db => medium First sensitive action
        3 09:02 bob get secrets shop/other
        3 09:03 bob create selfsubjectaccessreviews.authorization.k8s.io /
        3 09:04 bob list secrets shop/?labelSelector=owner%3Dhelm
        3 09:05 bob list secrets shop/ => medium First sensitive action
        3 09:06 bob delete deployments.apps shop/web => medium First sensitive action
        3 09:07 %shop:web create selfsubjectaccessreviews.authorization.k8s.io / => medium First sensitive action
        3 09:08 newcomer get secrets shop/db
        3 09:09 bob get pods shop/web | {"impersonatedUser":{"username":"carol"}} => medium First sensitive action
        4 09:00 bob get secrets shop/db
        "#,
    );
    assert_eq!(
        alerts[0]["message"],
        "bob is reading a Secret for the first time: get secrets shop/db"
    );
    assert_eq!(alerts[0]["context"][0], "reading a Secret for the first time in 2 days");
}

#[test]
fn an_account_that_has_never_called_is_known_from_its_creation_or_its_token() {
    check(
        "
        1 09:00 admin create serviceaccounts shop/made
        1 09:00 system:node:a create serviceaccounts/token shop/mounted
        3 09:00 %shop:made get secrets shop/db => medium First sensitive action
        3 09:00 %shop:mounted get secrets shop/db => medium First sensitive action
        3 09:00 %shop:unheard get secrets shop/db
        ",
    );
}

#[test]
fn a_refused_request_teaches_nothing() {
    check(
        r#"
        1 09:00 %shop:web get configmaps shop/web
        3 09:00 %shop:web get secrets shop/db | {"responseStatus":{"code":403}} => medium First sensitive action
        3 12:00 %shop:web get secrets shop/db | {"responseStatus":{"code":403}}
        4 10:00 %shop:web get secrets shop/db => medium First sensitive action
        1-3 09:00 eve create pods/exec shop/web | {"responseStatus":{"code":403}} => medium Exec into a pod
        4 10:00 eve create pods/exec shop/web => medium Exec into a pod
        "#,
    );
}

#[test]
fn an_old_namespace_is_new_until_the_caller_enters_such_by_habit() {
    check(
        r#"
        1 09:00 %ci:deploy patch deployments.apps shop/web
        3 08:00 admin create namespaces preview
        3 09:00 %ci:deploy patch deployments.apps preview/web
        3 09:01 %ci:deploy patch deployments.apps missing/web | {"responseStatus":{"code":404}}
        3 09:02 %ci:deploy patch deployments.apps a/web => medium Sensitive action in a new namespace
        3 09:03 %ci:deploy patch deployments.apps b/web => info Sensitive action in a new namespace
        4 10:00 %ci:deploy patch deployments.apps c/web => medium Sensitive action in a new namespace
        5 11:00 %ci:deploy patch deployments.apps d/web
        5 11:01 %ci:deploy patch deployments.apps kube-system/web => medium Sensitive action in a new namespace
        1 09:00 ~replicaset-controller create pods shop/p
        3 09:00 ~replicaset-controller create pods a/p
        3 09:01 ~replicaset-controller get secrets a/db => medium First sensitive action
        "#,
    );
}

#[test]
fn a_credential_has_moved_when_its_pod_or_node_has_a_second_address() {
    let alerts = check(
        "
        1 09:00 %shop:web,10.1.0.5,web/1,JTI=a,pod-1 get configmaps shop/web
        1 09:01 %shop:web,10.1.0.6,web/1,JTI=b,pod-2 get configmaps shop/web
        1 09:02 %shop:web,fd00::5,web/1,JTI=a,pod-1 get configmaps shop/web
        1 09:03 %shop:web,::ffff:10.1.0.5,web/1,JTI=a,pod-1 get configmaps shop/web
        1 09:50 %shop:web,10.1.0.9,web/1,JTI=c,pod-1 get configmaps shop/web => high Credential used from a second address
        1 11:00 %shop:web,10.1.0.9,web/1,JTI=c,pod-1 list configmaps shop/
        1 09:00 system:node:a,10.0.0.1 get nodes a
        1 09:01 system:node:b,10.0.0.2 get nodes b
        1 09:02 system:node:a,10.0.0.2 get nodes a => high Credential used from a second address
        1 09:00 bob,192.0.2.1,kubectl,X509SHA256=a get pods shop/web
        1 09:01 bob,192.0.2.2,kubectl,X509SHA256=a get pods shop/web
        ",
    );
    let who = ["user", "ip", "agent", "credential"].map(|key| alerts[1][key].as_str().unwrap());
    assert_eq!(who, ["system:serviceaccount:shop:web", "10.1.0.9", "web/1", "JTI=c"]);
}

#[test]
fn only_the_address_that_the_server_saw_counts() {
    check(
        r#"
        1 09:00 %shop:web,10.1.0.5,web/1,JTI=a get configmaps shop/web
        1 09:01 %shop:web,10.1.0.5,web/1,JTI=a get configmaps shop/web | {"sourceIPs":["192.0.2.1","10.1.0.5"]}
        1 09:02 %shop:web,10.1.0.5,web/1,JTI=a get configmaps shop/web | {"sourceIPs":["10.1.0.5","192.0.2.1"]} => high Credential used from a second address
        "#,
    );
}

#[test]
fn a_program_with_another_client_is_new_and_with_another_version_is_not() {
    check(
        "
        1 09:00 %shop:web,10.1.0.5,web/1.0+(linux/amd64) get configmaps shop/web
        1 09:00 %ci:tf,10.1.0.6,provider_v2.1_x5/v0.0.0 get configmaps shop/web
        1 09:00 bob,192.0.2.1,kubectl/v1.33 get pods shop/web
        3 09:00 %shop:web,10.1.7.7,web/2.0+(linux/arm64) get configmaps shop/web
        3 09:00 %ci:tf,10.1.0.6,provider_v2.2_x5/v0.0.0 get configmaps shop/web
        3 09:01 %shop:web,10.1.0.5,curl/8.5.0 get configmaps shop/web => medium New client program
        3 09:02 bob,192.0.2.1,k9s/v0.40 get pods shop/web
        ",
    );
}

#[test]
fn a_new_network_is_on_probation_for_two_days() {
    check(
        "
        1-6 09:00 bob,192.0.2.1 get secrets shop/db
        3 10:00 bob,192.0.2.200 get secrets shop/db
        3 11:00 bob,203.0.113.5 get pods shop/web
        3 11:01 bob,203.0.113.5 get secrets shop/db => medium Request from a new network
        3 15:00 bob,203.0.113.6 get secrets shop/db
        4 11:30 bob,203.0.113.5 get secrets shop/db => medium Request from a new network
        5 12:00 bob,203.0.113.5 get secrets shop/db
        3 09:00 colleague,192.0.2.7 get secrets shop/db
        3 09:00 stranger,198.51.100.7 get secrets shop/db => medium Request from a new network
        1 09:00 %shop:web,10.1.0.5 get configmaps shop/web
        3 09:00 %shop:web,10.2.0.5 get configmaps shop/web
        3 09:01 %shop:web,192.0.2.9 get configmaps shop/web => medium Request from a new network
        ",
    );
}

#[test]
fn a_dormant_identity_wakes_unless_the_log_itself_has_a_gap() {
    let callers = "
        1 09:00 bob get secrets shop/db
        1 09:00 carol get pods shop/web
        1 09:00 %ops:weekly get secrets shop/db
    ";
    let alerts = check(&format!(
        "1-22 08:00 system:kube-scheduler list pods /{callers}    4 09:00 bob get secrets shop/db
        11 09:00 bob get pods shop/web
        11 09:01 bob get secrets shop/db => medium Dormant identity woke
        20 09:00 carol get pods shop/web => medium Dormant identity woke
        8 09:00 %ops:weekly get secrets shop/db => medium Dormant identity woke
        15 09:00 %ops:weekly get secrets shop/db"
    ));
    assert_eq!(alerts[2]["context"][0], "back after 19 days without a request");
    check(&format!(
        "1 08:00 system:kube-scheduler list pods /{callers}    50 09:00 bob get secrets shop/db"
    ));
    check(&format!(
        "{callers}    20 09:00 carol get pods shop/web => medium Dormant identity woke"
    ));
}

#[test]
fn routine_holds_only_for_the_same_network_client_and_namespace() {
    let alerts = check(
        "
        1 09:00 bob,192.0.2.1,kubectl/v1.33+(linux/amd64) create pods/exec shop/web-1 => medium Exec into a pod
        1 09:00 bob,192.0.2.1,kubectl/v1.33+(linux/amd64) create pods/portforward pay/api => ?
        1 09:05 bob,192.0.2.1,kubectl/v1.33+(linux/amd64) create pods/exec shop/web-2 => medium Exec into a pod
        2 09:00 bob,192.0.2.9,kubectl/v1.34+(linux/amd64) create pods/exec shop/web-3 => info Exec into a pod
        3 09:00 bob,192.0.2.1,kubectl/v1.33+(linux/amd64) create pods/exec pay/api => medium Exec into a pod
        3 09:01 bob,192.0.2.1,kubectl/v1.33+(windows/amd64) create pods/exec shop/web-4 => medium Exec into a pod
        3 09:02 bob,192.0.2.1,curl/8 create pods/exec shop/web-5 => medium Exec into a pod
        3 09:03 bob,203.0.113.1,kubectl/v1.33+(linux/amd64) create pods/exec shop/web-6 => medium Exec into a pod
        4 09:30 bob,203.0.113.1,kubectl/v1.33+(linux/amd64) create pods/exec shop/web-7 => medium Exec into a pod
        3 09:04 carol,192.0.2.1,kubectl/v1.33+(linux/amd64) create pods/exec shop/web-8 => medium Exec into a pod
        ",
    );
    assert_eq!(alerts[3]["context"][0], "routine: has done this on 1 day");
}

#[test]
fn a_stolen_token_does_not_inherit_the_routine_even_with_the_same_agent_and_network() {
    check(
        "
        1 09:00 %ops:backup,10.1.0.5,backup/1,JTI=a,pod-1 list secrets / => high Secrets listed cluster-wide
        2-3 09:00 %ops:backup,10.1.0.5,backup/1,JTI=a,pod-1 list secrets / => info Secrets listed cluster-wide
        3 09:01 %ops:backup,10.1.0.6,backup/1,JTI=b,pod-2 list secrets / => info Secrets listed cluster-wide
        3 09:02 %ops:backup,10.1.0.7,backup/1,JTI=a,pod-1 list secrets / => high Secrets listed cluster-wide
        ",
    );
}

#[test]
fn a_routine_is_of_one_object_and_a_dry_run_excuses_nothing_real() {
    let privileged = r#"{"spec":{"template":{"spec":{"containers":[{"securityContext":{"privileged":true}}]}}}}"#;
    check(&format!(
        "1 09:00 %flux:apply patch daemonsets.apps s/cni?dryRun=All {privileged} => high Privileged container
        1 09:10 %flux:apply patch daemonsets.apps s/cni?dryRun=All {privileged} => info Privileged container
        2 09:30 %flux:apply patch daemonsets.apps s/cni?dryRun=All {privileged} => info Privileged container
        2 09:31 %flux:apply patch daemonsets.apps s/cni {privileged} => high Privileged container
        3 09:31 %flux:apply patch daemonsets.apps s/cni {privileged} => info Privileged container
        3 09:32 %flux:apply patch daemonsets.apps s/miner {privileged} => high Privileged container"
    ));
}

#[test]
fn all_young_namespaces_are_one_routine() {
    check(
        "
        1 08:00 admin create namespaces shop
        1 09:00 %ci:job create namespaces pr-1
        1 10:00 %ci:job delete namespaces pr-1 => medium Namespace deleted
        2 09:00 %ci:job create namespaces pr-2
        5 10:00 %ci:job delete namespaces pr-2 => info Namespace deleted
        5 10:01 %ci:job delete namespaces shop => medium Namespace deleted
        ",
    );
}

#[test]
fn an_informer_is_one_medium_alert_and_the_same_list_by_hand_stays_high() {
    let lines = "
        1 09:00 %cm:op,10.1.0.5,op/1,JTI=a list secrets /?limit=500&resourceVersion=0 => medium Secrets listed cluster-wide
        1 09:01 %cm:op,10.1.0.5,op/1,JTI=a watch secrets /?allowWatchBookmarks=true&watch=true => info Secrets listed cluster-wide
        1 11:00 %cm:op,10.1.0.6,op/1,JTI=b watch secrets /?timeoutSeconds=400&watch=true => info Secrets listed cluster-wide
        1 11:01 %cm:op,10.1.0.6,kubectl/v1.34,JTI=b list secrets /?limit=500&resourceVersion=0 => high Secrets listed cluster-wide
        1 11:02 %cm:op,10.1.0.6,curl/8,JTI=b list secrets /?limit=500&resourceVersion=0 => high Secrets listed cluster-wide
        1 11:03 bob,10.1.0.6,op/1 list secrets /?limit=500&resourceVersion=0 => high Secrets listed cluster-wide
    ";
    check(lines);
    let counted = "4 alerts: 3 high, 1 medium; --min-severity info shows 2 more";
    let usual = run(&["detect"], log(&events_of(lines))).exits(0).says(counted).events();
    assert_eq!(texts(&usual, "severity"), ["medium", "high", "high", "high"]);
    let high = run(&["detect", "--min-severity", "high"], log(&events_of(lines))).events();
    assert_eq!(high, usual[1..]);
}

#[test]
fn a_repeat_has_the_same_message_credential_and_address_within_a_day() {
    check(
        r#"
        1 09:00 eve,192.0.2.1,k,JTI=a patch configmaps kube-system/aws-auth => high aws-auth changed
        1 20:00 eve,192.0.2.1,k,JTI=a patch configmaps kube-system/aws-auth => info aws-auth changed
        1 20:01 eve,192.0.2.2,k,JTI=a patch configmaps kube-system/aws-auth => high aws-auth changed
        1 20:02 eve,192.0.2.1,k,JTI=b patch configmaps kube-system/aws-auth => high aws-auth changed
        1 20:03 eve,192.0.2.1,k,JTI=a update configmaps kube-system/aws-auth => high aws-auth changed
        2 09:00 eve,192.0.2.1,k,JTI=a patch configmaps kube-system/aws-auth => high aws-auth changed
        "#,
    );
}

#[test]
fn a_pod_of_a_controller_is_excused_only_for_what_its_template_was_seen_to_have() {
    let pod = |owner: &str, spec: &str| {
        let (kind, name) = owner.split_once('/').unwrap();
        let owner = format!(r#"{{"controller":true,"kind":"{kind}","name":"{name}"}}"#);
        format!(
            r#"create pods s/p {{"metadata":{{"ownerReferences":[{owner}]}},"spec":{{{spec}}}}}"#
        )
    };
    let (network, template) =
        (r#""hostNetwork":true"#, r#"{"spec":{"template":{"spec":{"hostNetwork":true}}}}"#);
    let [web, unseen, harmless, tried] = ["web", "unseen", "harmless", "tried"]
        .map(|it| pod(&format!("ReplicaSet/{it}-5d8f"), network));
    let more =
        pod("ReplicaSet/web-5d8f", r#""hostNetwork":true,"volumes":[{"hostPath":{"path":"/"}}]"#);
    let lines = format!(
        "1 09:00 bob create deployments.apps s/web {template} => medium Host namespace
        1 09:00 bob create deployments.apps s/unseen
        1 09:00 bob create deployments.apps s/harmless {{}}
        1 09:00 bob create deployments.apps s/tried?dryRun=All {template} => medium Host namespace
        1 09:01 ~replicaset-controller {web}
        1 09:02 ~replicaset-controller {unseen} => medium Host namespace
        1 09:03 ~replicaset-controller {unseen} => info Host namespace
        1 09:04 ~replicaset-controller {harmless} => medium Host namespace
        1 09:05 ~replicaset-controller {tried} => medium Host namespace
        1 09:06 ~replicaset-controller {more} => medium Host path
        1 09:07 ~deployment-controller {web} => medium Host namespace"
    );
    check(&lines);

    // An exception for the template covers its pods.
    let folder = Folder::new();
    folder.write("bob.yml", "title: B\nfilter: {rules: any, bob: {user: bob}, condition: not bob}");
    folder.write("in.log", log(&events_of(&lines)[..5]));
    assert_eq!(
        folder
            .run(&["detect", "in.log", "--rules", "builtin", "--rules", "bob.yml"])
            .exits(0)
            .text(),
        ""
    );
}

#[test]
fn roles_and_accounts_are_powerful_by_what_the_log_has_shown() {
    let bind = |role: &str, account: &str| {
        let subject =
            format!(r#"{{"kind":"ServiceAccount","namespace":"ops","name":"{account}"}}"#);
        format!(r#"{{"roleRef":{{"kind":"ClusterRole","name":"{role}"}},"subjects":[{subject}]}}"#)
    };
    let run_as = |account: &str| {
        format!(r#"{{"spec":{{"template":{{"spec":{{"serviceAccountName":"{account}"}}}}}}}}"#)
    };
    let [first, second, viewer] =
        [bind("reader", "backup"), bind("reader", "other"), bind("view", "plain")];
    let [as_backup, as_plain, as_flux] = ["backup", "plain", "flux"].map(run_as);
    let reason = r#"RBAC: allowed by ClusterRoleBinding \"gitops\" of ClusterRole \"cluster-admin\" to ServiceAccount \"flux/ops\""#;
    check(&format!(
        r#"1 09:00 bob create clusterroles.rbac reader {{"rules":[{{"resources":["secrets"],"verbs":["list"]}}]}} => medium Role that leads to further rights
        1 09:01 bob create clusterrolebindings.rbac backup {first}
        1 09:01 bob create clusterrolebindings.rbac plain {viewer}
        1 09:02 bob create deployments.apps ops/agent {as_backup}
        1 14:00 bob update clusterrolebindings.rbac backup {first}
        1 14:01 bob update clusterrolebindings.rbac backup {second} => high Grant of a powerful role
        1 14:02 bob create clusterrolebindings.rbac again {second} => high Grant of a powerful role
        1 14:03 bob update deployments.apps ops/agent {as_backup}
        1 14:04 bob create jobs.batch ops/job {as_plain}
        1 14:05 bob create jobs.batch ops/job {as_backup} => medium Workload with a powerful account
        1 14:06 bob create serviceaccounts/token ops/plain
        1 14:07 bob create serviceaccounts/token ops/backup => medium Token for a powerful account
        1 15:00 bob patch clusterrolebindings.rbac gitops
        1 15:01 %ops:flux patch deployments.apps s/web | {{"annotations":{{"authorization.k8s.io/reason":"{reason}"}}}}
        1 15:02 bob patch clusterrolebindings.rbac gitops => high Grant of a powerful role
        1 15:03 bob create jobs.batch ops/other {as_flux} => medium Workload with a powerful account"#
    ));
}

#[test]
fn a_token_secret_is_known_without_its_body_when_it_is_filled_in() {
    let alerts = check(
        "
        1 09:00 bob create secrets s/plain
        1 09:00 eve,192.0.2.1 create secrets s/token => medium Token Secret
        1 09:00 system:kube-controller-manager update secrets s/token
        1 09:01 system:kube-controller-manager update secrets s/quick
        1 09:01 eve create secrets s/quick => medium Token Secret
        1 09:02 eve create secrets s/ => medium Token Secret
        1 09:02 system:kube-controller-manager update secrets s/generated-x7k2p
        1 09:03 bob update secrets s/plain
        ",
    );
    assert_eq!([&alerts[0]["user"], &alerts[0]["ip"]], ["eve", "192.0.2.1"]);
}

#[test]
fn rules_of_novelty_take_switches_and_filters_and_other_rules_keep_their_meaning() {
    let folder = Folder::new();
    let lines = "
        1-3 09:00 bob get pods shop/web
        1 09:00 carol get pods shop/web
        3 10:00 bob get secrets shop/db
        3 10:00 carol get secrets shop/db
    ";
    folder.write("in.log", log(&events_of(lines)));
    folder.write(
        "filter.yml",
        "title: F\nfilter: {rules: [first-sensitive-action], bob: {user: bob}, condition: not bob}",
    );
    folder
        .write("own.yml", "title: Own\ndetection: {s: {user: bob, resource: pods}, condition: s}");
    let alerts = |options: &[&str]| {
        folder
            .run(&[&["detect", "in.log", "--rules", "builtin"], options].concat())
            .exits(0)
            .events()
    };
    assert_eq!(texts(&alerts(&[]), "user"), ["bob", "carol"]);
    assert_eq!(texts(&alerts(&["--rules", "filter.yml"]), "user"), ["carol"]);
    assert_eq!(alerts(&["--disable-rule", "first-sensitive-action"]), [Value::Null; 0]);
    let own = alerts(&["--rules", "own.yml", "--disable-rule", "first-*"]);
    assert_eq!(texts(&own, "severity"), ["medium"; 3]);
}
