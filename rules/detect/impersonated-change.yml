title: Change under another identity
id: 1b8ccad8-9f7a-4290-ae93-65382e38946a
name: impersonated-change
description: >
  The object's own records name the other identity, so only the audit log tells who made the change.
author: audit-proc
tags: [attack.defense-evasion, attack.t1134]
level: low
alert-baseline: {routine-by: [namespace, impersonated]}
alert-message: >
  {k8s.caller} [called|tried] {verb} on {k8s.resource}< {k8s.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [create, update, patch, delete, deletecollection]
    impersonatedUser.username|exists: true
  # kubectl auth can-i --as and whoami send these.
  question:
    objectRef.apiGroup: [authorization.k8s.io, authentication.k8s.io]
  # Rancher has an account for each of its users, which can impersonate only that one.
  rancher:
    user.username|startswith: 'system:serviceaccount:cattle-impersonation-system:cattle-impersonation-'
    user.username|fieldref|endswith: impersonatedUser.username
  condition: request and not question and not rancher
