title: Secrets of kube-system read
id: 6c787d49-55b5-43b1-bb96-9bb87ccb4a33
name: system-secrets-read
description: >
  This namespace has the bootstrap tokens, the cloud's credentials and the tokens of controllers.
author: audit-proc
tags: [attack.credential-access, attack.t1552.007]
level: medium
alert-baseline: {routine-by: [verb, name]}
alert-message: >
  {k8s.caller} [read|tried to read] <the Secret {name} among >the Secrets of kube-system
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [get, list, watch]
    objectRef.resource: secrets
    objectRef.apiGroup: [null, '']
    objectRef.namespace: kube-system
  by_hand:
    - k8s.callerKind: person
    - k8s.tool|exists: true
  # Add-ons of other namespaces fetch a Secret of their own here, but have no need for all.
  list_by_workload:
    k8s.callerKind: workload
    objectRef.name: null
  helm:
    k8s.action: reading Helm releases
  condition: request and (by_hand or list_by_workload) and not helm
