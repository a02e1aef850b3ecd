"""Searching a dataset beside DuckDB and ClickHouse."""

from pathlib import Path

import engines
import logs
from timing import Bench, against

# Each search as selectors and as SQL.
SEARCHES = {
    "everything": ([], "true"),
    "one user": (["--user", "alice@example.com"],
                 "user_name = 'alice@example.com' OR impersonated_user_name = 'alice@example.com'"),
    "who deleted it": (["--verb", "delete", "--resource", "deployments", "-n", "batch"],
                       "verb = 'delete' AND resource = 'deployments' AND namespace = 'batch'"),
}


def count_lines(path: Path) -> int:
    with open(path, "rb") as file:
        return sum(1 for _ in file)


def archive(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        dataset = bench.dataset_of(corpus)
        for title, (selectors, condition) in SEARCHES.items():
            peers = engines.readers(dataset, condition)
            seconds = bench.race({"audit-proc": bench.job("filter", dataset, *selectors)} | peers)
            counts = {name: count_lines(bench.out(name)) for name in seconds}
            if len(set(counts.values())) != 1 or 0 in counts.values():
                raise SystemExit(f"row counts: {counts}")
            print(f"archive {corpus}: {title}:", against(seconds, 3))
