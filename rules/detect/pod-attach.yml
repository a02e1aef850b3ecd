title: Attach to a pod
id: 5fec4784-4ea9-410b-9b31-a96eac1f2cbb
name: pod-attach
description: >
  Attaching to a container's main process gives its input and output, which is often a shell.
author: audit-proc
tags: [attack.execution, attack.t1609]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [attached|tried to attach] to the pod {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    objectRef.resource: pods
    # The verb is get for a WebSocket and create for SPDY.
    objectRef.subresource: attach
  condition: request
