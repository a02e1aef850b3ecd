"""The Helm chart: a real API server takes it, and its pods' commands do their job."""

import json
import os
import shutil

import pytest
import yaml
from harness import AUDIT_PROC, ROOT
from harness.certificates import client_context, signing_key
from harness.cluster import cluster
from harness.documents import code_blocks
from harness.events import numbered, post
from harness.image import entrypoint
from harness.process import Monitored, free_port, get, run
from harness.receiver import receiver
from harness.s3 import BUCKET

CHART = ROOT / "deploy/helm/audit-proc"
TOKEN = "a-token-for-this-test-only"
SECRET_WRITE = json.dumps(json.loads(numbered([0], "secret")[0]) | {
    "level": "Request", "verb": "create", "requestURI": "/api/v1/namespaces/shop/secrets",
    "objectRef": {"resource": "secrets", "namespace": "shop", "apiVersion": "v1"},
    "requestObject": {"kind": "Secret", "apiVersion": "v1", "data": {"password": "aHVudGVyMg=="}}}).encode()
LINES = [*numbered(range(50)), SECRET_WRITE]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return signing_key(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def secrets(keys):
    return {"signing": {"key.pem": keys[0].read_text()}}


@pytest.fixture
def values(keys):
    return {
        "signing": {"keySecret": "signing", "publicKeys": [keys[1].read_text()]},
        "dataset": {"verify": {"enabled": True, "headsClaim": "heads"}, "compact": {"enabled": True},
                    "prune": {"enabled": True, "keep": "1d"}},
        "output": f"s3://{BUCKET}/dataset", "cluster": "test", "flushInterval": "200ms",
        "policy": (ROOT / "rules/everything.yaml").read_text(),
        "bindAddress": "127.0.0.1", "metricsPort": free_port(),
        "s3": {"credentialsSecret": "s3", "env": {"AWS_ALLOW_HTTP": True}},
        "serve": {"port": free_port(), "tlsSecret": "tls", "clientCASecret": "ca", "tokenSecret": "token"},
        "tail": {"enabled": True},
        "cloud": {"source": f"s3://{BUCKET}/raw"},
        "env": {"AZURE_STORAGE_ACCOUNT": "logs"}, "podLabels": {"azure.workload.identity/use": True},
        "backfill": {"enabled": True, "inputs": ["/input"], "inputClaim": "old-logs", "shards": 2},
    }


def helm(command, values, *args, status=0):
    return run("helm", *command.split(), CHART, "--values=-", *args, stdin=json.dumps(values).encode(), status=status)


def render(values):
    return helm("template audit", values).stdout


def by_name(values):
    """The workloads, by the ends of their names. That of `serve` has no end."""
    items = (item for item in yaml.safe_load_all(render(values)) if item)
    return {item["metadata"]["name"].removeprefix("audit-audit-proc")[1:] or "serve": item for item in items
            if item["kind"] in ("StatefulSet", "DaemonSet", "Job", "CronJob")}


def test_helm_lint_passes(values):
    helm("lint --strict", values)


@pytest.mark.parametrize(("change", "advice"), [
    ({"output": "/data"}, "set output"),
    ({"cloud": {"source": "prod"}}, "set cloud.source"),
    ({"cluster": ""}, "set cluster"),
    ({"serve": {"tokenSecret": "token"}}, "set serve.tlsSecret"),
    ({"serve": {"tlsSecret": "tls"}}, "set serve.clientCASecret or serve.tokenSecret"),
    ({"backfill": {"enabled": True}}, "set backfill.inputs"),
    ({"dataset": {"prune": {"enabled": True}}}, "set dataset.prune.keep"),
    ({"signing": {"keySecret": "signing"}}, "set signing.publicKeys"),
    ({"configSecrets": ["siem"]}, "set config"),
])
def test_a_missing_value_is_named(values, change, advice):
    assert advice in helm("template audit", values | change, status=1).stderr.decode()


def test_tail_fits_the_control_plane_nodes_of_any_distribution_and_threads_are_limited(values):
    specs = {name: item["spec"]["template"]["spec"] for name, item in by_name(values).items()
             if name in ("serve", "tail", "backfill-1")}
    [term] = specs["tail"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"]
    assert term == {"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]}
    assert specs["tail"]["nodeSelector"] == {}
    assert [sum(arg.startswith("--threads=") for arg in spec["containers"][0]["args"])
            for spec in specs.values()] == [1, 1, 1]


def test_every_pod_gets_what_a_workload_identity_needs(values):
    for name, item in by_name(values).items():
        pod = item["spec"].get("jobTemplate", item)["spec"]["template"]
        assert pod["metadata"]["labels"]["azure.workload.identity/use"] == "true", name
        variables = {variable["name"] for variable in pod["spec"]["containers"][0]["env"]}
        assert variables == {"AWS_ALLOW_HTTP", "AZURE_STORAGE_ACCOUNT"}, name


def test_a_real_api_server_accepts_the_chart(tmp_path, values):
    with cluster(tmp_path, ROOT / "rules/metadata.yaml") as server:
        config = f"--kubeconfig={server.kubeconfig}"

        def try_out(values, namespace):
            run("kubectl", config, f"--cache-dir={tmp_path}/cache", "apply", "--dry-run=server", "--validate=strict",
                "--warnings-as-errors", f"--namespace={namespace}", "--filename=-", stdin=render(values))

        for page in ("deploy", "eks", "gke", "aks"):
            examples = code_blocks(f"docs/{page}.md", "yaml").values()
            assert examples
            for blocks in examples:
                try_out(yaml.safe_load(*blocks), "default")
        try_out(values, "default")

        # Only tail, which mounts the node's log, is outside the strictest Pod Security level.
        strict = {"name": "strict", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}
        assert server.call("POST", "/api/v1/namespaces", {"metadata": strict}) == 201
        try_out(values | {"tail": {"enabled": False}}, "strict")

        helm("install audit", values, config)
        helm("upgrade audit", values | {"policy": "builtin:default"}, config)
        assert server.call("GET", "/apis/batch/v1/namespaces/default/jobs/audit-audit-proc-backfill-2") == 200


class Pod:
    """Does the kubelet's part: lays out the image and the volumes, and works out the command."""

    def __init__(self, root, values, name, contents):
        """`contents` has the files of each Secret, host path and claim."""
        workload = by_name(values)[name]["spec"]
        self.root, self.workload = root, workload.get("jobTemplate", {}).get("spec", workload)
        self.spec = self.workload["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.user = self.spec["securityContext"]["runAsUser"], self.spec["securityContext"]["runAsGroup"]
        contents = contents | {item["metadata"]["name"]: item["data"] for item in yaml.safe_load_all(render(values))
                               if item and item["kind"] == "ConfigMap"}
        run(ROOT / "deploy/image/assemble", AUDIT_PROC, root)
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            self.mount(mount, volumes.get(mount["name"], {}), contents)

    def mount(self, mount, volume, contents):
        folder = self.root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        if not mount.get("readOnly"):
            os.chown(folder, *self.user)
            return
        [source] = [value for key, value in volume.items() if key != "name"]
        [name] = [source[key] for key in ("secretName", "name", "path", "claimName") if key in source]
        for file, text in contents[name].items():
            (folder / file).write_text(text)
            (folder / file).chmod(0o600 if "hostPath" in volume else source.get("defaultMode", 0o644))
            shutil.chown(folder / file, 0, self.spec["securityContext"].get("fsGroup", 0))

    def command(self, index=0):
        args = [arg.replace("$(JOB_COMPLETION_INDEX)", str(index)) for arg in self.container["args"]]
        return [*entrypoint(self.root, "{}:{}".format(*self.user)), *args]

    def assert_probes_pass(self):
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            target = self.container[probe]["httpGet"]
            assert get(ports[target["port"]], target["path"]) is not None, probe


def assert_stored_and_redacted(minio):
    rows = minio.read_dataset("dataset")
    assert sorted(row["audit_id"] for row in rows) == sorted(json.loads(line)["auditID"] for line in LINES)
    assert {row["cluster"] for row in rows} == {"test"}
    [secret] = [row["request_object"] for row in rows if row["audit_id"] == "secret-0"]
    assert "password" in secret and "aHVudGVyMg" not in secret


def text_of(lines):
    return b"".join(line + b"\n" for line in lines).decode()


def test_the_stateful_sets_command_stores_what_it_is_sent(tmp_path, values, secrets, minio, certs):
    pod = Pod(tmp_path / "root", values, "serve", secrets | {
        "tls": {"tls.crt": (certs / "server.crt").read_text(), "tls.key": (certs / "server.key").read_text()},
        "ca": {"ca.crt": (certs / "ca.crt").read_text()}, "token": {"token": TOKEN}})
    with Monitored(values["metricsPort"], *pod.command(), env=minio.endpoint) as serve:
        pod.assert_probes_pass()
        assert post(values["serve"]["port"], LINES, client_context(certs), TOKEN)
        serve.stop()
    assert_stored_and_redacted(minio)


def test_the_daemon_sets_command_stores_the_nodes_log_and_forwards_it_by_a_config(tmp_path, values, secrets, minio):
    tokens = []
    with receiver(lambda path, headers, body: tokens.append(headers["Authorization"]) or (200, b"")) as url:
        values |= {"configSecrets": ["siem"], "config": {"outputs": {
            "archive": {"output": values["output"]},
            "siem": {"output": url, "output-token-file": "/etc/audit-proc/secrets/siem/token"}}}}
        pod = Pod(tmp_path / "root", values, "tail", secrets | {
            "/var/log/kubernetes/audit": {"audit.log": text_of(LINES)}, "siem": {"token": TOKEN}})
        with Monitored(values["metricsPort"], *pod.command(), env=minio.endpoint) as tail:
            pod.assert_probes_pass()
            tail.wait_until("all is read", lambda: tokens and tail.metric("events_read_total") == len(LINES))
            tail.stop()
    assert set(tokens) == {f"Bearer {TOKEN}"}
    assert_stored_and_redacted(minio)


def test_the_cloud_pods_command_follows_a_bucket_and_takes_each_kind_of_source(tmp_path, values, secrets, minio):
    minio.put("raw/2026/03/01/12/object", text_of(LINES).encode())
    pod = Pod(tmp_path / "root", values, "cloud", secrets)
    with Monitored(values["metricsPort"], *pod.command(), env=minio.endpoint) as tail:
        pod.assert_probes_pass()
        tail.wait_until("all is read", lambda: tail.metric("events_read_total") == len(LINES))
        tail.stop()
    assert_stored_and_redacted(minio)

    for page in ("eks", "gke", "aks"):
        [[example]] = code_blocks(f"docs/{page}.md", "yaml").values()
        pod = Pod(tmp_path / page, yaml.safe_load(example), "cloud", {})
        assert b"no errors" in run(*pod.command(), "--check").stdout


def test_the_jobs_convert_all_logs_between_them_and_the_cron_jobs_look_after_them(tmp_path, values, secrets, minio):
    logs = {f"{number}.log": text_of(LINES[number::8]) for number in range(8)}
    pod = Pod(tmp_path / "root", values, "backfill-1", secrets | {"old-logs": logs})
    for index in range(pod.workload["completions"]):
        run(*pod.command(index), env=minio.endpoint)
    assert_stored_and_redacted(minio)

    def run_job(name, status=0):
        job = Pod(tmp_path / name, values, name, secrets)
        return run(*job.command(), env=minio.endpoint, status=status).stdout.decode()

    assert "merged" in run_job("compact")
    assert_stored_and_redacted(minio)
    assert "removed" in run_job("prune") and minio.parquet_files("dataset") == []
    assert "checked with key" in run_job("verify")
    minio.files.delete_dir(f"{BUCKET}/dataset")
    assert "writer-removed" in run_job("verify", status=1)
