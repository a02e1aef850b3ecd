"""etcd and kube-apiserver, with auditing on."""

import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import AUDIT_PROC
from .process import Process, free_port, run

# Each user's token is its name. "visitor" and "user-N" are in no group, and so are refused everything.
TOKENS = 'admin,admin,uid-0,"system:masters"\nvisitor,visitor,uid-1\n' + "".join(
    f"user-{number},user-{number},uid-user-{number}\n" for number in range(200))


def write_policy(path: Path, *rules: dict[str, object]) -> Path:
    path.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    return path


def webhook_flags(folder: Path, mode: str, url: str, *access: str) -> list[str]:
    """The API server's flags for sending its events to a `serve` at `url`."""
    config = folder / "webhook.yaml"
    config.write_bytes(run(AUDIT_PROC, "serve", "--print-kubeconfig", url, *access).stdout)
    return [f"--audit-webhook-config-file={config}", f"--audit-webhook-mode={mode}",
            "--audit-webhook-batch-max-wait=100ms", "--audit-webhook-initial-backoff=2s"]


class ApiServer(Process):
    def __init__(self, folder: Path, etcd: str, policy: Path, *flags: str):
        self.port = free_port()
        self.log = folder / "logs/audit.log"
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{self.port}",
                                                      "insecure-skip-tls-verify": True}}],
            "users": [{"name": "admin", "user": {"token": "admin"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]}))
        (folder / "tokens.csv").write_text(TOKENS)
        key = folder / "accounts.key"
        run("openssl", "genrsa", "-out", key, "2048")
        super().__init__(
            "kube-apiserver", f"--etcd-servers={etcd}", f"--cert-dir={folder}/certs", f"--secure-port={self.port}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=198.51.100.0/24", "--authorization-mode=RBAC",
            f"--token-auth-file={folder}/tokens.csv", "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
            "--shutdown-watch-termination-grace-period=1s",
            f"--audit-policy-file={policy}", f"--audit-log-path={self.log}", *flags)

    def is_ready(self) -> bool:
        try:
            return self.call("GET", "/readyz") == 200
        except (OSError, http.client.HTTPException):
            return False

    def call(self, method: str, path: str, body: object = None, token: str = "admin",
             headers: dict[str, str] | None = None) -> int:
        return self.send(method, path, body, token, headers)[0]

    def send(self, method: str, path: str, body: object = None, token: str = "admin",
             headers: dict[str, str] | None = None) -> tuple[int, Any]:
        """The status code and the answer, which is parsed if it is JSON."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE  # the server has signed its own certificate
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=60)
        sent = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", **(headers or {})}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), sent)
            reply = connection.getresponse()
            answer = reply.read()
            is_json = answer and reply.getheader("Content-Type") == "application/json"
            return reply.status, json.loads(answer) if is_json else answer
        finally:
            connection.close()

    def kubectl(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return run("kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.kubeconfig}-cache", *arguments,
                   stdin=stdin).stdout

    def work(self, number: int, padding: int = 100) -> None:
        """A round of requests that succeed and fail in different ways."""
        maps = "/api/v1/namespaces/default/configmaps"
        name = f"map-{number}"
        body = {"metadata": {"name": name}, "data": {"text": "<é&\u2028>" + "x" * padding}}
        assert self.call("POST", maps, body) == 201
        # Different requests under one ID, which must all be kept.
        assert self.call("GET", f"{maps}/{name}", headers={"Audit-ID": "chosen"}) == 200
        assert self.call("GET", f"{maps}?limit=1&watch=false", token="visitor") == 403
        assert self.call("GET", maps, headers={"Impersonate-User": "visitor"}) == 403
        assert self.call("GET", maps, token="wrong") == 401
        assert self.call("DELETE", f"{maps}/{name}") == 200


def controller_manager(server: ApiServer, *controllers: str) -> Process:
    """Runs only `controllers`, each under a service account of its own, as kubeadm sets it up."""
    return Process("kube-controller-manager", f"--kubeconfig={server.kubeconfig}", "--secure-port=0",
                   "--leader-elect=false", "--use-service-account-credentials",
                   f"--controllers={','.join(controllers)}")


@contextmanager
def cluster(folder: Path, policy: Path, *flags: str) -> Iterator[ApiServer]:
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = Process("etcd", f"--data-dir={folder}/etcd", f"--listen-client-urls={client}",
                   f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}",
                   f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}")
    with etcd, ApiServer(folder, client, policy, *flags) as server:
        yield server
