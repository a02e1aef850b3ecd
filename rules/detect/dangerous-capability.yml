# pod-spec-writes.yml says which requests this rule looks at.
title: Dangerous capability
id: 8bbf69bf-df7d-4b5a-bb6d-a1af9edb13a3
name: dangerous-capability
description: >
  With one of these capabilities a container can leave its isolation, or read and redirect the
  traffic of others.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1611]
level: medium
alert-baseline:
  routine-by: [namespace, k8s.workload, k8s.container.securityContext.capabilities.add]
  excuses-copies: true
alert-message: >
  {k8s.caller} [gave|tried to give] the {k8s.kind} {k8s.name} the capabilities
  {k8s.container.securityContext.capabilities.add}
logsource: {product: kubernetes, service: audit}
detection:
  asks:
    # A runtime takes a name with or without CAP_ before it.
    k8s.container.securityContext.capabilities.add|endswith:
      - ALL
      - SYS_ADMIN
      - SYS_MODULE
      - SYS_PTRACE
      - SYS_RAWIO
      - SYS_BOOT
      - SYS_TIME
      - NET_ADMIN
      - NET_RAW
      - DAC_READ_SEARCH
      - BPF
      - PERFMON
      - MAC_ADMIN
      - MAC_OVERRIDE
  condition: 1 of asks*
