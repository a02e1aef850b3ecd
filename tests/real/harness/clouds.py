"""Azurite, moto, and a server that keeps the requests which it gets."""

import os
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import boto3
from azure.storage.blob import BlobServiceClient, ContainerClient

from . import ROOT
from .process import Process, free_port, get

# Node, Azurite and the AWS command line.
PROGRAMS = ROOT / ".ci/tools/clouds/bin"


class Azurite(Process):
    def __init__(self) -> None:
        self.port = free_port()
        self.account = {"account_name": os.environ["AZURE_STORAGE_ACCOUNT"],
                        "account_key": os.environ["AZURE_STORAGE_KEY"]}
        self.url = f"http://127.0.0.1:{self.port}/{self.account['account_name']}"
        self.endpoint = {"AZURE_STORAGE_ENDPOINT": self.url}
        super().__init__(PROGRAMS / "node", PROGRAMS / "azurite-blob", "--blobHost=127.0.0.1",
                         f"--blobPort={self.port}", "--inMemoryPersistence", "--disableTelemetry",
                         "--skipApiVersionCheck", env={"AZURITE_ACCOUNTS": ":".join(self.account.values())})

    def is_ready(self) -> bool:
        return "successfully listens" in self.output()

    def container(self, name: str) -> ContainerClient:
        return BlobServiceClient(self.url, self.account).create_container(name)


class Moto(Process):
    def __init__(self) -> None:
        self.port = free_port()
        self.endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}"}
        super().__init__("moto_server", "--host=127.0.0.1", f"--port={self.port}")

    def is_ready(self) -> bool:
        return get(self.port, "/moto-api/") is not None

    def client(self, service: str) -> Any:
        return boto3.client(service, endpoint_url=self.endpoint["AWS_ENDPOINT_URL"],
                            region_name=os.environ["AWS_REGION"])


@dataclass
class Request:
    method: str
    url: str
    headers: dict[str, str]  # by their names in lower case
    body: bytes


@contextmanager
def recorder(answer: Callable[[Request], str], certs: Path | None = None) -> Iterator[tuple[str, list[Request]]]:
    """Yields its URL, and the requests so far. With `certs` it speaks TLS."""
    requests: list[Request] = []

    class Handler(BaseHTTPRequestHandler):
        def take(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            requests.append(request := Request(self.command, url + self.path, headers, body))
            text = answer(request).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = take

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"{'https' if certs else 'http'}://127.0.0.1:{server.server_port}"
        if certs:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certs / "server.crt", certs / "server.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield url, requests
        finally:
            server.shutdown()
