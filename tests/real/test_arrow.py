"""`filter --format arrow`, as pyarrow, pandas, Polars and DuckDB read it from a pipe."""

import io
import json
import subprocess
import sys

import duckdb
import polars
import pyarrow
import pyarrow.parquet
import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.documents import code_blocks
from harness.process import run

ODD = (b'{"auditID":"odd","verb":"patch","hostname":"cp0","user":{"username":5},'
       b'"annotations":{},"requestObject":{"a":"\xff\\ud800"}}\n')


def stream(*arguments):
    return run(AUDIT_PROC, "filter", "--format", "arrow", *arguments).stdout


@pytest.fixture(scope="module")
def log(probes, tmp_path_factory):
    """It is long enough for several record batches."""
    path = tmp_path_factory.mktemp("arrow") / "audit.log"
    path.write_bytes((SAMPLE.read_bytes() + probes.read_bytes()) * 12 + ODD)
    return path


def test_the_stream_has_the_schema_and_the_rows_of_a_parquet_file_from_any_input(log, tmp_path):
    file = tmp_path / "events.parquet"
    run(AUDIT_PROC, "convert", log, "--output", file)
    expected = pyarrow.parquet.read_table(file)
    table = pyarrow.ipc.open_stream(stream(log)).read_all()
    table.validate(full=True)
    assert table["verb"].num_chunks > 1
    assert [(field.name, str(field.type).split("<")[0]) for field in table.schema] == [
        (field.name, str(field.type).split("<")[0]) for field in expected.schema]
    assert table.to_pylist() == expected.to_pylist()
    assert pyarrow.ipc.open_stream(stream(file)).read_all().equals(table)


def test_polars_reads_a_selection_in_order(log):
    selection = [log, "--verb", "delete", "--sort", "time", "--last", "50"]
    events = map(json.loads, run(AUDIT_PROC, "filter", *selection).stdout.splitlines())
    frame = polars.read_ipc_stream(io.BytesIO(stream(*selection)))
    assert frame.select("audit_id", "user_groups").rows() == [
        (event["auditID"], event["user"].get("groups")) for event in events]
    assert frame.height == 50


def test_duckdb_and_pandas_read_a_pipe():
    command = [AUDIT_PROC, "filter", SAMPLE, "--code", "403", "--format", "arrow"]
    refused = [json.loads(line) for line in run(*command[:-2]).stdout.splitlines()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        counted = duckdb.from_arrow(pyarrow.ipc.open_stream(process.stdout)).count("*").fetchall()
    assert counted == [(len(refused),)] != [(0,)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        frame = pyarrow.ipc.open_stream(process.stdout).read_pandas(maps_as_pydicts="strict")
    assert list(frame["annotations"]) == [event["annotations"] for event in refused]


def test_an_empty_selection_still_has_its_columns():
    table = pyarrow.ipc.open_stream(stream(SAMPLE, "--user", "nobody")).read_all()
    assert (table.num_rows, table.column_names[0]) == (0, "audit_id")


@pytest.mark.parametrize("number", range(3))
def test_the_scripts_of_the_manual_read_a_pipe(number):
    script = code_blocks("docs/analysis.md", "python")["Arrow: pandas, Polars and DuckDB"][number]
    refused = [json.loads(line) for line in run(AUDIT_PROC, "filter", SAMPLE, "--code", "403").stdout.splitlines()]
    shown = run(sys.executable, "-c", script, stdin=stream(SAMPLE, "--code", "403")).stdout.decode()
    assert refused[0]["objectRef"]["resource"] in shown
