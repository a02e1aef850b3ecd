"""Parquet format 1 worked out from JSON, without audit-proc, as the referee of what it writes."""

import gzip
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet

Event = dict[str, Any]
Row = dict[str, Any]

sys.setrecursionlimit(20_000)  # the probes nest 2,000 deep

PLAIN = {"audit_id": "auditID", "stage": "stage", "level": "level", "verb": "verb", "request_uri": "requestURI",
         "user_agent": "userAgent", "source_ips": "sourceIPs", "annotations": "annotations"}
TIMES = {"request_received_timestamp": "requestReceivedTimestamp", "stage_timestamp": "stageTimestamp"}
BODIES = {"response_status": "responseStatus", "request_object": "requestObject", "response_object": "responseObject"}
USER = {"name": "username", "uid": "uid", "groups": "groups", "extra": "extra"}
OBJECT = {"api_version": "apiVersion", "resource": "resource", "subresource": "subresource", "namespace": "namespace",
          "name": "name", "object_uid": "uid", "resource_version": "resourceVersion"}
KNOWN_KEYS = {"kind", "apiVersion", "user", "impersonatedUser", "authenticationMetadata", "objectRef",
              *PLAIN.values(), *TIMES.values(), *BODIES.values()}
SURROGATE = re.compile("[\ud800-\udfff]")


def lines_of(*logs: Path) -> list[bytes]:
    contents = (gzip.decompress(log.read_bytes()) if log.suffix == ".gz" else log.read_bytes() for log in logs)
    return [line for content in contents for line in content.splitlines()]


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def expected_row(line: bytes, cluster: str | None = None) -> Row:
    # Both a byte that is no UTF-8 and a lone surrogate escape end up as a surrogate here.
    text, repairs = SURROGATE.subn("\ufffd", _text(json.loads(line.decode(errors="surrogateescape"))))
    event = json.loads(text)
    target = event.get("objectRef")
    extra = {key: value for key, value in event.items() if key not in KNOWN_KEYS}
    return {
        **{column: event.get(key) for column, key in PLAIN.items()},
        **{column: datetime.fromisoformat(event[key]) for column, key in TIMES.items()},
        **{column: _text(event[key]) if key in event else None for column, key in BODIES.items()},
        **{f"user_{column}": event["user"].get(key) for column, key in USER.items()},
        **{f"impersonated_user_{column}": event.get("impersonatedUser", {}).get(key) for column, key in USER.items()},
        **{column: (target or {}).get(key) for column, key in OBJECT.items()},
        "api_group": None if target is None else target.get("apiGroup", ""),
        "impersonation_constraint": event.get("authenticationMetadata", {}).get("impersonationConstraint"),
        "response_code": event.get("responseStatus", {}).get("code"),
        "extra_fields": _text(extra) if extra else None,
        "raw_event": line if repairs else None,
        "cluster": cluster,
    }


def rows_of(table: Any) -> list[Row]:
    """An Arrow table's rows, with JSON text spelt as in `expected_row`."""
    rows: list[Row] = table.to_pylist(maps_as_pydicts="strict")
    for row in rows:
        for column in [*BODIES, "extra_fields"]:
            if row[column] is not None:
                row[column] = _text(json.loads(row[column]))
    return rows


def read_dataset(folder: Path) -> list[Row]:
    files = folder.glob("date=*/*.parquet")
    return [row for file in files for row in rows_of(pyarrow.parquet.ParquetFile(file).read())]


def assert_same_rows(found: Iterable[Row], expected: Iterable[Row]) -> None:
    """In any order, but each as often."""
    def tally(rows: Iterable[Row]) -> Counter[str]:
        return Counter(json.dumps(row, sort_keys=True, default=str) for row in rows)

    have, want = tally(found), tally(expected)
    assert want, "nothing was expected, so nothing is shown"
    missing, extra = list((want - have).elements()), list((have - want).elements())
    assert not missing and not extra, (f"of {want.total()} rows, {len(missing)} are missing and {len(extra)} extra:\n"
                                       f"{missing[:1]!s:.3000}\n{extra[:1]!s:.3000}")


def connect_duckdb() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection
