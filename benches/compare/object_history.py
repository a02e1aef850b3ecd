"""`history` against one pass of `filter`, which it may exceed by half."""

import json
from collections import Counter
from pathlib import Path

import logs
from timing import Bench

WRITES = ("create", "update", "patch", "delete")


def most_written(corpus: str, resource: str) -> list[str | Path]:
    """The arguments for the object of `resource` that the recording changes most often."""
    counts: Counter[tuple[str, str]] = Counter()
    for line in logs.recording(corpus).splitlines():
        event = json.loads(line)
        target = event.get("objectRef", {})
        if event["verb"] in WRITES and target.get("resource") == resource and "name" in target:
            counts[target["name"], target["namespace"]] += 1
    [((name, namespace), _)] = counts.most_common(1)
    return [f"{resource}/{name}", "-n", namespace]


def history(bench: Bench) -> None:
    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        objects = {resource: most_written(corpus, resource) for resource in ("deployments", "pods")}
        # A filter that writes next to nothing is the cheapest pass that there is.
        jobs = {"filter": bench.job("filter", log, "--verb=deletecollection")}
        jobs |= {resource: bench.job("history", *named, log) for resource, named in objects.items()}
        seconds = bench.race(jobs)
        print(f"history {corpus}: filter takes {seconds['filter']:.3f} s")
        for resource, named in objects.items():
            ratio = seconds[resource] / seconds["filter"]
            print(f"  {named[0]}: {seconds[resource]:.3f} s, {ratio:.2f}x;", bench.peak("history", *named, log))
