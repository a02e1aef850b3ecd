title: Events deleted
id: 14ad24a6-c7c0-4ce5-8993-706757defeaf
name: events-deleted
description: >
  Events expire by themselves. Deleting them hides what happened from kubectl describe.
author: audit-proc
tags: [attack.defense-evasion, attack.t1070]
level: medium
alert-baseline: {routine-by: [namespace]}
alert-message: >
  {k8s.caller} [deleted|tried to delete] Events< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [delete, deletecollection]
    objectRef.resource: events
    objectRef.apiGroup: [null, '', events.k8s.io]
  namespace_is_deleted:
    k8s.controllerTask: true
  condition: request and not namespace_is_deleted
