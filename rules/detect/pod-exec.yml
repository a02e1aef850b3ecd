title: Exec into a pod
id: 5cc0e0f6-efb7-46ac-a573-c5c093fb64d1
name: pod-exec
description: >
  A command in a running container has the pod's secrets and network, and the audit log does not see
  what it does.
author: audit-proc
tags: [attack.execution, attack.t1609]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [ran|tried to run] a command in the pod {k8s.name}<: {k8s.command}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    objectRef.resource: pods
    # The verb is get for a WebSocket and create for SPDY.
    objectRef.subresource: exec
  condition: request
