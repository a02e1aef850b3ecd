"""The speed and memory of `detect` with few rules and with many, and how soon `tail` raises an alert."""

import json
import random
import statistics
import subprocess
import time
from pathlib import Path

import logs
from timing import Bench

SIGMA_RULES = 1000
VERBS = ["get", "list", "watch", "create", "update", "patch", "delete"]
RESOURCES = ["pods", "secrets", "configmaps", "deployments", "leases", "events", "nodes", "services", "roles"]


def sigma_rules(path: Path) -> Path:
    """Rules as a team collects them: most name a kind of request, and each looks for something rare."""
    chance = random.Random(1)

    def detection(number: int) -> dict[str, object]:
        word = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7))
        rare: list[object] = [
            {"user.username": f"{word}@example.com"},
            {"userAgent|contains": [word, f"scan-{number}"]},
            {"requestURI|contains|all": ["/api", f"%2F{word}"]},
            {"objectRef.name|startswith": word, "responseStatus.code": [200, 201]},
            {"objectRef.namespace": f"team-{word}-*"},
            {"requestURI|re": f"/{word}-[0-9]+/"},
            {"requestObject.spec.containers.image|endswith": f"/{word}:latest"},
            {"sourceIPs|cidr": f"203.0.{number % 256}.0/24"}]
        request = {"verb": chance.sample(VERBS, 2), "objectRef.resource": chance.sample(RESOURCES, 2)}
        condition = chance.choice(["request and rare", "request and rare and not system", "rare", "system and rare"])
        return {"request": request, "rare": rare[number % len(rare)], "condition": condition,
                "system": {"user.username|startswith": "system:"}}

    rules = ({"title": f"rule {number}", "detection": detection(number)} for number in range(SIGMA_RULES))
    path.write_text("\n---\n".join(map(json.dumps, rules)))
    return path


def falco_rules(bench: Bench, corpus: str) -> list[str | Path]:
    """The flags for Falco's own rules, with the users of the log allowed."""
    users = {json.loads(line)["user"].get("username", "") for line in logs.part(corpus, 0).splitlines()}
    allowed = bench.folder / "allowed-users.yaml"
    allowed.write_text(json.dumps([{"list": "allowed_k8s_users", "items": sorted(users - {""}), "append": True}]))
    return ["--rules", bench.falco_rules, "--rules", allowed] if bench.falco_rules else []


def detect(bench: Bench) -> None:
    for corpus in [*logs.ALL_CORPORA, "crowded"]:
        log = bench.log(corpus)
        sets: dict[str, list[str | Path]] = {"builtin": [], "Sigma": ["--rules", sigma_rules(bench.folder / "s.yml")]}
        if flags := falco_rules(bench, corpus):
            sets["Falco"] = flags
        jobs = {name: bench.job("detect", log, *flags) for name, flags in sets.items()}
        seconds = bench.race({"select": bench.job("filter", log, "--policy", logs.DATA / "select.yaml")} | jobs)
        for name, flags in sets.items():
            alerts = bench.out(name).read_bytes().count(b"\n")
            print(f"detect {corpus}: {name}: {seconds['select'] / seconds[name]:.0%} of select's speed,",
                  f"{alerts} alerts,", bench.peak("detect", log, *flags))


def alert_delay(bench: Bench) -> None:
    """From the write of an event to the line of its alert, with pauses in which `tail` goes idle."""
    live, delays, chance = bench.folder / "live.log", [], random.Random(1)
    live.write_bytes(b"")
    command: list[str | Path] = [bench.binary, "tail", live, "--detect", "--state-dir", bench.empty_folder("state")]
    with (subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process,
          open(live, "ab", buffering=0) as log):
        assert process.stdout
        time.sleep(1)
        for number in range(50):
            time.sleep(chance.uniform(0, 0.5))
            event = {"auditID": str(number), "stage": "ResponseComplete", "verb": "delete",
                     "objectRef": {"resource": "namespaces", "name": "shop"}}
            start = time.perf_counter()
            log.write(json.dumps(event).encode() + b"\n")
            process.stdout.readline()
            delays.append((time.perf_counter() - start) * 1e3)
        process.terminate()
    print(f"alert delay: median {statistics.median(delays):.1f} ms, longest {max(delays):.1f} ms")
