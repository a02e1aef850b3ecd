# pod-spec-writes.yml says which requests this rule looks at.
title: Workload with a controller's account
id: bada2189-f1a5-4ce1-a37f-afc4c2aa8a94
name: controller-account-workload
description: >
  No pod needs an account of kube-controller-manager. One that has it gets its rights without any change
  to RBAC.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1078.001]
level: high
alert-baseline:
  routine-by: [k8s.workload, k8s.privileged]
  excuses-copies: true
alert-message: >
  {k8s.caller} [ran|tried to run] the {k8s.kind} {k8s.name} as {k8s.privileged}
logsource: {product: kubernetes, service: audit}
detection:
  in_system:
    objectRef.namespace: kube-system
  has_account:
    - k8s.podSpec.serviceAccountName|exists: true
    - k8s.podSpec.serviceAccount|exists: true
  privileged:
    k8s.privileged|exists: true
  condition: in_system and has_account and privileged
