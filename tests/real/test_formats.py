"""What `filter` prints, as other programs read it, and on a terminal."""

import csv
import io
import json
import os
import pty
import subprocess
import termios

import pytest
import yaml
from harness import AUDIT_PROC, SAMPLE
from harness.process import PATIENCE, run, wait_until

ODD_TEXT = [
    "", " ", "no", "On", "~", "null", "1:30", "0o17", "1_000", "1e3", ".inf", "2026-03-01", "=", "<<", "a: b",
    "a #b", "- a", "? a", "*a", "&a", "!!python/name:os.name", "%a", "|", "a\n---\nb", "a\n\n b\n", " a\nb", "a\n\n",
    "a\r\nb", "a\x85b", "a\u2028b", "\ufeffa", "\uffff", "\x1b[2J\x7f", "\\u0041", "東😀", "k" * 1100,
]


def with_body(body):
    header = b'"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"1","verb":"patch"'
    return b'{%s,"requestObject":%s}\n' % (header, body.encode())


def test_a_reader_of_yaml_1_1_gets_the_same_values():
    odd = json.dumps({text: [text, {"key": text}] for text in ODD_TEXT})
    deep = '{"a":[' * 40 + odd + "]}" * 40
    log = SAMPLE.read_bytes() + b"".join(map(with_body, [odd, deep, "[1e5,-2E-3,1.5e3,-0,0.10]", '{"a":1,"a":2}']))
    printed = run(AUDIT_PROC, "filter", "--no-redact", "--format", "yaml", stdin=log).stdout
    assert list(yaml.safe_load_all(printed)) == [json.loads(line) for line in log.splitlines()]


def test_a_reader_of_csv_gets_the_same_values():
    printed = run(AUDIT_PROC, "filter", SAMPLE, "--columns", "audit-id,uri,user.groups").stdout.decode()
    rows = [(row["audit-id"], row["uri"], json.loads(row["user.groups"] or "null"))
            for row in csv.DictReader(io.StringIO(printed))]
    events = map(json.loads, SAMPLE.read_bytes().splitlines())
    assert rows == [(event["auditID"], event["requestURI"], event["user"].get("groups")) for event in events]


def test_a_restart_of_tail_appends_no_second_header(tmp_path):
    log, out = tmp_path / "audit.log", tmp_path / "out.csv"
    for runs in (1, 2):
        with open(log, "ab") as appended:
            appended.write(with_body(str(runs)))
        command = [AUDIT_PROC, "tail", log, "--state-dir", tmp_path / "state", "--columns", "requestObject"]
        with open(out, "ab") as stdout, subprocess.Popen(command, stdout=stdout) as tail:
            try:
                wait_until("the event is printed", lambda last=f"{runs}\n": out.read_text().endswith(last))
            finally:
                tail.terminate()
    assert out.read_text() == "requestObject\n1\n2\n"


def on_terminal(width, *arguments):
    """The exit status, the lines that stdout shows, and stderr."""
    screen, program_side = pty.openpty()
    termios.tcsetwinsize(program_side, (24, width))
    with subprocess.Popen([AUDIT_PROC, *arguments], stdin=program_side, stdout=program_side, stderr=subprocess.PIPE,
                          env=os.environ | {"NO_COLOR": "1"}) as program:
        os.close(program_side)
        shown = b""
        try:
            while more := os.read(screen, 1 << 16):
                shown += more
        except OSError:
            pass  # This is how Linux says that the other side has closed.
        os.close(screen)
        return program.wait(PATIENCE), shown.decode().splitlines(), program.stderr.read().decode()


@pytest.mark.parametrize("width", [80, 100, 160])
def test_text_has_a_header_and_fits_the_terminal(width):
    status, (header, *lines), _ = on_terminal(width, "filter", SAMPLE)
    assert status == 0
    assert header.split() == ["TIME", "(UTC)", "USER", "VERB", "OBJECT", "CODE", "TOOK"]
    assert max(map(len, lines)) == width
    first_lines = [line for line in lines if not line.startswith(" ")]
    events = [json.loads(line) for line in SAMPLE.read_bytes().splitlines()]
    codes = [line[header.index("CODE"):].split()[0] for line in first_lines]
    assert codes == [str(event.get("responseStatus", {}).get("code", "-")) for event in events]
    time = first_lines[0][:header.index("USER")]
    assert events[0]["auditID"].encode() in run(AUDIT_PROC, "filter", SAMPLE, "--since", time).stdout


@pytest.mark.parametrize("command", ["filter", "report", "count --by user", "rbac --user alice",
                                     "policy explain --policy builtin:default", "policy suggest"])
def test_a_command_without_input_does_not_wait_for_the_keyboard(command):
    status, lines, messages = on_terminal(80, *command.split())
    assert (status, lines) == (2, [])
    assert "no input" in messages
