"""Whether four times the input costs under six times the CPU, where many files or days are involved."""

import os
import subprocess
import time
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import logs
from timing import Bench


@cache
def recorded_lines() -> list[bytes]:
    return logs.recording("metadata").splitlines(keepends=True)


def events(start: int, count: int) -> bytes:
    return b"".join(recorded_lines()[start:start + count])


def one_event_a_day(days: int) -> bytes:
    def on_day(number: int) -> bytes:
        return logs.DAY.sub(f'Timestamp":"{date(1990, 1, 1) + timedelta(number)}'.encode(), events(number, 1))

    return b"".join(map(on_day, range(days)))


def cpu_time(bench: Bench, *arguments: str | Path, until: Callable[[], bool] | None = None, status: int = 0) -> float:
    """Of a run that ends by itself, or is stopped once `until` holds. Its output goes to `printed`."""
    with open(bench.folder / "printed", "wb") as printed:
        process = subprocess.Popen([bench.binary, *arguments], stdout=printed, stderr=printed)
    if until:
        while not until():
            assert process.poll() is None, (bench.folder / "printed").read_text()[-1000:]
            time.sleep(0.02)
        process.terminate()
    _, ending, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ending)
    assert process.returncode == status, (bench.folder / "printed").read_text()[-1000:]
    return used.ru_utime + used.ru_stime


def convert_alike(bench: Bench, files: int, first_line: bytes) -> float:
    folder = bench.empty_folder("logs")
    for number in range(files):
        (folder / f"{number}.log").write_bytes(first_line + events(1 + 100 * number, 100))
    return cpu_time(bench, "convert", folder, "--output", bench.empty_folder("dataset"))


def same_banner(bench: Bench, files: int) -> float:
    return convert_alike(bench, files, b"I0301 12:00:00.000000       1 server.go:1] Starting\n")


def same_first_event(bench: Bench, files: int) -> float:
    return convert_alike(bench, files, events(0, 1))


def restart(bench: Bench, files: int) -> float:
    log, dataset = bench.empty_folder("logs") / "audit.log", bench.empty_folder("dataset")
    log.write_bytes(one_event_a_day(files))
    command: list[str | Path] = ["tail", log, "--output", dataset, "--flush-interval=1s"]
    # With a file in the place of this folder, nothing can be published.
    (dataset / "_manifest").touch()

    def all_wait() -> bool:
        state = dataset / "_state/state.json"
        return state.exists() and state.read_text().count(".parquet") == files

    cpu_time(bench, *command, until=all_wait, status=2)
    (dataset / "_manifest").unlink()
    return cpu_time(bench, *command, until=lambda: len(os.listdir(dataset)) > files)


def follow(bench: Bench, names: list[str], named: list[str], *options: str) -> float:
    folder, state = bench.empty_folder("logs"), bench.empty_folder("state")
    for number, name in enumerate(names):
        (folder / name).write_bytes(events(10 * number, 10))
    printed, size = bench.folder / "printed", len(events(0, 10 * len(names)))

    def all_are_printed() -> bool:
        return printed.stat().st_size >= size and printed.read_bytes().count(b'"auditID"') == 10 * len(names)

    return cpu_time(bench, "tail", *(folder / name for name in named), "--state-dir", state, *options,
                 until=all_are_printed)


def many_logs(bench: Bench, count: int) -> float:
    names = [f"server{number}.log" for number in range(count)]
    return follow(bench, names, names)


def dated_backups(bench: Bench, count: int) -> float:
    names = [f"audit-2026-03-01T12-00-{number // 1000:02}.{number % 1000:03}.log" for number in range(count)]
    return follow(bench, [*names, "audit.log"], ["audit.log"], "--from=oldest")


def numbered_backups(bench: Bench, count: int) -> float:
    names = [f"audit.log.{count - number}" for number in range(count)]
    return follow(bench, [*names, "audit.log"], ["audit.log"], "--from=oldest")


def many_days(bench: Bench, days: int) -> float:
    log = bench.empty_folder("logs") / "audit.log"
    log.write_bytes(one_event_a_day(days))
    return cpu_time(bench, "convert", log, "--output", bench.empty_folder("dataset"))


CASES: list[tuple[Callable[[Bench, int], float], int]] = [
    (same_banner, 400), (same_first_event, 400), (restart, 8000), (many_logs, 1000),
    (dated_backups, 4000), (numbered_backups, 4000), (many_days, 10_000)]


def growth(bench: Bench) -> None:
    for case, size in CASES:
        small, large = (min(case(bench, count) for _ in range(bench.runs)) for count in (size // 4, size))
        print(f"growth: {case.__name__}: {size // 4} take {small:.2f} s of CPU, and {size} take {large:.2f} s:",
              f"{large / small:.1f}x", flush=True)
    log = bench.folder / "logs/audit.log"
    print("growth: the last case takes", bench.peak("convert", log, "--output", bench.folder / "dataset"))
