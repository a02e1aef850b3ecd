# pod-spec-writes.yml says which requests this rule looks at.
title: Privileged container
id: 48923f3f-7236-426c-8b84-1166842342b1
name: privileged-container
description: >
  A privileged container has all devices and capabilities of its node, so whoever starts one is root
  on that node and can read the credentials of every pod there.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1611]
level: high
alert-baseline:
  routine-by: [namespace, k8s.workload]
  excuses-copies: true
alert-message: >
  {k8s.caller} [gave|tried to give] the {k8s.kind} {k8s.name} a privileged container
logsource: {product: kubernetes, service: audit}
detection:
  asks:
    - k8s.container.securityContext.privileged: true
    - k8s.container.securityContext.windowsOptions.hostProcess: true
    - k8s.podSpec.securityContext.windowsOptions.hostProcess: true
  condition: 1 of asks*
