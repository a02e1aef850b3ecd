"""`count` beside `report`, the cost of explaining an empty result, and the memory of sorting."""

import logs
from timing import Bench


def count(bench: Bench) -> None:
    for corpus in logs.CORPORA:
        log = bench.log(corpus)
        jobs = {by: bench.job("count", log, "--by", by) for by in ("user,verb", "hour,resource,namespace,code")}
        seconds = bench.race(jobs | {"report": bench.job("report", log)})
        print(f"count {corpus}:", {name: f"{time:.2f} s" for name, time in seconds.items()},
              bench.peak("count", log, "--by", "user,verb"))


def hints(bench: Bench) -> None:
    """A search notes the values it sees until its first match, so one without a match pays the most."""
    log = bench.log("metadata")
    first = bench.folder / "first.log"
    first.write_text('{"auditID":"1","verb":"get","user":{"username":"nobody"}}\n')
    seconds = bench.race({
        "early match": bench.job("filter", first, log, "--user", "nobody"),
        "no match": bench.job("filter", log, "--user", "nobody"),
    })
    print("hints metadata:", {name: f"{time:.2f} s" for name, time in seconds.items()})


def sort(bench: Bench) -> None:
    """Ten copies of a log stand for ten servers whose times overlap."""
    for corpus in logs.CORPORA:
        inputs = [bench.log(corpus)] * 10
        for more in ([], ["--per-request"], ["--last", "100"]):
            flags = ["--sort", "time", *more]
            print(f"sort {corpus}, {10 * bench.megabytes} MB:", *flags, bench.peak("filter", *inputs, *flags))
