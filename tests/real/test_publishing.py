"""`tail` and `serve` while S3 hangs, is down or refuses them."""

import signal
from contextlib import contextmanager

import pytest
from harness import AUDIT_PROC
from harness.events import numbered, post, write_log
from harness.faulty_s3 import error, faulty_s3
from harness.process import free_port, run, streaming
from harness.rows import assert_same_rows, expected_row, read_dataset
from harness.s3 import BUCKET

DATASET = f"s3://{BUCKET}/dataset"


class Writer:
    """The arguments of `tail` or `serve`, and a way to give it events."""

    def __init__(self, folder, command):
        self.log, self.port, self.lines = write_log(folder / "logs/audit.log", []), free_port(), []
        source = self.log if command == "tail" else f"--listen=127.0.0.1:{self.port}"
        self.command, self.arguments = command, [command, source, "--state-dir", folder / "state"]

    def to(self, output, s3):
        return streaming(*self.arguments, "--output", output, env=s3.endpoint)

    def give(self, process):
        """Returns once they are committed. Rotation keeps no backup, so a `tail` that stalls loses events."""
        lines = numbered(range(len(self.lines), len(self.lines) + 100))
        self.lines += lines
        before = process.metric("events_read_total"), process.metric("last_commit_timestamp_seconds")
        if self.command == "serve":
            assert post(self.port, lines)
        else:
            write_log(self.log.with_name("next"), lines).rename(self.log)
        process.wait_until("they are committed", lambda: process.metric("events_read_total") == before[0] + 100
                           and process.metric("last_commit_timestamp_seconds") > before[1])


@contextmanager
def hanging(minio):
    minio.child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        minio.child.send_signal(signal.SIGCONT)


def test_tail_reads_and_commits_while_s3_hangs_and_one_sigterm_ends_it(tmp_path, minio):
    writer = Writer(tmp_path, "tail")
    with writer.to(DATASET, minio) as tail:
        writer.give(tail)
        with hanging(minio):
            for _ in range(5):
                writer.give(tail)
            assert tail.metric("unpublished_files") >= 15 and tail.metric("gaps_total") == 0
            tail.child.terminate()
            assert tail.wait() == 2 and "the next start publishes them" in tail.output()
        tail.start()
        tail.stop()
    assert_same_rows(minio.read_dataset("dataset"), map(expected_row, writer.lines))
    run(AUDIT_PROC, "dataset", "verify", DATASET, env=minio.endpoint)


@pytest.mark.parametrize("command", ["tail", "serve"])
def test_another_output_is_refused_while_files_wait_for_s3_and_taken_afterwards(tmp_path, minio, command):
    writer, local = Writer(tmp_path, command), tmp_path / "local"
    with writer.to(DATASET, minio) as process:
        minio.kill()
        writer.give(process)
        process.wait_until("files wait", lambda: process.metric("unpublished_files") > 3)
    refusal = run(AUDIT_PROC, *writer.arguments, "--output", local, env=minio.endpoint, status=2)
    assert f"for the earlier output {DATASET}" in refusal.stderr.decode()

    minio.start()
    for output in (DATASET, local):
        with writer.to(output, minio) as process:
            writer.give(process)
            process.stop()
    assert_same_rows(minio.read_dataset("dataset"), map(expected_row, writer.lines[:200]))
    assert_same_rows(read_dataset(local), map(expected_row, writer.lines[200:]))


@pytest.mark.parametrize(("answer", "cause"), [
    (error(400, "ExpiredToken"), "expired"), (error(301, "PermanentRedirect"), "set AWS_REGION")])
def test_a_restarted_serve_that_is_refused_keeps_the_data_names_the_cause_and_shows_it(tmp_path, answer, cause):
    writer = Writer(tmp_path, "serve")
    with faulty_s3() as s3, writer.to(DATASET, s3) as serve:
        serve.stop()
        s3.faults = {kind: [answer] for kind in ("list", "read", "write")}
        serve.start()
        writer.give(serve)
        serve.wait_until("it names the cause", lambda: cause in serve.output())
        assert serve.metric('output_failing{output="default"}') == 1
        assert all(serve.metric(f"unpublished_{name}") > 0 for name in ("files", "bytes", "oldest_timestamp_seconds"))

        s3.faults = {}
        serve.stop()
        stored = run(AUDIT_PROC, "filter", DATASET, env=s3.endpoint).stdout.splitlines()
    assert_same_rows(map(expected_row, stored), map(expected_row, writer.lines))
