# pod-spec-writes.yml says which requests this rule looks at.
title: Host namespace
id: 66db1150-50bf-4635-9cc8-efbea13ea3b3
name: host-namespace
description: >
  A pod in a namespace of its node sees the node's processes, their memory or its network, and no
  NetworkPolicy holds it back.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1611]
level: medium
alert-baseline:
  routine-by: [namespace, k8s.workload, k8s.podSpec.hostPID, k8s.podSpec.hostIPC]
  excuses-copies: true
alert-message: >
  {k8s.caller} [gave|tried to give] the {k8s.kind} {k8s.name} a namespace of its node<
  (hostPID={k8s.podSpec.hostPID})>< (hostNetwork={k8s.podSpec.hostNetwork})><
  (hostIPC={k8s.podSpec.hostIPC})>
logsource: {product: kubernetes, service: audit}
detection:
  asks:
    - k8s.podSpec.hostPID: true
    - k8s.podSpec.hostNetwork: true
    - k8s.podSpec.hostIPC: true
  condition: 1 of asks*
