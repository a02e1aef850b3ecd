"""`audit-proc history` against what a real kube-apiserver returned, and did, for a seeded series of changes."""

import copy
import json
import random
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
import yaml
from harness import AUDIT_PROC
from harness.cluster import cluster, controller_manager, write_policy
from harness.process import run, wait_until

MERGE, STRATEGIC, JSON_PATCH, APPLY = (
    f"application/{name}" for name in
    ("merge-patch+json", "strategic-merge-patch+json", "json-patch+json", "apply-patch+yaml"))
APPS, CORE = "/apis/apps/v1/namespaces/{}/{}", "/api/v1/namespaces/{}/{}"
WIDGETS = "/apis/example.com/v1/widgets"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
VERSION = {
    "name": "v1", "served": True, "storage": True,
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    "subresources": {"status": {}, "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}},
}
DEFINITION = {
    "metadata": {"name": "widgets.example.com"},
    "spec": {"group": "example.com", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
             "versions": [VERSION]},
}
PERSON = {"Impersonate-User": "alice", "Impersonate-Group": "system:masters"}


def pod_spec(image="web:1"):
    return {"containers": [{"name": "web", "image": image}]}


def workload(kind, name, image="web:1"):
    labels = {"app": name}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {
        "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec(image)}}}


@dataclass
class Check:
    step: str
    subject: str
    time: str
    # What a GET returned, or None for a 404.
    stored: dict | None
    # Whether the log of writes alone has the result of the step.
    is_logged: bool


class Series:
    """Changes one object, and notes after each step what the server has."""

    def __init__(self, server, checks, subject, collection, name):
        self.server, self.checks, self.subject, self.collection, self.name = server, checks, subject, collection, name

    def get(self):
        code, stored = self.server.send("GET", f"{self.collection}/{self.name}")
        assert code in (200, 404), stored
        return stored if code == 200 else None

    def step(self, step, method, suffix="", body=None, codes=(200, 201), patch=None, on_collection=False, logged=True):
        path = self.collection + ("" if on_collection else f"/{self.name}") + suffix
        code, answer = self.server.send(method, path, body, headers={"Content-Type": patch} if patch else None)
        assert code in codes, (step, answer)
        self.name = self.name or answer["metadata"]["name"]
        stored = self.get()
        # The server logs a request after it has answered, so the time is taken once the GET is in the log.
        marker = f"step-{len(self.checks)}."
        self.server.call("GET", f"{self.collection}/{self.name}", headers={"Audit-ID": marker})
        wait_until("the step is logged", lambda: is_logged(self.server, marker))
        now = datetime.now(UTC).isoformat()
        self.checks.append(Check(step, f"{self.subject}/{self.name}", now, stored, logged))


def is_logged(server, marker):
    """Whether all requests of the test, which alone has no user agent, have their last event in the log."""
    log = server.log.read_bytes()
    own = [line for line in log.splitlines() if b'"userAgent"' not in line]
    received = sum(b'"stage":"RequestReceived"' in line for line in own)
    return marker.encode() in log and len(own) == 2 * received


def change_a_deployment(it, chance):
    def image():
        return f"web:{chance.randrange(1000)}"

    def containers(**fields):
        return {"spec": {"template": {"spec": {"containers": [{"name": "web", **fields}]}}}}

    def updated(**spec):
        stored = it.get()
        return {**stored, "spec": {**stored["spec"], **spec}}

    def stale():
        stored = updated(replicas=77)
        stored["metadata"]["resourceVersion"] = "1"
        return stored

    def scale(replicas):
        return {"kind": "Scale", "apiVersion": "autoscaling/v1", "metadata": {"name": it.name},
                "spec": {"replicas": replicas}}

    def create():
        if chance.random() < 0.5:
            it.step("create", "POST", body=workload("Deployment", it.name, image()), on_collection=True)
        else:
            it.step("create by apply", "PATCH", "?fieldManager=a", workload("Deployment", it.name, image()),
                    patch=APPLY)

    def recreate():
        it.step("delete", "DELETE")
        create()

    def recreate_past_a_dry_run_in_the_url():
        it.step("delete with a body, which overrules the URL", "DELETE", "?dryRun=All", {"gracePeriodSeconds": 0})
        assert it.get() is None
        create()

    def recreate_with_all():
        it.step("deletecollection", "DELETE", on_collection=True)
        create()

    def recreate_with_finalizer():
        it.step("add finalizer", "PATCH", body={"metadata": {"finalizers": ["example.com/hold"]}}, patch=MERGE)
        it.step("delete while held", "DELETE")
        it.step("patch while held", "PATCH", body=containers(image=image()), patch=STRATEGIC)
        it.step("remove finalizer", "PATCH", body={"metadata": {"finalizers": None}}, patch=MERGE)
        create()

    number = chance.randrange
    steps = [
        lambda: it.step("update", "PUT", body=updated(minReadySeconds=number(99))),
        lambda: it.step("update that changes nothing", "PUT", body=updated()),
        lambda: it.step("merge patch", "PATCH", body={"spec": {"paused": number(2) == 1}}, patch=MERGE),
        lambda: it.step("strategic patch", "PATCH", patch=STRATEGIC,
                        body=containers(env=[{"name": f"V{number(3)}", "value": f"<é&{number(9)}>"}])),
        lambda: it.step("JSON patch", "PATCH", patch=JSON_PATCH,
                        body=[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image()}]),
        lambda: it.step("apply", "PATCH", "?fieldManager=b&force=true", workload("Deployment", it.name, image()),
                        patch=APPLY),
        lambda: it.step("patch scale", "PATCH", "/scale", {"spec": {"replicas": number(1, 9)}}, patch=MERGE),
        lambda: it.step("update scale", "PUT", "/scale", scale(number(1, 9))),
        lambda: it.step("scale to zero", "PUT", "/scale", scale(0)),
        lambda: it.step("status", "PATCH", "/status", {"status": {"replicas": number(9)}, "spec": {"replicas": 55}},
                        patch=MERGE),
        lambda: it.step("dry patch", "PATCH", "?dryRun=All", containers(image="dry"), patch=STRATEGIC),
        lambda: it.step("dry scale", "PUT", "/scale?dry%52un=All", scale(66)),
        lambda: it.step("dry delete", "DELETE", "?dryRun=All"),
        lambda: it.step("dry delete by its body", "DELETE", body={"dryRun": ["All"]}),
        lambda: it.step("dry deletecollection", "DELETE", "?dryRun=All", on_collection=True),
        lambda: it.step("deletecollection of others", "DELETE", "?labelSelector=a%3Db", on_collection=True),
        lambda: it.step("invalid", "PATCH", body={"spec": {"replicas": -1}}, patch=MERGE, codes=[422]),
        lambda: it.step("conflict", "PUT", body=stale(), codes=[409]),
        lambda: it.step("create again", "POST", body=workload("Deployment", it.name), on_collection=True, codes=[409]),
        recreate, recreate_past_a_dry_run_in_the_url, recreate_with_all, recreate_with_finalizer,
    ]
    create()
    for step in chance.sample(steps * 2, 2 * len(steps)):
        step()


def change_pods(server, checks):
    def started():
        it = Series(server, checks, "po", CORE.format("default", "pods"), "")
        it.step("generateName", "POST", body={"metadata": {"generateName": "job-"}, "spec": pod_spec()},
                on_collection=True)
        it.step("binding", "POST", "/binding", {"metadata": {"name": it.name}, "target": {"name": "node"}},
                logged=False)
        report(it)
        return it

    def report(it):
        it.step("the kubelet's status", "PATCH", "/status", {"status": {"message": str(len(checks))}}, patch=MERGE)

    def evict(it, step, logged, **options):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": it.name}, "deleteOptions": options}
        it.step(step, "POST", "/eviction", body, logged=logged)

    def stop(it):
        report(it)
        it.step("the kubelet's deletion", "DELETE", body={"gracePeriodSeconds": 0})

    it = started()
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "shell"}]}}
    it.step("ephemeral container", "PATCH", "/ephemeralcontainers", debugger, patch=STRATEGIC)
    it.step("graceful deletion", "DELETE")
    stop(it)
    it = started()
    it.step("run", "PATCH", "/status", {"status": {"phase": "Running"}}, patch=MERGE)
    evict(it, "dry eviction", True, dryRun=["All"])
    evict(it, "eviction", False)
    stop(it)
    evicted = it.name
    it = started()
    it.step("graceful deletecollection", "DELETE", on_collection=True, logged=False)
    stop(it)
    return evicted


def change_a_custom_resource(it):
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": it.name}, "spec": {"size": 1}}
    it.step("create", "POST", body=widget, on_collection=True)
    it.step("merge patch", "PATCH", body={"spec": {"parts": [{"a": 1.5}, None, []]}}, patch=MERGE)
    it.step("scale, in a field of its own", "PATCH", "/scale", {"spec": {"replicas": 4}}, patch=MERGE, logged=False)
    it.step("status", "PATCH", "/status", {"status": {"size": 4}}, patch=MERGE)
    it.step("apply", "PATCH", "?fieldManager=a&force=true", widget, patch=APPLY)


def delete_owners_and_a_namespace(server):
    def create(path, body, owner=None):
        if owner:
            reference = {key: owner["metadata"][key] for key in ("name", "uid")}
            reference |= {"apiVersion": "apps/v1", "kind": owner["kind"], "blockOwnerDeletion": True}
            body["metadata"]["ownerReferences"] = [reference]
        code, made = server.send("POST", path, body)
        assert code == 201, made
        return made

    for namespace in ("owners", "doomed"):
        create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    create(APPS.format("doomed", "deployments"), workload("Deployment", "tenant"))
    for policy in ("Background", "Foreground", "Orphan"):
        name = policy.lower()
        deployment = create(APPS.format("owners", "deployments"), workload("Deployment", name))
        replica_set = create(APPS.format("owners", "replicasets"), workload("ReplicaSet", name), deployment)
        create(CORE.format("owners", "pods"), {"metadata": {"name": name}, "spec": pod_spec()}, replica_set)

    def is_gone(path):
        return lambda: server.call("GET", path) == 404

    assert server.call("DELETE", "/api/v1/namespaces/doomed", headers=PERSON) == 200
    # Once the collector has deleted these two, whose owner does not exist, it has seen all earlier objects.
    nobody = {"kind": "Deployment", "metadata": {"name": "nobody", "uid": "0"}}
    create(APPS.format("owners", "replicasets"), workload("ReplicaSet", "stray"), nobody)
    create(CORE.format("owners", "pods"), {"metadata": {"name": "stray"}, "spec": pod_spec()}, nobody)
    for path in (APPS.format("owners", "replicasets/stray"), CORE.format("owners", "pods/stray")):
        wait_until(f"{path} is gone", is_gone(path))
    for policy in ("Background", "Foreground", "Orphan"):
        path = APPS.format("owners", f"deployments/{policy.lower()}")
        assert server.call("DELETE", path, {"propagationPolicy": policy}, headers=PERSON) == 200
        wait_until(f"{path} is gone", is_gone(path))
    assert server.call("DELETE", f"{DEFINITIONS}/widgets.example.com", headers=PERSON) == 200
    for path in (CORE.format("owners", "pods/background"), CORE.format("owners", "pods/foreground"),
                 APPS.format("owners", "replicasets/foreground"), "/api/v1/namespaces/doomed"):
        wait_until(f"{path} is gone", is_gone(path))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A folder with the server's log in several forms, the checks of the series, and the evicted Pod's name."""
    folder, checks = tmp_path_factory.mktemp("history"), []
    resources = [{"resources": ["pods/*", "namespaces/*"]}, {"group": "apps"}, {"group": "example.com"},
                 {"group": "apiextensions.k8s.io"}]
    policy = write_policy(folder / "policy.json", {"level": "RequestResponse", "resources": resources})
    with cluster(folder, policy, "--disable-admission-plugins=ServiceAccount") as server:
        assert server.call("POST", DEFINITIONS, DEFINITION) == 201
        wait_until("widgets are served", lambda: server.call("GET", WIDGETS) == 200)
        with controller_manager(server, "namespace-controller", "garbage-collector-controller"):
            web = Series(server, checks, "deploy", APPS.format("default", "deployments"), "web")
            change_a_deployment(web, random.Random(18))
            evicted = change_pods(server, checks)
            change_a_custom_resource(Series(server, checks, "Widget", WIDGETS, "first"))
            delete_owners_and_a_namespace(server)
        server.stop()
        lines = server.log.read_bytes().splitlines(keepends=True)

    (folder / "all.log").write_bytes(b"".join(lines))
    # Without this, the GETs of the test would hand `history` the answers.
    writes = [line for line in lines if json.loads(line)["verb"] not in ("get", "list", "watch")]
    (folder / "writes.log").write_bytes(b"".join(writes))
    chance = random.Random(1)
    (folder / "shuffled.log").write_bytes(b"".join(chance.sample(writes * 2, 2 * len(writes))))
    run(AUDIT_PROC, "convert", folder / "writes.log", "--output", f"{folder}/dataset/")
    return folder, checks, evicted


def entries(subject, log, *options):
    lines = run(AUDIT_PROC, "history", subject, log, "--format=json", *options).stdout.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("log", ["writes.log", "all.log"])
def test_after_each_step_the_object_is_what_a_get_returned(recording, log):
    folder, checks, _ = recording
    assert len(checks) > 80
    for number, check in enumerate(checks):
        # With the reads in the log, the steps that the writes alone can follow are only sampled.
        if log == "all.log" and check.is_logged and number % 4:
            continue
        form, parse = [("json", json.loads), ("yaml", yaml.safe_load)][number % 2]
        command = [AUDIT_PROC, "history", check.subject, folder / log, "--at", check.time, f"--format={form}"]
        done = subprocess.run(command, capture_output=True, check=False)
        if check.stored is None:
            assert (done.returncode, done.stdout) == (1, b"") and b"did not exist then" in done.stderr, (check, done)
        elif not check.is_logged and log == "writes.log":
            assert (done.returncode, done.stdout) == (1, b"") and b"have the result of" in done.stderr, (check, done)
        else:
            expected = copy.deepcopy(check.stored)
            expected["metadata"].pop("managedFields", None)
            assert done.returncode == 0, (check, done)
            assert parse(done.stdout) == expected, check.step


def test_a_complete_log_leaves_nothing_in_doubt(recording):
    folder = recording[0]
    history = entries("deploy/web", folder / "writes.log")
    assert {entry["effect"] for entry in history} == {"created", "changed", "none", "deleting", "deleted"}
    assert not [note for entry in history for note in entry["notes"] if "the log" in note]
    assert entries("deploy/web", folder / "all.log") == history


@pytest.mark.parametrize("log", ["shuffled.log", "dataset"])
def test_order_copies_and_storage_make_no_difference(recording, log):
    folder, _, evicted = recording
    for subject in ("deploy/web", f"pod/{evicted}", "pod/foreground", "widgets.example.com/first"):
        assert entries(subject, folder / log, "--all") == entries(subject, folder / "writes.log", "--all")


@pytest.mark.parametrize(("subject", "last_cause"), [
    ("rs/background", "deployments/background"), ("pod/background", "deployments/background"),
    ("rs/foreground", "deployments/foreground"), ("pod/foreground", "deployments/foreground"),
    ("deploy/foreground", "deployments/foreground"), ("deploy/tenant", "namespaces/doomed"),
    ("ns/doomed", "namespaces/doomed"),
])
def test_a_deletion_by_a_controller_leads_back_to_the_person(recording, subject, last_cause):
    end = entries(subject, recording[0] / "writes.log")[-1]
    start = end["causes"][-1]
    assert end["effect"] == "deleted" and end["user"].startswith("system:serviceaccount:kube-system:")
    assert (f"{start['resource']}/{start['name']}", start["impersonated"]) == (last_cause, "alice")


def test_an_orphan_lives_on_and_a_custom_resource_goes_with_its_definition(recording):
    log = recording[0] / "writes.log"
    assert [entry["effect"] for entry in entries("rs/orphan", log)] == ["created", "changed"]
    orphan = json.loads(run(AUDIT_PROC, "history", "rs/orphan", log, "--at=1ms", "--format=json").stdout)
    assert "ownerReferences" not in orphan["metadata"] and orphan["spec"]["replicas"] == 1
    end = entries("widget/first", log)[-1]
    assert (end["name"], end["impersonated"]) == ("widgets.example.com", "alice")
    assert run(AUDIT_PROC, "history", "widget/first", log, "--at=1ms", status=1).stdout == b""


def test_an_eviction_is_the_start_of_the_kubelets_deletion(recording):
    folder, _, evicted = recording
    history = entries(f"pod/{evicted}", folder / "writes.log")
    evictions = [(entry["outcome"], entry["effect"]) for entry in history if entry["subresource"] == "eviction"]
    assert evictions == [("dry-run", "none"), ("done", "deleting")]
    assert (history[-1]["effect"], history[-1]["causes"][-1]["subresource"]) == ("deleted", "eviction")


def test_the_history_of_all_has_each_objects_own_and_folds_what_the_controllers_did(recording):
    folder = recording[0]
    listed = entries("all", folder / "writes.log")
    assert [entry["time"] for entry in listed] == sorted(entry["time"] for entry in listed)
    flat = [each for entry in listed for each in [entry, *entry["follow_ups"]]]
    own = {entry["audit_id"]: entry["changes"] for entry in entries("deploy/web", folder / "writes.log")
           if entry["changes"]}
    assert len(own) > 5
    assert {entry["audit_id"]: entry["changes"] for entry in flat if entry["audit_id"] in own} == own

    def follow_ups(name):
        deletion = next(entry for entry in listed if (entry["name"], entry["verb"]) == (name, "delete"))
        return {(entry["resource"], entry["effect"]) for entry in deletion["follow_ups"]}

    assert {("replicasets", "deleted"), ("pods", "deleted")} <= follow_ups("background") & follow_ups("foreground")
    assert {("deployments", "deleted"), ("namespaces", "deleted")} <= follow_ups("doomed")
    for log in ("shuffled.log", "dataset"):
        assert entries("all", folder / log) == listed
