//! For each built-in rule, requests that it fires on and requests that it does not.

use std::collections::BTreeSet;

use serde_json::Value;

use super::requests::request;
use super::{log, texts};
use crate::support::{run, sample};

/// The rules that need earlier days, or what earlier events have shown. `baseline.rs` has those.
const RULES_OF_BASELINE: usize = 7;

/// A line that starts with no sign names a rule. One with `+` is a [`request`] that it fires on, and
/// one with `-` a request that it does not. `xN` before a request sends it N times with other names.
const CASES: &str = r#"
Privileged container
+ bob create pods s/p {"spec":{"containers":[{},{"securityContext":{"privileged":true}}]}}
+ bob update deployments.apps s/d {"spec":{"template":{"spec":{"initContainers":[{"securityContext":{"privileged":true}}]}}}}
+ bob patch cronjobs.batch s/c {"spec":{"jobTemplate":{"spec":{"template":{"spec":{"containers":[{"securityContext":{"privileged":true}}]}}}}}}
+ bob patch pods/ephemeralcontainers s/p {"spec":{"ephemeralContainers":[{"securityContext":{"privileged":true}}]}}
+ bob patch daemonsets.apps s/d [{"op":"add","path":"/spec/template/spec/containers/0/securityContext/privileged","value":true}]
+ bob patch rollouts.argoproj.io s/r [{"op":"add","path":"/spec/template/spec/containers/-","value":{"securityContext":{"privileged":true}}}]
+ bob create podtemplates s/t {"template":{"spec":{"securityContext":{"windowsOptions":{"hostProcess":true}}}}}
+ ~replicaset-controller create pods s/p {"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
+ ~deployment-controller create pods s/p {"metadata":{"ownerReferences":[{"controller":true}]},"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
+ system:node:n create pods s/p {"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
+ ~replicaset-controller create pods s/p {"metadata":{"ownerReferences":[{"controller":true}]},"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
- system:node:n create pods s/p {"metadata":{"annotations":{"kubernetes.io/config.mirror":"x"}},"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
- system:node:n create pods s/p {"metadata":{"annotations":{"kubernetes_io/config_mirror":"x"}},"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
+ system:node:n create pods s/p {"metadata":{"annotations":{"kubernetes_io_config_mirror":"x"}},"spec":{"containers":[{"securityContext":{"privileged":true}}]}}
- eks:addon-manager patch daemonsets.apps kube-system/aws-node {"spec":{"template":{"spec":{"containers":[{"securityContext":{"privileged":true}}]}}}}
+ eks:addon-manager patch daemonsets.apps s/d {"spec":{"template":{"spec":{"containers":[{"securityContext":{"privileged":true}}]}}}}
- ~deployment-controller update deployments.apps/status s/d {"spec":{"template":{"spec":{"containers":[{"securityContext":{"privileged":true}}]}}}}
- bob create pods s/p {"spec":{"containers":[{"securityContext":{"privileged":false}}]}}
Host namespace
+ bob create jobs.batch s/j {"spec":{"template":{"spec":{"hostIPC":true}}}}
+ bob patch statefulsets.apps s/d [{"op":"replace","path":"/spec/template/spec/hostNetwork","value":true}]
- bob create pods s/p {"spec":{"hostPID":false}}
Host path
+ bob create pods s/p {"spec":{"volumes":[{"emptyDir":{}},{"hostPath":{"path":"/"}}]}}
- bob patch deployments.apps s/d {"spec":{"template":{"spec":{"volumes":[{"name":"v","hostPath":null}]}}}}
Dangerous capability
+ bob create pods s/p {"spec":{"containers":[{"securityContext":{"capabilities":{"add":["CHOWN","cap_sys_admin"]}}}]}}
+ bob patch deployments.apps s/d [{"op":"add","path":"/spec/template/spec/containers/0/securityContext/capabilities/add/-","value":"ALL"}]
- bob create pods s/p {"spec":{"containers":[{"securityContext":{"capabilities":{"add":["NET_BIND_SERVICE"],"drop":["ALL"]}}}]}}
JSON patch that copies a value
+ bob patch deployments.apps s/d [{"op":"copy","from":"/spec/paused","path":"/spec/template/spec/hostPID"}]
- bob patch configmaps s/c [{"op":"move","from":"/data/a","path":"/data/b"}]
Grant of cluster-admin
+ bob create rolebindings.rbac s/b {"roleRef":{"name":"cluster-admin"}}
+ bob patch clusterrolebindings.rbac b [{"op":"add","path":"/subjects/-","value":{"name":"x"}}] | {"responseObject":{"roleRef":{"name":"cluster-admin"}}}
+ bob patch clusterrolebindings.rbac cluster-admin
+ system:apiserver create clusterrolebindings.rbac mine {"roleRef":{"name":"cluster-admin"}}
- system:apiserver create clusterrolebindings.rbac cluster-admin {"metadata":{"labels":{"kubernetes.io/bootstrapping":"rbac-defaults"}},"roleRef":{"name":"cluster-admin"}}
- bob create clusterrolebindings.rbac b {"roleRef":{"name":"view"}}
Grant to anonymous or all users
+ bob create rolebindings.rbac s/b {"subjects":[{"name":"x"},{"name":"system:authenticated"}]}
- bob create rolebindings.rbac s/b {"subjects":[{"name":"system:serviceaccounts:s"}]}
Role with a wildcard
+ bob create roles.rbac s/r {"rules":[{"verbs":["get"],"resources":["*"]}]}
+ bob create clusterroles.rbac r {"aggregationRule":{"clusterRoleSelectors":[{}]}}
- bob create roles.rbac s/r {"rules":[{"verbs":["get"],"resources":["pods"],"apiGroups":[""]}]}
Role with escalate, bind or impersonate
+ bob create clusterroles.rbac r {"rules":[{"verbs":["impersonate"],"resources":["users"]}]}
+ bob create clusterroles.rbac r {"rules":[{"verbs":["impersonate"],"resources":["groups"],"resourceNames":["system:masters"]}]}
- bob create clusterroles.rbac r {"rules":[{"verbs":["impersonate"],"resources":["users"],"resourceNames":["u-abcde"]}]}
+ bob patch clusterroles.rbac r [{"op":"add","path":"/rules/0/verbs/-","value":"bind"}]
- ~clusterrole-aggregation-controller patch clusterroles.rbac edit {"rules":[{"verbs":["impersonate"]}]}
Role aggregation changed
+ bob create clusterroles.rbac r {"aggregationRule":{"clusterRoleSelectors":[{"matchLabels":{"kubernetes.io/bootstrapping":"rbac-defaults"}}]}}
+ bob patch clusterroles.rbac view [{"op":"remove","path":"/aggregationRule/clusterRoleSelectors/0/matchLabels"}]
+ bob patch clusterroles.rbac cluster-admin {"metadata":{"labels":{"rbac.authorization.k8s.io/aggregate-to-view":"true"}}}
+ bob patch clusterroles.rbac cluster-admin [{"op":"add","path":"/metadata/labels/rbac.authorization.k8s.io~1aggregate-to-edit","value":"true"}]
+ bob patch clusterroles.rbac cluster-admin [{"op":"add","path":"/metadata/labels/rbac.authorization.k8s.io~1aggregate-to-edit","value":"true","rules":[1]}]
- bob patch clusterroles.rbac r {"metadata":{"labels":{"rbac.authorization.k8s.io/aggregate-to-view":"true"}},"rules":[{"verbs":["get"]}]}
- system:apiserver create clusterroles.rbac view {"metadata":{"labels":{"kubernetes.io/bootstrapping":"rbac-defaults"}},"aggregationRule":{"clusterRoleSelectors":[{"matchLabels":{"a":"b"}}]}}
Anonymous request allowed
+ system:anonymous list pods s/
- system:anonymous list pods s/ | {"responseStatus":{"code":403}}
- system:anonymous get configmaps kube-public/cluster-info
Exec into a pod
+ aksService create pods/exec kube-system/p
+ bob get pods/exec s/p
+ system:kube-scheduler create pods/exec s/p
- bob get pods/log s/p
Attach to a pod
+ bob create pods/attach s/p
- bob get pods s/attach
Port forwarded from a pod
+ bob get pods/portforward s/p
- bob get pods/portforward s/p | {"stage":"RequestReceived"}
Ephemeral container
+ bob update pods/ephemeralcontainers s/p
- bob get pods/ephemeralcontainers s/p
Kubelet reached through nodes/proxy
+ %m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/pods"}
+ bob get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/configz"}
- %m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/stats/summary?only_cpu_and_memory=true"}
- %m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/healthz"}
- %m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/configz"}
- %m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/metrics/slis"}
+ system:serviceaccount:m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/metrics/../pods"}
- system:serviceaccount:m:p get nodes/proxy n | {"requestURI":"/api/v1/nodes/n/proxy/metrics/cadvisor"}
Token for more than a day
+ system:node:n create serviceaccounts/token s/a {"spec":{"expirationSeconds":86401}}
- bob create serviceaccounts/token s/a {"spec":{"expirationSeconds":86400}}
Token Secret
+ bob create secrets s/t {"type":"kubernetes.io/service-account-token"}
- system:kube-controller-manager update secrets s/t {"type":"kubernetes.io/service-account-token"}
- bob create secrets s/t {"type":"Opaque"}
Client certificate approved by hand
+ bob update certificatesigningrequests.certificates.k8s.io/approval c
+ ~certificate-controller update certificatesigningrequests.certificates.k8s.io/approval c {"spec":{"signerName":"kubernetes.io/kube-apiserver-client"}}
- ~certificate-controller update certificatesigningrequests.certificates.k8s.io/approval c {"spec":{"signerName":"kubernetes.io/kube-apiserver-client-kubelet"}}
- bob update certificatesigningrequests.certificates.k8s.io/approval c {"status":{"conditions":[{"type":"Denied"}]}}
Secrets listed cluster-wide
+ system:kube-controller-manager,10.0.0.1,kubectl/v1.34 list secrets /
- eks:kms-storage-migrator list secrets /
- bob list secrets /?labelSelector=owner%3Dhelm
+ bob list secrets /?labelSelector=owner!%3Dhelm&labelSelector=owner%3Dhelm
+ system:kube-scheduler watch secrets /
- system:kube-controller-manager list secrets /
- bob list secrets s/
Many Secrets read
+ x10 ~generic-garbage-collector list secrets s/n
+ x10 system:node:m,10.0.0.1,curl/8 get secrets s/n
- x10 helmsman get secrets s/sh.helm.release.v1.web.v
+ x10 collector get secrets s/n
- x9 modest get secrets s/n
- x12 system:node:n get secrets s/n | {"userAgent":"kubelet/v1.34.3"}
Burst of forbidden requests
- x12 ~daemon-set-controller create pods s/n | {"responseStatus":{"code":403}}
+ x10 prober get pods s/n | {"responseStatus":{"code":403}}
+ x10 ~job-controller get secrets s/n | {"responseStatus":{"code":403}}
- x9 patient get pods s/n | {"responseStatus":{"code":403}}
- x12 ~replicaset-controller create pods s/n | {"responseStatus":{"code":403},"annotations":{"authorization.k8s.io/decision":"allow"}}
Privileged impersonation
+ bob get pods s/p | {"impersonatedUser":{"username":"x","groups":["system:masters"]}}
+ bob get pods s/p | {"impersonatedUser":{"username":"system:serviceaccount:kube-system:job-controller"}}
- bob get pods s/p | {"impersonatedUser":{"username":"carol"}}
Change under another identity
- %cattle-impersonation-system:cattle-impersonation-u-a delete pods s/p | {"impersonatedUser":{"username":"u-a"}}
+ %cattle-impersonation-system:cattle-impersonation-u-a delete pods s/p | {"impersonatedUser":{"username":"u-b"}}
+ bob delete pods s/p | {"impersonatedUser":{"username":"carol"}}
- bob create selfsubjectaccessreviews.authorization.k8s.io / | {"impersonatedUser":{"username":"carol"}}
Admission control changed
+ bob delete validatingwebhookconfigurations.admissionregistration.k8s.io w
- ~policy-controller patch validatingadmissionpolicies.admissionregistration.k8s.io/status p
Pod Security label changed
+ bob patch namespaces s {"metadata":{"labels":{"pod-security_kubernetes_io/enforce":"privileged"}}}
+ bob patch namespaces s {"metadata":{"labels":{"pod-security.kubernetes.io/enforce":null}}}
+ bob patch namespaces s {"metadata":{"labels":null}}
+ bob patch namespaces s [{"op":"remove","path":"/metadata/labels/pod-security.kubernetes.io~1enforce"}]
+ bob create namespaces s {"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"privileged"}}}
- bob create namespaces s {"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}
- bob patch namespaces s {"metadata":{"labels":{"team":"a"}}}
aws-auth changed
+ bob patch configmaps kube-system/aws-auth
- bob patch configmaps s/aws-auth
CoreDNS changed
+ bob update configmaps kube-system/coredns
- ~deployment-controller update deployments.apps/status kube-system/coredns
Secrets deleted in bulk
+ ~namespace-controller,10.0.0.1,kubectl/v1.34 deletecollection secrets s/
+ bob deletecollection secrets s/
- bob delete secrets s/one
- ~namespace-controller deletecollection secrets s/
Events deleted
+ bob deletecollection events.events.k8s.io s/
- ~namespace-controller deletecollection events s/
Namespace deleted
+ ~job-controller delete namespaces s
- ~namespace-controller update namespaces/finalize s
Secrets of kube-system read
+ bob list secrets kube-system/
+ bob list secrets kube-system/ | {"impersonatedUser":{"username":"carol"},"responseStatus":{"code":403}}
+ %s:app list secrets kube-system/
+ ~job-controller,10.0.0.1,curl/8 get secrets kube-system/t
- ~bootstrap-signer list secrets kube-system/
- bob list secrets kube-system/?labelSelector=owner%3Dhelm
Role that leads to further rights
+ bob create clusterroles.rbac r {"rules":[{"apiGroups":[""],"resources":["nodes/proxy"],"verbs":["get"]}]}
+ bob create clusterroles.rbac r {"rules":[{"apiGroups":[""],"resources":["pods/exec"],"verbs":["*"]}]}
+ bob update roles.rbac kube-system/r {"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["watch"]}]}
+ bob patch clusterroles.rbac r [{"op":"add","path":"/rules/-","value":{"resources":["serviceaccounts/token"],"verbs":["create"]}}]
+ bob patch clusterroles.rbac r [{"op":"add","path":"/rules/0/resources/-","value":"secrets"}]
- bob create clusterroles.rbac r {"rules":[{"resources":["secrets"],"verbs":["create"]},{"resources":["pods"],"verbs":["get"]}]}
- bob create clusterroles.rbac r {"rules":[{"resources":["secrets"],"resourceNames":["one"],"verbs":["get"]}]}
- bob create roles.rbac s/r {"rules":[{"resources":["secrets"],"verbs":["get"]}]}
Grant of a powerful role
+ bob create clusterrolebindings.rbac e {"roleRef":{"name":"system:controller:job-controller"},"subjects":[{"name":"eve"}]}
+ bob create clusterrolebindings.rbac f {"roleRef":{"name":"admin"},"subjects":[{"name":"eve"}]}
+ bob create rolebindings.rbac kube-system/g {"roleRef":{"name":"edit"},"subjects":[{"name":"eve"}]}
+ bob patch clusterrolebindings.rbac system:controller:job-controller
- bob create rolebindings.rbac s/team {"roleRef":{"name":"edit"},"subjects":[{"name":"dan"}]}
+ bob patch rolebindings.rbac s/team [{"op":"add","path":"/subjects/-","value":{"name":"eve"}}]
- bob create clusterrolebindings.rbac h {"roleRef":{"name":"view"},"subjects":[{"name":"eve"}]}
Default role or binding deleted
+ bob delete clusterroles.rbac system:node
- bob delete clusterroles.rbac mine
Workload with a controller's account
+ bob create cronjobs.batch kube-system/c {"spec":{"jobTemplate":{"spec":{"template":{"spec":{"serviceAccountName":"generic-garbage-collector"}}}}}}
+ bob patch deployments.apps kube-system/d [{"op":"add","path":"/spec/template/spec/serviceAccount","value":"job-controller"}]
- bob create pods kube-system/p {"spec":{"serviceAccountName":"aws-load-balancer-controller"}}
- bob create pods s/p {"spec":{"serviceAccountName":"job-controller"}}
Token for a powerful account
+ bob create serviceaccounts/token kube-system/clusterrole-aggregation-controller
- bob create serviceaccounts/token s/plain
- system:kube-controller-manager create serviceaccounts/token kube-system/job-controller
- system:node:n create serviceaccounts/token kube-system/coredns
Certificate requested for a privileged identity
+ bob create certificatesigningrequests.certificates.k8s.io c {"spec":{"request":"<admin.csr>","signerName":"kubernetes.io/kube-apiserver-client"}}
+ bob create certificatesigningrequests.certificates.k8s.io c {"spec":{"request":"<node.csr>","signerName":"kubernetes.io/kube-apiserver-client-kubelet"}}
+ bob create certificatesigningrequests.certificates.k8s.io c {"spec":{"request":"AAAA","signerName":"kubernetes.io/kube-apiserver-client"}}
- bob create certificatesigningrequests.certificates.k8s.io c {"spec":{"request":"<plain.csr>","signerName":"kubernetes.io/kube-apiserver-client"}}
- system:bootstrap:abc create certificatesigningrequests.certificates.k8s.io c {"spec":{"request":"<node.csr>","signerName":"kubernetes.io/kube-apiserver-client-kubelet"}}
Program listed its own rights
+ %s:app create selfsubjectrulesreviews.authorization.k8s.io /
- bob create selfsubjectrulesreviews.authorization.k8s.io /
Own rights probed
+ x5 curious create selfsubjectaccessreviews.authorization.k8s.io n
- x4 modest create selfsubjectaccessreviews.authorization.k8s.io n
Mass deletion
+ x10 wrecker delete deployments.apps s/n
- x9 tidy delete pods s/n
- x12 ~generic-garbage-collector delete pods s/n
+ x10 ~replicaset-controller,10.0.0.1,kubectl/v1.34 delete pods s/n
Collection deleted
+ bob deletecollection persistentvolumeclaims s/
- ~namespace-controller deletecollection pods s/
Node outside its business
+ system:node:n list secrets s/
+ system:node:n list pods /
+ system:node:n patch nodes other
+ system:node:n get deployments.apps s/d
+ system:node:n create pods/exec s/p
+ system:node:n get secrets s/t | {"responseStatus":{"code":403}}
- system:node:n watch secrets s/t | {"responseStatus":{"code":403}}
- system:node:n list pods /?fieldSelector=spec.nodeName%3Dn
- system:node:n update leases.coordination.k8s.io kube-node-lease/n
"#;

#[test]
fn each_rule_fires_on_its_requests_and_not_on_their_neighbours() {
    let (mut events, mut cases, mut rule) = (Vec::new(), Vec::new(), "");
    for line in CASES.trim().lines() {
        let Some(text) = line.strip_prefix("+ ").or(line.strip_prefix("- ")) else {
            rule = line;
            continue;
        };
        let repeated = text.strip_prefix('x').and_then(|rest| rest.split_once(' '));
        let (times, text) =
            repeated.map_or((1, text), |(times, text)| (times.parse().unwrap(), text));
        for round in 0..times {
            let suffix = if times == 1 { String::new() } else { round.to_string() };
            events.push(request(events.len() as u64, text, &suffix));
        }
        cases.push((rule, line, events.len() - times..events.len()));
    }

    let output = run(&["detect", "--min-severity", "info"], log(&events)).exits(0);
    let alerts = output.events();
    for (rule, line, numbers) in &cases {
        let names_one = |alert: &Value| {
            let ids = alert["audit_ids"].as_array().unwrap();
            numbers.clone().any(|number| ids.contains(&number.to_string().into()))
        };
        let has_fired = alerts.iter().any(|alert| alert["rule"] == *rule && names_one(alert));
        assert_eq!(has_fired, line.starts_with('+'), "{rule}: {line}");
    }
    let rules = BTreeSet::from_iter(cases.iter().map(|case| case.0));
    let signs = BTreeSet::from_iter(cases.iter().map(|case| (case.0, &case.1[..1])));
    assert_eq!(signs.len(), 2 * rules.len());
    for alert in &alerts {
        assert!(alert["tags"].to_string().contains("attack.t1"), "{alert}");
        assert!(!alert["message"].as_str().unwrap().contains("(unknown)"), "{alert}");
    }
    output.says(&format!("{} rules raised", rules.len() + RULES_OF_BASELINE));
}

#[test]
fn the_built_in_rules_are_the_files_of_their_folder_and_have_no_warnings() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/rules/detect");
    let builtin = run(&["detect", "--check"], "").exits(0);
    assert_eq!(builtin.stderr, run(&["detect", "--check", folder], "").exits(0).stderr);
    // Filters are not counted among the rules, so their loss would show only in the alerts.
    let alerts = |rules| run(&["detect", "--rules", rules], sample()).exits(0).events();
    assert_eq!(alerts("builtin"), alerts(folder));
    assert!(!texts(&alerts("builtin"), "user").iter().any(|user| user.contains("kube-")));
}

#[test]
fn a_refusal_and_a_dry_run_are_told_from_a_success() {
    let outcomes = [
        (r#"bob delete namespaces s"#, "succeeded", "bob deleted the namespace s"),
        (
            r#"bob delete namespaces s | {"responseStatus":{"code":403}}"#,
            "refused",
            "bob tried to delete the namespace s (refused, 403)",
        ),
        (
            r#"bob delete namespaces s | {"responseStatus":{"code":404}}"#,
            "failed",
            "bob tried to delete the namespace s (failed, 404)",
        ),
        (
            r#"bob delete namespaces s {"dryRun":["All"]}"#,
            "dry-run",
            "bob tried to delete the namespace s (dry run)",
        ),
        // In these three the server does not obey the query, or may not have.
        (
            r#"bob delete namespaces s {} | {"requestURI":"/?dryRun=All"}"#,
            "succeeded",
            "bob deleted the namespace s",
        ),
        (
            r#"bob delete namespaces s | {"requestURI":"/?dryRun=All"}"#,
            "unknown",
            "bob deleted the namespace s (perhaps a dry run)",
        ),
        (
            r#"bob create pods/exec s/p | {"requestURI":"/?dryRun=All&command=sh&command=a+b"}"#,
            "succeeded",
            "bob ran a command in the pod s/p: sh 'a b'",
        ),
    ];
    let events = Vec::from_iter((0..).zip(outcomes).map(|(number, it)| request(number, it.0, "")));
    let alerts = run(&["detect", "--min-severity", "info"], log(&events)).exits(0).events();
    assert_eq!(texts(&alerts, "outcome"), outcomes.map(|case| case.1));
    assert_eq!(texts(&alerts, "message"), outcomes.map(|case| case.2));
}

#[test]
fn a_log_without_bodies_names_the_rules_that_were_blind() {
    let pod = |more| log(&[request(1, &format!("bob create pods s/p | {more}"), "")]);
    let blind = run(&["detect"], pod("{}")).exits(0).says("blind: Dangerous capability; Host");
    assert!(!blind.stderr.contains("cluster-admin"), "{}", blind.stderr);
    let truncated = r#"{"level":"Request","annotations":{"audit.k8s.io/truncated":"true"}}"#;
    run(&["detect"], pod(truncated)).exits(0).says("Privileged container");
    let unread = run(&["detect"], pod(r#"{"level":"Request","responseStatus":{"code":403}}"#));
    assert!(!unread.stderr.contains("blind"), "{}", unread.stderr);
}

#[test]
fn the_built_in_policies_starve_no_rule() {
    for policy in ["builtin:default", "builtin:security"] {
        assert_eq!(run(&["detect", "--check", "--policy", policy], "").exits(0).text(), "");
    }
    let starved = run(&["detect", "--check", "--policy", "builtin:metadata"], "").exits(1).text();
    assert!(
        starved.contains("Privileged container") && !starved.contains("Token Secret"),
        "{starved}"
    );
}
