"""The built-in rules, and rules in Falco's language, on requests made to a real kube-apiserver."""

import base64
import json
import os

import pytest
from harness import AUDIT_PROC
from harness.cluster import TOKENS, cluster, controller_manager, write_policy
from harness.process import run

CORE, APPS = "/api/v1/namespaces/shop", "/apis/apps/v1/namespaces/shop"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CERTIFICATES = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
JSON_PATCH, MERGE, STRATEGIC, APPLY = (f"application/{kind}" for kind in [
    "json-patch+json", "merge-patch+json", "strategic-merge-patch+json", "apply-patch+yaml"])
PRIVILEGED = {"securityContext": {"privileged": True}}


def named(name, **keys):
    return {"metadata": {"name": name}, **keys}


def spec(container=None, **keys):
    return {"containers": [{"name": "c", "image": "example.com/app:1", **(container or {})}], **keys}


def deployment(name, pod_spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    return named(name, apiVersion="apps/v1", kind="Deployment",
                 spec={"selector": {"matchLabels": labels}, "template": template})


def binding(name, role, group):
    return named(name, roleRef={"kind": "ClusterRole", "name": role}, subjects=[{"kind": "Group", "name": group}])


def role(name, verb, resource):
    return named(name, rules=[{"apiGroups": [""], "resources": [resource], "verbs": [verb]}])


def template_patch(pod_spec):
    return {"spec": {"template": {"spec": pod_spec}}}


def make_requests(server, folder):
    """Returns the rules and outcomes that each request is meant to raise, by its audit ID."""
    expected = {}

    def send(rules, method, path, body=None, kind=None, outcome="succeeded", token="admin", **headers):
        audit_id = f"step-{len(expected)}"
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        answer = server.send(method, path, body, token,
                             {"Audit-ID": audit_id, "Content-Type": kind or "application/json", **headers})
        assert (answer[0] < 400) == (outcome in ("succeeded", "dry-run")), answer
        expected[audit_id] = {(rule, outcome) for rule in rules.split("; ") if rule}
        return answer[1]

    send("", "POST", "/api/v1/namespaces", named("shop"))
    server.wait_until("it has an account", lambda: server.call("GET", f"{CORE}/serviceaccounts/default") == 200)
    send("", "POST", f"{CORE}/pods", named("plain", spec=spec()))
    send("Privileged container", "POST", f"{CORE}/pods", named("root", spec=spec(PRIVILEGED)))
    send("Host namespace", "POST", f"{CORE}/pods?dryRun=All", named("net", spec=spec(hostNetwork=True)),
         outcome="dry-run")
    send("Host namespace; Host path", "POST", f"{CORE}/pods",
         named("host", spec=spec(hostPID=True, hostIPC=True, volumes=[{"name": "v", "hostPath": {"path": "/"}}])))
    send("Ephemeral container; Privileged container", "PATCH", f"{CORE}/pods/plain/ephemeralcontainers",
         {"spec": {"ephemeralContainers": [{"name": "e", "image": "sh", **PRIVILEGED}]}}, STRATEGIC)

    web, container = f"{APPS}/deployments/web", "/spec/template/spec/containers/0"
    send("", "POST", f"{APPS}/deployments", deployment("web", spec()))
    send("Privileged container", "PATCH", web,
         [{"op": "add", "path": f"{container}/securityContext", "value": {"privileged": True}}], JSON_PATCH)
    # This comes first, or a controller's copy of the next patch would be the first to show a host namespace.
    send("Host namespace", "PATCH", web, template_patch({"hostIPC": True}), MERGE)
    send("JSON patch that copies a value", "PATCH", web,
         [{"op": "copy", "from": f"{container}/securityContext/privileged", "path": "/spec/template/spec/hostPID"}],
         JSON_PATCH)
    capable = {"name": "i", "image": "sh", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}
    send("Dangerous capability", "PATCH", web, template_patch({"initContainers": [capable]}), STRATEGIC)
    send("Privileged container", "PUT", web, deployment("web", spec(PRIVILEGED)))
    send("Privileged container", "PATCH", f"{APPS}/deployments/applied?fieldManager=m",
         deployment("applied", spec(PRIVILEGED)), APPLY)
    server.wait_until("the controllers have copied the template",
                      lambda: server.send("GET", f"{CORE}/pods?labelSelector=app=applied")[1]["items"])

    send("Grant of cluster-admin", "POST", f"{RBAC}/clusterrolebindings", binding("ops", "cluster-admin", "ops"))
    send("Grant of cluster-admin", "PATCH", f"{RBAC}/clusterrolebindings/ops",
         [{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": "eve"}}], JSON_PATCH)
    send("Role with a wildcard", "POST", f"{RBAC}/clusterroles", role("wide", "get", "*"))
    send("Role with escalate, bind or impersonate", "POST", f"{RBAC}/clusterroles", role("as", "impersonate", "users"))
    send("Role aggregation changed", "POST", f"{RBAC}/clusterroles",
         named("sum", aggregationRule={"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}))
    send("Role aggregation changed", "PATCH", f"{RBAC}/clusterroles/as",
         {"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-admin": "true"}}}, MERGE)
    send("Role that leads to further rights", "POST", f"{RBAC}/clusterroles", role("shell", "create", "pods/exec"))
    send("Grant to anonymous or all users", "POST", f"{RBAC}/namespaces/shop/rolebindings",
         binding("open", "wide", "system:unauthenticated"))
    question = {"spec": {"groups": ["system:unauthenticated"],
                         "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "shop"}}}
    server.wait_until("the binding counts", lambda: server.send(
        "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", question)[1]["status"]["allowed"])
    send("Anonymous request allowed", "GET", f"{CORE}/pods/plain", token="")

    # No node runs the pod, so these fail once they have been let through.
    send("Exec into a pod", "GET", f"{CORE}/pods/plain/exec?command=id&stdout=true", outcome="failed")
    send("Attach to a pod", "POST", f"{CORE}/pods/plain/attach?stdout=true", outcome="failed")
    send("Port forwarded from a pod", "POST", f"{CORE}/pods/plain/portforward", token="user-0", outcome="refused")
    send("Kubelet reached through nodes/proxy", "GET", "/api/v1/nodes/none/proxy/pods", outcome="failed")

    tokens = f"{CORE}/serviceaccounts/default/token"
    send("", "POST", tokens, {"spec": {"expirationSeconds": 3600}})
    minted = send("Token for more than a day", "POST", f"{tokens}?dryRun=All", {"spec": {"expirationSeconds": 200_000}})
    assert server.call("GET", "/api", token=minted["status"]["token"]) == 200, "the dry run gave a token that works"
    send("Token Secret", "POST", f"{CORE}/secrets", {
        "metadata": {"name": "t", "annotations": {"kubernetes.io/service-account.name": "default"}},
        "type": "kubernetes.io/service-account-token"})
    asked = run("openssl", "req", "-new", "-newkey", "ed25519", "-nodes", "-keyout", folder / "key", "-subj", "/CN=e")
    request = send("", "POST", CERTIFICATES, named("eve", spec={
        "request": base64.b64encode(asked.stdout).decode(), "usages": ["client auth"],
        "signerName": "kubernetes.io/kube-apiserver-client"}))
    send("Client certificate approved by hand", "PUT", f"{CERTIFICATES}/eve/approval",
         request | {"status": {"conditions": [{"type": "Approved", "status": "True"}]}})
    send("Secrets listed cluster-wide", "GET", "/api/v1/secrets")
    send("Privileged impersonation", "GET", f"{CORE}/pods", Impersonate_User="x", Impersonate_Group="system:masters")
    send("Change under another identity", "DELETE", f"{CORE}/pods/root", Impersonate_User="eve")

    send("Admission control changed", "POST", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
         named("empty"))
    send("Pod Security label changed", "PATCH", CORE,
         {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}, MERGE)
    send("Privileged container", "POST", f"{CORE}/pods", named("late", spec=spec(PRIVILEGED)), outcome="refused")
    send("aws-auth changed", "POST", "/api/v1/namespaces/kube-system/configmaps", named("aws-auth"))
    send("CoreDNS changed", "POST", "/api/v1/namespaces/kube-system/configmaps", named("coredns"))
    send("Events deleted", "DELETE", f"{CORE}/events")
    for number in range(10):
        assert server.call("POST", f"{CORE}/secrets", named(f"s{number}")) == 201
        assert server.call("GET", f"{CORE}/secrets/s{number}") == 200
        assert server.call("GET", f"{CORE}/secrets/s{number}", token="user-1") == 403
    send("Namespace deleted", "DELETE", CORE)
    server.wait_until("the namespace is empty", lambda: not server.send("GET", f"{APPS}/deployments")[1]["items"])
    return expected


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detect")
    policy = write_policy(folder / "policy.json", {"level": "RequestResponse"})
    # The rules know the controller manager by its name, so it must not run as the administrator.
    tokens, kubeconfig = folder / "more-tokens.csv", folder / "manager.json"
    tokens.write_text(f"{TOKENS}manager,system:kube-controller-manager,uid-manager\n")
    with cluster(folder, policy, "--allow-privileged", f"--token-auth-file={tokens}") as server:
        kubeconfig.write_text(server.kubeconfig.read_text().replace('"token": "admin"', '"token": "manager"'))
        server.kubeconfig = kubeconfig
        with controller_manager(server, "deployment", "replicaset", "serviceaccount", "namespace", "garbagecollector",
                                "clusterrole-aggregation"):
            expected = make_requests(server, folder)
    return server.log, expected


def detect(log, *options):
    return [json.loads(line) for line in run(AUDIT_PROC, "detect", log, *options).stdout.splitlines()]


def test_each_request_raises_its_alerts_and_the_control_plane_none(recorded):
    log, expected = recorded
    found, counted = {audit_id: set() for audit_id in expected}, set()
    for alert in detect(log, "--min-severity", "info"):
        if "outcome" in alert:
            found.setdefault(alert["audit_ids"][0], set()).add((alert["rule"], alert["outcome"]))
        else:
            counted.add((alert["rule"], alert["user"]))
    assert found == expected
    assert counted == {("Many Secrets read", "admin"), ("Burst of forbidden requests", "user-1")}


def names_by_rule(log, rules):
    """The names of the objects that the steps made, for each rule that fired on a step."""
    objects = {event["auditID"]: event.get("objectRef", {}).get("name")
               for event in map(json.loads, log.read_text().splitlines())}
    names = {}
    for alert in detect(log, "--rules", rules):
        if alert["audit_ids"][0].startswith("step-"):
            names.setdefault(alert["rule"], set()).add(objects[alert["audit_ids"][0]])
    return names


def test_falcos_fields_find_what_the_server_logged(recorded, tmp_path):
    conditions = {
        "ka.req.pod.containers.privileged intersects (true)": {"root", "late"},
        "ka.req.pod.ephemeralContainers.privileged in (true)": {"plain"},
        "ka.req.pod.volumes.hostpath in (/) and ka.req.pod.host_pid = true": {"host"},
        "ka.req.binding.role = cluster-admin and ka.req.binding.subjects.group_names in (ops)": {"ops"},
        'ka.req.role.rules.resources intersects ("*", pods/exec)': {"wide", "shell"},
        "ka.uri.param[command] = id and ka.auth.decision = allow": {"plain"},
        "ka.impuser.name = eve and ka.sourceips in (127.0.0.1)": {"root"}}
    rules = tmp_path / "rules.yaml"
    rules.write_text(json.dumps([{"rule": condition, "desc": "", "condition": condition, "output": "%ka.verb",
                                  "priority": "INFO", "source": "k8s_audit"} for condition in conditions]))
    assert names_by_rule(recorded[0], rules) == conditions


# Falco's own file is not in this repository.
if stock_rules := os.environ.get("FALCO_RULES"):
    def test_falcos_stock_rules_fire(recorded):
        expected = {
            "Create Privileged Pod": {"root", "late"}, "Create Sensitive Mount Pod": {"host"},
            "Create HostNetwork Pod": {"net"}, "Create HostPid Pod": {"host"}, "Create HostIPC Pod": {"host"},
            "EphemeralContainers Created": {"plain"}, "Attach to cluster-admin Role": {"ops"},
            "ClusterRole With Wildcard Created": {"wide"}, "ClusterRole With Pod Exec Created": {"shell"},
            "ClusterRole With Write Privileges Created": {"shell"}, "Anonymous Request Allowed": {"plain"}}
        names = names_by_rule(recorded[0], stock_rules)
        assert {rule: names.get(rule) for rule in expected} == expected
