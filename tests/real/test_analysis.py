"""The SQL of docs/analysis.md, in the real DuckDB and Spark."""

import json
import re
from contextlib import chdir

import pyarrow.parquet
import pytest
from harness import AUDIT_PROC, ROOT, SAMPLE
from harness.documents import code_blocks
from harness.events import numbered, write_log
from harness.process import run
from harness.rows import assert_same_rows, connect_duckdb, expected_row, lines_of, rows_of

PAGE = "docs/analysis.md"
SQL = code_blocks(PAGE, "sql")
QUESTIONS = [heading for heading in SQL if heading.endswith("?")]
RESENT = numbered(range(40), "resent")


def look_alikes():
    """Different events under one auditID and stage. Each differs from the first in just one way."""
    event = json.loads(numbered([0], "chosen")[0]) | {"stageTimestamp": "2026-03-01T10:00:00.000001Z"}
    changes = [{}, {"stageTimestamp": "2026-03-01T10:00:00.000002Z"}, {"requestObject": {"a": 1}},
               {"annotations": {"a": "b"}}, {"user": {"username": "other"}}]
    return [json.dumps(event | change).encode() for change in changes]


@pytest.fixture(scope="module")
def distinct_lines(probes):
    return lines_of(probes, SAMPLE) + look_alikes() + RESENT


@pytest.fixture(scope="module")
def folder(distinct_lines, tmp_path_factory):
    """Holds `dataset`, in which a second writer has stored RESENT again."""
    folder = tmp_path_factory.mktemp("analysis")
    for name, lines in {"dataset": distinct_lines, "second": RESENT}.items():
        log = write_log(folder / f"{name}.log", lines)
        run(AUDIT_PROC, "convert", log, "--output", folder / name, "--cluster=test", "--no-redact")
    for file in folder.glob("second/date=*/*"):
        file.rename(folder / "dataset" / file.relative_to(folder / "second"))
    return folder


@pytest.fixture(scope="module")
def duck(folder):
    with chdir(folder), connect_duckdb() as connection:
        connection.execute(*SQL["DuckDB"])
        yield connection


@pytest.fixture(scope="module")
def spark(folder):
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map={
            "spark.ui.enabled": False, "spark.master.rest.enabled": False,
            "spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1, "spark.cores.max": 2,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "180s"}).getOrCreate()
        session.sql(*SQL["Spark"])
        yield session
        session.stop()


@pytest.mark.parametrize("question", QUESTIONS)
def test_each_query_finds_something(duck, question):
    assert duck.sql(*SQL[question]).to_arrow_table().num_rows > 0


def test_the_query_for_exec_spells_out_the_command(duck):
    [question] = [question for question in QUESTIONS if "command" in question]
    assert ["sh"] in duck.sql(*SQL[question]).to_arrow_table()["command"].to_pylist()


def test_duckdb_removes_a_resent_batch_and_nothing_else(duck, distinct_lines):
    duck.execute(SQL["Removing a resent batch"][0])
    assert duck.sql("SELECT count(*) FROM audit").fetchall() == [(len(distinct_lines) + len(RESENT),)]
    once = duck.sql("SELECT * EXCLUDE (date) FROM audit_once").to_arrow_table()
    assert_same_rows(rows_of(once), [expected_row(line, "test") for line in distinct_lines])


def test_spark_removes_a_resent_batch_and_nothing_else(spark, distinct_lines):
    spark.sql(SQL["Removing a resent batch"][1])
    once = spark.table("audit_once").drop("date").toArrow()
    assert_same_rows(rows_of(once), [expected_row(line, "test") for line in distinct_lines])


def test_spark_runs_two_executors_beside_the_driver(spark):
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3


def test_spark_reads_the_rows_and_partitions_that_duckdb_reads(spark, duck):
    assert dict(spark.table("audit").dtypes)["date"] == "date"
    assert_same_rows(rows_of(spark.table("audit").toArrow()), rows_of(duck.sql("FROM audit").to_arrow_table()))


@pytest.mark.parametrize("query", [
    "SELECT date, count(*) FROM audit GROUP BY date",
    "SELECT verb, count(*) FROM audit WHERE date = DATE '2026-03-02' GROUP BY verb",
    "SELECT user_name, count(*) FROM audit WHERE annotations['authorization.k8s.io/decision'] = 'forbid' GROUP BY 1",
    "SELECT resource, max(response_code) FROM audit WHERE array_contains(user_groups, 'system:nodes') GROUP BY 1",
    "SELECT audit_id FROM audit WHERE stage_timestamp < TIMESTAMP '2026-03-01 10:00:00.000002'",
])
def test_spark_gets_duckdbs_answers(spark, duck, query):
    answer = sorted(duck.sql(query).fetchall(), key=repr)
    assert answer and sorted(map(tuple, spark.sql(query).collect()), key=repr) == answer


def hive_type(arrow):
    if pyarrow.types.is_map(arrow):
        return f"map<{hive_type(arrow.key_type)}, {hive_type(arrow.item_type)}>"
    if pyarrow.types.is_list(arrow):
        return f"array<{hive_type(arrow.value_type)}>"
    return {"int32": "int", "timestamp[us, tz=UTC]": "timestamp"}.get(str(arrow), str(arrow))


def test_the_page_lists_the_columns_that_are_written(folder):
    schema = pyarrow.parquet.read_schema(next(folder.glob("dataset/date=*/*.parquet")))
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / PAGE).read_text(), re.M)
    assert re.findall(r"\w+", " ".join(cells)) == schema.names

    columns = ", ".join(f"{field.name} {hive_type(field.type)}" for field in schema)
    assert f"( {columns} )" in " ".join(SQL["Athena"][0].replace("`", "").split())
    trino = {"string": "varchar", "int": "integer", "timestamp": "timestamp(6)", "binary": "varbinary"}
    columns = re.sub(r"\w+", lambda word: trino.get(word[0], word[0]), columns).translate(str.maketrans("<>", "()"))
    assert f"( {columns}, date date )" in " ".join(SQL["Trino"][0].split())


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_file_that_spark_has_rewritten_gives_the_same_events(spark, tmp_path, version):
    run(AUDIT_PROC, "convert", "--no-redact", SAMPLE, "--output", tmp_path / "own.parquet")
    rows = spark.read.parquet(str(tmp_path / "own.parquet")).coalesce(1)
    rows.write.option("parquet.writer.version", version).parquet(str(tmp_path / "theirs"))
    assert run(AUDIT_PROC, "filter", "--no-redact", tmp_path / "theirs").stdout == SAMPLE.read_bytes()
