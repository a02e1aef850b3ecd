"""The figures of `audit-proc report` agree with DuckDB's over the same events as Parquet."""

import json
import os
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).resolve().parents[2]
LOGS = ["samples/audit.log", "tests/data/probes.log.zst", "tests/data/redact/leaks.log.zst"]

# One row for each request, with what the last of its events knows.
REQUESTS = """
    CREATE TABLE requests AS
    SELECT * REPLACE (
        -- The body of a cluster-scoped object can put a namespace in objectRef; the URL cannot.
        CASE WHEN verb IN ('create', 'update') AND request_uri NOT LIKE '%/namespaces/%'
             THEN '' ELSE coalesce(namespace, '') END AS namespace,
        coalesce(user_name, '') AS user_name,
        coalesce(name, '') AS name),
      (sum(bytes) OVER request)::BIGINT AS request_bytes,
      min(stage_timestamp) OVER request AS first_seen
    FROM events
    WINDOW request AS (PARTITION BY audit_id, request_received_timestamp)
    QUALIFY row_number() OVER (request ORDER BY stage_timestamp DESC, file_row_number DESC) = 1
"""
FAILED = "count_if(response_code >= 400)"

# For each list of the report: the keys of its rows, and the query that gives the same rows.
LISTS = {
    "users": ("name requests bytes", "SELECT user_name, count(*), sum(request_bytes)", "true"),
    "agents": (
        "name requests bytes",
        "SELECT coalesce(user_agent, ''), count(*), sum(request_bytes)",
        "true",
    ),
    "resources": (
        "name requests bytes",
        "SELECT concat(resource, '.' || nullif(api_group, ''), '/' || subresource),"
        " count(*), sum(request_bytes)",
        "true",
    ),
    "namespaces": ("name requests bytes", "SELECT namespace, count(*), sum(request_bytes)", "true"),
    "errors": (
        "user address 401 403 429 5xx",
        "SELECT user_name, if(user_name IN ('', 'system:anonymous'), source_ips[-1], ''),"
        " count_if(response_code = 401), count_if(response_code = 403),"
        " count_if(response_code = 429), count_if(response_code >= 500)",
        "response_code IN (401, 403, 429) OR response_code >= 500",
    ),
    "sessions": (
        "user type namespace pod command requests failed",
        "SELECT user_name, subresource, namespace, name,"
        f" regexp_extract(request_uri, 'command=(\\w+)', 1), count(*), {FAILED}",
        "resource = 'pods' AND subresource IN ('exec', 'attach', 'portforward')",
    ),
    "secret_reads": (
        "user verb namespace name requests failed",
        f"SELECT user_name, verb, namespace, name, count(*), {FAILED}",
        "api_group = '' AND resource = 'secrets' AND verb IN ('get', 'list', 'watch', 'deletecollection')",
    ),
    "rbac_changes": (
        "user verb resource namespace name requests failed",
        f"SELECT user_name, verb, resource, namespace, name, count(*), {FAILED}",
        "api_group = 'rbac.authorization.k8s.io' AND verb NOT IN ('get', 'list', 'watch')",
    ),
    "impersonations": (
        "user as_user requests failed",
        f"SELECT user_name, impersonated_user_name, count(*), {FAILED}",
        "impersonated_user_name IS NOT NULL",
    ),
    "deprecated_apis": (
        "resource removed_in user agent requests",
        "SELECT resource, coalesce(annotations['k8s.io/removed-release'], ''), user_name,"
        " user_agent, count(*)",
        "annotations['k8s.io/deprecated'] = 'true'",
    ),
}


def audit_proc(*arguments):
    command = [os.environ["AUDIT_PROC"], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module", params=["every stage", "no RequestReceived"])
def subject(request, tmp_path_factory):
    """The report of a log, and a database with the Parquet of the same log."""
    folder = tmp_path_factory.mktemp("report")
    lines = audit_proc("filter", *(ROOT / log for log in LOGS)).splitlines(keepends=True)
    if request.param == "no RequestReceived":
        lines = [line for line in lines if b'"stage":"RequestReceived"' not in line]
    log, parquet = folder / "audit.log", folder / "audit.parquet"
    log.write_bytes(b"".join(lines))
    audit_proc("convert", log, "--output", parquet)

    database = duckdb.connect()
    database.execute(
        "CREATE TABLE events AS SELECT *, $sizes[file_row_number + 1] AS bytes"
        " FROM read_parquet($file, file_row_number = true)",
        {"sizes": [len(line) for line in lines], "file": str(parquet)},
    )
    database.execute(REQUESTS)
    return json.loads(audit_proc("report", log, "--format", "json")), database


def test_the_totals_agree(subject):
    report, database = subject
    totals = "SELECT count(*), sum(bytes), (SELECT count(*) FROM requests) FROM events"
    reported = (report["events"], report["bytes"], report["requests"])
    assert database.sql(totals).fetchall() == [reported]
    assert report["approximate"] == {}


@pytest.mark.parametrize("name", LISTS)
def test_every_row_of_a_list_agrees(subject, name):
    report, database = subject
    keys, select, condition = LISTS[name]
    expected = database.sql(f"{select} FROM requests WHERE {condition} GROUP BY ALL").fetchall()
    assert expected
    reported = [tuple(row[key] for key in keys.split()) for row in report[name]]
    if name == "rbac_changes":
        # The report also tells changes apart by what they grant.
        sums = defaultdict(lambda: (0, 0))
        for *key, requests, failed in reported:
            sums[*key] = (sums[*key][0] + requests, sums[*key][1] + failed)
        reported = [key + figures for key, figures in sums.items()]
    assert Counter(reported) == Counter(expected)


def test_the_tokens_and_their_uses_agree(tmp_path):
    parquet = tmp_path / "audit.parquet"
    audit_proc("convert", ROOT / "benches/data/metadata.log.zst", "--grep=credential-id", "--output", parquet)
    query = """
        WITH uses AS (
            SELECT user_extra['authentication.kubernetes.io/credential-id'][1] AS id,
                   count(DISTINCT (audit_id, request_received_timestamp)) AS uses
            FROM read_parquet($file) GROUP BY ALL)
        SELECT user_name, namespace || '/' || name, issued, coalesce(uses, 0)
        FROM (SELECT *, annotations['authentication.kubernetes.io/issued-credential-id'] AS issued
              FROM read_parquet($file) WHERE subresource = 'token' AND response_code = 201)
        LEFT JOIN uses ON id = issued
    """
    expected = duckdb.execute(query, {"file": str(parquet)}).fetchall()
    assert any(uses for *_, uses in expected)
    tokens = json.loads(audit_proc("report", parquet, "--format", "json"))["tokens"]
    keys = ("user", "account", "credential", "uses")
    assert Counter(tuple(token[key] for key in keys) for token in tokens) == Counter(expected)


@pytest.mark.parametrize(
    ("figure", "table", "time", "total"),
    [
        ("requests", "requests", "first_seen", "count(*)"),
        ("bytes", "events", "stage_timestamp", "sum(bytes)"),
    ],
)
def test_the_volume_over_time_agrees(subject, figure, table, time, total):
    report, database = subject
    width = report["interval_seconds"] * 1_000_000
    start = f"make_timestamp(epoch_us({time}) // {width} * {width})"
    query = f"SELECT strftime({start}, '%Y-%m-%dT%H:%M:%S.%fZ'), {total} FROM {table} GROUP BY 1"
    reported = {row["start"]: row[figure] for row in report["timeline"] if row[figure]}
    assert reported == dict(database.sql(query).fetchall())


def test_latency_percentiles_are_within_half_a_percent(subject):
    report, database = subject
    query = """
        SELECT coalesce(own_verb, 'all'), count(*), quantile_disc(millis, [0.5, 0.9, 0.99, 1.0])
        FROM (
            SELECT if(verb IN ('get', 'list', 'create', 'update', 'patch', 'delete',
                               'deletecollection'), verb, 'other') AS own_verb,
                   (epoch_us(stage_timestamp) - epoch_us(request_received_timestamp)) / 1000
                       AS millis
            FROM events
            WHERE stage = 'ResponseComplete' AND verb <> 'watch'
              AND coalesce(subresource, '') NOT IN ('attach', 'exec', 'log', 'portforward', 'proxy'))
        GROUP BY ROLLUP (own_verb)
    """
    expected = {
        verb: (count, pytest.approx(millis, rel=0.005))
        for verb, count, millis in database.sql(query).fetchall()
    }
    figures = ["p50_ms", "p90_ms", "p99_ms", "max_ms"]
    reported = {
        row["verb"]: (row["requests"], [row[figure] for figure in figures])
        for row in report["latency"]
    }
    assert reported == expected
