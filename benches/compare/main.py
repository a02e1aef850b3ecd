"""Takes the figures of docs/performance.md. Start it through benches/run."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import browser
import chart
import engines
import logs
import object_history
from archive_care import compaction, history, manifest
from archive_reading import archive
from detection import alert_delay, detect
from exports import exports, plain_lines
from growth import growth
from many_files import gzipped_folders, s3_columns, small_s3_files
from questions import questions, questions_memory, surveys
from searching import count, hints, sort
from timing import Bench, Job, against, peak

SELECT = logs.DATA / "select.yaml"
POLICIES = logs.DATA.parent.parent / "tests/data/decisions"


def peers(bench: Bench) -> None:
    for job, title in [("select", "Filter with a policy"), ("parquet", "Convert to Parquet")]:
        for corpus in logs.ALL_CORPORA:
            log = bench.log(corpus)
            own = bench.job("filter", "--policy", SELECT, log) if job == "select" else bench.job("convert", log)
            seconds = bench.race({"audit-proc": own} | engines.peers(job, log))
            if len(counts := {engines.rows(job, bench.out(name)) for name in seconds}) != 1:
                raise SystemExit(f"row counts differ: {counts}")
            speeds = {name: log.stat().st_size / 1e6 / time for name, time in seconds.items()}
            if corpus in logs.CORPORA:
                bench.speeds[f"{title}, {'with' if corpus == 'full' else 'without'} bodies"] = speeds
            goal = 6 if job == "select" else 4 if corpus == "varied" else 5
            print(f"{job} {corpus}:", against(seconds, goal))
            for name, speed in speeds.items():
                print(f"{job} {corpus}: {name}: {speed:.0f} MB/s, {bench.out(name).stat().st_size / 1e6:.1f} MB out")
            if job == "parquet":
                queries(bench, corpus)


def queries(bench: Bench, corpus: str) -> None:
    def asking(query: str, file: Path) -> Job:
        return lambda _: engines.ask(query, file)

    for title, (ours, theirs) in engines.QUERIES.items():
        jobs = {"ours": asking(ours, bench.out("audit-proc")), "theirs": asking(theirs, bench.out("DuckDB"))}
        print(f"query {corpus}: {title}:", {name: f"{time * 1e3:.0f} ms" for name, time in bench.race(jobs).items()})


def threads(bench: Bench) -> None:
    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        for command in (["filter", "--policy", str(SELECT)], ["convert"]):
            seconds = bench.race({count: bench.job(*command, log, "--threads", count) for count in "12"})
            print(f"threads {corpus}: {command[0]}: {seconds['1']:.2f} s, two are {seconds['1'] / seconds['2']:.2f}x")
            print(f"threads {corpus}: {command[0]}: serial steps:", serial_shares(bench, log, seconds["1"]))


def serial_shares(bench: Bench, log: Path, one_thread: float) -> dict[str, str]:
    """Reading the input and writing the last output, in blocks and with nothing else, as shares of a run."""
    output = memoryview(bench.out("1").read_bytes())
    block = bytearray(256 << 10)

    def read(_: Path) -> None:
        with open(log, "rb", buffering=0) as file:
            while file.readinto(block):
                pass

    def write(out: Path) -> None:
        with open(out, "wb", buffering=0) as file:
            file.writelines(output[at : at + len(block)] for at in range(0, len(output), len(block)))

    return {name: f"{time / one_thread:.0%}" for name, time in bench.race({"read": read, "write": write}).items()}


def features(bench: Bench) -> None:
    # The added rules match nothing, so the output stays that of `select`.
    many = bench.folder / "200-rules.yaml"
    shapes = [
        '{level: None, users: ["system:serviceaccount:team-#:ci"], verbs: [get, list]}',
        '{level: Metadata, namespaces: [team-#], resources: [{group: "", resources: [pods, "pods/*"]}]}',
        '{level: Request, resources: [{group: g#.example.com, resources: ["*/status"], resourceNames: [n#]}]}',
        '{level: None, userGroups: [team-#], nonResourceURLs: ["/teams/#/*"]}',
    ]
    rules = "".join(f"  - {shapes[n % 4].replace('#', str(n))}\n" for n in range(195))
    many.write_text(SELECT.read_text().replace("rules:\n", "rules:\n" + rules))
    for corpus in logs.CORPORA:
        filtering = partial(bench.job, "filter", bench.log(corpus), "--policy")
        seconds = bench.race({
            "select": filtering(SELECT),
            "200-rules": filtering(many),
            "metadata.yaml": filtering(POLICIES / "metadata.yaml"),
            "managed-fields.yaml": filtering(POLICIES / "managed-fields.yaml"),
            "report": bench.job("report", bench.log(corpus)),
        })
        print(f"features {corpus}:", {name: f"{seconds['select'] / time:.0%}" for name, time in seconds.items()})


def redaction(bench: Bench) -> None:
    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        commands = {"select": ["filter", "--policy", str(SELECT)], "filter": ["filter"], "convert": ["convert"]}
        for name, command in commands.items():
            seconds = bench.race({"on": bench.job(*command, log), "off": bench.job(*command, log, "--no-redact")})
            print(f"redaction {corpus}: {name}: {seconds['off'] / seconds['on']:.0%} of the speed without")


def rbac(bench: Bench) -> None:
    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        jobs = {user: bench.job("rbac", log, "--user", user, may_warn=True) for user in ("system:kube-scheduler", "*")}
        seconds = bench.race(jobs | {"report": bench.job("report", log)})
        print(f"rbac {corpus}:", {name: f"{time:.2f} s" for name, time in seconds.items()},
              peak(bench.binary, "rbac", log, "--user", "*", may_warn=True))


def gzipped(bench: Bench) -> None:
    def gunzip(packed: Path) -> Job:
        return lambda _: subprocess.run(["gzip", "-dc", packed], stdout=subprocess.DEVNULL, check=True)

    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        if not (packed := log.with_suffix(".log.gz")).exists():
            subprocess.run(["gzip", "--keep", log], check=True)
        jobs = {"audit-proc": bench.job("filter", "--policy", SELECT, packed), "gzip -dc": gunzip(packed)}
        print(f"gzip {corpus}:", {name: f"{time:.2f} s" for name, time in bench.race(jobs).items()})


def memory(bench: Bench) -> None:
    dataset, file = bench.folder / "dataset", bench.out("memory")
    for corpus in logs.ALL_CORPORA:
        for times in (1, 10):
            inputs = [bench.log(corpus)] * times
            print(f"memory {corpus}, {times * bench.megabytes} MB:",
                  f"filter {bench.peak('filter', '--policy', SELECT, *inputs)};",
                  f"convert {bench.peak('convert', *inputs, '--output', file, '--force')};",
                  f"filter of that {bench.peak('filter', file)}")
    for log in (logs.scattered(bench.log("metadata")), logs.one_large_event(bench.folder)):
        print(f"memory {log.stem}: filter {bench.peak('filter', log)};",
              f"convert {bench.peak('convert', log, '--output', dataset)}")


def engines_memory(bench: Bench) -> None:
    """Each job in a Python process of its own, which has loaded both engines."""
    log = bench.log("full").resolve()
    program = "import engines, sys; engines.peers(sys.argv[1], sys.argv[2])[sys.argv[3]](sys.argv[4])"
    for job in ("select", "parquet"):
        for name in engines.peers(job, log):
            bench.out(name).unlink(missing_ok=True)
            script = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); {program}"
            print(f"memory full: {job}: {name}:", peak(sys.executable, "-c", script, job, log, name, bench.out(name)))


def tail(bench: Bench) -> None:
    live, dataset = bench.folder / "live.log", bench.folder / "dataset"
    shutil.rmtree(dataset, ignore_errors=True)
    live.write_bytes(b"")
    lines = logs.recording("metadata").splitlines(keepends=True)
    command: list[str | Path] = [bench.binary, "tail", live, "--output", dataset]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process, open(live, "ab", buffering=0) as log:
        time.sleep(1)
        for rate, seconds in ((0, 10), (5000, 60)):
            start, before = time.monotonic(), cpu_seconds(process.pid)
            for n in range(rate * seconds):
                log.write(lines[n % len(lines)])
                time.sleep(max(0, start + n / rate - time.monotonic()))
            time.sleep(max(0, start + seconds - time.monotonic()))
            share = (cpu_seconds(process.pid) - before) / (time.monotonic() - start)
            kib = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            print(f"tail at {rate} events/s: {share:.2%} of a core, {kib * 1024 / 1e6:.0f} MB")
        process.terminate()


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


SECTIONS = {it.__name__: it for it in (
    peers, questions, surveys, questions_memory, archive, threads, features, redaction, rbac, gzipped, gzipped_folders,
    small_s3_files, s3_columns, exports, plain_lines, memory, engines_memory, tail, growth, manifest, history,
    compaction, detect, alert_delay, count, hints, sort, browser.ui)} | {"object_history": object_history.history}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="for the logs and outputs")
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--megabytes", type=int, default=500, help="the size of each corpus")
    parser.add_argument("--before", type=Path, help="an earlier release, for `manifest` and `plain_lines`")
    parser.add_argument("--falco-rules", type=Path, help="Falco's k8s_audit_rules.yaml, for `detect`")
    parser.add_argument("--chart", type=Path, help="draw the result of `peers` into this SVG file")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.binary.resolve(), args.folder.resolve(), args.runs, args.megabytes, args.before,
                  args.falco_rules)
    for name in args.sections or SECTIONS:
        SECTIONS[name](bench)
    if args.chart:
        args.chart.write_text(chart.svg(bench.speeds))
