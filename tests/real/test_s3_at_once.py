"""Many objects on S3 are read and written side by side, and events keep their order."""

import threading
from collections import Counter

import pytest
from harness import AUDIT_PROC
from harness.events import numbered, write_log
from harness.faulty_s3 import error, faulty_s3
from harness.process import PATIENCE, run, streaming

DATASET = "s3://audit/dataset"
LINES = numbered(range(120))


@pytest.fixture
def s3():
    with faulty_s3() as server:
        yield server


def note_requests(s3, method, suffix, together=1):
    """Gives the keys of such requests. The first ones are answered only when `together` of them have come."""
    keys, enough = [], threading.Event()

    def before_answer(own_method, key):
        if own_method == method and key.endswith(suffix):
            keys.append(key)
            if len(set(keys)) >= together:
                enough.set()
            assert enough.wait(PATIENCE)

    s3.before_answer = before_answer
    return keys


def read(s3, url, *options, status=0):
    return run(AUDIT_PROC, "filter", url, "--threads=1", *options, env=s3.endpoint, status=status, timeout=60)


def small_logs(s3):
    s3.objects = {f"logs/part-{number}.log": line + b"\n" for number, line in enumerate(LINES)}


def test_one_thread_reads_small_logs_side_by_side_with_one_request_each(s3):
    small_logs(s3)
    keys = note_requests(s3, "GET", ".log", together=16)
    assert read(s3, "s3://audit/logs").stdout.splitlines() == LINES
    assert Counter(keys) == Counter(list(s3.objects))


def test_an_object_that_could_not_be_fetched_ahead_is_read_in_its_turn(s3):
    small_logs(s3)
    s3.faults["read"] = [None] * 5 + [error(400, "RequestTimeout")] * 2 + [None]
    assert read(s3, "s3://audit/logs").stdout.splitlines() == LINES


def test_an_object_that_goes_after_the_listing_is_reported(s3):
    small_logs(s3)
    s3.before_answer = lambda _, key: key == "logs/part-50.log" and s3.objects.pop(key, None)
    partial = read(s3, "s3://audit/logs", status=1)
    assert partial.stdout.splitlines() == LINES[:50] + LINES[51:] and b"part-50.log" in partial.stderr


def test_a_large_log_comes_in_parts_that_fit_together(s3):
    log = b"".join(line + b"\n" for line in LINES)
    s3.objects = {"large.log": log * (10_000_000 // len(log))}
    assert read(s3, "s3://audit/large.log").stdout == s3.objects["large.log"]


def test_convert_stages_its_files_side_by_side_and_each_is_read_with_one_request(s3, tmp_path):
    keys = note_requests(s3, "PUT", ".part", together=3)
    run(AUDIT_PROC, "convert", write_log(tmp_path / "audit.log", LINES), "--output", DATASET, "--threads=1",
        env=s3.endpoint, timeout=60)
    assert len(keys) == 3

    keys = note_requests(s3, "GET", ".parquet", together=3)
    assert len(read(s3, DATASET, "--audit-id", "event-*").stdout.splitlines()) == len(LINES)
    assert len(keys) == 3


def test_tail_publishes_the_files_of_a_commit_side_by_side_after_their_record(s3, tmp_path):
    keys = note_requests(s3, "PUT", (".parquet", ".jsonl"))
    note, all_days = s3.before_answer, threading.Barrier(3, timeout=PATIENCE)

    def before_answer(method, key):
        note(method, key)
        if method == "PUT" and key.endswith(".parquet"):
            assert any(stored.endswith(".jsonl") for stored in list(s3.objects))
            all_days.wait()

    s3.before_answer = before_answer
    log = write_log(tmp_path / "audit.log", LINES)
    with streaming("tail", log, "--from=oldest", "--output", DATASET, "--state-dir", tmp_path / "state",
                   env=s3.endpoint) as tail:
        tail.wait_until("all days are there", lambda: sum(key.endswith(".parquet") for key in list(s3.objects)) == 3)
        tail.stop()
    assert keys[0].endswith(".jsonl")
    assert len(read(s3, DATASET).stdout.splitlines()) == len(LINES)
