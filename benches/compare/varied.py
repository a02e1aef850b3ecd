"""Turns a recording of a small cluster into the log of a large one, with far more distinct values."""

import random
import re
import uuid
from dataclasses import dataclass
from functools import cache

PODS = 3000
SERVICE_ACCOUNTS = 600
NAMESPACES = 300
NODES = 150
# The other requests keep their callers, so that the recording's people and controllers can still be searched for.
SHARE_OF_PODS = 0.7

AUDIT_ID = re.compile(rb'"auditID":"([^"]*)"')
CALLER = re.compile(rb'"user":\{.*?\},"sourceIPs":\[[^\]]*\]')
NAMESPACE = re.compile(rb'(/namespaces/|"namespace":")[a-z0-9-]+')
REASON = re.compile(rb'"authorization.k8s.io/reason":"(?:[^"\\]|\\.)*"')


@dataclass
class Pod:
    """What a request by this pod has in place of the recorded parts."""

    caller: bytes
    namespace: bytes
    reason: bytes


@cache
def pods(count: int, account_count: int) -> list[Pod]:
    chance = random.Random(1)

    def uid() -> str:
        return str(uuid.UUID(int=chance.getrandbits(128), version=4))

    accounts = [(f"team-{n % NAMESPACES}", f"app-{n}", uid()) for n in range(account_count)]
    nodes = [(f"node-{n}", uid()) for n in range(NODES)]

    def pod(number: int) -> Pod:
        namespace, account, account_uid = accounts[number] if count == account_count else chance.choice(accounts)
        node, node_uid = chance.choice(nodes)
        token = {"credential-id": f"JTI={uid()}", "node-name": node, "node-uid": node_uid,
                 "pod-name": f"{account}-{chance.getrandbits(40):010x}", "pod-uid": uid()}
        extra = ",".join(f'"authentication.kubernetes.io/{key}":["{value}"]' for key, value in token.items())
        caller = (f'"user":{{"username":"system:serviceaccount:{namespace}:{account}","uid":"{account_uid}",'
                  f'"groups":["system:serviceaccounts","system:serviceaccounts:{namespace}","system:authenticated"],'
                  f'"extra":{{{extra}}}}},"sourceIPs":["10.244.{number // 250}.{number % 250 + 2}"]')
        reason = (f'"authorization.k8s.io/reason":"RBAC: allowed by RoleBinding \\"{account}/{namespace}\\" '
                  f'of Role \\"{account}\\" to ServiceAccount \\"{account}/{namespace}\\""')
        return Pod(caller.encode(), namespace.encode(), reason.encode())

    return [pod(number) for number in range(count)]


def by_pod(line: bytes, pod: Pod) -> bytes:
    line = CALLER.sub(lambda _: pod.caller, line, 1)
    line = NAMESPACE.sub(lambda found: found[1] + pod.namespace, line)
    return REASON.sub(lambda _: pod.reason, line, 1)


def vary(log: bytes, seed: int, pod_count: int = PODS, account_count: int = SERVICE_ACCOUNTS) -> bytes:
    """Gives most requests, with all their stages, to a random pod that works in its own namespace."""
    chance = random.Random(seed)

    @cache
    def pod_of(_audit_id: bytes) -> Pod | None:
        return chance.choice(pods(pod_count, account_count)) if chance.random() < SHARE_OF_PODS else None

    def varied(line: bytes) -> bytes:
        found = AUDIT_ID.search(line)
        pod = pod_of(found[1]) if found and b'"impersonatedUser"' not in line else None
        return by_pod(line, pod) if pod else line

    return b"".join(map(varied, log.splitlines(keepends=True)))
