"""The alert rules and the systemd unit, held against the real program."""

import json
import re
import shlex
from string import Template

import pytest
from harness import AUDIT_PROC, ROOT
from harness.events import numbered, write_log
from harness.process import Monitored, Process, free_port, get, run, streaming
from harness.rows import assert_same_rows, expected_row, read_dataset
from harness.s3 import BUCKET

ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
UNIT = ROOT / "deploy/systemd/audit-proc.service"


class Prometheus(Process):
    def __init__(self, folder, *programs):
        self.port = free_port()
        targets = [f"127.0.0.1:{program.metrics_port}" for program in programs]
        (folder / "prometheus.yaml").write_text(json.dumps({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"}, "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "audit-proc", "static_configs": [{"targets": targets}]}]}))
        super().__init__("prometheus", f"--config.file={folder}/prometheus.yaml",
                         f"--storage.tsdb.path={folder}/series", f"--web.listen-address=127.0.0.1:{self.port}")

    def is_ready(self):
        return get(self.port, "/-/ready") is not None

    def ask(self, path):
        return json.loads(get(self.port, f"/api/v1/{path}"))["data"]

    def firing(self):
        return [alert["labels"]["alertname"] for alert in self.ask("alerts")["alerts"] if alert["state"] == "firing"]


def test_prometheus_finds_the_alerts_metrics_and_fires_on_a_gap(tmp_path, minio):
    log = write_log(tmp_path / "audit.log", numbered(range(10)))
    with (streaming("tail", log, "--output", tmp_path / "tailed") as tail,
          streaming("tail", f"s3://{BUCKET}", "--output", tmp_path / "fetched", env=minio.endpoint) as cloud,
          streaming("serve", "--listen=127.0.0.1:0", "--output", tmp_path / "served") as serve):
        tail.wait_until("the log is read", lambda: tail.metric("events_read_total") == 10)
        tail.stop()
        log.unlink()
        write_log(log, numbered(range(20, 30)))
        tail.start()

        with Prometheus(tmp_path, tail, cloud, serve) as prometheus:
            prometheus.wait_until("all are scraped", lambda: len(prometheus.ask("query?query=up==1")["result"]) == 3)
            named = set(re.findall(r"audit_proc_\w+", ALERTS.read_text()))
            assert named - set(prometheus.ask("label/__name__/values")) == set()
            prometheus.wait_until("an alert fires", prometheus.firing)
            assert prometheus.firing() == ["AuditProcGap"]
            prometheus.wait_until("each rule has been evaluated without an error", lambda: all(
                rule["health"] == "ok" for group in prometheus.ask("rules")["groups"] for rule in group["rules"]))


def test_the_alerts_fire_on_their_faults_and_not_on_a_healthy_process():
    run("promtool", "test", "rules", ALERTS.with_suffix(".test.yaml"))


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/audit-proc", str(AUDIT_PROC)))
    assert UNIT.name not in run("systemd-analyze", "verify", unit).stderr.decode()


@pytest.mark.parametrize("drop_in", ["", UNIT.with_name("config.conf").read_text()], ids=["alone", "with a config"])
def test_the_units_command_stores_the_log(tmp_path, drop_in):
    port, lines = free_port(), numbered(range(10))
    unit = re.sub(r"/var/(lib|log)/", f"{tmp_path}/\\1/", UNIT.read_text() + drop_in).replace(":9881", f":{port}")
    unit = unit.replace("/etc/audit-proc/", f"{tmp_path}/")
    (tmp_path / "config.yaml").write_text(f"outputs: {{archive: {{output: {tmp_path}/lib/audit-proc/dataset}}}}")
    variables = dict(shlex.split(setting)[0].split("=", 1) for setting in re.findall("^Environment=(.*)", unit, re.M))
    command = re.findall("^ExecStart=(.*)", unit, re.M)[-1]
    _, *args = Template(command).substitute(variables, STATE_DIRECTORY=tmp_path / "lib/audit-proc").split()

    write_log(tmp_path / "log/kubernetes/audit/audit.log", lines)
    with Monitored(port, AUDIT_PROC, *args) as tail:
        tail.wait_until("the log is read", lambda: tail.metric("events_read_total") == len(lines))
        tail.stop()
    assert_same_rows(read_dataset(tmp_path / "lib/audit-proc/dataset"), map(expected_row, lines))
