"""A real kube-apiserver judges what `rbac` generates: it must be enough, and no more."""

import itertools
import json
import random
from typing import NamedTuple

import pytest
import yaml
from harness import AUDIT_PROC
from harness.cluster import cluster, write_policy
from harness.process import Process, run

WORKLOAD, SCHEDULER, OPERATOR = "user-0", "user-1", "user-2"
SPARE_USERS = (f"user-{number}" for number in range(3, 200))
NAMESPACES = ["shop", "batch", "media"]
NAMES = ["one", "two", "three"]
COLLECTIONS = ["/api/v1/namespaces/{}/configmaps", "/api/v1/namespaces/{}/serviceaccounts"]
NAMED_VERBS = ["get", "update", "patch", "delete"]
UNNAMED_VERBS = ["list", "create", "deletecollection"]


class Step(NamedTuple):
    method: str
    path: str
    body: object = None
    headers: dict = {}
    creates: bool = False

    def send(self, server, user):
        if self.creates:
            server.call("DELETE", self.path.split("?")[0])
        return server.call(self.method, self.path, self.body, token=user, headers=self.headers)


def plain_step(verb, collection, namespace, name):
    path, body = collection.format(namespace), {"metadata": {"name": name or "made"}}
    return {
        "get": Step("GET", f"{path}/{name}"),
        "update": Step("PUT", f"{path}/{name}", body),
        "patch": Step("PATCH", f"{path}/{name}", {}, {"Content-Type": "application/merge-patch+json"}),
        "delete": Step("DELETE", f"{path}/{name}?dryRun=All"),
        "list": Step("GET", path),
        "create": Step("POST", f"{path}?dryRun=All", body),
        "deletecollection": Step("DELETE", f"{path}?labelSelector=absent"),
    }[verb]


PLAIN_STEPS = [plain_step(verb, collection, namespace, name)
               for collection, namespace in itertools.product(COLLECTIONS, NAMESPACES)
               for verb, name in [*itertools.product(NAMED_VERBS, NAMES), *((verb, None) for verb in UNNAMED_VERBS)]]
SEEDED_STEPS = random.Random(1).sample(PLAIN_STEPS, 24)


def apply_step(name):
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
    return Step("PATCH", f"/api/v1/namespaces/shop/secrets/{name}?fieldManager=test", body,
                {"Content-Type": "application/apply-patch+yaml"}, creates=True)


def lease_step(name):
    return Step("PUT", f"/apis/coordination.k8s.io/v1/namespaces/batch/leases/{name}", {"metadata": {"name": name}},
                creates=True)


def as_somebody(user, **more):
    return Step("GET", "/version", headers={"Impersonate-User": user} | {
        f"Impersonate-{key.replace('_', '-')}": value for key, value in more.items()})


def selected(name, more=""):
    return Step("GET", f"/api/v1/namespaces/media/endpoints?fieldSelector=metadata.name%3D{name}{more}")


SPECIAL_STEPS = [
    apply_step("applied"),
    lease_step("lock"),
    Step("GET", "/api/v1/namespaces/shop/pods/web/exec?command=sh&stdout=1"),
    Step("POST", "/api/v1/namespaces/shop/pods/web/exec?command=sh&stdout=1"),
    Step("POST", "/api/v1/namespaces/shop/serviceaccounts/one/token", {"spec": {}}),
    selected("web"),
    selected("web", "&watch=1&resourceVersion=invalid"),
    Step("GET", "/api/v1/services"),
    Step("GET", "/api/v1/namespaces/shop/services"),
    Step("GET", "/api/v1/namespaces/absent"),
    Step("GET", "/apis/apps/v1/namespaces/shop/deployments/web/scale"),
    Step("GET", "/readyz/ping?verbose"),
    as_somebody("carol", Group="dev", Uid="17", Extra_scope="read"),
    as_somebody("system:serviceaccount:batch:two"),
    Step("GET", "/apis/apps/v1"),
    Step("GET", "/openapi/v3"),
    Step("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}),
]
# The lists come last, since what is visited after a list goes without its name.
STEPS = sorted(SEEDED_STEPS, key=lambda step: step.method == "GET" and step.path.endswith("s")) + SPECIAL_STEPS

SPECIAL_NEIGHBOURS = [
    apply_step("other"),
    lease_step("other"),
    Step("POST", "/api/v1/namespaces/shop/secrets", {"metadata": {"name": "applied"}}),
    Step("GET", "/api/v1/namespaces/shop/secrets/applied"),
    Step("POST", "/api/v1/namespaces/shop/pods/db/exec"),
    Step("POST", "/api/v1/namespaces/shop/pods/web/attach"),
    Step("GET", "/api/v1/namespaces/shop/pods/web"),
    Step("POST", "/api/v1/namespaces/shop/serviceaccounts/two/token", {"spec": {}}),
    selected("db"),
    Step("GET", "/api/v1/namespaces/media/endpoints"),
    Step("GET", "/api/v1/configmaps"),
    Step("GET", "/api/v1/namespaces/shop"),
    Step("GET", "/apis/apps/v1/namespaces/shop/deployments/web"),
    Step("GET", "/readyz/etcd"),
    as_somebody("admin"),
    as_somebody("carol", Group="system:masters"),
    as_somebody("carol", Uid="18"),
    as_somebody("carol", Extra_scope="write"),
    as_somebody("system:serviceaccount:shop:two"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rbac")
    policy = write_policy(folder / "policy.json", {"level": "Request", "users": [OPERATOR]}, {"level": "Metadata"})
    with cluster(folder, policy, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement") as server:
        for namespace in NAMESPACES:
            assert server.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}}) == 201
            for collection, name in itertools.product(COLLECTIONS, NAMES):
                assert server.call("POST", collection.format(namespace), {"metadata": {"name": name}}) == 201
        yield server


def create(server, objects):
    for each in objects:
        namespace = each["metadata"].get("namespace")
        scope = f"namespaces/{namespace}/" if namespace else ""
        assert server.call("POST", f"/apis/rbac.authorization.k8s.io/v1/{scope}{each['kind'].lower()}s", each) == 201


def role_and_binding(users, name, rules, namespace=None):
    kind, metadata = ("Role" if namespace else "ClusterRole"), {"name": name, "namespace": namespace}
    return [{"kind": kind, "metadata": metadata, "rules": rules},
            {"kind": f"{kind}Binding", "metadata": metadata, "roleRef": {"kind": kind, "name": name},
             "subjects": [{"kind": "User", "name": user} for user in users]}]


def wait_until_rbac_is_in_force(server):
    """The server learns of each kind's changes in order, so one more object of each kind marks the end."""
    user = next(SPARE_USERS)
    for resource, namespace in [("nodes", None), ("pods", "shop")]:
        rule = {"apiGroups": [""], "resources": [resource], "verbs": ["list"]}
        create(server, role_and_binding([user], user, [rule], namespace))
    paths = ["/api/v1/nodes", "/api/v1/namespaces/shop/pods"]
    server.wait_until("RBAC is in force", lambda: all(server.call("GET", path, token=user) == 200 for path in paths))


def make_admin(server, user):
    server.kubectl("create", "clusterrolebinding", user, "--clusterrole=cluster-admin", f"--user={user}")
    wait_until_rbac_is_in_force(server)


def events_of(server, user):
    whole_lines = server.log.read_text().split("\n")[:-1]
    events = (json.loads(line) for line in whole_lines if f'"{user}"' in line)
    return [event for event in events if event["user"].get("username") == user and event["stage"] != "RequestReceived"]


def snapshot(server, name):
    """The log so far, without a line that is still being written."""
    copied = server.log.with_name(name)
    copied.write_bytes(server.log.read_bytes().rpartition(b"\n")[0] + b"\n")
    return copied


def replace_admin_with_generated(server, user, log, status):
    generated = run(AUDIT_PROC, "rbac", log, "--user", user, status=status).stdout
    server.kubectl("delete", "clusterrolebinding", user)
    server.kubectl("apply", "--validate=strict", "-f", "-", stdin=generated)
    wait_until_rbac_is_in_force(server)
    return list(yaml.safe_load_all(generated))


class Recording(NamedTuple):
    codes: list
    log: object
    objects: list


@pytest.fixture(scope="module")
def recording(server):
    """The workload has run as cluster-admin, and now has only what was generated from that run."""
    make_admin(server, WORKLOAD)
    codes = [step.send(server, WORKLOAD) for step in STEPS]
    assert 403 not in codes and [code for step, code in zip(STEPS, codes, strict=True) if step.creates] == [201, 201]
    # Neither may turn into a wildcard.
    for path in ["/api/v1/namespaces/shop/*", "/*"]:
        assert server.call("GET", path, token=WORKLOAD) == 404
    server.wait_until("all is logged", lambda: len(
        [event for event in events_of(server, WORKLOAD) if event["stage"] == "ResponseComplete"]) == len(STEPS) + 2)
    log = snapshot(server, "workload.copy")
    return Recording(codes, log, replace_admin_with_generated(server, WORKLOAD, log, status=1))


def test_the_workload_runs_again_with_the_same_answers(server, recording):
    assert [step.send(server, WORKLOAD) for step in STEPS] == recording.codes


def test_every_neighbouring_request_is_refused(server, recording):
    neighbours = [step for step in PLAIN_STEPS if step not in SEEDED_STEPS] + SPECIAL_NEIGHBOURS
    assert [step for step in neighbours if step.send(server, WORKLOAD) != 403] == []


def weakened(rules):
    """The rules, each time without one verb, resource, URL or name."""
    for index, rule in enumerate(rules):
        for key in sorted(rule.keys() - {"apiGroups"}):
            for value in rule[key]:
                rest = [other for other in rule[key] if other != value]
                yield value, rule, rules[:index] + ([rule | {key: rest}] if rest else []) + rules[index + 1:]


def test_taking_away_any_one_verb_resource_or_name_refuses_a_request(server, recording):
    roles = {each["metadata"].get("namespace"): each["rules"] for each in recording.objects if "rules" in each}
    # Each case is a user who has one role in a weaker form, and the others whole. The first has all of them whole.
    cases = [(next(SPARE_USERS), "no role", "nothing", {})]
    for namespace, rules in roles.items():
        for value, rule, weaker in weakened(rules):
            cases.append((user := next(SPARE_USERS), namespace, value, rule))
            create(server, role_and_binding([user], user, weaker, namespace))
    for namespace, rules in roles.items():
        others = [user for user, changed, _, _ in cases if changed != namespace]
        create(server, role_and_binding(others, "whole", rules, namespace))
    wait_until_rbac_is_in_force(server)

    def is_refused_something(user, rule):
        # The order only saves time: the requests that the rule is for come first.
        hint = rule.get("resources", [""])[0].split("/")[0]
        steps = sorted(STEPS, key=lambda step: (hint not in step.path, "Impersonate-User" not in step.headers))
        return any(step.send(server, user) == 403 for step in steps)

    assert len(cases) > 50
    assert [case for case in cases if not is_refused_something(case[0], case[3])] == cases[:1]


def test_what_kubectl_prints_shows_the_rights_that_were_never_used(server, recording):
    def compare(status):
        granted = server.kubectl("get", "roles,clusterroles,rolebindings,clusterrolebindings", "-A", "-o", "yaml")
        return run(AUDIT_PROC, "rbac", recording.log, "--user", WORKLOAD, "--against=-", stdin=granted,
                   status=status).stdout.decode()

    assert "to Role audit-proc:user-0: used" in compare(status=0)
    # No request of the other tests needs these.
    idle_rule = {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get"]}
    create(server, role_and_binding([WORKLOAD], "idle", [idle_rule], "media"))
    lines = [" ".join(line.split()) for line in compare(status=1).splitlines()]
    assert "RoleBinding media/idle to Role idle: never used" in lines and "jobs.batch get never" in lines


def test_the_scheduler_schedules_again_with_what_its_own_log_gives(server, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(server.kubeconfig.read_text().replace('"token": "admin"', f'"token": "{SCHEDULER}"'))
    room = {"cpu": "4", "memory": "4Gi", "pods": "10"}
    node = {"metadata": {"name": "worker"}, "status": {"capacity": room, "allocatable": room}}
    assert server.call("POST", "/api/v1/nodes", node) == 201

    def schedule(pod):
        earlier = len(events_of(server, SCHEDULER))

        def has_done_a_whole_round():
            done = {(event["verb"], event.get("objectRef", {}).get("resource"))
                    for event in events_of(server, SCHEDULER)[earlier:]}
            return {("create", "pods"), ("create", "events"), ("update", "leases")} <= done

        spec = {"serviceAccountName": "one", "containers": [{"name": "main", "image": "none"}],
                "tolerations": [{"operator": "Exists"}]}
        assert server.call("POST", "/api/v1/namespaces/shop/pods", {"metadata": {"name": pod}, "spec": spec}) == 201
        with Process("kube-scheduler", f"--kubeconfig={kubeconfig}", "--secure-port=0",
                     "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s",
                     "--leader-elect-retry-period=500ms") as scheduler:
            scheduler.wait_until("it has scheduled the pod", has_done_a_whole_round)
        assert server.kubectl("get", "pod", pod, "-n", "shop", "-o", "jsonpath={.spec.nodeName}") == b"worker"

    make_admin(server, SCHEDULER)
    schedule("first")
    replace_admin_with_generated(server, SCHEDULER, snapshot(server, "scheduler.copy"), status=0)
    schedule("second")
    assert [event for event in events_of(server, SCHEDULER) if event["responseStatus"]["code"] == 403] == []
    assert server.call("GET", "/api/v1/secrets", token=SCHEDULER) == 403


def test_an_operator_owns_and_visits_again_and_needs_each_rule_for_owners(server):
    maps, merge = "/api/v1/namespaces/batch/configmaps", {"Content-Type": "application/merge-patch+json"}
    numbers = itertools.count()

    def owned_by(version, kind, name):
        return {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": name, "uid": name,
                                     "blockOwnerDeletion": True}]}

    def work(user):
        """Makes two owned objects, adopts another, and visits a volume that has not been there before."""
        volume = {"metadata": {"name": f"volume-{next(numbers)}"}, "spec": {
            "capacity": {"storage": "1"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"}}}
        assert server.call("POST", "/api/v1/persistentvolumes", volume) == 201
        steps = [Step("POST", f"{maps}?dryRun=All", {"metadata": {"name": "made", **owners}})
                 for owners in (owned_by("apps/v1", "Deployment", "web"), owned_by("v1", "Node", "worker"))]
        steps += [Step("PATCH", f"{maps}/one?dryRun=All", {"metadata": owned_by("batch/v1", "Job", "nightly")}, merge),
                  Step("GET", "/api/v1/persistentvolumes"),
                  Step("GET", f"/api/v1/persistentvolumes/{volume['metadata']['name']}")]
        return [step.send(server, user) for step in steps]

    make_admin(server, OPERATOR)
    assert work(OPERATOR) == [201, 201, 200, 200, 200]
    assert server.call("POST", "/api/v1/namespaces", {"metadata": {"name": "preview"}}) == 201
    assert server.call("GET", "/api/v1/namespaces/preview/pods", token=OPERATOR) == 200
    # The server takes no Role for a namespace that is being deleted.
    assert server.call("DELETE", "/api/v1/namespaces/preview") == 200
    server.wait_until("all is logged", lambda: any(
        event["verb"] == "delete" and event["requestURI"].endswith("/preview") for event in events_of(server, "admin")))
    objects = replace_admin_with_generated(server, OPERATOR, snapshot(server, "operator.copy"), status=1)
    assert work(OPERATOR) == [201, 201, 200, 200, 200]

    roles = {each["metadata"].get("namespace"): each["rules"] for each in objects if "rules" in each}
    users = []
    for namespace, rules in roles.items():
        for _, _, weaker in weakened(rules):
            users.append(user := next(SPARE_USERS))
            for other, whole in roles.items():
                create(server, role_and_binding([user], user, weaker if other == namespace else whole, other))
    wait_until_rbac_is_in_force(server)
    assert len(users) > 10
    assert [user for user in users if 403 not in work(user)] == []
