"""The same jobs for DuckDB and ClickHouse, which are given the schema and no start-up time.

select:  JSON lines in, data/select.yaml applied, JSON lines out.
parquet: JSON lines in, every field to zstd Parquet.
"""

from collections.abc import Callable
from pathlib import Path

import chdb
import duckdb

REF = ["resource", "namespace", "name", "uid", "apiGroup", "apiVersion", "resourceVersion", "subresource"]

DUCK_USER = "STRUCT(username VARCHAR, uid VARCHAR, groups VARCHAR[], extra MAP(VARCHAR, VARCHAR[]))"
DUCK_COLUMNS = dict.fromkeys(["level", "auditID", "stage", "requestURI", "verb", "userAgent"], "VARCHAR") | {
    "user": DUCK_USER, "impersonatedUser": DUCK_USER, "sourceIPs": "VARCHAR[]",
    "objectRef": f"STRUCT({', '.join(f + ' VARCHAR' for f in REF)})", "responseStatus": "JSON",
    "requestObject": "JSON", "responseObject": "JSON", "annotations": "MAP(VARCHAR, VARCHAR)",
    "requestReceivedTimestamp": "TIMESTAMP", "stageTimestamp": "TIMESTAMP"}
DUCK = {
    "select": """COPY (SELECT json FROM (SELECT json, json_extract_string(json, ['stage', 'requestURI', 'verb',
            '$.user.groups', '$.objectRef.resource', '$.objectRef.apiGroup', '$.objectRef.subresource']) f
            FROM read_ndjson_objects('{log}'))
        WHERE f[1] != 'RequestReceived' AND NOT coalesce(
            f[2] ^@ '/healthz' OR f[2] ^@ '/livez' OR f[2] ^@ '/readyz' OR f[7] = 'status'
            OR (f[5] = 'leases' AND f[6] = 'coordination.k8s.io')
            OR (f[3] IN ('get', 'list', 'watch') AND contains(f[4], '"system:nodes"')), false)
        ) TO '{out}' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')""",
    "parquet": "COPY (FROM read_ndjson('{log}', columns={columns})) TO '{out}' (FORMAT parquet, COMPRESSION zstd)"}

CLICK_USER = "Tuple(username String, uid String, groups Array(String), extra Map(String, Array(String)))"
CLICK_COLUMNS = f"""level String, auditID String, stage String, requestURI String, verb String, userAgent String,
    user {CLICK_USER}, impersonatedUser {CLICK_USER}, sourceIPs Array(String),
    objectRef Tuple({', '.join(f + ' String' for f in REF)}), responseStatus String, requestObject String,
    responseObject String, annotations Map(String, String),
    requestReceivedTimestamp DateTime64(6), stageTimestamp DateTime64(6)"""
CLICK = {
    "select": """INSERT INTO FUNCTION file('{out}', LineAsString)
        WITH JSONExtract(line, 'Tuple(stage String, requestURI String, verb String, user Tuple(groups Array(String)),
            objectRef Tuple(resource String, apiGroup String, subresource String))') AS e
        SELECT line FROM file('{log}', LineAsString)
        WHERE e.stage != 'RequestReceived' AND NOT (
            startsWith(e.requestURI, '/healthz') OR startsWith(e.requestURI, '/livez')
            OR startsWith(e.requestURI, '/readyz') OR e.objectRef.subresource = 'status'
            OR (e.objectRef.resource = 'leases' AND e.objectRef.apiGroup = 'coordination.k8s.io')
            OR (e.verb IN ('get', 'list', 'watch') AND has(e.user.groups, 'system:nodes')))""",
    "parquet": """INSERT INTO FUNCTION file('{out}', Parquet) SELECT * FROM file('{log}', JSONEachRow, '{columns}')
        SETTINGS date_time_input_format='best_effort', output_format_parquet_compression_method='zstd'"""}


# Each question over audit-proc's columns, and over those of DuckDB's own file.
QUERIES = {
    "top users": (
        "SELECT user_name, count(*) FROM '{}' GROUP BY 1",
        "SELECT user.username, count(*) FROM '{}' GROUP BY 1"),
    "who deleted it": (
        "SELECT user_name, name FROM '{}' WHERE verb = 'delete' AND resource = 'deployments' AND namespace = 'shop'",
        "SELECT user.username, objectRef.name FROM '{}' WHERE verb = 'delete' "
        "AND objectRef.resource = 'deployments' AND objectRef.namespace = 'shop'"),
    "403s by hour": (
        "SELECT epoch_us(stage_timestamp) // 3600000000, count(*) FROM '{}' WHERE response_code = 403 GROUP BY 1",
        "SELECT epoch_us(stageTimestamp) // 3600000000, count(*) FROM '{}' "
        "WHERE responseStatus->>'code' = '403' GROUP BY 1"),
    "kinds in bodies": (
        "SELECT response_object->>'kind', count(*) FROM '{}' GROUP BY 1",
        "SELECT responseObject->>'kind', count(*) FROM '{}' GROUP BY 1"),
}


def peers(job: str, log: Path) -> dict[str, Callable[[Path], object]]:
    """Each engine's name, and a function that does the job into a file."""
    chdb.query("SELECT 1")
    duckdb.sql("SET enable_progress_bar = false")
    return {
        f"DuckDB {duckdb.__version__}":
            lambda out: duckdb.sql(DUCK[job].format(log=log, out=out, columns=DUCK_COLUMNS)),
        f"ClickHouse {chdb.engine_version}":
            lambda out: chdb.query(CLICK[job].format(log=log, out=out, columns=CLICK_COLUMNS)),
    }


def readers(dataset: Path, condition: str) -> dict[str, Callable[[Path], object]]:
    """Like `peers`, for writing the rows of a dataset that meet a condition as JSON lines."""
    chdb.query("SELECT 1")
    duckdb.sql("SET enable_progress_bar = false")
    files = f"{dataset}/date=*/*.parquet"
    return {
        "DuckDB": lambda out: duckdb.sql(f"COPY (FROM '{files}' WHERE {condition}) TO '{out}' (FORMAT json)"),
        "ClickHouse": lambda out: chdb.query(f"INSERT INTO FUNCTION file('{out}', JSONEachRow) "
                                             f"SELECT * FROM file('{files}', Parquet) WHERE {condition}"),
    }


def askers(dataset: Path, query: str) -> dict[str, Callable[[Path], object]]:
    """Like `readers`, for any query. It has `{}` in the place of its table."""
    chdb.query("SELECT 1")
    duckdb.sql("SET enable_progress_bar = false")
    files = f"'{dataset}/date=*/*.parquet'"
    duck, click = query.format(files), query.format(f"file({files}, Parquet)")
    return {"DuckDB": lambda out: duckdb.sql(f"COPY ({duck}) TO '{out}' (FORMAT json)"),
            "ClickHouse": lambda out: out.write_bytes(chdb.query(click, "JSONEachRow").bytes())}


def rows(job: str, out: Path) -> int:
    if job == "select":
        return out.read_bytes().count(b"\n")
    return int(duckdb.execute(f"SELECT count(*) FROM read_parquet('{out}')").fetchall()[0][0])


def ask(query: str, file: Path) -> object:
    return duckdb.execute(query.format(file)).fetchall()
