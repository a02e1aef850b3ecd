"""A file that an engine has rewritten, in any encoding, gives the same events and the same search results."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.events import write_log
from harness.process import run
from harness.rows import connect_duckdb, lines_of

SEARCHES = ["", "--verb delete", "--user-group system:nodes --code 2xx", "--credential * --resource pods",
            "--audit-id rare", "--source-ip 127.0.0.1 --name *", "--since 2000-01-01 --user !system:*"]


def results(file):
    return [run(AUDIT_PROC, "filter", file, *search.split()).stdout for search in SEARCHES]


@pytest.fixture(scope="module")
def original(probes, tmp_path_factory):
    """Our own file, and what each search finds in the log that it was made from."""
    folder = tmp_path_factory.mktemp("rewritten")
    lines = [*lines_of(SAMPLE), *lines_of(probes)]
    lines[300] = lines[300].replace(json.loads(lines[300])["auditID"].encode(), b"rare")
    log = write_log(folder / "events.log", lines)
    run(AUDIT_PROC, "convert", log, "--output", folder / "own.parquet")
    expected = results(log)
    assert all(expected)
    return folder / "own.parquet", expected


def by_duckdb(options, replaced="verb AS verb"):
    return lambda source, target: connect_duckdb().sql(
        f"COPY (SELECT * REPLACE ({replaced}) FROM '{source}') TO '{target}' (FORMAT parquet, {options})")


def by_pyarrow(change=lambda table: table, **options):
    return lambda source, target: pyarrow.parquet.write_table(
        change(pyarrow.parquet.read_table(source)), target, **options)


def in_deltas(encoding):
    def rewrite(source, target):
        schema = pyarrow.parquet.read_metadata(source).schema
        encodings = {leaf.path: encoding if leaf.physical_type == "BYTE_ARRAY" else "DELTA_BINARY_PACKED"
                     for leaf in map(schema.column, range(len(schema)))}
        by_pyarrow(use_dictionary=False, column_encoding=encodings, data_page_version="2.0")(source, target)
    return rewrite


def with_types(**types):
    return lambda table: table.cast(
        pyarrow.schema((field.name, types.get(field.name, field.type)) for field in table.schema))


def with_untyped_nulls(table):
    return pyarrow.table({name: pyarrow.nulls(len(table)) if table[name].null_count == len(table) else table[name]
                          for name in table.column_names})


REWRITES = {
    "small pages": by_pyarrow(data_page_size=1, write_batch_size=7),
    "small pages of version 2": by_pyarrow(data_page_size=1, write_batch_size=7, data_page_version="2.0"),
    "dictionaries that overflow": by_pyarrow(dictionary_pagesize_limit=200, write_batch_size=50, row_group_size=700),
    "no dictionaries": by_pyarrow(use_dictionary=False, compression="none", use_compliant_nested_type=False),
    "shared starts": in_deltas("DELTA_BYTE_ARRAY"),
    "delta lengths": in_deltas("DELTA_LENGTH_BYTE_ARRAY"),
    "other types": by_pyarrow(with_types(
        stage_timestamp=pyarrow.timestamp("ns"), request_received_timestamp=pyarrow.int64(),
        response_code=pyarrow.float64(), verb=pyarrow.binary())),
    "times as plain numbers": by_duckdb("COMPRESSION zstd", "epoch_ns(stage_timestamp) AS stage_timestamp"),
    "a struct with our names": lambda source, target: connect_duckdb().sql(
        "COPY (SELECT {'stage_timestamp': TIMESTAMPTZ '1990-01-01', 'audit_id': 'x'} AS more, *"
        f" FROM '{source}') TO '{target}'"),
    "untyped nulls": by_pyarrow(with_untyped_nulls),
    "other columns and order": by_pyarrow(lambda table: table.append_column("more", table["user_extra"]).select(
        ["more", *reversed(table.column_names)])),
    "version 2": by_duckdb("PARQUET_VERSION v2, COMPRESSION lz4_raw, DICTIONARY_SIZE_LIMIT 5"),
    "bloom filters": by_duckdb("DICTIONARY_SIZE_LIMIT 100000"),
    "times as text": by_duckdb(
        "COMPRESSION gzip", "stage_timestamp::VARCHAR AS stage_timestamp, response_code::BIGINT AS response_code"),
}


@pytest.mark.parametrize("name", REWRITES)
def test_each_search_finds_what_it_finds_in_the_log(original, tmp_path, name):
    own, expected = original
    REWRITES[name](own, tmp_path / "theirs.parquet")
    assert results(tmp_path / "theirs.parquet") == expected


def test_a_column_that_holds_something_else_is_named(original, tmp_path):
    by_duckdb("COMPRESSION zstd", "1.5::DOUBLE AS user_agent")(original[0], tmp_path / "theirs.parquet")
    said = run(AUDIT_PROC, "filter", tmp_path / "theirs.parquet", status=1).stderr
    assert b"user_agent: it has the wrong type" in said


@pytest.mark.parametrize("columns", ["verb", "namespace, user_name", "api_group, response_code, cluster"])
def test_a_column_that_has_become_a_folder_is_read_from_its_name(original, tmp_path, columns):
    own, expected = original
    by_duckdb(f"PARTITION_BY ({columns})")(own, tmp_path / "parts")
    assert [sorted(found.splitlines()) for found in results(tmp_path / "parts")] == [
        sorted(found.splitlines()) for found in expected]
    counts = [run(AUDIT_PROC, "count", it, "--by=verb,namespace,user,code").stdout for it in (own, tmp_path / "parts")]
    assert counts[0] == counts[1]


def test_a_file_that_lacks_a_column_is_named_and_never_passed_over(original, tmp_path):
    connect_duckdb().sql(f"COPY (SELECT * EXCLUDE (verb) FROM '{original[0]}') TO '{tmp_path}/theirs.parquet'")
    assert b"lacks the column verb" in run(AUDIT_PROC, "filter", tmp_path, status=1).stderr
    assert b"lacks the column verb" in run(AUDIT_PROC, "filter", tmp_path / "theirs.parquet", status=2).stderr


@pytest.mark.parametrize(("number", "digits"), [
    ("epoch_us({}) // 1000", 23), ("epoch_us({}) // 1000000", 19), ("(epoch_us({}) // 1000) / 1000", 23)])
def test_the_unit_of_a_time_that_is_a_plain_number_is_told_by_its_size(original, tmp_path, number, digits):
    theirs = tmp_path / "theirs.parquet"
    by_duckdb("COMPRESSION zstd", number.format("stage_timestamp") + " AS stage_timestamp")(original[0], theirs)
    ours, read = (run(AUDIT_PROC, "filter", it, "--since=2000-01-01", "--columns=time").stdout.splitlines()
                  for it in (original[0], theirs))
    assert [time[:digits] for time in read] == [time[:digits] for time in ours]
