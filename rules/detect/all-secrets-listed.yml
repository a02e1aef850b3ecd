title: Secrets listed cluster-wide
id: 2c638c63-ea4e-4f6e-9b51-f31e10ffbbea
name: all-secrets-listed
description: >
  One such request returns the value of every Secret in the cluster, and so does a watch.
author: audit-proc
tags: [attack.credential-access, attack.t1552.007]
level: high
alert-message: >
  {k8s.caller} [listed|tried to list] the Secrets of all namespaces
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [list, watch]
    objectRef.resource: secrets
    objectRef.apiGroup: [null, '']
    objectRef.namespace: [null, '']
  control_plane:
    user.username|cased: ['system:apiserver', 'system:kube-controller-manager']
  condition: request and not control_plane
