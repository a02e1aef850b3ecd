"""What the footer tells engines about a row group is true, and they use it."""

import duckdb
import pyarrow.compute
import pyarrow.dataset
import pyarrow.parquet
import pytest
from harness import AUDIT_PROC
from harness.events import two_row_groups
from harness.process import run
from harness.rows import connect_duckdb

HAVE_NO_BOUNDS = {"response_status", "request_object", "response_object", "extra_fields", "raw_event"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    [file] = two_row_groups(tmp_path_factory.mktemp("pruning")).glob("date=*/*.parquet")
    assert pyarrow.parquet.read_metadata(file).num_row_groups == 2
    return file


def first_id(file, group):
    return pyarrow.parquet.ParquetFile(file).read_row_group(group, ["audit_id"])["audit_id"][0].as_py()


def test_minimum_and_maximum_enclose_every_value_and_are_exact_if_short(probes, tmp_path):
    run(AUDIT_PROC, "convert", "--no-redact", probes, "--output", tmp_path / "probes.parquet",
        "--cluster", "a" + "é" * 40)
    parquet = pyarrow.parquet.ParquetFile(tmp_path / "probes.parquet")
    table, group, cut = parquet.read_row_group(0), parquet.metadata.row_group(0), 0
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.path_in_schema not in set(table.column_names) - HAVE_NO_BOUNDS:
            continue
        column, bounds = table[chunk.path_in_schema], chunk.statistics
        assert bounds.null_count == column.null_count
        assert bounds.has_min_max == (column.null_count < len(column))
        if bounds.has_min_max:
            least, most = pyarrow.compute.min_max(column).as_py().values()
            assert bounds.min <= least and most <= bounds.max
            for bound, value in [(bounds.min, least), (bounds.max, most)]:
                is_long = len(str(value).encode()) > 64
                assert is_long or bound == value
                cut += is_long
    assert cut > 0


@pytest.mark.parametrize(("column", "value", "groups"), [
    ("user_name", "user-1", [1]), ("namespace", "team-0", [0]), ("response_code", 201, [1]), ("verb", "watch", [])])
def test_pyarrow_skips_row_groups(file, column, value, groups):
    [fragment] = pyarrow.dataset.dataset(file).get_fragments()
    kept = fragment.split_by_row_group(pyarrow.dataset.field(column) == value)
    assert [part.row_groups[0].id for part in kept] == groups


def test_duckdb_does_not_touch_a_row_group_that_is_ruled_out(file, tmp_path):
    group, damaged = pyarrow.parquet.read_metadata(file).row_group(0), bytearray(file.read_bytes())
    for chunk in map(group.column, range(group.num_columns)):
        start, size = chunk.dictionary_page_offset or chunk.data_page_offset, chunk.total_compressed_size
        damaged[start:start + size] = b"\xff" * size
    (tmp_path / "damaged.parquet").write_bytes(damaged)

    with connect_duckdb() as duck:
        def count(path, condition):
            return duck.sql(f"SELECT count(request_uri) FROM '{path}' WHERE {condition}").fetchall()[0][0]

        for condition in ["user_name = 'user-1'", "response_code > 200", f"audit_id = '{first_id(file, 1)}'"]:
            assert count(tmp_path / "damaged.parquet", condition) == count(file, condition) > 0
        with pytest.raises(duckdb.Error):
            count(tmp_path / "damaged.parquet", f"audit_id = '{first_id(file, 0)}'")


def test_the_bloom_filter_has_its_own_ids_and_few_others(file):
    ids = pyarrow.parquet.ParquetFile(file).read_row_group(0, ["audit_id"])["audit_id"].to_pylist()
    sample = [*ids[::100], ids[-1]]
    with connect_duckdb() as duck:
        probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, 'audit_id', ?) ORDER BY row_group_id"
        answers = [[row[0] for row in duck.execute(probe, [str(file), audit_id]).fetchall()] for audit_id in sample]
    assert not any(own for own, _ in answers)
    assert sum(other for _, other in answers) > 0.7 * len(sample)
