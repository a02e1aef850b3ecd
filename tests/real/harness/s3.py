"""MinIO, and a proxy that loses its replies."""

import http.client
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pyarrow.fs
import pyarrow.parquet

from .process import Process, free_port, get
from .rows import Row, rows_of

BUCKET = "audit"


def endpoint(port: int) -> dict[str, str]:
    return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}


class Minio(Process):
    def __init__(self, folder: Path):
        self.port = free_port()
        self.endpoint = endpoint(self.port)
        key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        super().__init__("minio", "server", folder / "data", f"--certs-dir={folder}/certs",
                         f"--address=127.0.0.1:{self.port}", f"--console-address=127.0.0.1:{free_port()}",
                         env={"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off",
                              "MINIO_BROWSER": "off", "HOME": str(folder)})
        self.files: Any = pyarrow.fs.S3FileSystem(
            access_key=key, secret_key=secret, region=os.environ["AWS_REGION"], scheme="http",
            endpoint_override=f"127.0.0.1:{self.port}", allow_bucket_creation=True)

    def is_ready(self) -> bool:
        return get(self.port, "/minio/health/cluster") is not None

    def put(self, key: str, content: bytes) -> None:
        with self.files.open_output_stream(f"{BUCKET}/{key}", compression=None) as stream:
            stream.write(content)

    def parquet_files(self, prefix: str) -> list[str]:
        found = self.files.get_file_info(pyarrow.fs.FileSelector(f"{BUCKET}/{prefix}", True, recursive=True))
        return [file.path for file in found if file.path.endswith(".parquet")]

    def read_dataset(self, prefix: str) -> list[Row]:
        files = (pyarrow.parquet.ParquetFile(path, filesystem=self.files) for path in self.parquet_files(prefix))
        return [row for file in files for row in rows_of(file.read())]


@contextmanager
def lossy_proxy(minio: Minio, loses_reply: Callable[[str], bool]) -> Iterator[dict[str, str]]:
    """Gives the proxy's endpoint. Once MinIO has carried out a write, `loses_reply` is asked with its path."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream = http.client.HTTPConnection("127.0.0.1", minio.port)
            # The Host header goes along unchanged: it is signed.
            upstream.request(self.command, self.path, body or None, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
            upstream.close()
            if self.command in ("PUT", "POST") and reply.status == 200 and loses_reply(self.path):
                return
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield endpoint(server.server_port)
        finally:
            server.shutdown()
