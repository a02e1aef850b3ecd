"""A CA, and the certificates of a server on loopback and of its client."""

import ssl
from pathlib import Path

from .process import run

CLIENT_NAME = "kube-apiserver"


def make(folder: Path) -> Path:
    """Writes NAME.crt and NAME.key for ca, server and client."""
    def issue(name: str, subject: str, *options: str) -> None:
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", "2",
            "-subj", f"/CN={subject}", "-keyout", f"{name}.key", "-out", f"{name}.crt", *options, cwd=folder)

    signed = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE", "-addext")
    issue("ca", "audit-ca", "-addext", "keyUsage=keyCertSign")
    issue("server", "audit-proc", *signed, "subjectAltName=IP:127.0.0.1")
    issue("client", CLIENT_NAME, *signed, "extendedKeyUsage=clientAuth")
    return folder


def client_context(folder: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    context.load_cert_chain(folder / "client.crt", folder / "client.key")
    return context


def signing_key(folder: Path) -> tuple[Path, Path]:
    """A key for the manifest, and its public half."""
    key, public_key = folder / "audit.key", folder / "audit.pub"
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", key)
    run("openssl", "pkey", "-in", key, "-pubout", "-out", public_key)
    return key, public_key
