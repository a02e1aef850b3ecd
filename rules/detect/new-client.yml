title: New client program
id: ecf7553b-0760-47c8-99b2-d8b672339b11
name: new-client
description: >
  A workload, a node or a controller always calls with the same program. Whoever has taken its
  credential brings their own tools.
author: audit-proc
tags: [attack.execution, attack.t1078]
level: medium
alert-baseline: {only-if: new-client}
alert-message: >
  {k8s.caller} [is using|tried] a new client<, {k8s.client}>: {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
  condition: request
