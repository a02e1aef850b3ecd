"""Numbered events, and the API server's way of sending them."""

import functools
import http.client
import json
import random
import ssl
import threading
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from . import AUDIT_PROC, SAMPLE
from .process import run, wait_until
from .rows import lines_of

# Enough for a bloom filter.
ROW_GROUP_EVENTS = 5000


@functools.cache
def _models() -> list[bytes]:
    """Short events that redaction leaves as they are."""
    return [line for line in lines_of(SAMPLE) if len(line) < 2000 and b'"kind":"Secret"' not in line]


def numbered(numbers: Iterable[int], prefix: str = "event") -> list[bytes]:
    """Real events with IDs of their own, spread over three days."""
    def line(number: int) -> bytes:
        event = json.loads(_models()[number % len(_models())])
        event["auditID"] = f"{prefix}-{number}"
        event["stageTimestamp"] = f"2026-03-0{1 + number % 3}{event['stageTimestamp'][10:]}"
        return json.dumps(event, separators=(",", ":")).encode()

    return [line(number) for number in numbers]


def write_log(path: Path, lines: Iterable[bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(line + b"\n" for line in lines))
    return path


def two_row_groups(folder: Path) -> Path:
    """A dataset of one file, from `0.log` and `1.log`. Its row groups differ in users, namespaces and codes."""
    chance = random.Random(1)

    def line(group: int, number: int) -> bytes:
        # The last event is so large that it fills its row group.
        body = {"requestObject": "x" * 2**21} if number == ROW_GROUP_EVENTS - 1 else {}
        return json.dumps({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": str(uuid.UUID(int=chance.getrandbits(128))),
            "requestURI": "/", "verb": "get", "user": {"username": f"user-{group}"},
            "objectRef": {"namespace": f"team-{group}", "name": f"{'abc'[number % 3]}{group}"},
            "responseStatus": {"code": 200 + group}, "stageTimestamp": "2026-03-01T10:00:00.000000Z"} | body).encode()

    logs = [write_log(folder / f"{group}.log", [line(group, number) for number in range(ROW_GROUP_EVENTS)])
            for group in range(2)]
    run(AUDIT_PROC, "convert", *logs, "--output", folder / "dataset", "--max-file-size=2MiB")
    return folder / "dataset"


def post(port: int, lines: list[bytes], tls: ssl.SSLContext | None = None, token: str | None = None) -> bool:
    """Whether the batch was acknowledged."""
    body = b'{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":[%b]}\n' % b",".join(lines)
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    connection = (http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=tls) if tls
                  else http.client.HTTPConnection("127.0.0.1", port, timeout=30))
    try:
        connection.request("POST", "/?timeout=30s", body, headers)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


class Sender:
    """Posts batches for the length of a `with` block, each until it is acknowledged."""

    def __init__(self, port: int, name: str):
        self.port, self.name = port, name
        self.acknowledged: list[bytes] = []
        self._finish = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._finish.set()
        if not failure:
            self._thread.join()

    def wait_for_more(self) -> None:
        goal = len(self.acknowledged) + 200
        wait_until(f"{self.name} has more acknowledged", lambda: len(self.acknowledged) >= goal)

    def _send(self) -> None:
        while not self._finish.wait(0.05):
            sent = len(self.acknowledged)
            batch = numbered(range(sent, sent + 10), self.name)
            wait_until("a batch is acknowledged", functools.partial(post, self.port, batch))
            self.acknowledged += batch
