title: Grant to anonymous or all users
id: f637a8a8-c909-4fa4-8b75-24b3c9c694c0
name: grant-to-everyone
description: >
  These subjects stand for anyone who can reach the API server, or for anyone with any account or
  pod.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1098.006]
level: high
alert-baseline: {routine-by: [namespace, name, k8s.subjects]}
alert-message: >
  {k8s.caller} [bound|tried to bind] <{k8s.object.roleRef.name} to >{k8s.subjects} ({k8s.name})
logsource: {product: kubernetes, service: audit}
detection:
  binding:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: [clusterrolebindings, rolebindings]
    k8s.object.subjects.name:
      - system:anonymous
      - system:unauthenticated
      - system:authenticated
      - system:serviceaccounts
  condition: binding
