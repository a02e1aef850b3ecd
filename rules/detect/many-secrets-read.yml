title: Many Secrets read
id: 3850ffc3-8ada-405c-9d9f-a08280b11500
name: many-secrets-read
description: >
  A workload needs a few Secrets. Someone who collects credentials reads all that they may, one by
  one or a namespace at a time.
author: audit-proc
tags: [attack.credential-access, attack.t1552.007]
level: medium
alert-baseline: {routine-by: []}
alert-message: >
  {user.username} read {count} different Secrets, or namespaces of them, within 5 minutes
correlation:
  type: value_count
  rules: [secret-read]
  group-by: [user.username]
  timespan: 5m
  condition: {field: k8s.name, gte: 10}
---
title: Secret read
id: 32fb229f-1577-4fc2-82c7-e4d54936d915
name: secret-read
author: audit-proc
logsource: {product: kubernetes, service: audit}
detection:
  request:
    verb: [get, list]
    objectRef.resource: secrets
    objectRef.apiGroup: [null, '']
    responseStatus.code: 200
  controller:
    k8s.controllerTask: true
  helm:
    k8s.action: reading Helm releases
  condition: request and not controller and not helm
