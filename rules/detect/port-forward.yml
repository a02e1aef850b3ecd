title: Port forwarded from a pod
id: 4b52a6a4-e853-454f-9014-d8541b8572ce
name: port-forward
description: >
  A forwarded port is a tunnel into the cluster that passes every ingress and NetworkPolicy.
author: audit-proc
tags: [attack.command-and-control, attack.t1572]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [forwarded|tried to forward] a port of the pod {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    objectRef.resource: pods
    # The verb is get for a WebSocket and create for SPDY.
    objectRef.subresource: portforward
  condition: request
