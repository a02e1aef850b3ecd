title: Secrets deleted in bulk
id: 7d1f0b6e-52c4-4a39-9c1e-3b8f6a2d94e7
name: secrets-deleted
description: >
  One such request deletes every Secret of a namespace, or all that a selector matches, and its
  answer holds their values. So it also reads Secrets, without the right to list them.
author: audit-proc
tags: [attack.credential-access, attack.t1552.007, attack.impact, attack.t1485]
level: high
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [deleted|tried to delete] the Secrets of the namespace {namespace} in one request,
  which also returns their values
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: deletecollection
    objectRef.resource: secrets
    objectRef.apiGroup: [null, '']
  namespace_is_deleted:
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:namespace-controller
    k8s.tool: null
  condition: request and not namespace_is_deleted
