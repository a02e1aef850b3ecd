"""A question on a few columns fetches little more than those, of many objects side by side."""

import re
import uuid

import pytest
from harness import AUDIT_PROC, ROOT
from harness.events import write_log
from harness.faulty_s3 import error, faulty_s3
from harness.process import run
from test_s3_at_once import note_requests

DATASET = "s3://audit/dataset"
DAYS = 20


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """A dataset with a file of some hundred kilobytes for each day, and its objects."""
    folder = tmp_path_factory.mktemp("columns")
    recorded = run(AUDIT_PROC, "filter", ROOT / "benches/data/metadata.log.zst").stdout.splitlines()[-20_000:]

    def on_day(line, day):
        def new_id(old):
            return str(uuid.uuid5(uuid.UUID(int=day), old[0].decode())).encode()

        line = re.sub(rb'Timestamp":"\d{4}-\d\d-\d\d', b'Timestamp":"2026-03-%02d' % day, line)
        return re.sub(rb'(?<="auditID":")[^"]+', new_id, line)

    log = write_log(folder / "days.log", (on_day(line, day) for day in range(1, DAYS + 1) for line in recorded))
    run(AUDIT_PROC, "convert", log, "--output", folder / "dataset")
    files = (path for path in (folder / "dataset").rglob("*") if path.is_file())
    return log, {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def s3(converted):
    with faulty_s3() as server:
        server.objects = dict(converted[1])
        yield server


def count(source, *options, s3=None, status=0):
    return run(AUDIT_PROC, "count", source, "--threads=1", *options, env=s3 and s3.endpoint, status=status, timeout=60)


def test_a_count_by_user_fetches_under_a_tenth_of_the_files_side_by_side(s3, converted):
    stored = sum(len(content) for key, content in s3.objects.items() if key.endswith(".parquet"))
    note_requests(s3, "GET", ".parquet", together=16)
    assert count(DATASET, "--by=user", s3=s3).stdout == count(converted[0], "--by=user").stdout
    assert 0 < s3.bytes_sent < stored / 10


@pytest.mark.parametrize("options", [
    ["--by=hour,verb,code"], ["--by=namespace", "--code=!200"], ["--by=ip", "--since=2026-03-07T11:39:00Z"],
    ["--by=k8s.outcome"]])
def test_other_questions_fetch_what_they_need(s3, converted, options):
    expected = count(converted[0], *options).stdout
    assert expected.count(b"\n") > 1 and count(DATASET, *options, s3=s3).stdout == expected


@pytest.mark.parametrize("failing", [0, 7])
def test_a_part_that_could_not_be_fetched_ahead_is_read_in_its_turn(s3, converted, failing):
    keys = [key for key in s3.objects if key.endswith(".parquet")]
    s3.objects = {f"files/{number:02}.parquet": s3.objects[key] for number, key in enumerate(sorted(keys))}
    s3.faults["read"] = [None] * (failing + DAYS * (failing > 0)) + [error(400, "RequestTimeout")] * 2 + [None]
    assert count("s3://audit/files", "--by=user", s3=s3).stdout == count(converted[0], "--by=user").stdout


def test_a_damaged_footer_and_a_log_under_a_wrong_name_are_not_passed_over(s3, converted):
    whole = next(content for key, content in s3.objects.items() if key.endswith(".parquet"))
    s3.objects = {"files/a.parquet": whole[:-100] + b"x" + whole[-99:],
                  "files/b.parquet": converted[0].open("rb").readline()}
    done = count("s3://audit/files", "--by=user", s3=s3, status=1)
    assert b"a.parquet" in done.stderr and b"read 1 event " in done.stderr
