"""Managed clusters: Azurite, moto and MinIO as the sources and the archives."""

import gzip
import json
import random
import time

import pytest
from harness import AUDIT_PROC
from harness.clouds import Azurite, Moto
from harness.events import numbered, write_log
from harness.process import Process, run, streaming
from harness.s3 import BUCKET

CLUSTER = "resourceId=/SUBSCRIPTIONS/0000/RESOURCEGROUPS/RG/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/PROD"
GROUP = "/aws/eks/prod/cluster"


@pytest.fixture(scope="module")
def azurite():
    with Azurite() as server:
        yield server


@pytest.fixture(scope="module")
def moto():
    with Moto() as server:
        yield server


def ids_in(location, env, *options):
    lines = run(AUDIT_PROC, "filter", location, *options, env=env).stdout.splitlines()
    return sorted(int(json.loads(line)["auditID"].removeprefix("event-")) for line in lines)


def aks_records(numbers):
    return b"".join(json.dumps({"category": "kube-audit", "properties": {"log": line.decode(), "stream": "stdout"}})
                    .encode() + b"\n" for line in numbered(numbers))


def follow_under_kills(source, output, state, env, write):
    """`write` puts the events with the numbers that it is given into the source."""
    chance, count = random.Random(1), 0
    arguments = ("tail", source, "--from=oldest", "--poll-interval=50ms", f"--output={output}", f"--state-dir={state}")
    for _ in range(8):
        with streaming(*arguments, env=env):
            for _ in range(3):
                write(range(count, count := count + 20))
                time.sleep(chance.uniform(0, 0.2))
    write(range(count, count := count + 20))
    with streaming(*arguments, env=env) as tail:
        tail.wait_until("all is stored", lambda: len(set(ids_in(output, env))) == count)
        assert tail.metric("gaps_total") == 0
        tail.stop()
    assert ids_in(output, env) == list(range(count))
    run(AUDIT_PROC, "dataset", "verify", output, env=env)
    return count


def test_aks_blobs_that_grow_reach_a_dataset_on_azure_once(tmp_path, azurite):
    logs, chance, rests = azurite.container("insights-logs-kube-audit"), random.Random(2), {}
    azurite.container("archive")

    def append(numbers):
        hour = numbers.start // 100 - chance.randrange(2) + 23
        blob = logs.get_blob_client(f"{CLUSTER}/y=2026/m=03/d=0{1 + hour // 24}/h={hour % 24:02}/m=00/PT1H.json")
        if hour not in rests:
            blob.create_append_blob()
        # An append ends in the middle of a record, and the next one just before a line break.
        text = rests.get(hour, b"") + aks_records(numbers)
        cut, rests[hour] = chance.randrange(2, len(text) - 1), b"\n"
        blob.append_block(text[:cut])
        time.sleep(chance.uniform(0, 0.1))
        blob.append_block(text[cut:-1])

    count = follow_under_kills("az://insights-logs-kube-audit/", "az://archive/prod", tmp_path, azurite.endpoint,
                               append)
    assert not any(path.read_bytes() for path in tmp_path.glob("rejects/*"))
    assert ids_in("az://insights-logs-kube-audit", azurite.endpoint) == list(range(count))


def test_half_a_record_is_rejected_once_its_day_is_past_and_a_new_blob_is_read_from_its_start(tmp_path, azurite):
    logs = azurite.container("halves")

    def create(day, text):
        blob = logs.get_blob_client(f"y=2026/m=03/d=0{day}/h=00/m=00/PT1H.json")
        blob.create_append_blob()
        blob.append_block(text)

    create(1, aks_records(range(2))[:-100])
    with streaming("tail", "az://halves", "--poll-interval=50ms", "--output", tmp_path, env=azurite.endpoint) as tail:
        tail.wait_until("the whole one is read", lambda: tail.metric("events_read_total") == 1)
        assert tail.metric("records_rejected_total") == 0
        create(5, aks_records(range(2, 12)))
        tail.wait_until("the next is read", lambda: tail.metric("events_read_total") == 11)
        assert tail.metric("records_rejected_total") == 1
        create(5, aks_records([12]))
        tail.wait_until("the new one is read", lambda: tail.metric("events_read_total") == 12)
        tail.stop()
    assert ids_in(tmp_path, {}) == [0, *range(2, 13)]


def test_a_dataset_on_azure_is_converted_compacted_pruned_and_verified_without_a_copy(tmp_path, azurite):
    container, env, dataset = azurite.container("upkeep"), azurite.endpoint, "az://upkeep/a set"
    # The last log makes a file that is uploaded in parts.
    noise = random.Random(3).randbytes
    large = [json.dumps(json.loads(line) | {"userAgent": noise(2**20).hex()}).encode()
             for line in numbered(range(60, 90, 3))]
    for number, lines in enumerate([numbered(range(30)), numbered(range(30, 60)), large]):
        log = write_log(tmp_path / f"{number}.log", lines)
        for _ in range(2):
            run(AUDIT_PROC, "convert", log, "--output", dataset, env=env)

    def files():
        return [blob for blob in container.list_blobs(include=["copy"]) if blob.name.endswith(".parquet")]

    assert len(files()) == 7 and max(blob.size for blob in files()) > 8 * 2**20
    run(AUDIT_PROC, "dataset", "compact", dataset, env=env)
    assert len(files()) == 3 and ids_in(dataset, env) == [*range(60), *range(60, 90, 3)]
    assert all(container.get_blob_client(blob.name).get_blob_properties().copy.id is None for blob in files())
    run(AUDIT_PROC, "dataset", "prune", dataset, "--before=2026-03-03", env=env)
    assert ids_in(dataset, env) == list(range(2, 60, 3))

    connection = "AccountName={account_name};AccountKey={account_key};".format(**azurite.account)
    run("env", "-uAZURE_STORAGE_ACCOUNT", "-uAZURE_STORAGE_KEY", "-uAZURE_STORAGE_ENDPOINT", AUDIT_PROC, "dataset",
        "verify", dataset, env={"AZURE_STORAGE_CONNECTION_STRING": f"{connection}BlobEndpoint={azurite.url}"})
    container.delete_blob(files()[0].name)
    run(AUDIT_PROC, "dataset", "verify", dataset, env=env, status=1)
    assert b"no such container" in run(AUDIT_PROC, "filter", "az://other", env=env, status=2).stderr
    wrong_key = env | {"AZURE_STORAGE_KEY": "d3Jvbmc="}
    assert b"access denied" in run(AUDIT_PROC, "filter", dataset, env=wrong_key, status=2).stderr


def test_firehoses_objects_in_minio_reach_a_dataset_once(tmp_path, minio):
    chance = random.Random(4)

    def deliver(numbers):
        events = [{"id": "1", "timestamp": 1, "message": line.decode()} for line in numbered(numbers)]
        record = gzip.compress(json.dumps({"messageType": "DATA_MESSAGE", "logEvents": events}).encode())
        hour = time.gmtime(1772323200 + 3600 * (numbers.start // 5 - chance.randrange(24)))
        minio.put(time.strftime(f"raw/%Y/%m/%d/%H/audit-{numbers.start}", hour), record)

    follow_under_kills(f"s3://{BUCKET}/raw", f"s3://{BUCKET}/set", tmp_path, minio.endpoint, deliver)


def test_a_log_group_in_moto_is_read_directly_and_through_a_subscription_and_firehose(tmp_path, moto):
    logs, env = moto.client("logs"), moto.endpoint
    moto.client("s3").create_bucket(Bucket=BUCKET)
    role = "arn:aws:iam::123456789012:role/test"
    stream = moto.client("firehose").create_delivery_stream(
        DeliveryStreamName="audit",
        ExtendedS3DestinationConfiguration={"RoleARN": role, "BucketARN": f"arn:aws:s3:::{BUCKET}", "Prefix": "raw/"})
    logs.create_log_group(logGroupName=GROUP)
    for name in ("kube-apiserver-audit-0", "kube-apiserver-audit-1", "authenticator-0"):
        logs.create_log_stream(logGroupName=GROUP, logStreamName=name)
    logs.put_subscription_filter(logGroupName=GROUP, filterName="all", filterPattern="", roleArn=role,
                                 destinationArn=stream["DeliveryStreamARN"])

    def put(name, lines):
        events = [{"timestamp": int(time.time() * 1000), "message": line.decode()} for line in lines]
        logs.put_log_events(logGroupName=GROUP, logStreamName=name, logEvents=events)

    def log(numbers):
        put(f"kube-apiserver-audit-{numbers.start // 20 % 2}", numbered(numbers))
        put("authenticator-0", [b'time="2026-03-01T12:00:00Z" level=info msg="access granted"'])

    count = follow_under_kills("eks://prod", f"s3://{BUCKET}/direct", tmp_path / "direct", env, log)
    assert ids_in("eks://prod", env) == list(range(count))
    with streaming("tail", f"s3://{BUCKET}/raw/", "--from=oldest", "--output", tmp_path / "set", env=env) as tail:
        tail.wait_until("all is read", lambda: tail.metric("events_read_total") == count)
        tail.stop()
    assert ids_in(tmp_path / "set", {}) == list(range(count))


def test_a_batch_command_shows_its_progress_through_cloudwatch_on_a_terminal(tmp_path, moto):
    moto.client("logs").create_log_group(logGroupName="/aws/eks/quiet/cluster")
    on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    with Process("python", "-c", on_terminal, AUDIT_PROC, "count", "eks://quiet", "--since=1d", "--by=user",
                 env=moto.endpoint | {"TERM": "xterm"}) as count:
        count.wait()
        assert "0%  events: 0" in count.output() and "read 0 events" in count.output()
