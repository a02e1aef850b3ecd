"""Searching a dataset beside DuckDB and ClickHouse, and `report` on a dataset beside `report` on its log."""

from pathlib import Path

import engines
import logs
from timing import Bench

# Each search as selectors and as SQL.
SEARCHES = {
    "everything": ([], "true"),
    "one user": (["--user", "alice@example.com"],
                 "user_name = 'alice@example.com' OR impersonated_user_name = 'alice@example.com'"),
    "who deleted it": (["--verb", "delete", "--resource", "deployments", "-n", "batch"],
                       "verb = 'delete' AND resource = 'deployments' AND namespace = 'batch'"),
}


def dataset_of(bench: Bench, corpus: str) -> Path:
    dataset = bench.empty_folder("dataset")
    bench.run("convert", logs.gigabyte(bench.folder, corpus), "--output", dataset)
    return dataset


def count_lines(path: Path) -> int:
    with open(path, "rb") as file:
        return sum(1 for _ in file)


def archive(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        dataset = dataset_of(bench, corpus)
        for title, (selectors, condition) in SEARCHES.items():
            peers = engines.readers(dataset, condition)
            seconds = bench.race({"audit-proc": bench.job("filter", dataset, *selectors)} | peers)
            counts = {name: count_lines(bench.out(name)) for name in seconds}
            if len(set(counts.values())) != 1 or 0 in counts.values():
                raise SystemExit(f"row counts: {counts}")
            ratio = min(seconds[name] for name in peers) / seconds["audit-proc"]
            print(f"archive {corpus}: {title}: {ratio:.1f}x,", {name: f"{it:.3f} s" for name, it in seconds.items()})


def archive_report(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        inputs = {"dataset": dataset_of(bench, corpus), "log": logs.gigabyte(bench.folder, corpus)}
        seconds = bench.race({name: bench.job("report", path) for name, path in inputs.items()})
        print(f"report {corpus}: {seconds['log'] / seconds['dataset']:.2f}x,",
              {name: f"{time:.2f} s" for name, time in seconds.items()})
