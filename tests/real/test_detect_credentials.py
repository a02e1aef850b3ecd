"""Certificates, token Secrets and a stolen token on a real control plane, logged under the built-in policies."""

import base64
import http.client
import json
import ssl

import pytest
from harness import AUDIT_PROC, ROOT, certificates
from harness.cluster import TOKENS, cluster
from harness.process import Process, run

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
DEFAULT = "/api/v1/namespaces/default"


def send_from(server, address, method, path, token=None, certificate=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(*certificate)
    connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=context, source_address=(address, 0))
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    connection.request(method, path, "{}" if method == "POST" else None, headers)
    status = connection.getresponse().status
    connection.close()
    return status


def obtain_certificate(server, folder):
    key, certificate = folder / "eve.key", folder / "eve.crt"
    asked = run("openssl", "req", "-new", "-newkey", "ed25519", "-nodes", "-keyout", key,
                "-subj", "/O=kubeadm:cluster-admins/O=dev/CN=eve")
    _, request = server.send("POST", REQUESTS, {"metadata": {"name": "eve"}, "spec": {
        "request": base64.b64encode(asked.stdout).decode(), "usages": ["client auth"],
        "signerName": "kubernetes.io/kube-apiserver-client"}})
    approved = request | {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}
    assert server.call("PUT", f"{REQUESTS}/eve/approval", approved) == 200

    def issued():
        return server.send("GET", f"{REQUESTS}/eve")[1]["status"].get("certificate")

    server.wait_until("it is signed", issued)
    certificate.write_bytes(base64.b64decode(issued()))
    return certificate, key


@pytest.fixture(scope="module", params=["default", "security"])
def recorded(request, tmp_path_factory):
    """The log, and the credentials that were handed out."""
    folder = certificates.make(tmp_path_factory.mktemp("credentials"))
    tokens, kubeconfig = folder / "more-tokens.csv", folder / "manager.json"
    tokens.write_text(f"{TOKENS}manager,system:kube-controller-manager,uid-manager\n")
    flags = [f"--token-auth-file={tokens}", f"--client-ca-file={folder}/ca.crt"]
    with cluster(folder, ROOT / f"rules/{request.param}.yaml", *flags) as server:
        kubeconfig.write_text(server.kubeconfig.read_text().replace('"token": "admin"', '"token": "manager"'))
        with Process("kube-controller-manager", f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false",
                     "--use-service-account-credentials", "--controllers=csrsigning,serviceaccount-token",
                     f"--service-account-private-key-file={folder}/accounts.key",
                     f"--cluster-signing-cert-file={folder}/ca.crt", f"--cluster-signing-key-file={folder}/ca.key"):
            certificate = obtain_certificate(server, folder)
            assert send_from(server, "127.0.0.2", "GET", "/api/v1/secrets", certificate=certificate) == 403

            assert server.call("POST", f"{DEFAULT}/serviceaccounts", {"metadata": {"name": "app"}}) == 201
            assert server.call("POST", f"{DEFAULT}/secrets", {"metadata": {"name": "plain"}}) == 201
            assert server.call("POST", f"{DEFAULT}/secrets", {
                "metadata": {"name": "forever", "annotations": {"kubernetes.io/service-account.name": "app"}},
                "type": "kubernetes.io/service-account-token"}) == 201

            def filled():
                return server.send("GET", f"{DEFAULT}/secrets/forever")[1].get("data", {}).get("token")

            server.wait_until("the Secret has its token", filled)
            stored = filled()
            _, minted = server.send("POST", f"{DEFAULT}/serviceaccounts/app/token",
                                    {"spec": {"expirationSeconds": 200_000}})
            token = minted["status"]["token"]
            for address in ("127.0.0.3", "127.0.0.4"):
                review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
                assert send_from(server, address, "POST", review, token=token) == 201
    return server.log, [token, stored, base64.b64decode(stored).decode()]


def lines_of(*arguments):
    return [json.loads(line) for line in run(AUDIT_PROC, *arguments).stdout.splitlines()]


def test_the_rules_see_what_they_need_and_the_log_has_no_credential(recorded):
    log, credentials = recorded
    assert [(alert["severity"], alert["message"]) for alert in lines_of("detect", log)] == [
        ("high", "admin requested a certificate for eve in kubeadm:cluster-admins, dev (eve)"),
        ("high", "admin approved the certificate request eve for eve in kubeadm:cluster-admins, dev"),
        ("high", "eve tried to list the Secrets of all namespaces (refused, 403)"),
        ("medium", "admin wrote the token Secret default/forever"),
        ("high", "admin minted a token for default/app that lasts 2 days"),
        ("high", "The credential of system:serviceaccount:default:app is in use at a second address, 127.0.0.4: "
                 "create selfsubjectreviews")]
    assert not any(credential in log.read_text() for credential in credentials)
    [incident] = lines_of("detect", log, "--incidents")
    assert incident["users"] == ["admin", "eve", "system:serviceaccount:default:app"]


def test_the_id_of_a_certificate_leads_from_its_signing_to_its_use(recorded):
    log, _ = recorded
    [credential] = [alert["credential"] for alert in lines_of("detect", log) if alert["user"] == "eve"]
    events = lines_of("filter", log, "--credential", credential)
    assert [(event["verb"], event["objectRef"].get("subresource")) for event in events] == [
        ("update", "status"), ("list", None)]
