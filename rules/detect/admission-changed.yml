title: Admission control changed
id: 5b24fda2-2241-45bb-87cf-ad44a3f4b66c
name: admission-changed
description: >
  Removing a webhook or a policy switches a guard off. Adding one can read or change every object
  that is written, Secrets included.
author: audit-proc
tags: [attack.defense-evasion, attack.persistence, attack.t1562.001]
level: medium
alert-baseline: {routine-by: [verb, resource, name]}
alert-message: >
  {k8s.caller} [changed|tried to change] admission control: {verb} {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [create, update, patch, delete, deletecollection]
    objectRef.apiGroup: admissionregistration.k8s.io
    objectRef.subresource: [null, '']
  owner_is_gone:
    verb: delete
    user.username|cased: system:serviceaccount:kube-system:generic-garbage-collector
    k8s.tool: null
  condition: request and not owner_is_gone
