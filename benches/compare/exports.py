"""What it takes to read events out of large exports, and whether plain lines pay for that."""

import csv
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import logs
from timing import Bench

TIMES = 2


def as_csv(log: Path, export: Path) -> None:
    with open(export, "w", newline="") as file, open(log) as lines:
        table = csv.writer(file)
        table.writerow(["@timestamp", "@message"])
        for _ in range(TIMES):
            lines.seek(0)
            table.writerows(["2026-03-01 12:00:00.000", line.rstrip()] for line in lines)


def as_tar(log: Path, export: Path) -> None:
    with tarfile.open(export, "w") as archive:
        for number in range(TIMES):
            archive.add(log, f"node{number}/audit.log")


def as_search_reply(log: Path, export: Path) -> None:
    with open(export, "wb") as file, open(log, "rb") as lines:
        file.write(b'{"took":1,"hits":{"hits":[')
        for _ in range(TIMES):
            lines.seek(0)
            file.writelines(b'{"_index":"audit","_source":%b},' % line.rstrip() for line in lines)
        file.seek(-1, 1)
        file.write(b"]}}")


def exports(bench: Bench) -> None:
    log, export = bench.log("full"), bench.folder / "export"
    with open(log, "rb") as lines:
        count = TIMES * sum(1 for _ in lines)
    for write in (as_csv, as_tar, as_search_reply):
        write(log, export)
        done = subprocess.run([bench.binary, "filter", export, "--verb=none"], capture_output=True, check=True)
        if f"read {count} events".encode() not in done.stderr:
            raise SystemExit(f"{write.__name__}: {count} events were written, but: {done.stderr.decode()}")
        print(f"exports: {write.__name__}, {export.stat().st_size / 1e9:.1f} GB:", bench.peak("filter", export))
    export.unlink()


def plain_lines(bench: Bench) -> None:
    if not bench.before:
        return
    programs = {"before": replace(bench, binary=bench.before), "now": bench}
    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        command: list[str | Path] = ["filter", "--policy", logs.DATA / "select.yaml", log]
        seconds = replace(bench, runs=3 * bench.runs).race({name: it.job(*command) for name, it in programs.items()})
        print(f"plain lines {corpus}:", {name: f"{time:.3f} s" for name, time in seconds.items()})
