"""One Trino node whose Hive connector keeps its tables in a folder."""

import http.client
import json
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .process import Process, free_port, get


def write_properties(path: Path, properties: dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


class Trino(Process):
    """`prefix` is a conda environment that has `trino-server`."""

    def __init__(self, prefix: Path, folder: Path):
        self.port = free_port()
        home = prefix / "opt/trino-server"
        (folder / "plugin").mkdir()
        (folder / "plugin/hive").symlink_to(home / "plugin/hive")
        write_properties(folder / "config.properties", {
            "coordinator": "true", "node.environment": "test", "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1", "http-server.http.port": self.port,
            "discovery.uri": f"http://127.0.0.1:{self.port}", "http-server.log.enabled": "false",
            "plugin.dir": folder / "plugin", "catalog.config-dir": folder / "catalog"})
        write_properties(folder / "catalog/hive.properties", {
            "connector.name": "hive", "hive.metastore": "file", "hive.security": "allow-all",
            "hive.metastore.catalog.dir": (folder / "metastore").as_uri(),
            "hive.timestamp-precision": "MICROSECONDS"})
        super().__init__(prefix / "bin/java", "-Xmx2g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1",
                         "-Duser.timezone=UTC", f"-Dconfig={folder}/config.properties", "-cp", f"{home}/lib/*",
                         "io.trino.server.TrinoServer")

    def is_ready(self) -> bool:
        return json.loads(get(self.port, "/v1/info") or "{}").get("starting") is False

    def query(self, sql: str) -> tuple[list[list[Any]], dict[str, Any]]:
        """The rows, and the statistics of the query."""
        rows, reply = [], self._call("POST", "/v1/statement", sql)
        while True:
            assert "error" not in reply, reply["error"]["message"]
            rows += reply.get("data", [])
            if "nextUri" not in reply:
                return rows, reply["stats"]
            reply = self._call("GET", urlsplit(reply["nextUri"]).path)

    def _call(self, method: str, path: str, body: str | None = None) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, {"X-Trino-User": "test"})
            return json.load(connection.getresponse())
