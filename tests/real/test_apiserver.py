"""What a real kube-apiserver logs is what `tail` and `serve` store."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from harness import AUDIT_PROC, ROOT, SAMPLE
from harness.certificates import CLIENT_NAME
from harness.cluster import cluster, webhook_flags, write_policy
from harness.process import free_port, run, streaming, wait_until
from harness.rows import assert_same_rows, expected_row, lines_of, read_dataset


@pytest.fixture
def policy(tmp_path):
    # The server's own watches end after it has shut its webhook down, so only its log would have them.
    own_traffic = {"level": "None", "users": ["system:apiserver"]}
    return write_policy(tmp_path / "policy.json", own_traffic, {"level": "RequestResponse"})


def stop_when_stored(process, dataset, lines):
    process.wait_until("all is stored", lambda: len(read_dataset(dataset)) >= len(lines))
    process.stop()
    assert_same_rows(read_dataset(dataset), map(expected_row, lines))


def test_the_tailed_log_and_the_webhook_give_the_same_events(tmp_path, policy):
    port = free_port()
    flags = webhook_flags(tmp_path, "batch", f"http://127.0.0.1:{port}")
    with (streaming("serve", f"--listen=127.0.0.1:{port}", "--output", tmp_path / "served") as serve,
          cluster(tmp_path, policy, *flags) as server,
          streaming("tail", server.log, "--output", tmp_path / "tailed") as tail):
        for number in range(30):
            server.work(number)
        server.stop()
        stop_when_stored(serve, tmp_path / "served", lines_of(server.log))
        stop_when_stored(tail, tmp_path / "tailed", lines_of(server.log))


def test_tail_catches_up_on_files_rotated_and_gzipped_while_it_was_down(tmp_path):
    policy = write_policy(tmp_path / "policy.json", {"level": "RequestResponse"})
    dataset, numbers = tmp_path / "dataset", itertools.count()
    with (cluster(tmp_path, policy, "--audit-log-maxsize=1", "--audit-log-compress") as server,
          streaming("tail", server.log, "--from=oldest", "--output", dataset) as tail):
        def rotate(times):
            goal = len(list(server.log.parent.glob("*.gz"))) + times
            while len(list(server.log.parent.glob("*.gz"))) < goal:
                server.work(next(numbers), padding=30_000)

        tail.wait_until("something is stored", lambda: read_dataset(dataset))
        for end in (tail.kill, tail.stop):
            rotate(2)
            end()
            rotate(4)
            tail.start()
        wait_until("all backups are gzipped", lambda: list(server.log.parent.glob("*.log")) == [server.log])
        server.stop()
        # The last events may have caused one more rotation, whose .gz was then left unfinished.
        files = [file for file in server.log.parent.iterdir() if not file.with_suffix("").exists()]
        stop_when_stored(tail, dataset, lines_of(*files))


@pytest.mark.parametrize("mode", ["batch", "blocking"])
@pytest.mark.parametrize("proof", ["certificate", "token"])
def test_serve_killed_in_mid_stream_stores_each_event_once(tmp_path, policy, certs, proof, mode):
    port, dataset = free_port(), tmp_path / "dataset"
    (certs / "token").write_text("a-token-for-this-test-only\n")
    demand = {"certificate": [f"--client-ca={certs}/ca.crt", f"--client-name={CLIENT_NAME}"],
              "token": [f"--token-file={certs}/token"]}[proof]
    access = [f"--tls-cert={certs}/server.crt", f"--tls-key={certs}/server.key", *demand]
    flags = webhook_flags(tmp_path, mode, f"https://127.0.0.1:{port}", f"--kubeconfig-dir={certs}", *access)
    numbers, finish = itertools.count(), threading.Event()

    def keep_working():
        while not finish.is_set():
            server.work(next(numbers))

    with (streaming("serve", f"--listen=127.0.0.1:{port}", *access, "--output", dataset) as serve,
          cluster(tmp_path, policy, *flags) as server):
        with ThreadPoolExecutor() as pool:
            clients = [pool.submit(keep_working) for _ in range(3)]
            try:
                for _ in range(3):
                    serve.wait_until("events arrive", lambda: serve.metric("events_read_total") >= 100)
                    serve.kill()
                    serve.start()
            finally:
                finish.set()
        for client in clients:
            client.result()
        server.stop()
        stop_when_stored(serve, dataset, lines_of(server.log))


def assert_server_logs_a_write_under(policy_text, folder):
    (folder / "policy.yaml").write_bytes(policy_text)
    with cluster(folder, folder / "policy.yaml") as server:
        role = {"metadata": {"name": "made-by-the-test"}}
        assert server.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", role) == 201
        server.wait_until("the write is logged", lambda: b"made-by-the-test" in server.log.read_bytes())
        # It only warns of an unknown or repeated key.
        assert "strict decoding" not in server.output()


@pytest.mark.parametrize("name", sorted(file.stem for file in ROOT.glob("rules/*.yaml")))
def test_the_server_starts_with_a_built_in_policy(tmp_path, name):
    assert_server_logs_a_write_under(run(AUDIT_PROC, "policy", "show", name).stdout, tmp_path)


def test_the_server_starts_with_a_suggested_policy(tmp_path, probes):
    assert_server_logs_a_write_under(run(AUDIT_PROC, "policy", "suggest", SAMPLE, probes).stdout, tmp_path)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_server_starts_with_a_policy_suggested_on_a_random_base(tmp_path, probes, seed):
    files = sorted(ROOT.glob("tests/data/decisions/random-*.yaml"))
    rules = [rule for file in files for rule in yaml.safe_load(file.read_text())["rules"]]
    # Servers before 1.36 refuse the group "*".
    rules = [rule for rule in rules if all(entry.get("group") != "*" for entry in rule.get("resources", []))]
    own_write = {"level": "RequestResponse", "users": ["admin"], "verbs": ["create"]}
    base = write_policy(tmp_path / "base.json", own_write, *random.Random(seed).sample(rules, 40))
    suggested = run(AUDIT_PROC, "policy", "suggest", "--base", base, SAMPLE, probes).stdout
    assert b"lowered from" in suggested
    assert_server_logs_a_write_under(suggested, tmp_path)
