"""`audit-proc count` agrees with DuckDB, from a log, from the same events as Parquet, and from a dataset."""

import json
import os
import pty
import subprocess
import termios
from collections import Counter

import duckdb
import pytest
from harness import AUDIT_PROC, ROOT
from harness.process import run

LOGS = ["samples/audit.log", "samples/incident.log.zst", "tests/data/probes.log.zst"]

# The last event of each request, with the bytes of all its events.
REQUESTS = """
    CREATE TABLE requests AS
    SELECT *, (sum($sizes[file_row_number + 1]) OVER request)::BIGINT AS bytes
    FROM read_parquet($file, file_row_number = true)
    WINDOW request AS (PARTITION BY audit_id, request_received_timestamp)
    QUALIFY row_number() OVER (request ORDER BY stage_timestamp DESC, file_row_number DESC) = 1
"""

FIELDS = {
    "time": "strftime(stage_timestamp, '%Y-%m-%dT%H:%M:%S.%fZ')",
    "user": "user_name",
    "impersonated": "impersonated_user_name",
    "groups": "array_to_string(user_groups, ',')",
    "verb": "verb",
    "resource": "concat(resource, '.' || nullif(api_group, ''), '/' || subresource)",
    # The body of a cluster-scoped object can put a namespace in objectRef; the URL cannot.
    "namespace": "if(verb IN ('create', 'update') AND request_uri NOT LIKE '%/namespaces/%', '', namespace)",
    "name": "name",
    "code": "response_code",
    "duration": "if(stage = 'RequestReceived', NULL, printf('%.6f',"
                " (epoch_us(stage_timestamp) - epoch_us(request_received_timestamp)) / 1e6))",
    "stage": "stage",
    "ip": "source_ips[-1]",
    "agent": "user_agent",
    "uri": "request_uri",
    "audit-id": "audit_id",
    "credential": "user_extra['authentication.kubernetes.io/credential-id'][1]",
    "second": "strftime(request_received_timestamp, '%Y-%m-%dT%H:%M:%SZ')",
    "minute": "strftime(request_received_timestamp, '%Y-%m-%dT%H:%MZ')",
    "hour": "strftime(request_received_timestamp, '%Y-%m-%dT%H:00Z')",
    "day": "strftime(request_received_timestamp, '%Y-%m-%d')",
    "annotations[authorization.k8s.io/decision]": "annotations['authorization.k8s.io/decision']",
    "responseStatus.reason": "response_status ->> 'reason'",
}


@pytest.fixture(scope="module", params=LOGS)
def subject(request, tmp_path_factory):
    log, parquet = ROOT / request.param, tmp_path_factory.mktemp("count") / "events.parquet"
    run(AUDIT_PROC, "convert", log, "--output", parquet)
    run(AUDIT_PROC, "convert", log, "--output", parquet.with_name("dataset"))
    sizes = [len(line) + 1 for line in run(AUDIT_PROC, "filter", log).stdout.split(b"\n")[:-1]]
    database = duckdb.connect()
    database.execute("SET TimeZone = 'UTC'")
    database.execute(REQUESTS, {"sizes": sizes, "file": str(parquet)})
    return [log, parquet, parquet.with_name("dataset")], database


@pytest.mark.parametrize("by", [*FIELDS, "user,verb", "minute,resource,namespace,code"])
def test_every_row_agrees(subject, by):
    inputs, database = subject
    columns = ", ".join(f"coalesce(({FIELDS[field]})::VARCHAR, '')" for field in by.split(","))
    expected = database.sql(f"SELECT {columns}, count(*), sum(bytes) FROM requests GROUP BY ALL").fetchall()
    assert expected
    for source in inputs:
        lines = run(AUDIT_PROC, "count", source, "--by", by, "--format", "json").stdout.splitlines()
        assert Counter(tuple(json.loads(line).values()) for line in lines) == Counter(expected)


# The duration of a request that has ended, unless the server lets it run as long as the client likes.
SECONDS = """
    if(stage IN ('RequestReceived', 'ResponseStarted') OR verb IN ('watch', 'proxy')
       OR coalesce(subresource, '') IN ('attach', 'exec', 'proxy', 'log', 'portforward')
       OR request_uri LIKE '/debug/pprof/%',
       NULL, (epoch_us(stage_timestamp) - epoch_us(request_received_timestamp)) / 1e6)
"""

MEASURES = {
    "p50": f"quantile_disc({SECONDS}, 0.5)",
    "p90": f"quantile_disc({SECONDS}, 0.9)",
    "p99": f"quantile_disc({SECONDS}, 0.99)",
    "max": f"max({SECONDS})",
    "errors": "count(*) FILTER (response_code IN (401, 403, 429) OR response_code >= 500)",
    "first": "strftime(min(request_received_timestamp), '%Y-%m-%dT%H:%M:%S.%fZ')",
    "last": "strftime(max(stage_timestamp), '%Y-%m-%dT%H:%M:%S.%fZ')",
    "distinct:user": "count(DISTINCT nullif(user_name, ''))",
    "distinct:uri": "count(DISTINCT request_uri)",
    "distinct:name": "count(DISTINCT nullif(name, ''))",
}


@pytest.mark.parametrize("by", ["day", "verb", "user,resource", "minute,resource,code"])
def test_every_measure_agrees(subject, by):
    inputs, database = subject
    columns = [f"coalesce(({FIELDS[field]})::VARCHAR, '')" for field in by.split(",")]
    columns += ["count(*)", "sum(bytes)", *MEASURES.values()]
    expected = database.sql(f"SELECT {', '.join(columns)} FROM requests GROUP BY ALL").fetchall()
    assert expected
    for source in inputs:
        printed = run(AUDIT_PROC, "count", source, "--by", by, "--measure", ",".join(MEASURES), "--format", "json")
        assert Counter(tuple(json.loads(line).values()) for line in printed.stdout.splitlines()) == Counter(expected)


@pytest.mark.parametrize(("column", "figure"), [("bytes", "sum(bytes)"), ("p99", MEASURES["p99"])])
def test_the_top_rows_agree(subject, column, figure):
    inputs, database = subject
    expected = database.sql(f"SELECT {figure} FROM requests GROUP BY coalesce(user_name, ''), verb"
                            " ORDER BY 1 DESC NULLS LAST LIMIT 7").fetchall()
    for source in inputs:
        printed = run(AUDIT_PROC, "count", source, "--by=user,verb", "--sort", column, "--top=7", "--format=json")
        assert [(json.loads(line)[column],) for line in printed.stdout.splitlines()] == expected


def test_the_slowest_requests_agree(subject):
    inputs, database = subject
    expected = database.sql("SELECT audit_id FROM requests WHERE stage = 'ResponseComplete' ORDER BY"
                            " stage_timestamp - request_received_timestamp DESC, file_row_number LIMIT 9").fetchall()
    for source in inputs:
        printed = run(AUDIT_PROC, "filter", source, "--stage=ResponseComplete", "--sort=duration", "--top=9",
                      "--columns=audit-id")
        assert [(line,) for line in printed.stdout.decode().splitlines()[1:]] == expected


def test_a_terminal_gets_a_bar_for_each_period():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 60))
    subprocess.run([AUDIT_PROC, "count", ROOT / LOGS[0], "--by=minute"], stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        lines = terminal.read(4096).decode().splitlines()[1:]
    assert len(lines) == 3
    assert all(line[-1] in "▏▎▍▌▋▊▉█" for line in lines)
    assert max(map(len, lines)) == 60


@pytest.mark.parametrize(("selector", "condition"), [
    ("--code=4xx", "response_code BETWEEN 400 AND 499"),
    ("--verb=!get", "verb != 'get'"),
    ("--where=objectRef.resource = pods and not verb = list", "resource = 'pods' AND verb != 'list'")])
def test_selected_requests_agree(subject, selector, condition):
    inputs, database = subject
    expected = database.sql(f"SELECT coalesce(user_name, ''), count(*) FROM requests WHERE {condition} GROUP BY ALL")
    assert expected.fetchall()
    for source in inputs:
        lines = run(AUDIT_PROC, "count", source, "--by=user", "--format=json", selector).stdout.splitlines()
        rows = map(json.loads, lines)
        assert {row["user"]: row["requests"] for row in rows} == dict(expected.fetchall())


def test_per_request_picks_the_same_events(subject):
    inputs, database = subject
    expected = database.sql("SELECT audit_id, stage FROM requests ORDER BY stage_timestamp, file_row_number")
    printed = run(AUDIT_PROC, "filter", inputs[0], "--per-request", "--sort", "time", "--columns", "audit-id,stage")
    assert printed.stdout.decode().splitlines()[1:] == [",".join(row) for row in expected.fetchall()]
