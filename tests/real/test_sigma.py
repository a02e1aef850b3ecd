"""pySigma and SQLite judge which requests Sigma's rules flag, and when correlations fire."""

import functools
import json
import os
import random
import re
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from harness import AUDIT_PROC, ROOT
from harness.process import run
from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection

TEXTS = ["verb", "stage", "requestURI", "userAgent", "user.username", "objectRef.resource", "objectRef.name",
         "objectRef.namespace", "objectRef.subresource", "objectRef.apiGroup", "requestObject.kind",
         "responseObject.metadata.name", "annotations.authorization.k8s.io/decision"]
NUMBERS = ["responseStatus.code", "requestObject.spec.replicas"]
LOGS = [ROOT / "samples/audit.log", *filter(None, os.environ.get("MORE_LOGS", "").split(":"))]


def flatten(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix[:-1]: value}
    return {name: leaf for key, inner in value.items() for name, leaf in flatten(inner, f"{prefix}{key}.").items()}


def database(events, more_columns=()):
    columns = ["auditID", "timestamp", *TEXTS, *NUMBERS, *more_columns]
    kinds = [f"`{name}` {'NUMERIC' if name in NUMBERS else 'TEXT'} COLLATE NOCASE" for name in columns]
    base = sqlite3.connect(":memory:")
    base.create_function("REGEXP", 2, lambda regex, text: None if text is None else bool(re.search(regex, str(text))))
    base.execute(f"CREATE TABLE logs ({', '.join(kinds)})")
    rows = ({"timestamp": event["stageTimestamp"]} | flatten(event) for event in events)
    base.executemany(f"INSERT INTO logs VALUES ({', '.join('?' * len(columns))})",
                     ([row.get(name) for name in columns] for row in rows))
    return base


def queries(*documents):
    return sqliteBackend().convert(SigmaCollection.from_yaml(yaml.safe_dump_all(documents)))


def alerts(tmp_path, documents, log):
    rules = tmp_path / "rules.yml"
    rules.write_text(yaml.safe_dump_all(documents))
    one, four = (run(AUDIT_PROC, "detect", log, "--rules", rules, "--threads", count).stdout for count in "14")
    assert one == four
    return [json.loads(line) for line in one.splitlines()]


def rule(name, detection):
    return {"title": name, "name": name, "logsource": {"product": "kubernetes"}, "detection": detection}


def random_item(chance, seen):
    """A field with modifiers, and values that are near those of the log."""
    if chance.random() < 0.15:
        field = chance.choice(NUMBERS)
        modifier = chance.choice(["", "|neq", "|lt", "|lte", "|gt", "|gte"])
        return field + modifier, chance.choice(seen[field] or [1])
    field = chance.choice(TEXTS)

    def piece():
        text = chance.choice(seen[field] or ["none"])
        start = chance.choice([0, chance.randrange(len(text))])
        return text[start:chance.choice([len(text), start + chance.randint(1, 9)])]

    def value():
        text = re.sub(r"[*?\\]", r"\\\g<0>", piece())
        wild = chance.choice(["", "", "*", "?"])
        at = chance.randrange(len(text))
        text = text[:at] + wild + text[at + 1:] if wild and "\\" not in text else text
        return chance.choice([text, text, text.upper()])

    modifier = chance.choice(["", "", "|contains", "|startswith", "|endswith", "|contains|all", "|cased|contains",
                              "|neq", "|contains|neq", "|re", "|re|i", "|exists", "null", "|fieldref|contains"])
    if modifier == "null":
        return field, None
    if modifier == "|exists":
        return field + modifier, chance.random() < 0.5
    if modifier.startswith("|fieldref"):
        return field + modifier, chance.choice(TEXTS)
    if modifier.startswith("|re"):
        shape = chance.choice(["{}", "^{}", "{}$", "({}|{})", "{}.*{}", "(?:{})?[a-m]{{2}}{}"])
        regex = shape.format(*(re.sub(r"[^\w/:=-]", ".", piece()) for _ in range(2)))
        return field + modifier, regex.upper().replace("[A-M]", "[a-m]") if modifier == "|re|i" else regex
    return field + modifier, [value() for _ in range(chance.randint(1, 3))]


def random_rule(chance, seen, name):
    def selection():
        return dict(random_item(chance, seen) for _ in range(chance.randint(1, 2)))

    selections = {key: chance.choice([selection(), [selection(), selection()]]) for key in ["a1", "a2", "b"]}
    condition = chance.choice(["a1", "a1 and not b", "1 of a* and b", "all of a*", "all of them", "a1 and (a2 or b)",
                               "b and not 1 of a*", "a1 and a2 or b and not a1", "not (a1 or a2) and b"])
    return rule(name, selections | {"condition": condition})


@functools.cache
def events_of(log):
    return [json.loads(line) for line in Path(log).read_text().splitlines()]


def assert_same_requests(tmp_path, rules, log, more_columns=()):
    base = database(events_of(log), more_columns)
    found = [(alert["rule"], alert["audit_ids"][0]) for alert in alerts(tmp_path, rules, log)]
    expected = {(each["title"], row[0]) for each in rules for query in queries(each) for row in base.execute(query)}
    assert len(found) == len(set(found))
    differing = {title for title, _ in expected ^ set(found)}
    assert [each for each in rules if each["title"] in differing] == []
    return len({title for title, _ in expected})


@pytest.mark.parametrize("log", LOGS)
def test_random_rules_flag_the_requests_that_pysigma_flags(tmp_path, log):
    chance, rows = random.Random(1), [flatten(event) for event in events_of(log)]
    seen = {field: sorted({row[field] for row in rows if row.get(field)}) for field in TEXTS + NUMBERS}
    rules = [random_rule(chance, seen, f"rule{number}") for number in range(400)]
    assert 100 < assert_same_requests(tmp_path, rules, log) < 380


# The rules of the Sigma project are not in this repository.
if folder := os.environ.get("MORE_SIGMA_RULES"):
    @pytest.mark.parametrize("log", LOGS)
    def test_given_rules_flag_the_requests_that_pysigma_flags(tmp_path, log):
        rules = [yaml.safe_load(path.read_text()) for path in sorted(Path(folder).glob("*.yml"))]
        assert assert_same_requests(tmp_path, rules, log, ["apiGroup", "hostPath", "capabilities"]) > 0


def random_requests(chance):
    time, requests = datetime(2026, 3, 1, tzinfo=UTC), []
    for number in range(1500):
        time += timedelta(milliseconds=chance.choice([125, 250, 1000, 4000]))
        name = {"name": f"n{chance.randrange(12)}"} if chance.random() < 0.9 else {}
        requests.append({
            "auditID": str(number), "stage": "ResponseComplete", "verb": chance.choice(["get", "get", "list", "patch"]),
            "user": {"username": chance.choice(["a", "A", "b", "c"])}, "userAgent": "x" * 400, "objectRef": name,
            "requestObject": {"spec": {"replicas": chance.randrange(20)}},
            "stageTimestamp": time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")})
    return requests


REPLICAS = {"field": "requestObject.spec.replicas"}
CORRELATIONS = [
    ("event_count", 30, {"gte": 12}), ("event_count", 200, {"gt": 50}), ("event_count", 20, {"lt": 2}),
    ("value_count", 60, {"field": "objectRef.name", "gte": 10}), ("temporal", 2, None), ("temporal_ordered", 4, None),
    ("value_sum", 60, REPLICAS | {"gt": 220}), ("value_avg", 100, REPLICAS | {"gte": 11}),
    ("value_percentile", 100, REPLICAS | {"percentile": 75, "gt": 16.1})]


@pytest.mark.parametrize(("kind", "seconds", "condition"), CORRELATIONS)
def test_a_correlation_fires_where_sql_finds_its_condition_met(tmp_path, kind, seconds, condition):
    events, log = random_requests(random.Random(2)), tmp_path / "audit.log"
    log.write_text("".join(json.dumps(event) + "\n" for event in events))
    correlation = {"type": kind, "rules": ["list", "get"], "group-by": ["user.username"], "timespan": f"{seconds}s"}
    documents = [rule(verb, {"s": {"verb": verb}, "condition": "s"}) for verb in ["get", "list"]]
    documents.append({"title": "c", "correlation": correlation | ({"condition": condition} if condition else {})})

    # SQL gives every window that meets the condition. An alert stands for those of one timespan.
    expected, last = [], {}
    for _, group, time, *_ in database(events).execute(*queries(*documents)):
        [user] = json.loads(group).values()
        if time - last.get(user, 0) > seconds:
            expected.append((user, time))
            last[user] = time

    def fired():
        return [(alert["user"].lower(), datetime.fromisoformat(alert["time"]).timestamp())
                for alert in alerts(tmp_path, documents, log)]

    assert len(expected) > 2
    assert fired() == expected
    if kind not in ("value_avg", "value_percentile") and "lt" not in (condition or {}):
        # A measure that can only grow is met for the same groups, in whatever order the events come.
        log.write_text("".join(json.dumps(event) + "\n" for event in events[::2] + events[1::2]))
        assert {user for user, _ in fired()} == set(last)
