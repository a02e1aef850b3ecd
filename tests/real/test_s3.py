"""Datasets and logs in a real S3 server."""

import gzip
import json
import random
import re
import signal
from contextlib import ExitStack

import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.events import Sender, numbered, post, write_log
from harness.process import Process, free_port, run, streaming, wait_until
from harness.rows import assert_same_rows, expected_row, lines_of, read_dataset
from harness.s3 import BUCKET, lossy_proxy

DATASET = f"s3://{BUCKET}/dataset"


def test_three_replicas_share_a_prefix_through_a_kill_and_an_outage(tmp_path, minio):
    ports = {name: free_port() for name in ("east", "west", "north")}
    with ExitStack() as running:
        replicas = [running.enter_context(streaming(
            "serve", f"--listen=127.0.0.1:{port}", "--output", DATASET, "--state-dir", tmp_path / name,
            "--cluster", name, env=minio.endpoint)) for name, port in ports.items()]
        with ExitStack() as sending:
            senders = [sending.enter_context(Sender(port, name)) for name, port in ports.items()]

            def all_go_on():
                for sender in senders:
                    sender.wait_for_more()

            wait_until("something is stored", lambda: minio.parquet_files("dataset"))
            replicas[0].kill()
            replicas[0].start()
            all_go_on()
            minio.kill()
            all_go_on()
            replicas[1].kill()  # with files that it could not upload
            minio.start()
            replicas[1].start()
            all_go_on()

        expected = [expected_row(line, sender.name) for sender in senders for line in sender.acknowledged]
        wait_until("all is stored", lambda: len(minio.read_dataset("dataset")) >= len(expected))
        for replica in replicas:
            replica.stop()
    assert_same_rows(minio.read_dataset("dataset"), expected)


def test_four_shards_with_one_killed_and_run_again_give_the_rows_of_one_convert(tmp_path, minio):
    logs = tmp_path / "logs"
    for number in range(32):
        write_log(logs / f"{number}.log", numbered(range(number * 100, number * 100 + 100)))
    run(AUDIT_PROC, "convert", logs, "--output", tmp_path / "whole")
    commands = [(AUDIT_PROC, "convert", logs, "--output", DATASET, f"--shard={shard}/4") for shard in range(4)]

    def kill_at_its_first_file(path):
        if path.endswith(".parquet"):
            first.child.kill()
        return path.endswith(".parquet")

    with lossy_proxy(minio, kill_at_its_first_file) as proxy, ExitStack() as running:
        first = running.enter_context(Process(*commands[0], env=proxy))
        others = [running.enter_context(Process(*command, env=minio.endpoint)) for command in commands[1:]]
        assert [shard.wait() for shard in [first, *others]] == [-signal.SIGKILL, 0, 0, 0]

    for command in [commands[0], *commands]:
        run(*command, env=minio.endpoint)
    assert_same_rows(minio.read_dataset("dataset"), read_dataset(tmp_path / "whole"))


@pytest.mark.parametrize("command", ["convert", "tail", "serve"])
def test_a_lost_reply_to_an_upload_makes_no_second_copy(tmp_path, minio, command):
    lines, port, lost = numbered(range(300)), free_port(), set()
    log = write_log(tmp_path / "audit.log", lines)

    def once_for_each_object(path):
        is_first = path not in lost
        lost.add(path)
        return is_first

    with lossy_proxy(minio, once_for_each_object) as proxy:
        if command == "convert":
            run(AUDIT_PROC, "convert", log, "--output", DATASET, env=proxy)
        else:
            source = log if command == "tail" else f"--listen=127.0.0.1:{port}"
            with streaming(command, source, "--output", DATASET, "--state-dir", tmp_path / "state",
                           env=proxy) as process:
                assert command == "tail" or post(port, lines)
                process.wait_until("all is stored", lambda: len(minio.read_dataset("dataset")) >= len(lines))
                process.stop()
    assert any(path.endswith(".parquet") for path in lost)
    assert_same_rows(minio.read_dataset("dataset"), map(expected_row, lines))


def test_a_file_uploaded_in_parts_is_stored_once_although_replies_are_lost(tmp_path, minio):
    noise = random.Random(1)
    event = json.loads(numbered([0])[0])
    lines = [json.dumps(event | {"requestObject": noise.randbytes(1 << 20).hex()}).encode() for _ in range(10)]
    lost = set()

    def once_for_each_step(path):
        step = re.sub(r"uploadId=[^&]*", "uploadId", path)
        is_first = step not in lost
        lost.add(step)
        return is_first

    with lossy_proxy(minio, once_for_each_step) as proxy:
        run(AUDIT_PROC, "convert", write_log(tmp_path / "audit.log", lines), "--output", DATASET, env=proxy)
    assert any("partNumber=2" in step for step in lost) and any(step.endswith("?uploadId") for step in lost)
    assert_same_rows(minio.read_dataset("dataset"), map(expected_row, lines))


def test_a_bucket_with_object_lock_takes_small_files_and_files_in_parts(tmp_path, minio):
    minio.configure("locked", x_amz_bucket_object_lock_enabled="true")
    minio.configure("locked", "object-lock", b"<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>"
                    b"<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>"
                    b"</ObjectLockConfiguration>")
    noise, event = random.Random(1), json.loads(numbered([0])[0])
    large = [json.dumps(event | {"requestObject": noise.randbytes(1 << 20).hex()}).encode() for _ in range(10)]
    paths = []

    with lossy_proxy(minio, lambda path: paths.append(path) is not None) as proxy:
        for name, lines in (("small.log", numbered(range(1, 4))), ("large.log", large)):
            run(AUDIT_PROC, "convert", write_log(tmp_path / name, lines), "--output=s3://locked/dataset", env=proxy)
    assert any("partNumber=2" in path for path in paths)
    found = run(AUDIT_PROC, "filter", "s3://locked/dataset", env=minio.endpoint).stdout.splitlines()
    assert_same_rows(map(expected_row, found), map(expected_row, numbered(range(1, 4)) + large))


def test_logs_and_datasets_are_read_from_s3(tmp_path, minio):
    lines = lines_of(SAMPLE)
    minio.put("logs/a.log", SAMPLE.read_bytes())
    minio.put("logs/older/b.log.gz", gzip.compress(b"\n".join(numbered(range(50)))))
    minio.put("logs-of-others/c.log", numbered([0], "other")[0])
    expected = [expected_row(line) for line in lines + numbered(range(50))]

    read = run(AUDIT_PROC, "filter", "--no-redact", f"s3://{BUCKET}/logs/a.log", env=minio.endpoint)
    assert read.stdout == SAMPLE.read_bytes()
    for _ in range(2):
        run(AUDIT_PROC, "convert", f"s3://{BUCKET}/logs", "--output", DATASET, "--no-redact", env=minio.endpoint)
    assert_same_rows(minio.read_dataset("dataset"), expected)
    deletes = run(AUDIT_PROC, "filter", DATASET, "--verb=delete", "--no-redact", env=minio.endpoint).stdout.splitlines()
    assert_same_rows(map(expected_row, deletes), [row for row in expected if row["verb"] == "delete"])


def test_a_listing_goes_on_past_a_thousand_objects(minio):
    lines = numbered(range(1050))
    for number, line in enumerate(lines):
        minio.put(f"logs/{number:04}.log", line + b"\n")
    found = run(AUDIT_PROC, "filter", f"s3://{BUCKET}/logs", env=minio.endpoint).stdout.splitlines()
    assert sorted(found) == sorted(lines)


@pytest.mark.parametrize(("bucket", "settings", "cause"), [
    (BUCKET, {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, "SignatureDoesNotMatch"),
    (BUCKET, {"AWS_ACCESS_KEY_ID": "not-the-key"}, "InvalidAccessKeyId"),
    ("absent", {}, "NoSuchBucket"),
])
def test_wrong_credentials_or_a_missing_bucket_fail_at_start(tmp_path, minio, bucket, settings, cause):
    url = f"s3://{bucket}/dataset"
    # With nothing to write, only a check at the start can fail.
    empty = write_log(tmp_path / "empty.log", [])
    for command in (["filter", url], ["convert", empty, "--output", url],
                    ["tail", empty, "--output", url, "--state-dir", tmp_path / "tail"],
                    ["serve", "--listen=127.0.0.1:0", "--output", url, "--state-dir", tmp_path / "serve"]):
        message = run(AUDIT_PROC, *command, env=minio.endpoint | settings, status=2).stderr.decode()
        assert cause in message and bucket in message
