# pod-spec-writes.yml says which requests this rule looks at.
title: Workload with a powerful account
id: 304a482f-0d38-40e0-9f03-ad59ec2514c8
name: powerful-account-workload
description: >
  Whoever may create a pod may give it any account of its namespace, and so take an operator's or a
  deployer's rights.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1078]
level: medium
alert-baseline:
  only-if: powerful-identity
  routine-by: [namespace, k8s.workload, k8s.assumed]
alert-message: >
  {k8s.caller} [ran|tried to run] the {k8s.kind} <{namespace}/>{k8s.workload} as the powerful account
  {k8s.assumed}
logsource: {product: kubernetes, service: audit}
detection:
  # A controller's copy has the account of its template.
  copy:
    k8s.controllerTask: true
  has_account:
    - k8s.podSpec.serviceAccountName|exists: true
    - k8s.podSpec.serviceAccount|exists: true
  # controller-account-workload has these.
  of_controller:
    objectRef.namespace: kube-system
    k8s.privileged|exists: true
  # An operator that is named after its account has most likely always had it.
  upgrade:
    verb: [update, patch]
    k8s.podSpec.serviceAccountName|fieldref: objectRef.name
  condition: not copy and has_account and not of_controller and not upgrade
