title: Credential used from a second address
id: 0c0c93e9-fa5a-439b-9b1a-a8ee2c9ee871
name: credential-moved
description: >
  A pod and a node each have one address. If their credential turns up at another, somebody has copied
  it.
author: audit-proc
tags: [attack.credential-access, attack.defense-evasion, attack.t1550.001]
level: high
alert-baseline: {only-if: moved-credential}
alert-message: >
  The credential of {user} is in use at a second address, {ip}: {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
  condition: request
