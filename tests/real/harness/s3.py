"""MinIO, and a proxy that loses its replies."""

import base64
import hashlib
import hmac
import http.client
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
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

    def configure(self, bucket: str, setting: str = "", body: bytes = b"", **extra_headers: str) -> None:
        """A signed PUT, for the settings of a bucket that pyarrow has no call for."""
        now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
        headers = {name.replace("_", "-"): value for name, value in extra_headers.items()}
        headers |= {"host": f"127.0.0.1:{self.port}", "x-amz-date": now, "x-amz-content-sha256": digest,
                    "content-md5": base64.b64encode(hashlib.md5(body).digest()).decode()}
        query, names = setting and f"{setting}=", ";".join(sorted(headers))
        lines = [f"{name}:{value}" for name, value in sorted(headers.items())]
        request = "\n".join(["PUT", f"/{bucket}", query, *lines, "", names, digest])
        scope = f"{now[:8]}/{os.environ['AWS_REGION']}/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        signature = f"AWS4{os.environ['AWS_SECRET_ACCESS_KEY']}".encode()
        for part in [*scope.split("/"), text]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (f"AWS4-HMAC-SHA256 Credential={os.environ['AWS_ACCESS_KEY_ID']}/{scope}, "
                                    f"SignedHeaders={names}, Signature={signature.hex()}")
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("PUT", f"/{bucket}?{query}", body, headers)
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()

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
            if self.command in ("PUT", "POST", "DELETE") and reply.status in (200, 204) and loses_reply(self.path):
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
