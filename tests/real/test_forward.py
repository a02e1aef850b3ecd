"""HTTP outputs, against a real OpenSearch and OpenTelemetry's own decoder."""

import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.cluster import cluster, webhook_flags, write_policy
from harness.events import numbered, write_log
from harness.mending import mended
from harness.opensearch import TEMPLATE, OpenSearch
from harness.process import Monitored, free_port, run
from harness.receiver import receiver
from harness.rows import assert_same_rows, expected_row, lines_of, read_dataset
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp


@pytest.fixture(scope="module")
def opensearch():
    with OpenSearch() as server:
        template = json.loads(TEMPLATE.read_text())
        server.call("PUT", "/_index_template/k8s-audit", template)
        server.call("PUT", "/_index_template/stream", {**template, "index_patterns": ["stream"], "data_stream": {}})
        yield server


def index(log, url, *options, status=0):
    done = run(AUDIT_PROC, "filter", log, "--output", url, "--protocol=opensearch", "--no-redact", *options,
               status=status)
    return done.stderr.decode()


def indexed_events(opensearch, name, query=None):
    documents = opensearch.search(name, query)
    for document in documents:
        assert document.pop("@timestamp") == document["stageTimestamp"]
    return documents


def with_changes(*changes):
    lines = numbered(range(len(changes)))
    return [json.dumps(json.loads(line) | change).encode() for line, change in zip(lines, changes, strict=True)]


@pytest.mark.parametrize("name", ["k8s-audit-probes", "stream"])
def test_every_probe_is_indexed_once_however_often_it_is_sent(opensearch, probes, name):
    index(probes, f"{opensearch.url}/{name}")
    index(probes, f"{opensearch.url}/{name}", "--batch-size=200kB", "--compression=none")
    assert_same_rows(indexed_events(opensearch, name), map(mended, lines_of(probes)))


def test_an_alert_is_indexed_once_under_its_own_time(opensearch, probes):
    alerts = [json.loads(line) for line in run(AUDIT_PROC, "detect", probes).stdout.splitlines()]
    for _ in range(2):
        run(AUDIT_PROC, "detect", probes, "--output", f"{opensearch.url}/alerts", "--protocol=opensearch")
    assert alerts
    assert_same_rows(opensearch.search("alerts", None), [alert | {"@timestamp": alert["time"]} for alert in alerts])


def test_under_the_template_no_body_conflicts_adds_a_field_or_hides_its_event(opensearch, tmp_path):
    odd_keys = {"": "1", ".": "2", "a..b": "3", "a": "4", "a.b": "5", "long": "x" * 40_000}
    padding = "€" * 20_000
    lines = with_changes(
        {"requestObject": {"spec": 1}}, {"requestObject": {"spec": {"a": []}}}, {"requestObject": [1, {"op": "add"}]},
        {"requestObject": "text", "responseObject": odd_keys}, {"annotations": odd_keys},
        {"requestObject": {f"key{number}": number for number in range(3000)}},
        {"user": {"username": "mallory", "groups": [padding], "extra": {key: ["v"] for key in odd_keys}}},
        {"sourceIPs": ["no address"], "responseStatus": {"code": 403, "details": odd_keys}},
        {"requestURI": f"/api/v1/pods/web/exec?x={padding}&command=intruder", "userAgent": f"{padding} intruder"})
    said = index(write_log(tmp_path / "odd.log", lines), f"{opensearch.url}/k8s-audit-odd")

    assert "as text" not in said
    assert_same_rows(indexed_events(opensearch, "k8s-audit-odd"), map(mended, lines))
    [fields] = opensearch.call("GET", "/k8s-audit-odd/_mapping").values()
    assert fields["mappings"]["properties"].keys() == json.loads(TEMPLATE.read_text())["template"]["mappings"][
        "properties"].keys()
    for query in [{"bool": {"must_not": {"exists": {"field": "requestURI"}}}},
                  {"match": {"requestURI.text": "intruder"}}, {"match": {"userAgent.text": "intruder"}},
                  {"term": {"user.username": "mallory"}}]:
        assert len(opensearch.search("k8s-audit-odd", query)) == 1


def test_without_the_template_an_event_that_conflicts_is_indexed_as_text(opensearch, probes):
    for _ in range(2):
        said = index(probes, f"{opensearch.url}/no-template")
    assert "Is the index template installed?" in said
    documents = opensearch.search("no-template")
    as_text = [json.loads(document["eventText"]) for document in documents if "eventText" in document]
    whole = [{key: value for key, value in document.items() if key != "@timestamp"}
             for document in documents if "eventText" not in document]
    assert as_text
    assert_same_rows(as_text + whole, map(mended, lines_of(probes)))


def test_what_the_index_refuses_is_kept_and_the_rest_is_indexed(opensearch, tmp_path):
    opensearch.call("PUT", "/numbers", {"mappings": {"dynamic": False, "properties": {"verb": {"type": "long"}}}})
    lines = with_changes({"verb": "1"}, {"verb": "two"}, {"verb": "3"})
    index(write_log(tmp_path / "in.log", lines), f"{opensearch.url}/numbers", "--rejects", tmp_path / "rejects",
          status=1)
    assert lines_of(tmp_path / "rejects") == [lines[1]]
    assert sorted(event["verb"] for event in opensearch.search("numbers")) == ["1", "3"]


def test_a_run_that_the_index_refuses_is_passed_and_an_index_that_refuses_all_holds(opensearch, tmp_path):
    opensearch.call("PUT", "/by-address", {"mappings": {"properties": {"sourceIPs": {"type": "ip"}}}})
    opensearch.call("PUT", "/by-user", {"mappings": {"properties": {"user": {"type": "keyword"}}}})
    lines = with_changes(*[{"sourceIPs": ["no address"]}] * 40, {})
    log, rejects = write_log(tmp_path / "in.log", lines), tmp_path / "rejects"

    assert "refuses everything" in index(log, f"{opensearch.url}/by-user", "--rejects", rejects, status=2)
    assert (lines_of(rejects), opensearch.search("by-user")) == ([], [])

    index(write_log(log, lines[:40]), f"{opensearch.url}/by-address", "--rejects", rejects, status=1)
    [outline] = opensearch.search("by-address")
    assert (lines_of(rejects), outline["auditID"]) == (lines[:40], "event-0")


def test_an_index_that_takes_nothing_costs_no_event(opensearch, tmp_path):
    opensearch.call("PUT", "/closed")
    opensearch.call("POST", "/closed/_close")
    opensearch.call("PUT", "/read-only", {"settings": {"index.blocks.write": True}})
    opensearch.call("PUT", "/behind-alias", {"aliases": {"alias": {"is_write_index": False}}})
    causes = {"closed": "index_closed_exception", "read-only": "cluster_block_exception", "alias": "no write index",
              "Capitals": "invalid_index_name_exception", "fine?unknown=1": "unrecognized parameter",
              "fine?pipeline=missing": "400", "too/many/parts": "no handler"}
    for path, cause in causes.items():
        said = index(SAMPLE, f"{opensearch.url}/{path}", "--retry-for=1ms", "--rejects", tmp_path / "rejects", status=2)
        assert cause in said
    assert lines_of(tmp_path / "rejects") == []


def test_a_dataset_and_an_index_are_whole_after_an_outage_of_opensearch_and_kills(opensearch, tmp_path):
    port, metrics_port, dataset, name = free_port(), free_port(), tmp_path / "dataset", "k8s-audit-live"
    config = tmp_path / "outputs.yaml"
    config.write_text(json.dumps({"outputs": {
        "archive": {"output": str(dataset), "flush-interval": "200ms", "redact": False},
        "siem": {"output": f"{opensearch.url}/{name}", "protocol": "opensearch", "policy": "builtin:security"}}}))
    opensearch.call("PUT", f"/{name}")
    # The server's own watches end after it has shut its webhook down, so only its log would have them.
    policy = write_policy(tmp_path / "policy.json", {"level": "None", "users": ["system:apiserver"]},
                          {"level": "RequestResponse"})
    flags = webhook_flags(tmp_path, "batch", f"http://127.0.0.1:{port}")
    numbers = itertools.count()

    def work():
        for number in itertools.islice(numbers, 10):
            server.work(number)

    def wait_for_the_archive():
        logged = len(lines_of(server.log))
        serve.wait_until("the archive has caught up", lambda: len(read_dataset(dataset)) >= logged)

    def work_and_kill():
        work()
        serve.kill()
        work()
        serve.start()

    with (Monitored(metrics_port, AUDIT_PROC, "serve", f"--listen=127.0.0.1:{port}", f"--config={config}",
                    f"--state-dir={tmp_path}/state", f"--metrics-listen=127.0.0.1:{metrics_port}") as serve,
          cluster(tmp_path, policy, *flags) as server):
        work()
        serve.wait_until("something is indexed", lambda: opensearch.search(name))
        work_and_kill()

        opensearch.child.terminate()
        work()
        opensearch.wait()
        work()
        serve.wait_until("the outage is noticed", lambda: "cannot be reached" in serve.output())
        wait_for_the_archive()
        work_and_kill()
        wait_for_the_archive()

        opensearch.start()
        work_and_kill()
        server.stop()
        wanted = run(AUDIT_PROC, "filter", server.log, "--policy=builtin:security").stdout.splitlines()
        assert 0 < len(wanted) < len(lines_of(server.log))
        wait_for_the_archive()
        serve.wait_until("all is indexed", lambda: len(opensearch.search(name)) >= len(wanted))
        serve.stop()

    assert_same_rows(read_dataset(dataset), map(expected_row, lines_of(server.log)))
    assert_same_rows(indexed_events(opensearch, name), map(mended, wanted))


def log_records(request):
    """Each with the attributes of its resource."""
    for logs in request.resource_logs:
        labels = tuple((item.key, item.value.string_value) for item in logs.resource.attributes)
        yield from ((labels, record) for scope in logs.scope_logs for record in scope.log_records)


def test_no_event_is_too_late_or_too_long_for_a_receiver_with_the_rules_of_loki(tmp_path):
    newest, stored = {}, set()

    def loki(path, headers, body):
        assert len(body) <= 20_000 or len(body) > 250_000
        for labels, record in log_records(otlp.ExportLogsServiceRequest.FromString(body)):
            time, line = record.time_unix_nano, record.body.string_value
            newest[labels] = max(time, newest.get(labels, 0))
            if time < newest[labels] - 3600 * 10**9 or len(line.encode()) > 256_000:
                return 400, b""
            stored.add((labels, time, line))
        return 204, b""

    # They jump back and forth between three days, as the logs of several servers would.
    lines = numbered(range(90))
    padded = json.dumps(json.loads(numbered([90])[0]) | {"requestURI": "/" * 300_000}).encode()
    with receiver(loki) as url:
        for part, status in [(lines[45:], 0), (lines, 0), ([padded], 1)]:
            done = run(AUDIT_PROC, "filter", write_log(tmp_path / "in.log", part), "--output", url, "--protocol=otlp",
                       "--batch-size=20kB", status=status)
            assert b"and refused 0" in done.stderr
    assert sorted(json.loads(line)["auditID"] for *_, line in stored) == sorted(f"event-{n}" for n in range(91))


def test_opentelemetry_decodes_every_probe(probes):
    requests = []

    def decode(path, headers, body):
        requests.append((path, headers["Content-Type"], body, otlp.ExportLogsServiceRequest.FromString(body)))
        return 200, otlp.ExportLogsServiceResponse().SerializeToString()

    with receiver(decode) as url:
        run(AUDIT_PROC, "filter", probes, "--output", url, "--protocol=otlp", "--batch-size=100kB", "--no-redact")

    records = []
    for path, content_type, body, request in requests:
        assert (path, content_type) == ("/v1/logs", "application/x-protobuf")
        request.DiscardUnknownFields()
        assert request.SerializeToString() == body
        for labels, record in log_records(request):
            hour = json.loads(record.body.string_value)["stageTimestamp"][:13]
            assert dict(labels) == {"service.name": "kube-apiserver-audit", "service.instance.id": hour}
            records.append(record)
    events = [mended(line) for line in lines_of(probes)]
    assert [json.loads(record.body.string_value) for record in records] == events
    since_1970 = [datetime.fromisoformat(event["stageTimestamp"]) - datetime.fromtimestamp(0, UTC) for event in events]
    assert [record.time_unix_nano for record in records] == [
        time // timedelta(microseconds=1) * 1000 for time in since_1970]


@pytest.mark.parametrize("refused", [0, 2])
def test_a_partial_success_of_otlp_is_counted_and_not_sent_again(tmp_path, refused):
    lines, bodies = numbered(range(5)), []

    def refuse_some(path, headers, body):
        bodies.append(body)
        partial = otlp.ExportLogsPartialSuccess(rejected_log_records=refused, error_message="too old")
        return 200, otlp.ExportLogsServiceResponse(partial_success=partial).SerializeToString()

    with receiver(refuse_some) as url:
        done = run(AUDIT_PROC, "filter", write_log(tmp_path / "in.log", lines), "--output", url, "--protocol=otlp",
                   "--rejects", tmp_path / "rejects", status=1 if refused else 0)
    assert len(bodies) == 1
    assert f"accepted {5 - refused} events and refused {refused}" in done.stderr.decode()
    assert lines_of(tmp_path / "rejects") == (lines if refused else [])
