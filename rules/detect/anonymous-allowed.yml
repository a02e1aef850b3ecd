title: Anonymous request allowed
id: 6db99b4d-b3b1-4d4e-b14f-ea0b4ddd0f7a
name: anonymous-allowed
description: >
  Someone without any credentials was let through to a resource, so a binding or an authorizer has
  opened the cluster.
author: audit-proc
tags: [attack.initial-access, attack.t1190]
level: high
alert-baseline: {}
alert-message: >
  {k8s.caller} was allowed to {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  anonymous:
    stage|neq: RequestReceived
    user.username: system:anonymous
    objectRef.resource|exists: true
  allowed:
    - annotations[authorization.k8s.io/decision]: allow
    - responseStatus.code|lt: 400
  # A node that joins with kubeadm reads this before it has credentials.
  cluster_info:
    verb: get
    objectRef.resource: configmaps
    objectRef.namespace: kube-public
    objectRef.name: cluster-info
  condition: anonymous and allowed and not cluster_info
