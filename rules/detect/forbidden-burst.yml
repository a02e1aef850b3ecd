title: Burst of forbidden requests
id: a95212a9-3db6-4add-acb5-581e1a100115
name: forbidden-burst
description: >
  Someone who has taken a credential does not know what it may do, and finds out by trying.
author: audit-proc
tags: [attack.discovery, attack.t1613]
level: medium
alert-baseline: {}
alert-message: >
  {user.username} was refused {count} times within 2 minutes
correlation:
  type: event_count
  rules: [request-forbidden]
  group-by: [user.username]
  timespan: 2m
  condition: {gte: 10}
---
title: Request forbidden
id: 0c419d0e-bbc1-4a47-8858-ae5dbfa0e33d
name: request-forbidden
author: audit-proc
logsource: {product: kubernetes, service: audit}
detection:
  forbidden:
    responseStatus.code: 403
  # A quota, or a namespace that is being deleted, turns away what the authorizer has allowed.
  routine_admission:
    annotations[authorization.k8s.io/decision]: allow
    k8s.tool: null
    user.username|cased:
      - system:kube-controller-manager
      - system:kube-scheduler
      - system:serviceaccount:kube-system:*
      - system:node:*
  # Some exports lack the authorizer's decision. A controller has the rights for its own task.
  routine_task:
    annotations[authorization.k8s.io/decision]: null
    k8s.controllerTask: true
  # These start before their roles exist, and a kubelet loses its rights to a pod's objects with the pod.
  routine_start:
    verb: [get, list, watch]
    k8s.tool: null
    user.username|cased: ['system:kube-controller-manager', 'system:kube-scheduler', 'system:node:*']
  # The scheduler has no business with Secrets, and a kubelet asks for one at a time.
  never_routine:
    - objectRef.resource: secrets
      user.username|cased: system:kube-scheduler
    - objectRef.resource: secrets
      objectRef.name: null
      user.username|cased: system:node:*
    - objectRef.subresource: [exec, attach, portforward, proxy]
  condition: forbidden and (not 1 of routine_* or never_routine)
