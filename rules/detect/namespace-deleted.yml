title: Namespace deleted
id: 0252374a-4b57-4b38-ada5-de79fdec330c
name: namespace-deleted
description: >
  Everything in the namespace goes with it, and the log names a controller for each of those
  deletions.
author: audit-proc
tags: [attack.impact, attack.t1485]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [deleted|tried to delete] the namespace {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: delete
    objectRef.resource: namespaces
    objectRef.apiGroup: [null, '']
  owner_is_gone:
    user.username|cased: system:serviceaccount:kube-system:generic-garbage-collector
    k8s.tool: null
  condition: request and not owner_is_gone
