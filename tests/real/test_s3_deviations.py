"""Every command gives the right result, or fails with nothing lost, where a server's success is none."""

import base64
import json
import random

import pytest
from harness import AUDIT_PROC
from harness.events import numbered, write_log
from harness.faulty_s3 import error, faulty_s3
from harness.process import run, streaming

DATASET = "s3://audit/dataset"
LINES = numbered(range(36))

DEVIATIONS = {
    "a copy fails inside a 200": {"faults": {"copy": [error(200, "ServiceUnavailable")]}},
    "a copy fails under an unknown code": {"faults": {"copy": [error(200, "Unheard")]}},
    "a copy fails under a code that is retried": {"faults": {"copy": [error(200, "InternalError")]}},
    "a copy is claimed and not made": {"faults": {"copy": [(200, b"<CopyObjectResult/>", {})]}},
    "a copy's answer ends early": {"faults": {"copy": [(200, b"\n  ", {})]}},
    "a copy is cut short": {"cuts": {"copy"}},
    "listings have one entry": {"page_size": 1},
    "listings have two entries": {"page_size": 2},
    "writes meet a conflict": {"has_conflicts": True},
}


@pytest.fixture
def s3():
    with faulty_s3() as server:
        yield server


def audit_proc(s3, *arguments, status=0):
    return run(AUDIT_PROC, *arguments, env=s3.endpoint, status=status)


def convert(s3, folder, lines, status=0):
    log = write_log(folder / f"{json.loads(lines[0])['auditID']}.log", lines)
    return audit_proc(s3, "convert", log, "--output", DATASET, status=status).stderr.decode()


def ids(lines):
    return sorted(json.loads(line)["auditID"] for line in lines)


def stored(s3):
    return ids(audit_proc(s3, "filter", DATASET).stdout.splitlines())


def files(s3):
    return [key for key in list(s3.objects) if key.endswith(".parquet")]


@pytest.mark.parametrize("deviation", DEVIATIONS)
def test_every_command_gives_the_right_result(s3, tmp_path, deviation):
    vars(s3).update(DEVIATIONS[deviation])
    for lines in (LINES[:12], LINES[12:24], LINES[:12]):
        assert "warning" not in convert(s3, tmp_path, lines)
    with streaming("tail", write_log(tmp_path / "live/audit.log", LINES[24:]), "--from=oldest", "--output", DATASET,
                   "--state-dir", tmp_path / "state", env=s3.endpoint) as tail:
        tail.wait_until("its files are there", lambda: len(files(s3)) >= 9)
        tail.stop()
        assert "error" not in tail.output()
    assert stored(s3) == ids(LINES)

    audit_proc(s3, "dataset", "compact", DATASET)
    assert (len(files(s3)), stored(s3)) == (3, ids(LINES))
    audit_proc(s3, "dataset", "verify", DATASET)
    audit_proc(s3, "dataset", "prune", DATASET, "--before=2026-03-03")
    assert (len(files(s3)), stored(s3)) == (1, ids(LINES[2::3]))
    audit_proc(s3, "dataset", "verify", DATASET)


def test_compact_keeps_the_day_if_its_file_can_be_neither_copied_nor_uploaded(s3, tmp_path):
    convert(s3, tmp_path, LINES[:18])
    convert(s3, tmp_path, LINES[18:])
    before = files(s3)

    def fail_to_publish(method, key):
        if method == "PUT" and key.endswith(".parquet"):
            s3.faults = {kind: [error(200, "AccessDenied")] for kind in ("copy", "write")}

    s3.before_answer = fail_to_publish
    assert b"AccessDenied" in audit_proc(s3, "dataset", "compact", DATASET, status=2).stderr
    s3.before_answer, s3.faults = lambda *_: None, {}
    assert (files(s3), stored(s3)) == (before, ids(LINES))
    audit_proc(s3, "dataset", "compact", DATASET)
    assert (len(files(s3)), stored(s3)) == (3, ids(LINES))


def test_a_staged_file_is_kept_while_a_part_of_it_has_its_name(s3, tmp_path):
    s3.cuts, s3.refuses_delete = {"copy"}, True
    convert(s3, tmp_path, LINES, status=2)
    s3.cuts, s3.refuses_delete = set(), False
    assert "should be a copy of" in convert(s3, tmp_path, LINES, status=2)
    for key in files(s3):
        del s3.objects[key]
    convert(s3, tmp_path, LINES)
    assert stored(s3) == ids(LINES)


@pytest.fixture(scope="module")
def large():
    """Events that make a file of two parts."""
    noise = base64.b64encode(random.Random(1).randbytes(9 << 20)).decode()
    return [json.dumps(json.loads(LINES[0]) | {"requestObject": {"noise": noise}}).encode()]


def test_an_upload_in_parts_whose_last_step_fails_inside_a_200_is_repeated(s3, tmp_path, large):
    s3.faults = {"complete": [error(200, "ServiceUnavailable")] * 4 + [None], "copy": [error(200, "Unheard")]}
    assert "trying again" in convert(s3, tmp_path, large)
    assert stored(s3) == ids(large)


@pytest.mark.parametrize(("deviation", "cause"), [
    ({"faults": {"complete": [error(200, "Unheard")]}}, "Unheard"),
    ({"faults": {"complete": [(200, b"<Result><ETag>1</ETag></Result>", {})]}}, "missing after its upload"),
    ({"cuts": {"complete"}}, "should be a copy of"),
])
def test_an_upload_in_parts_that_is_not_whole_commits_nothing(s3, tmp_path, large, deviation, cause):
    vars(s3).update(deviation)
    assert cause in convert(s3, tmp_path, large, status=2)
    s3.faults, s3.cuts = {}, set()
    convert(s3, tmp_path, large)
    assert stored(s3) == ids(large)


ENDLESS = b"<IsTruncated>true</IsTruncated><NextContinuationToken>same</NextContinuationToken>"


@pytest.mark.parametrize(("deviation", "cause"), [
    ({"page_size": 2, "ignores_start_after": True}, "cuts the listing short"),
    ({"page_size": 0}, "cuts the listing short"),
    ({"faults": {"list": [(200, b"<ListBucketResult>%b</ListBucketResult>" % ENDLESS, {})]}}, "cuts the listing short"),
    ({"faults": {"list": [error(200, "Unheard")]}}, "Unheard"),
    ({"faults": {"list": [(200, b"<html><body>Please log in</body></html>", {})]}}, "no listing"),
])
def test_a_listing_that_cannot_be_had_whole_is_an_error(s3, tmp_path, deviation, cause):
    convert(s3, tmp_path, LINES)
    before = dict(s3.objects)
    vars(s3).update(deviation)
    for command in (["filter"], ["dataset", "verify"], ["dataset", "compact"], ["dataset", "prune", "--keep=1d"]):
        assert cause in audit_proc(s3, *command, DATASET, status=2).stderr.decode()
    assert s3.objects == before


def test_an_object_that_reads_like_an_error_is_only_an_object(s3):
    s3.objects = {"logs/a.log": error(200, "SlowDown")[1] + b"\n" + LINES[0] + b"\n"}
    assert ids(audit_proc(s3, "filter", "s3://audit/logs", status=1).stdout.splitlines()) == ids(LINES[:1])


def test_an_archived_object_is_named_and_later_ones_are_read(s3, tmp_path):
    s3.objects = {f"logs/{number}.log": line + b"\n" for number, line in enumerate(LINES[:3])}
    convert(s3, tmp_path, LINES[:3])
    s3.archived = {"logs/1.log", sorted(files(s3))[1]}
    for url in ("s3://audit/logs", DATASET):
        read = audit_proc(s3, "filter", url, status=1)
        assert ids(read.stdout.splitlines()) == ids(LINES[0:3:2])
        assert "restore it" in read.stderr.decode() and any(key in read.stderr.decode() for key in s3.archived)

    audit_proc(s3, "convert", "s3://audit/logs", "--output", tmp_path / "copy", status=1)
    s3.archived = set()
    audit_proc(s3, "convert", "s3://audit/logs", "--output", tmp_path / "copy")
    assert ids(audit_proc(s3, "filter", tmp_path / "copy").stdout.splitlines()) == ids(LINES[:3])


@pytest.mark.parametrize("writer", ["convert", "tail"])
def test_a_file_that_is_gone_is_named_and_a_search_reads_only_its_record(s3, tmp_path, writer):
    if writer == "convert":
        convert(s3, tmp_path, LINES[:3])
    else:
        with streaming("tail", write_log(tmp_path / "live/audit.log", LINES[:3]), "--from=oldest", "--output", DATASET,
                       "--state-dir", tmp_path / "state", env=s3.endpoint) as tail:
            tail.wait_until("its files are there", lambda: len(files(s3)) == 3)
            tail.stop()
    gone = sorted(files(s3))[1]
    convert(s3, tmp_path, LINES[3:6])
    fetched = []
    s3.before_answer = lambda method, key: method == "GET" and key.endswith(".jsonl") and fetched.append(key)
    audit_proc(s3, "filter", DATASET)
    del s3.objects[gone]
    audit_proc(s3, "filter", DATASET, "--since=2026-03-03")
    assert not fetched
    for arguments in ([DATASET], [DATASET, "--since=2026-03-02"], [f"{DATASET}/date=2026-03-02"]):
        assert gone in audit_proc(s3, "filter", *arguments, status=1).stderr.decode()
    assert len(set(fetched)) == 1
