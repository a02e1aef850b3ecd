title: Ephemeral container
id: 13d9125a-cbcd-4c0c-a6fa-95a415e89f8c
name: ephemeral-container
description: >
  An ephemeral container brings any tools into a running pod, and does not show in its workload's
  template.
author: audit-proc
tags: [attack.execution, attack.t1610]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [added|tried to add] an ephemeral container to the pod {k8s.name}<
  ({k8s.podSpec.ephemeralContainers.image})>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.resource: pods
    objectRef.subresource: ephemeralcontainers
  condition: request
