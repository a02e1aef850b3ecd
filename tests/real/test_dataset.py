"""The manifest and the `dataset` commands: on MinIO, and checked with other tools."""

import json
import re
import shutil
import signal
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack

import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.certificates import signing_key
from harness.documents import code_blocks
from harness.events import numbered, post, write_log
from harness.faulty_s3 import faulty_s3
from harness.process import Process, free_port, run, streaming, wait_until
from harness.rows import assert_same_rows, expected_row, lines_of, rows_of
from harness.s3 import BUCKET, lossy_proxy

DATASET = f"s3://{BUCKET}/dataset"


class Archive:
    def __init__(self, folder, location, env=None):
        self.folder, self.location, self.env = folder, location, env
        self.key, self.public_key = signing_key(folder)
        self.lines = []

    def convert(self, hour=None):
        lines = numbered(range(len(self.lines), len(self.lines) + 30))
        if hour is not None:
            lines = [re.sub(rb'("stageTimestamp":"[-0-9]+T)\d\d', rb"\g<1>%02d" % hour, line) for line in lines]
        log = write_log(self.folder / f"{len(self.lines)}.log", lines)
        self.lines += lines
        run(AUDIT_PROC, "convert", log, "--output", self.location, "--sign-key", self.key, env=self.env)

    def command(self, name, *options):
        return AUDIT_PROC, "dataset", name, self.location, "--sign-key", self.key, *options

    def edit(self, name, *options):
        run(*self.command(name, *options), env=self.env)

    def verify(self, status=0):
        return json.loads(run(AUDIT_PROC, "dataset", "verify", self.location, "--public-key", self.public_key,
                              "--format=json", env=self.env, status=status).stdout)

    def findings(self):
        return sorted(finding["kind"] for finding in self.verify(status=1)["findings"])

    def read(self):
        return sorted(run(AUDIT_PROC, "filter", self.location, env=self.env).stdout.splitlines())

    def kill_after(self, minio, parts, name, *options):
        """Kills the command once MinIO has carried out writes to paths with these parts, in this order."""
        awaited = list(parts)

        def kill(path):
            if awaited and awaited[0] in path:
                awaited.pop(0)
            if not awaited:
                process.child.kill()
            return not awaited

        with lossy_proxy(minio, kill) as proxy, Process(*self.command(name, *options), env=proxy) as process:
            assert process.wait() == -signal.SIGKILL


# A compaction stages a file, records it, publishes it, and deletes the staged copy and then its inputs.
STEPS = [["/_staging/compact-"], ["/days/"], ["/dataset/date"],
         ["/dataset/date", "/_staging/compact-", "/dataset/date"]]


def ids(lines):
    return [json.loads(line)["auditID"] for line in lines]


def test_beside_three_writers_and_killed_compactions_each_read_that_succeeds_has_each_event_once(tmp_path, minio):
    archive = Archive(tmp_path, DATASET, minio.endpoint)
    # A writer's latest commit is not merged, so the first compaction needs two files besides.
    archive.convert()
    archive.convert()
    ports = {name: free_port() for name in ("east", "west", "north")}
    finish, reads, lines = threading.Event(), [], list(archive.lines)

    def read_in_a_loop():
        while not finish.is_set():
            reads.append(subprocess.run([AUDIT_PROC, "filter", DATASET], env=writers[0].env, capture_output=True,
                                        timeout=120))

    def write():
        """The writers commit these while the next command runs."""
        for name, port in ports.items():
            batch = numbered(range(len(lines), len(lines) + 30), name)
            assert post(port, batch)
            lines.extend(batch)

    def wait_for_commits_and_a_read():
        wait_until("a read has all", lambda: reads and reads[-1].stdout.count(b"\n") >= len(lines))

    with ExitStack() as running:
        writers = [running.enter_context(streaming(
            "serve", f"--listen=127.0.0.1:{port}", "--output", DATASET, "--state-dir", tmp_path / name,
            "--sign-key", archive.key, env=minio.endpoint)) for name, port in ports.items()]
        reader = threading.Thread(target=read_in_a_loop)
        reader.start()
        running.callback(finish.set)
        for step in STEPS:
            write()
            wait_for_commits_and_a_read()
            write()
            archive.kill_after(minio, step, "compact")
            archive.verify()
            wait_for_commits_and_a_read()
            write()
            archive.edit("compact")
        for writer in writers:
            writer.stop()
    reader.join()

    assert_same_rows(minio.read_dataset("dataset"), map(expected_row, lines))
    assert archive.verify()["events"] == len(lines)
    committed = set(ids(archive.lines))
    succeeded = [Counter(ids(read.stdout.splitlines())) for read in reads if read.returncode == 0]
    assert len(succeeded) >= 2 * len(STEPS)
    for counts in succeeded:
        assert committed <= counts.keys() and set(counts.values()) == {1}
        committed = set(counts)
    assert all(read.returncode == 1 and b"run again" in read.stderr for read in reads if read.returncode)


def test_on_s3_a_killed_prune_is_finished_old_files_are_sealed_and_changes_are_named(tmp_path, minio):
    archive = Archive(tmp_path, DATASET, minio.endpoint)
    archive.convert()
    archive.convert()
    archive.kill_after(minio, ["/days/"], "prune", "--before=2026-03-02")
    archive.verify()
    archive.edit("prune", "--before=2026-03-02")
    assert archive.verify()["pruned_days"] == ["2026-03-01"]
    assert archive.read() == sorted(line for line in archive.lines if b'"stageTimestamp":"2026-03-01' not in line)

    run(AUDIT_PROC, "convert", write_log(tmp_path / "old.log", numbered([1], "old")), "-o", tmp_path / "old.parquet")
    minio.put("dataset/date=2026-03-02/old.parquet", (tmp_path / "old.parquet").read_bytes())
    assert archive.findings() == ["unlisted"]
    archive.edit("seal")
    with ExitStack() as running:
        both = [running.enter_context(Process(*archive.command("compact"), env=minio.endpoint)) for _ in range(2)]
        assert [compaction.wait() for compaction in both] == [0, 0]
    assert archive.verify()["events"] == len(minio.read_dataset("dataset")) == 41

    first, second = minio.parquet_files("dataset")
    minio.files.copy_file(first, second)
    minio.files.delete_file(first)
    assert archive.findings() == ["changed", "missing"]


def test_on_s3_neither_a_commit_nor_a_search_makes_more_requests_as_the_history_grows(tmp_path):
    with faulty_s3() as s3:
        archive = Archive(tmp_path, DATASET, s3.endpoint)

        def cost(hour):
            """A commit lists the files of its own days, to see whether their times overlap with its events."""
            s3.requests = 0
            archive.convert(hour)
            s3.keys_listed = 0
            run(AUDIT_PROC, "filter", DATASET, "--since=2026-04-01", env=s3.endpoint)
            return s3.requests, s3.keys_listed

        costs = [cost(hour) for hour in range(12)]
    assert costs[-1] == costs[2]


def test_the_docs_script_checks_a_dataset_without_audit_proc(tmp_path):
    archive = Archive(tmp_path, tmp_path / "dataset")
    archive.convert()
    archive.convert()
    archive.edit("compact", "--until=2026-03-03")
    archive.edit("prune", "--before=2026-03-02")
    [text] = code_blocks("docs/dataset.md", "sh")["Checking without audit-proc"]
    (tmp_path / "check").write_text(text)
    run("shellcheck", tmp_path / "check")

    def check(change, status=1, key=archive.public_key):
        copy = tmp_path / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(archive.location, copy)
        change(sorted(copy.glob("date=*/*"))[-1], sorted(copy.glob("_manifest/convert-*/*"))[0])
        done = run("sh", tmp_path / "check", copy, key, status=status)
        return (done.stdout + done.stderr).decode()

    assert "OK: 3 files" in check(lambda file, record: None, status=0)
    assert ".parquet" in check(lambda file, record: file.write_bytes(file.read_bytes() + b"."))
    assert ".parquet" in check(lambda file, record: file.unlink())
    assert "planted" in check(lambda file, record: shutil.copy(file, file.with_stem("planted")))
    assert "broken chain" in check(lambda file, record: record.unlink())
    assert "signature" in check(lambda file, record: record.write_text(record.read_text().replace("true", "null")))
    (tmp_path / "other").mkdir()
    assert "signature" in check(lambda file, record: None, key=signing_key(tmp_path / "other")[1])


@pytest.mark.filterwarnings("ignore")
def test_the_docs_script_registers_new_files_with_pyiceberg(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "warehouse").mkdir()
    [script] = code_blocks("docs/dataset.md", "python")["Apache Iceberg"]
    lines = []
    for more in (lines_of(SAMPLE), numbered(range(30)), []):
        run(AUDIT_PROC, "convert", "--output=archive", "--no-redact", stdin=b"\n".join(more))
        lines += more
        names = {}
        exec(script, names)
        assert_same_rows(rows_of(names["table"].scan().to_arrow()), map(expected_row, lines))
