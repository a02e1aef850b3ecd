"""`report` on a terminal, and on what a real kube-apiserver notes of slow webhooks."""

import base64
import http.server
import json
import ssl
import threading
import time

import pytest
from harness import AUDIT_PROC, ROOT, certificates
from harness.cluster import cluster, write_policy
from harness.process import run
from test_formats import on_terminal

INCIDENT = ROOT / "samples/incident.log.zst"
# The report names the webhooks only of a request of over half a second.
DELAY = 0.6


@pytest.mark.parametrize("width", [60, 80, 120])
def test_it_fits_the_terminal_and_loses_no_text(width):
    status, lines, _ = on_terminal(width, "report", INCIDENT)
    assert status == 0
    assert width - 10 < max(map(len, lines)) <= width

    def letters(text):
        return "".join(text.replace("▇", "").split())

    assert letters("".join(lines)) == letters(run(AUDIT_PROC, "report", INCIDENT).stdout.decode())


class SlowWebhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        time.sleep(DELAY)
        body = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
                           "response": {"uid": request["uid"], "allowed": self.path.startswith("/mutating")}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_it_names_the_slow_webhooks_and_their_resources(tmp_path):
    certificates.make(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    policy = write_policy(tmp_path / "policy.json", {"level": "Metadata"})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowWebhook) as hook, cluster(tmp_path, policy) as server:
        hook.socket = context.wrap_socket(hook.socket, server_side=True)
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        for kind, resource in [("mutating", "secrets"), ("validating", "serviceaccounts")]:
            webhook = {
                "name": f"{kind}.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"url": f"https://127.0.0.1:{hook.server_port}/{kind}",
                                 "caBundle": base64.b64encode((tmp_path / "ca.crt").read_bytes()).decode()},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                           "resources": [resource]}]}
            assert server.call("POST", f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations",
                               {"metadata": {"name": kind}, "webhooks": [webhook]}) == 201

        def slowest():
            for resource in ("secrets", "serviceaccounts"):
                server.call("POST", f"/api/v1/namespaces/default/{resource}", {"metadata": {"generateName": "x"}})
            report = json.loads(run(AUDIT_PROC, "report", server.log, "--format", "json").stdout)
            slow = [row for row in report["slowest_webhooks"] if row["max_ms"] >= DELAY * 1000]
            return {(row["kind"], row["webhooks"], row["resource"]) for row in slow}

        server.wait_until("both webhooks are in force", lambda: len(slowest()) == 2)
        assert slowest() == {("mutating", "mutating.example.com", "secrets"),
                             ("validating", "validating.example.com", "serviceaccounts")}
        hook.shutdown()
