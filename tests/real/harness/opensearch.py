"""One OpenSearch node, set up to start quickly."""

import http.client
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from . import ROOT
from .process import Process, free_port, get, run

TEMPLATE = ROOT / "deploy/opensearch/template.json"
NOBODY = 65534

# The other modules add nothing to indexing and searching but the time it takes to load them.
PARTS = ["agent", "bin", "config", "lib", "modules/transport-netty4"]

# Without the optimising compiler, since the tests are over before it would pay off.
JVM_OPTIONS = """\
-Xms512m
-Xmx512m
-XX:+UseSerialGC
-XX:TieredStopAtLevel=1
-XX:-AlwaysPreTouch
-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}
-javaagent:agent/opensearch-agent.jar
"""


class OpenSearch(Process):
    """OpenSearch does not run as root, so root starts it as `nobody`, who must be able to run Java."""

    def __init__(self) -> None:
        program = shutil.which("opensearch")
        assert program, "opensearch is not on PATH; see tests/real/README.md"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # It writes to its home, so it gets a copy. pytest's own folders are closed to other users.
        self._folder = tempfile.TemporaryDirectory(prefix="opensearch-")
        home = Path(self._folder.name)
        for part in PARTS:
            shutil.copytree(Path(program).resolve().parents[1] / part, home / part)
        (home / "tmp").mkdir()
        (home / "config/jvm.options").write_text(JVM_OPTIONS)
        (home / "config/opensearch.yml").write_text(json.dumps({
            "network.host": "127.0.0.1", "http.port": self.port, "transport.port": free_port(),
            "discovery.type": "single-node", "cluster.routing.allocation.disk.threshold_enabled": False}, indent=1))
        as_nobody = []
        if os.geteuid() == 0:
            run("chown", "--recursive", f"{NOBODY}:{NOBODY}", home)
            as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        super().__init__(*as_nobody, home / "bin/opensearch", env={"OPENSEARCH_TMPDIR": f"{home}/tmp"})

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        self._folder.cleanup()

    def is_ready(self) -> bool:
        return get(self.port, "/_cluster/health?wait_for_status=yellow&timeout=1s") is not None

    def call(self, method: str, path: str, body: object = None) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, None if body is None else json.dumps(body),
                               {"Content-Type": "application/json"})
            reply = connection.getresponse()
            text = reply.read()
            assert reply.status < 300, f"{method} {path} gave {reply.status}: {text!r:.2000}"
            return json.loads(text)
        finally:
            connection.close()

    def search(self, index: str, query: object = None) -> list[dict[str, Any]]:
        """The documents that match, or all."""
        self.call("POST", f"/{index}/_refresh")
        hits = self.call("POST", f"/{index}/_search", {"size": 10_000, "query": query or {"match_all": {}}})["hits"]
        assert len(hits["hits"]) == hits["total"]["value"] < 10_000
        return [hit["_source"] for hit in hits["hits"]]
