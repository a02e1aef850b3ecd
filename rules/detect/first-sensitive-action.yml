title: First sensitive action
id: b4200fca-ccee-4f40-a833-f76d6464bba1
name: first-sensitive-action
description: >
  An intruder needs what the owner of the credential never did: Secrets, a shell, a workload or more
  rights.
author: audit-proc
tags: [attack.discovery, attack.t1078]
level: medium
alert-baseline: {only-if: new-action}
alert-message: >
  {k8s.caller} [is|tried] {k8s.action} for the first time: {verb} {k8s.resource}< {k8s.name}>< ({k8s.kubeletPath})>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    k8s.action|exists: true
  # People look at what Helm has installed. A workload that starts to is after the values.
  helm:
    k8s.action: reading Helm releases
    k8s.callerKind: person
  condition: request and not helm
