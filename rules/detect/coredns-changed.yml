title: CoreDNS changed
id: 3fcfe53c-44c9-4190-8780-70590244783d
name: coredns-changed
description: >
  Whoever controls the cluster's DNS can lead the traffic of every pod to themselves.
author: audit-proc
tags: [attack.credential-access, attack.collection, attack.t1557]
level: medium
alert-baseline: {routine-by: [verb, resource, name]}
alert-message: >
  {k8s.caller} [changed|tried to change] the cluster's DNS: {verb} {k8s.resource} {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [create, update, patch, delete]
    objectRef.resource: [configmaps, deployments]
    objectRef.subresource: [null, '']
    objectRef.namespace: kube-system
    objectRef.name: [coredns, coredns-custom, kube-dns, node-local-dns]
  condition: request
