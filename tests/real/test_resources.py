"""The table of built-in resources against what kube-apiserver says of itself."""

import json
import re

from harness import ROOT
from harness.cluster import cluster, write_policy

# No present kube-apiserver serves these, but old logs and extension servers have them.
NOT_SERVED = re.compile(r"(extensions|metrics\.k8s\.io)/.*|policy/podsecuritypolicies")
# These came after 1.34, which is the newest server to be had as a package.
NEWER = re.compile(r"(checkpoint|lifecycle)\.k8s\.io/.*|.*/(.*podgroups|workloads|resourcepoolstatusrequests)")


def listed():
    rows = {}
    for line in (ROOT / "src/event/resources/mod.rs").read_text().splitlines():
        if heading := re.fullmatch(r' {4}\("(.*)", &\[', line):
            group = heading[1]
        elif row := re.fullmatch(r' {8}\("(\w+)", "(\w+)", &(\[.*\]), (\w+)\),', line):
            rows[f"{group}/{row[1]}"] = (row[2], row[2].lower(), json.loads(row[3]), row[4] == "Namespaced")
    return rows


def test_the_table_of_resources_is_what_the_server_serves(tmp_path):
    policy = write_policy(tmp_path / "policy.json", {"level": "None"})
    served = {}
    everything = ["--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true"]
    with cluster(tmp_path, policy, *everything) as api:
        groups = api.send("GET", "/apis")[1]["groups"]
        versions = [(group["name"], f"/apis/{one['groupVersion']}") for group in groups for one in group["versions"]]
        for group, path in [("", "/api/v1"), *versions]:
            for one in api.send("GET", path)[1]["resources"]:
                if "/" not in one["name"]:
                    facts = (one["kind"], one["singularName"], one.get("shortNames", []), one["namespaced"])
                    served[f"{group}/{one['name']}"] = facts
    expected = {name: facts for name, facts in listed().items() if not NOT_SERVED.fullmatch(name)}
    assert {name: facts for name, facts in expected.items() if name in served or not NEWER.fullmatch(name)} == served
