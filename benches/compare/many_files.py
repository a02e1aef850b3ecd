"""Inputs and outputs that are many files: folders of gzipped logs, and small objects on S3."""

import gzip
import os
import subprocess
import time
from datetime import date, timedelta
from pathlib import Path

import logs
from harness.faulty_s3 import FaultyS3, faulty_s3
from timing import Bench

S3_FILES = 500
S3_SECONDS = 0.05
S3_DAYS = 400
EVENTS_OF_A_DAY = 20_000


def gzipped_folders(bench: Bench) -> None:
    """The same log as the objects of an export, and as a server's backups."""
    for name, file_bytes in {"100 kB": 10**5, "100 MB": 10**8}.items():
        folder = bench.empty_folder("gzipped")
        with open(bench.log("metadata"), "rb") as log:
            number = 0
            while lines := log.readlines(file_bytes):
                (folder / f"part-{number}.log.gz").write_bytes(gzip.compress(b"".join(lines), 6))
                number += 1
        selecting: list[str | Path] = ["filter", "--policy", logs.DATA / "select.yaml", folder]
        seconds = bench.race({count: bench.job(*selecting, "--threads", count) for count in "12"})
        print(f"gzipped folder, {number} files of {name}: one thread {seconds['1']:.2f} s,",
              f"two are {seconds['1'] / seconds['2']:.2f}x")


def small_s3_files(bench: Bench) -> None:
    """The server is on loopback, and waits before each answer as a distant one would."""
    lines = logs.recording("metadata").splitlines(keepends=True)
    parts = [logs.DAY.sub(f'Timestamp":"{date(2025, 1, 1) + timedelta(n)}'.encode(), b"".join(lines[n * 100:][:100]))
             for n in range(S3_FILES)]
    log = bench.empty_folder("s3") / "days.log"
    log.write_bytes(b"".join(parts))
    with faulty_s3() as s3:
        s3.before_answer = lambda _method, _key: time.sleep(S3_SECONDS)
        s3.objects = {f"logs/part-{n}.log.gz": gzip.compress(part) for n, part in enumerate(parts)}
        time_on_s3(bench, s3, "write Parquet", "convert", log, "--output", "s3://audit/dataset")
        time_on_s3(bench, s3, "read Parquet", "filter", "s3://audit/dataset")
        time_on_s3(bench, s3, "search Parquet", "filter", "s3://audit/dataset", "--verb", "get")
        time_on_s3(bench, s3, "read gzip", "filter", "s3://audit/logs")


def s3_columns(bench: Bench) -> None:
    """A dataset with a file for each day, each of which has the end of the recording."""
    events, dataset = b"".join(logs.recording("metadata").splitlines(True)[-EVENTS_OF_A_DAY:]), bench.empty_folder("s3")
    events = logs.repeat(events, 0)
    command: list[str | Path] = [bench.binary, "convert", "--output", dataset]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdin
        first_day = logs.DAY.findall(events)[0]
        for n in range(S3_DAYS):
            process.stdin.write(events.replace(first_day, f'Timestamp":"{date(2025, 1, 1) + timedelta(n)}'.encode()))
    with faulty_s3() as s3:
        files = [path for path in dataset.rglob("*") if path.is_file()]
        s3.objects = {f"dataset/{path.relative_to(dataset)}": path.read_bytes() for path in files}
        sizes = [len(content) for key, content in s3.objects.items() if key.endswith(".parquet")]
        s3.before_answer = lambda _method, _key: time.sleep(S3_SECONDS)
        start = time.perf_counter()
        subprocess.run([bench.binary, "count", "s3://audit/dataset", "--by", "user"], env=os.environ | s3.endpoint,
                       check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        print(f"S3: count --by user of {len(sizes)} files of {sum(sizes) / len(sizes) / 1e3:.0f} kB:",
              f"{time.perf_counter() - start:.2f} s, {s3.requests} requests, {s3.bytes_sent / sum(sizes):.1%} of their",
              "bytes; the goals are 5 s and 10%")


def time_on_s3(bench: Bench, s3: FaultyS3, title: str, *arguments: str | Path) -> None:
    """Importing `harness` has put dummy keys in the environment."""
    start, requests = time.perf_counter(), s3.requests
    subprocess.run([bench.binary, *arguments], env=os.environ | s3.endpoint, check=True,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    print(f"S3: {title}: {S3_FILES / (time.perf_counter() - start):.0f} files/s,",
          f"{(s3.requests - requests) / S3_FILES:.2f} requests a file")
