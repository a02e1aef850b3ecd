# pod-spec-writes.yml says which requests this rule looks at.
title: Host path
id: fecaff89-6c08-45cb-a17c-5c1ef539c3ec
name: host-path
description: >
  A host path reaches out of the container. The node's root, its kubelet folder and a runtime's
  socket each give control of the node.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1611]
level: medium
alert-baseline:
  routine-by: [namespace, k8s.workload, k8s.podSpec.volumes.hostPath.path]
  excuses-copies: true
alert-message: >
  {k8s.caller} [gave|tried to give] the {k8s.kind} {k8s.name} the host path
  {k8s.podSpec.volumes.hostPath.path}
logsource: {product: kubernetes, service: audit}
detection:
  asks:
    k8s.podSpec.volumes.hostPath.path: '*'
  condition: 1 of asks*
