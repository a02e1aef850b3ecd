"""Certificates that openssl makes and `serve` cannot use get a message with the cause."""

import shutil
import ssl

import pytest
from harness import AUDIT_PROC, certificates
from harness.events import numbered, post
from harness.process import free_port, run, streaming

P_521 = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-521")
P_256 = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
SIGNED = ("-CA", "ca.crt", "-CAkey", "ca.key")
LEAF = ("-addext", "basicConstraints=CA:FALSE")
VERSION_1 = ("-x509v1", "-config", "/dev/null")


@pytest.fixture
def folder(tmp_path, certs):
    return shutil.copytree(certs, tmp_path / "certs")


def issue(folder, name, *options):
    run("openssl", "req", "-x509", "-noenc", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt",
        *options, cwd=folder)


def tls_options(folder):
    return ("--tls-cert", folder / "server.crt", "--tls-key", folder / "server.key", "--client-ca", folder / "ca.crt")


@pytest.mark.parametrize(("name", "options", "cause"), [
    ("server", (*P_256, *SIGNED, *VERSION_1), "server.crt is X.509 v1"),
    ("server", (*P_521, *SIGNED, *LEAF), "server.crt is on the curve P-521"),
    ("other", (*P_521, "-keyout", "server.key"), "server.key is on the curve P-521"),
    ("ca", P_521, "ca.crt is on the curve P-521"),
])
def test_serve_names_the_cause_at_its_start(folder, name, options, cause):
    issue(folder, name, *options)
    refused = run(AUDIT_PROC, "serve", "--listen=127.0.0.1:0", *tls_options(folder), status=2, timeout=60)
    assert cause in refused.stderr.decode()


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(("options", "cause"), [((*P_256, *VERSION_1), "X.509 v1"), ((*P_521, *LEAF), "P-521")])
def test_serve_names_the_cause_when_it_refuses_a_client(folder, version, options, cause):
    issue(folder, "client", *SIGNED, *options)
    client, port = certificates.client_context(folder), free_port()
    client.maximum_version = version
    with streaming("serve", f"--listen=127.0.0.1:{port}", *tls_options(folder), "--output", folder / "out") as serve:
        assert not post(port, numbered([0]), client)
        serve.wait_until("the handshake is reported", lambda: "TLS handshake" in serve.output())
        assert cause in serve.output()
