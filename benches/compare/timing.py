"""Runs programs, and takes their time and memory."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import logs

Job = Callable[[Path], object]


@dataclass
class Bench:
    binary: Path
    folder: Path
    runs: int
    # The size of each corpus.
    megabytes: int
    # An earlier release, to compare with.
    before: Path | None
    # Falco's own rule file, which is not in this repository.
    falco_rules: Path | None = None
    speeds: dict[str, dict[str, float]] = field(default_factory=dict)

    def log(self, corpus: str) -> Path:
        return logs.grown(self.folder, corpus, self.megabytes)

    def dataset_of(self, corpus: str) -> Path:
        dataset = self.empty_folder("archive")
        self.run("convert", self.log(corpus), "--output", dataset)
        return dataset

    def job(self, *arguments: str | Path, may_warn: bool = False) -> Job:
        """audit-proc as a whole process, writing to a file."""

        def run(out: Path) -> None:
            is_convert = arguments[0] == "convert"
            with open(os.devnull if is_convert else out, "wb") as stdout:
                output: list[str | Path] = ["--output", out] if is_convert else []
                command = [self.binary, *arguments, *output]
                check(subprocess.run(command, stdout=stdout, stderr=subprocess.DEVNULL), may_warn)

        return run

    def empty_folder(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        return self.folder / name

    def run(self, *arguments: str | Path) -> None:
        subprocess.run([self.binary, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)

    def out(self, name: str) -> Path:
        return self.folder / f"out-{name.split()[0]}.parquet"

    def race(self, jobs: dict[str, Job]) -> dict[str, float]:
        """Median seconds, from runs that alternate. The last outputs stay for a look."""
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(self.runs):
            for name, run in jobs.items():
                self.out(name).unlink(missing_ok=True)
                os.sync()
                start = time.perf_counter()
                run(self.out(name))
                times[name].append(time.perf_counter() - start)
        return {name: statistics.median(seconds) for name, seconds in times.items()}

    def peak(self, *arguments: str | Path) -> str:
        shutil.rmtree(self.folder / "dataset", ignore_errors=True)
        return peak(self.binary, *arguments)


def against(seconds: dict[str, float], goal: float) -> str:
    """How many times as fast audit-proc is as the fastest of the others, beside the goal for that."""
    ratio = min(time for name, time in seconds.items() if name != "audit-proc") / seconds["audit-proc"]
    times = ", ".join(f"{name} {time:.3f} s" for name, time in seconds.items())
    return f"{ratio:.2f}x, {'which reaches' if ratio >= goal else 'short of'} the goal of {goal}x ({times})"


def check(done: subprocess.CompletedProcess[bytes], may_warn: bool) -> None:
    if not (may_warn and done.returncode == 1):
        done.check_returncode()


def peak(*command: str | Path, may_warn: bool = False) -> str:
    timed = ["/usr/bin/time", "-f", "%e %M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    check(done, may_warn)
    seconds, kib = done.stderr.split()[-2:]
    return f"{int(kib) * 1024 / 1e6:.0f} MB in {float(seconds):.1f} s"
