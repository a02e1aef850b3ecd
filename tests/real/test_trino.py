"""The Trino table of docs/analysis.md, in a real Trino. It runs only if TRINO is set."""

import json
import os
from pathlib import Path

import pyarrow.parquet
import pytest
from harness import AUDIT_PROC
from harness.documents import code_blocks
from harness.events import ROW_GROUP_EVENTS, two_row_groups
from harness.process import run
from harness.rows import assert_same_rows, expected_row, lines_of, rows_of
from harness.trino import Trino

pytestmark = pytest.mark.skipif("TRINO" not in os.environ, reason="TRINO is not set; see README.md")


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    with Trino(Path(os.environ["TRINO"]), tmp_path_factory.mktemp("trino")) as server:
        server.query("CREATE SCHEMA hive.default")
        yield server


def create_table(trino, dataset):
    trino.query("DROP TABLE IF EXISTS hive.default.audit")
    [statements] = code_blocks("docs/analysis.md", "sql")["Trino"]
    for statement in statements.replace("s3://bucket/prefix", dataset.as_uri()).split(";")[:-1]:
        trino.query(statement)


def test_trino_reads_every_value(trino, probes, tmp_path):
    run(AUDIT_PROC, "convert", "--no-redact", probes, "--output", tmp_path / "dataset", "--cluster=test")
    create_table(trino, tmp_path / "dataset")
    schema = pyarrow.parquet.read_schema(next(tmp_path.glob("dataset/date=*/*.parquet")))

    # Trino's answers are JSON, which has neither times nor bytes.
    def as_json(name):
        if name.endswith("timestamp"):
            return f"cast({name} AS varchar) || 'Z'"
        return f"to_hex({name})" if name == "raw_event" else name

    def from_json(field, values):
        if field.name == "raw_event":
            values = [value and bytes.fromhex(value) for value in values]
        is_time = field.name.endswith("timestamp")
        return pyarrow.array(values).cast(field.type) if is_time else pyarrow.array(values, field.type)

    rows, _ = trino.query(f"SELECT {', '.join(map(as_json, schema.names))} FROM hive.default.audit")
    table = pyarrow.table(list(map(from_json, schema, zip(*rows, strict=True))), schema=schema)
    assert_same_rows(rows_of(table), [expected_row(line, "test") for line in lines_of(probes)])


def test_trino_skips_row_groups(trino, tmp_path):
    create_table(trino, two_row_groups(tmp_path))
    audit_id = json.loads(lines_of(tmp_path / "1.log")[0])["auditID"]
    # The first is told by the minimum and maximum, the second by the dictionary, the third by the bloom filter.
    for condition in ["user_name = 'user-1'", "name = 'b1'", f"audit_id = '{audit_id}'"]:
        [[count]], statistics = trino.query(f"SELECT count(*) FROM hive.default.audit WHERE {condition}")
        assert 0 < count <= statistics["processedRows"] <= ROW_GROUP_EVENTS, condition
    _, statistics = trino.query("SELECT count(*) FROM hive.default.audit WHERE name IN ('b0', 'b1')")
    assert statistics["processedRows"] == 2 * ROW_GROUP_EVENTS
