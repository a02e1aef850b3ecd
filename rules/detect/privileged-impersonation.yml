title: Privileged impersonation
id: bff7545d-a8f1-48fe-9536-fb296794d101
name: privileged-impersonation
description: >
  The request runs with the rights of an administrator or of the control plane, and RBAC shows
  nothing of that for the caller.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1134]
level: high
alert-baseline: {routine-by: [namespace, impersonated]}
alert-message: >
  {k8s.caller}< in {impersonatedUser.groups}> [called|tried] {verb} on {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    objectRef.resource|exists: true
  privileged:
    - impersonatedUser.groups: ['system:masters', 'kubeadm:cluster-admins', 'system:nodes']
    - impersonatedUser.username:
        - admin
        - cluster-admin
        - kubernetes-admin
        - system:admin
        - system:apiserver
        - system:kube-*
        - system:node:*
        - system:serviceaccount:kube-system:*
  condition: request and privileged
