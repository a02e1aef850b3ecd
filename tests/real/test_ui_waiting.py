"""What `audit-proc ui` does while its store keeps a query waiting."""

import json
import os
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest
from harness import AUDIT_PROC, SAMPLE
from harness.browser import Ui
from harness.faulty_s3 import faulty_s3
from harness.process import PATIENCE, run

WORKERS = 32


@pytest.fixture
def s3(tmp_path):
    """It holds back the first request for a Parquet file, until the test has ended."""
    run(AUDIT_PROC, "convert", SAMPLE, "--output", tmp_path / "dataset")
    with faulty_s3() as server:
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        server.objects = {str(path.relative_to(tmp_path)): path.read_bytes() for path in files}
        server.is_holding, released = threading.Event(), threading.Event()

        def hold_the_first(method, key):
            if method == "GET" and key.endswith(".parquet") and not server.is_holding.is_set():
                server.is_holding.set()
                released.wait(PATIENCE)

        server.before_answer = hold_the_first
        yield server
        released.set()


def send(ui, route):
    connection = HTTPConnection(ui.origin.removeprefix("http://"), timeout=PATIENCE)
    connection.request("GET", f"/api/{route}", headers={"Authorization": f"Bearer {ui.token}"})
    return closing(connection)


def ask(ui, route):
    with send(ui, route) as connection:
        return json.load(connection.getresponse())


def test_a_query_whose_connection_closes_ends_its_workers(s3):
    with Ui("s3://audit/dataset", f"--threads={WORKERS}", env=s3.endpoint) as ui:
        def threads():
            return len(os.listdir(f"/proc/{ui.child.pid}/task"))

        idle = threads()
        with send(ui, "requests"):
            ui.wait_until("its workers wait", lambda: s3.is_holding.is_set() and threads() >= idle + WORKERS - 1)
        ui.wait_until("its workers have ended", lambda: threads() < idle + WORKERS / 2)
        assert s3.bytes_sent < max(map(len, s3.objects.values()))
        ui.stop()


def test_incidents_that_wait_block_no_other_answer(s3):
    with Ui("s3://audit/dataset", env=s3.endpoint) as ui:
        ask(ui, "incidents")
        assert s3.is_holding.wait(PATIENCE)
        assert ask(ui, "requests")["rows"]
        assert ask(ui, "incidents") == {"is_running": True, "progress": {"events": 0, "share": 0}}
        ui.stop()
