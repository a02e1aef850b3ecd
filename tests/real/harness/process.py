"""Programs that run to their end, and programs that keep running."""

import http.client
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from . import AUDIT_PROC

Word = str | Path
Environment = Mapping[str, str]
PATIENCE = 180  # seconds; only a test that fails waits this long


def run(*command: Word, env: Environment | None = None, cwd: Path | None = None, status: int = 0,
        stdin: bytes = b"", timeout: float = PATIENCE) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run(command, env={**os.environ, **(env or {})}, cwd=cwd, input=stdin, capture_output=True,
                          timeout=timeout)
    assert done.returncode == status, f"{command} gave {done.returncode}:\n{done.stderr.decode(errors='replace')}"
    return done


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)


_given_ports: set[int] = set()


def free_port() -> int:
    """Never the same one twice, since a server that is down for a while wants its port back."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def get(port: int, path: str) -> bytes | None:
    """The body, if the answer is 200."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.read() if reply.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class Process:
    """Runs within a `with` block. Its output is printed at the end, for pytest to show on a failure."""

    def __init__(self, *command: Word, env: Environment | None = None):
        self.command = command
        self.env = {**os.environ, **(env or {})}
        self._output = tempfile.TemporaryFile("a+b")

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "child"):
            self.kill()
        print(f"--- {self.command[0]}\n{self.output()[-3000:]}")
        self._output.close()

    def is_ready(self) -> bool:
        return True

    def start(self) -> None:
        self.child = subprocess.Popen(self.command, env=self.env, stdin=subprocess.DEVNULL, stdout=self._output,
                                      stderr=self._output)
        self.wait_until("it is ready", self.is_ready)

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        """Fails at once if the program ends first."""
        def holds() -> object:
            ended = self.child.poll() is not None
            result = condition()
            assert result or not ended, f"{self.command[0]} ended before {what}:\n{self.output()[-2000:]}"
            return result

        wait_until(what, holds)

    def output(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        return os.pread(self._output.fileno(), size, 0).decode(errors="replace")

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def wait(self) -> int:
        return self.child.wait(PATIENCE)

    def stop(self) -> None:
        """Sends SIGTERM and expects a clean end."""
        self.child.terminate()
        assert self.wait() == 0, self.output()[-2000:]


class Monitored(Process):
    """A `tail` or `serve` whose command has it serve metrics on `metrics_port`."""

    def __init__(self, metrics_port: int, *command: Word, env: Environment | None = None):
        super().__init__(*command, env=env)
        self.metrics_port = metrics_port

    def is_ready(self) -> bool:
        return get(self.metrics_port, "/readyz") is not None

    def metric(self, name: str) -> float:
        lines = (get(self.metrics_port, "/metrics") or b"").decode().splitlines()
        [value] = [line.split()[1] for line in lines if line.startswith(f"audit_proc_{name} ")]
        return float(value)


def streaming(*args: Word, env: Environment | None = None) -> Monitored:
    port = free_port()
    return Monitored(port, AUDIT_PROC, *args, "--flush-interval=200ms", f"--metrics-listen=127.0.0.1:{port}", env=env)
