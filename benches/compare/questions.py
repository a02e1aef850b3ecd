"""Questions on a dataset: beside DuckDB and ClickHouse on the same files, and beside the same on its log.

The engines get the cheapest SQL that a person would write. For them a request is its ResponseComplete event, so they
neither pair stages nor add up bytes.
"""

import engines
import logs
from timing import Bench, against

ENDED = "FROM {} WHERE stage = 'ResponseComplete' GROUP BY ALL"
# Each question as arguments and as SQL, and how many times as fast as the faster engine it should be.
QUESTIONS = [
    (["count", "--by", "user"], f"SELECT user_name, count(*) {ENDED}", 1),
    (["count", "--by", "hour,verb,code"],
     f"SELECT date_trunc('hour', request_received_timestamp), verb, response_code, count(*) {ENDED}", 1.5),
    (["count", "--code", "403", "--by", "user,resource"],
     "SELECT user_name, resource, count(*) FROM {} WHERE response_code = 403 GROUP BY ALL", 1),
    (["filter", "--where", "objectRef.resource = secrets and verb = delete"],
     "SELECT * FROM {} WHERE resource = 'secrets' AND verb = 'delete'", 1),
]


def questions(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        dataset = bench.dataset_of(corpus)
        for arguments, query, goal in QUESTIONS:
            seconds = bench.race({"audit-proc": bench.job(*arguments, dataset)} | engines.askers(dataset, query))
            print(f"questions {corpus}:", *arguments, against(seconds, goal), flush=True)


def surveys(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        inputs = {"audit-proc": bench.dataset_of(corpus), "log": bench.log(corpus)}
        for command in ("detect", "report"):
            seconds = bench.race({name: bench.job(command, path, may_warn=True) for name, path in inputs.items()})
            print(f"surveys {corpus}: {command} on the dataset:", against(seconds, 2), flush=True)


def questions_memory(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        dataset = bench.dataset_of(corpus)
        for arguments in [*(question[0] for question in QUESTIONS), ["detect"], ["report"]]:
            print(f"memory {corpus}:", *arguments, bench.peak(*arguments, dataset), flush=True)
