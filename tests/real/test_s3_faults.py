"""S3's refusals and odd keys. A stand-in gives them, since MinIO cannot be made to."""

import pytest
from harness import AUDIT_PROC
from harness.events import numbered, write_log
from harness.faulty_s3 import error, faulty_s3
from harness.process import run

DATASET = "s3://audit/dataset"
LINES = numbered(range(20))


@pytest.fixture
def s3():
    with faulty_s3() as server:
        yield server


@pytest.fixture
def convert(tmp_path, s3):
    log = write_log(tmp_path / "audit.log", LINES)
    return lambda *options, status=0: run(AUDIT_PROC, "convert", log, "--output", DATASET, *options,
                                          env=s3.endpoint, status=status, timeout=60).stderr.decode()


def stored(s3):
    return run(AUDIT_PROC, "filter", DATASET, env=s3.endpoint).stdout.splitlines()


@pytest.mark.parametrize("kind", ["list", "read", "write"])
@pytest.mark.parametrize(("answer", "cause"), [
    (error(403, "AccessDenied"), "access denied"),
    (error(400, "ExpiredToken"), "expired"),
    (error(301, "PermanentRedirect"), "set AWS_REGION"),
    (error(501, "NotImplemented"), "lacks a feature"),
])
def test_a_lasting_refusal_ends_convert_at_once_and_is_named(s3, convert, kind, answer, cause):
    # The first write is the check at the start, which was never retried.
    s3.faults[kind] = [None, answer] if kind == "write" else [answer]
    message = convert(status=2)
    assert cause in message and "trying again" not in message


@pytest.mark.parametrize("answer", [error(503, "SlowDown"), error(400, "RequestTimeout")])
def test_an_outage_is_waited_for(s3, convert, answer):
    s3.faults["list"] = [answer, answer, answer, None]
    assert "trying again" in convert()
    assert len(stored(s3)) == len(LINES)


def test_uploads_have_the_checksum_that_object_lock_needs(s3, convert):
    s3.needs_checksum = True
    convert()
    assert len(stored(s3)) == len(LINES)


def test_convert_needs_no_right_to_delete_and_publishes_nothing_twice(s3, convert):
    s3.refuses_delete = True
    message = convert()
    assert "access denied" in message and "lifecycle rule" in message and "trying again" not in message
    assert len(stored(s3)) == len(LINES)

    # As retention would.
    s3.objects = {key: content for key, content in s3.objects.items() if not key.endswith(".parquet")}
    convert()
    assert not [key for key in s3.objects if key.endswith(".parquet")]


def test_a_server_that_ignores_if_none_match_is_named_and_gets_no_shards(s3, convert):
    assert "If-None-Match" not in convert("--shard=0/1")
    s3.objects.clear()
    s3.ignores_if_none_match = True
    assert "If-None-Match" in convert("--shard=0/2", status=2)
    assert "If-None-Match" in convert()
    assert len(stored(s3)) == len(LINES)


def test_keys_that_are_no_tidy_paths_are_read_or_reported(s3):
    keys = ["logs/a.log", "logs//b.log", "logs/x//y///c.log", "logs/ d&%2F?#é .log"]
    s3.objects = {key: line + b"\n" for key, line in zip(keys, LINES, strict=False)}

    def read(url, status=0):
        return run(AUDIT_PROC, "filter", f"s3://audit/{url}", env=s3.endpoint, status=status)

    assert sorted(read("logs").stdout.splitlines()) == sorted(LINES[:4])
    assert read("logs//b.log").stdout.splitlines() == [LINES[1]]

    s3.objects |= {"logs/x/../e.log": LINES[4], "logs/./f.log": LINES[5], "logs/g\t.log": LINES[6]}
    partial = read("logs", status=1)
    assert sorted(partial.stdout.splitlines()) == sorted(LINES[:4])
    assert all(name in partial.stderr for name in (b"x/../e.log", b"./f.log", b"logs/g", b"copy the object"))
