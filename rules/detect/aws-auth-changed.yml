title: aws-auth changed
id: e6b470f3-4a98-4f0d-ad49-da22df5fcc74
name: aws-auth-changed
description: >
  On EKS this ConfigMap says which AWS identities may log in, and in which groups.
author: audit-proc
tags: [attack.persistence, attack.t1098]
level: high
alert-baseline: {}
alert-message: >
  {k8s.caller} [changed|tried to change] who may log in: {verb} {k8s.resource} {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [create, update, patch, delete]
    objectRef.resource: configmaps
    objectRef.namespace: kube-system
    objectRef.name: aws-auth
  condition: request
