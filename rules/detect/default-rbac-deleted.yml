title: Default role or binding deleted
id: fd1969c3-e232-461f-a182-09e7875fb0e9
name: default-rbac-deleted
description: >
  Nodes and controllers stop working without these, until the API server starts again.
author: audit-proc
tags: [attack.impact, attack.defense-evasion, attack.t1531]
level: medium
alert-baseline: {routine-by: [resource, name]}
alert-message: >
  {k8s.caller} [deleted|tried to delete] the {k8s.kind} {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: delete
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: [clusterroles, clusterrolebindings]
    objectRef.name: [cluster-admin, admin, edit, view, 'system:*', 'kubeadm:*']
  condition: request
