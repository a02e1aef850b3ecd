"""A small S3 on loopback that gives the answers which MinIO cannot be made to give.

It has no bulk delete and no continuation tokens, and checks no signature.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from .s3 import endpoint

Answer = tuple[int, bytes, dict[str, str]]


def error(status: int, code: str) -> Answer:
    return status, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode(), {}


def e_tag(content: bytes) -> str:
    return f'"{hashlib.md5(content).hexdigest()}"'


class FaultyS3(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = endpoint(self.server_port)
        self.objects: dict[str, bytes] = {}
        # By the kind of request: list, read, write, copy or complete (the last step of an upload in parts).
        # Each answer is given once, and the last for good.
        self.faults: dict[str, list[Answer | None]] = {}
        # These objects are listed and can be looked up, but not fetched.
        self.archived: set[str] = set()
        self.needs_checksum = False
        self.refuses_delete = False
        self.ignores_if_none_match = False
        self.ignores_start_after = False
        # The most entries in a listing.
        self.page_size: int | None = None
        # Copies and completed uploads lose their last byte, and are reported as successes.
        self.cuts: set[str] = set()
        # The first conditional write of each key gets a 409.
        self.has_conflicts = False
        self.conflicted: set[str] = set()
        self.parts: dict[str, dict[int, bytes]] = {}
        self.requests = 0
        self.bytes_sent = 0
        # It gets each request's method and key, and may take its time.
        self.before_answer: Callable[[str, str], object] = lambda _method, _key: None
        self.keys_listed = 0

    def fault(self, kind: str) -> Answer | None:
        answers = self.faults.get(kind, [None])
        return answers.pop(0) if len(answers) > 1 else answers[0]


class Handler(BaseHTTPRequestHandler):
    server: FaultyS3

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests += 1
        url = urlsplit(self.path)
        query, key = dict(parse_qsl(url.query, True)), unquote(url.path)[1:].partition("/")[2]
        self.server.before_answer(self.command, key)
        if "list-type" in query:
            answer = self.server.fault("list") or self.listing(query)
        elif "delete" in query:
            answer = error(501, "NotImplemented")
        elif "uploads" in query or "uploadId" in query:
            answer = self.upload_in_parts(key, query, body)
        elif self.command == "DELETE":
            answer = self.delete(key)
        elif source := self.headers.get("x-amz-copy-source"):
            answer = self.server.fault("copy") or self.copy(unquote(source).partition("/")[2], key)
        elif self.command == "PUT":
            answer = self.server.fault("write") or self.write(key, body)
        else:
            answer = self.server.fault("read") or self.read(key)
        status, content, headers = answer
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_sent += len(content)
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def listing(self, query: dict[str, str]) -> Answer:
        prefix, entries = query.get("prefix", ""), {}
        start_after = "" if self.server.ignores_start_after else query.get("start-after", "")
        for key, content in sorted(self.server.objects.copy().items()):
            if not key.startswith(prefix) or key <= start_after:
                continue
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                entries[f"{name}/"] = f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"
            else:
                entries[key] = (f"<Contents><Key>{escape(key)}</Key><Size>{len(content)}</Size><ETag>{e_tag(content)}"
                                "</ETag><LastModified>2026-03-01T00:00:00Z</LastModified></Contents>")
        page = list(entries.values())[:self.server.page_size]
        self.server.keys_listed += len(page)
        truncated = f"<IsTruncated>{str(len(page) < len(entries)).lower()}</IsTruncated>"
        return 200, f"<ListBucketResult>{truncated}{''.join(page)}</ListBucketResult>".encode(), {}

    def delete(self, key: str) -> Answer:
        if self.server.refuses_delete:
            return error(403, "AccessDenied")
        self.server.objects.pop(key, None)
        return 204, b"", {}

    def copy(self, source: str, key: str) -> Answer:
        if (content := self.server.objects.get(source)) is None:
            return error(404, "NoSuchKey")
        self.server.objects[key] = content[:-1] if "copy" in self.server.cuts else content
        return 200, b"<CopyObjectResult/>", {}

    def upload_in_parts(self, key: str, query: dict[str, str], body: bytes) -> Answer:
        parts = self.server.parts.setdefault(key, {})
        if "uploads" in query:
            return 200, b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>", {}
        if self.command == "PUT":
            parts[int(query["partNumber"])] = body
            return 200, b"", {"ETag": e_tag(body)}
        if self.command == "DELETE":
            parts.clear()
            return 204, b"", {}
        if fault := self.server.fault("complete"):
            return fault
        content = b"".join(part for _, part in sorted(parts.items()))
        self.server.objects[key] = content[:-1] if "complete" in self.server.cuts else content
        return 200, b"<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>", {}

    def write(self, key: str, body: bytes) -> Answer:
        objects = self.server.objects
        if self.server.has_conflicts and "If-None-Match" in self.headers and key not in self.server.conflicted:
            self.server.conflicted.add(key)
            return error(409, "ConditionalRequestConflict")
        if self.server.needs_checksum and "x-amz-checksum-sha256" not in self.headers:
            return error(400, "InvalidRequest")
        if "If-None-Match" in self.headers and key in objects and not self.server.ignores_if_none_match:
            return error(412, "PreconditionFailed")
        objects[key] = body
        return 200, b"", {"ETag": e_tag(body)}

    def read(self, key: str) -> Answer:
        if (content := self.server.objects.get(key)) is None:
            return error(404, "NoSuchKey")
        if key in self.server.archived and self.command == "GET":
            return error(403, "InvalidObjectState")
        headers = {"ETag": e_tag(content)}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            headers["Content-Range"] = f"bytes {span[1]}-{span[2]}/{len(content)}"
            return 206, content[int(span[1]):int(span[2]) + 1], headers
        return 200, content, headers


@contextmanager
def faulty_s3() -> Iterator[FaultyS3]:
    with FaultyS3() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
