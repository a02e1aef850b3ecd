"""What the manifest costs, on a long history too, and what a compaction takes and gives."""

import hashlib
import itertools
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import logs
from growth import events
from timing import Bench, Job, peak

COMMITS = 100_000
SMALL_FILES = 10_000
DAY = "2026-03-01"


def on_the_day(lines: bytes) -> bytes:
    return logs.DAY.sub(f'Timestamp":"{DAY}'.encode(), lines)


def new_key(bench: Bench) -> tuple[Path, Path]:
    key, public_key = bench.folder / "audit.key", bench.folder / "audit.pub"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", public_key], check=True)
    return key, public_key


def size_of(dataset: Path) -> int:
    return sum(file.stat().st_size for file in dataset.glob("date=*/*"))


def verify_against_sha256sum(bench: Bench, dataset: Path, *options: str | Path) -> str:
    command: list[str | Path] = ["find", dataset, "-name", "*.parquet", "-exec", "sha256sum", "{}", "+"]
    seconds = bench.race({"verify": bench.job("dataset", "verify", dataset, *options),
                          "sha256sum": lambda _: subprocess.run(command, stdout=subprocess.DEVNULL, check=True)})
    return f"verify {seconds['verify']:.2f} s, sha256sum {seconds['sha256sum']:.2f} s"


def manifest(bench: Bench) -> None:
    """One file has no manifest and no records of what was read, but is hashed too. An earlier release does neither."""
    key, public_key = new_key(bench)

    def into_a_dataset(program: Bench, *arguments: str | Path) -> Job:
        return lambda _: program.run("convert", *arguments, "--output", bench.empty_folder("dataset"))

    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        jobs = {"before": into_a_dataset(replace(bench, binary=bench.before), log)} if bench.before else {}
        jobs |= {"file": bench.job("convert", log), "signed": into_a_dataset(bench, log, "--sign-key", key)}
        print(f"manifest {corpus}: convert:", {name: f"{time:.3f} s" for name, time in bench.race(jobs).items()})
        checked = verify_against_sha256sum(bench, bench.folder / "dataset", "--public-key", public_key)
        print(f"manifest {corpus}: {checked}")


def add_history(dataset: Path) -> None:
    """Copies the dataset's first commit to the days of an earlier year. Real commits would take an hour."""
    converted = json.loads((dataset / "_converted/0000000001.json").read_text())
    record, [log] = json.loads(converted["manifest"]["text"]), converted["logs"].values()
    content = (dataset / converted["files"][0]).read_bytes()
    first = len(list(dataset.glob("_converted/*.json"))) + 1
    (dataset / "_manifest/history").mkdir()
    previous = None
    for number in range(COMMITS):
        path = f"date={date(2025, 1, 1) + timedelta(number * 365 // COMMITS)}/{number}.parquet"
        (dataset / path).parent.mkdir(exist_ok=True)
        (dataset / path).write_bytes(content)
        text = json.dumps(record | {"writer": "history", "sequence": number + 1, "previous": previous,
                                    "closes": number + 1 == COMMITS, "added": [record["added"][0] | {"path": path}]})
        previous = hashlib.sha256(text.encode()).hexdigest()
        key = f"_manifest/history/{number + 1:010}-{previous[:16]}.jsonl"
        (dataset / key).write_text(text)
        (dataset / f"_converted/{first + number:010}.json").write_text(json.dumps(converted | {
            "run": "history", "files": [path], "manifest": {"key": key, "text": text},
            "logs": {f"{previous[:32]}-{previous[32:48]}": log}}))


def history(bench: Bench) -> None:
    folder, numbers = bench.empty_folder("logs"), itertools.count()
    datasets = {name: bench.empty_folder(name) for name in ("fresh", "old")}

    def new_log(count: int = 10) -> Path:
        number = next(numbers)
        (folder / f"{number}.log").write_bytes(on_the_day(events(100 * number, count)))
        return folder / f"{number}.log"

    def convert(dataset: Path, _: Path) -> None:
        bench.run("convert", new_log(), "--output", dataset)

    def tail(dataset: Path, _: Path) -> None:
        command: list[str | Path] = [bench.binary, "tail", new_log(), "--output", dataset, "--flush-interval=1ms"]
        before = len(list(dataset.glob(f"date={DAY}/*")))
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while len(list(dataset.glob(f"date={DAY}/*"))) == before:
                time.sleep(0.001)
            process.terminate()

    for log in [new_log() for _ in range(COMMITS // 365)]:
        for dataset in datasets.values():
            bench.run("convert", log, "--output", dataset)
    add_history(datasets["old"])
    # This run finds the made-up records outside the index, and takes them in.
    convert(datasets["old"], folder)

    def search(dataset: Path, out: Path) -> None:
        bench.job("filter", dataset, f"--since={DAY}", "--until=2026-03-02", "--verb=delete")(out)

    for job in (search, convert, tail):
        seconds = replace(bench, runs=3 * bench.runs).race({name: partial(job, it) for name, it in datasets.items()})
        print(f"history: {job.__name__}:", {name: f"{time * 1e3:.0f} ms" for name, time in seconds.items()}, flush=True)
    print("history:", verify_against_sha256sum(bench, datasets["old"]))
    print("history: verify takes", peak(bench.binary, "dataset", "verify", datasets["old"]))
    for dataset in datasets.values():
        shutil.rmtree(dataset)


def compaction(bench: Bench) -> None:
    for corpus in logs.CORPORA:
        lines = on_the_day(bench.log(corpus).read_bytes()).splitlines(keepends=True)
        small, whole = bench.empty_folder("small"), bench.empty_folder("dataset")
        shares = [lines[len(lines) * n // SMALL_FILES:len(lines) * (n + 1) // SMALL_FILES] for n in range(SMALL_FILES)]

        def convert(share: list[bytes], output: Path) -> None:
            command: list[str | Path] = [bench.binary, "convert", "--threads=1", "--output", output]
            subprocess.run(command, input=b"".join(share), stderr=subprocess.DEVNULL, check=True)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(convert, shares, (small / f"date={DAY}/{n:05}.parquet" for n in range(SMALL_FILES))))
        convert(lines, whole)
        bench.run("dataset", "seal", small)
        before, taken = size_of(small), peak(bench.binary, "dataset", "compact", small)
        print(f"compaction {corpus}: {before / 1e6:.0f} MB become {size_of(small) / 1e6:.1f}, with {taken};",
              f"one convert gives {size_of(whole) / 1e6:.1f} MB", flush=True)
