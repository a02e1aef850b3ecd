title: Sensitive action in a new namespace
id: a46a9c5e-6a8b-467a-ac84-4410d91ea55f
name: new-namespace
description: >
  A caller keeps to its own namespaces. An intruder goes wherever its rights reach.
author: audit-proc
tags: [attack.lateral-movement, attack.t1078]
level: medium
alert-baseline: {only-if: new-namespace}
alert-message: >
  {k8s.caller} [is|tried] {k8s.action} where it has not before: {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    k8s.action|exists: true
  condition: request
