title: Dormant identity woke
id: c7aa743c-c03f-4a7f-8954-6397e7984748
name: dormant-identity
description: >
  Nobody watches an account that nobody uses, and it has kept its rights.
author: audit-proc
tags: [attack.persistence, attack.t1078]
level: medium
alert-baseline: {only-if: dormant}
alert-message: >
  {k8s.caller} is active after a long silence: {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
  condition: request
