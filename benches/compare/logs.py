"""Makes the logs to be timed from the two recordings in benches/data."""

import hashlib
import random
import re
import subprocess
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path

from varied import vary

DATA = Path(__file__).parent.parent / "data"
CORPORA = ["metadata", "full"]
# The comparisons with the engines also take the log of a large cluster, which is made from "metadata".
ALL_CORPORA = [*CORPORA, "varied"]
HOUR = re.compile(rb'Timestamp":"(\d{4}-\d\d-\d\dT\d\d)')
DAY = re.compile(rb'Timestamp":"\d{4}-\d\d-\d\d')
AUDIT_ID = re.compile(rb'"auditID":"[0-9a-f-]{36}')


@cache
def recording(corpus: str) -> bytes:
    return subprocess.run(["zstd", "-dc", DATA / f"{corpus}.log.zst"], capture_output=True, check=True).stdout


def part(corpus: str, n: int) -> bytes:
    """What the nth hour of a corpus is made of."""
    if corpus == "crowded":
        return vary(recording("metadata"), n, pod_count=10_000, account_count=10_000)
    return vary(recording("metadata"), seed=n) if corpus == "varied" else recording(corpus)


def repeat(log: bytes, n: int) -> bytes:
    """The log with new audit IDs, n hours later."""

    def new_id(found: re.Match[bytes]) -> bytes:
        h = hashlib.sha256(b"%d%s" % (n, found[0])).hexdigest()
        return f'"auditID":"{h[:8]}-{h[8:12]}-4{h[13:16]}-a{h[17:20]}-{h[20:32]}'.encode()

    @cache
    def later(hour: bytes) -> bytes:
        moved = datetime.strptime(hour.decode(), "%Y-%m-%dT%H") + timedelta(hours=n)
        return moved.strftime('Timestamp":"%Y-%m-%dT%H').encode()

    return HOUR.sub(lambda found: later(found[1]), AUDIT_ID.sub(new_id, log))


def made_once(path: Path, pieces: Callable[[], Iterator[bytes]]) -> Path:
    if not path.exists():
        draft = path.with_suffix(".draft")
        with open(draft, "wb") as out:
            out.writelines(pieces())
        draft.rename(path)
    return path


def grown(folder: Path, corpus: str, megabytes: int) -> Path:
    def repeats() -> Iterator[bytes]:
        count = round(megabytes * 1e6 / len(part(corpus, 0)))
        return (repeat(part(corpus, n), n) for n in range(count))

    return made_once(folder / f"{corpus}-{megabytes}.log", repeats)


def scattered(source: Path) -> Path:
    """A log with each of its events on a random one of 400 days."""

    def lines() -> Iterator[bytes]:
        days = [f'Timestamp":"{date(2025, 1, 1) + timedelta(n)}'.encode() for n in range(400)]
        chance = random.Random(1)
        with open(source, "rb") as log:
            yield from (DAY.sub(chance.choice(days), line) for line in log)

    return made_once(source.with_stem(f"scattered-{source.stem}"), lines)


def one_large_event(folder: Path) -> Path:
    """A list response of 100 MB, made of recorded bodies."""

    def line() -> Iterator[bytes]:
        bodies = re.findall(rb'"responseObject":(\{.*\}),"requestReceivedTimestamp"', recording("full"))
        items = b",".join(bodies)
        yield b'{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"RequestResponse","auditID":"1",'
        yield b'"stage":"ResponseComplete","verb":"list","user":{},"responseObject":{"items":['
        yield b",".join((bodies * 4)[: round(len(bodies) * 1e8 / len(items))]) + b"]}}\n"

    return made_once(folder / "large.log", line)
