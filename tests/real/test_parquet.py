"""DuckDB and pyarrow read what `convert` writes, and find the JSON's values in every column."""

import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.events import numbered, write_log
from harness.process import run
from harness.rows import connect_duckdb, expected_row, lines_of, rows_of

MORE_LOGS = [log for log in os.environ.get("MORE_LOGS", "").split(os.pathsep) if log]


def newer_event():
    """Fills the columns that the recorded server's events leave null."""
    event = json.loads(numbered([0])[0])
    person = {"username": "zoë", "uid": "7", "groups": ["dev"], "extra": {"scopes": ["a", "b"], "none": []}}
    event |= {"user": person, "impersonatedUser": person | {"username": "bob"}, "later": {"key": [1, None]},
              "authenticationMetadata": {"impersonationConstraint": "impersonate:user-info"}}
    return json.dumps(event).encode()


@pytest.fixture(scope="module", params=["probes", "sample", "newer", *MORE_LOGS])
def converted(request, probes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    own = {"probes": probes, "sample": SAMPLE, "newer": write_log(folder / "newer.log", [newer_event()])}
    log, file = own.get(request.param, Path(request.param)), folder / "events.parquet"
    run(AUDIT_PROC, "convert", "--no-redact", log, "--output", file, "--cluster=test")
    return file, [expected_row(line, "test") for line in lines_of(log)]


def assert_rows_in_order(table, expected):
    for number, (row, wanted) in enumerate(zip(rows_of(table), expected, strict=True), 1):
        assert row == wanted, f"line {number}"


def test_pyarrow_finds_every_value(converted):
    file, expected = converted
    table = pyarrow.parquet.read_table(file)
    table.validate(full=True)
    assert_rows_in_order(table, expected)
    assert pyarrow.parquet.read_metadata(file).metadata[b"audit-proc.format"] == b"1"


def test_a_file_that_pyarrow_rewrote_with_our_metadata_is_not_called_damaged(tmp_path):
    ours, rewritten = tmp_path / "ours.parquet", tmp_path / "rewritten.parquet"
    run(AUDIT_PROC, "convert", "--no-redact", SAMPLE, "--output", ours)
    table = pyarrow.parquet.ParquetFile(ours).read()
    table = table.replace_schema_metadata(pyarrow.parquet.read_metadata(ours).metadata)
    pyarrow.parquet.write_table(table, rewritten, compression="zstd", row_group_size=100)
    assert pyarrow.parquet.read_metadata(rewritten).metadata[b"audit-proc.checksums"] == b"crc32"
    assert run(AUDIT_PROC, "filter", "--no-redact", rewritten).stdout == SAMPLE.read_bytes()


def test_duckdb_finds_every_value(converted):
    file, expected = converted
    assert_rows_in_order(connect_duckdb().read_parquet(str(file)).to_arrow_table(), expected)


@pytest.mark.parametrize("column", ["request_object", "response_object", "response_status", "extra_fields"])
def test_duckdb_can_look_into_the_json_of_every_row(converted, column):
    file, expected = converted
    bodies = [json.loads(row[column] or "null") for row in expected]
    kinds = connect_duckdb().execute(f"SELECT {column}->>'kind' FROM read_parquet(?)", [str(file)]).fetchall()
    assert kinds == [(body.get("kind") if isinstance(body, dict) else None,) for body in bodies]


def by_duckdb(source, target, options=""):
    connect_duckdb().sql(f"COPY (FROM '{source}') TO '{target}' (FORMAT parquet{options})")


def by_pyarrow(compression):
    return lambda source, target: pyarrow.parquet.write_table(
        pyarrow.parquet.read_table(source), target, compression=compression, use_deprecated_int96_timestamps=True)


@pytest.mark.parametrize("rewrite", [by_duckdb, by_pyarrow("gzip"), by_pyarrow("lz4")])
def test_a_file_that_an_engine_has_rewritten_gives_the_same_events(tmp_path, probes, rewrite):
    run(AUDIT_PROC, "convert", "--no-redact", probes, "--output", tmp_path / "own.parquet")
    rewrite(tmp_path / "own.parquet", tmp_path / "theirs.parquet")
    assert run(AUDIT_PROC, "filter", "--no-redact", tmp_path / "theirs.parquet").stdout == probes.read_bytes()


def test_a_compression_that_is_not_read_is_named(tmp_path, probes):
    run(AUDIT_PROC, "convert", "--no-redact", probes, "--output", tmp_path / "own.parquet")
    by_duckdb(tmp_path / "own.parquet", tmp_path / "theirs.parquet", ", COMPRESSION brotli")
    assert b"compressed with Brotli" in run(AUDIT_PROC, "filter", tmp_path / "theirs.parquet", status=2).stderr


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_from_another_program_gives_the_same_events(tmp_path, probes, kind):
    archive = shutil.make_archive(tmp_path / "bundle", kind, probes.parent)
    assert run(AUDIT_PROC, "filter", "--no-redact", archive).stdout == probes.read_bytes()
