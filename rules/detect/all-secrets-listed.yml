title: Secrets listed cluster-wide
id: 2c638c63-ea4e-4f6e-9b51-f31e10ffbbea
name: all-secrets-listed
description: >
  One such request returns the value of every Secret in the cluster, and so does a watch.
author: audit-proc
tags: [attack.credential-access, attack.t1552.007]
level: high
alert-levels: {1 of informer*: medium}
alert-baseline: {routine-by: []}
alert-message: >
  {k8s.caller} [listed|tried to list] the Secrets of all namespaces
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [list, watch]
    objectRef.resource: secrets
    objectRef.apiGroup: [null, '']
    objectRef.namespace: [null, '']
  control_plane:
    user.username|cased: ['system:apiserver', 'system:kube-controller-manager']
    k8s.tool: null
  helm:
    k8s.action: reading Helm releases
  # An operator keeps a cache of Secrets. It lists them from a version or by the page, and then watches.
  informer:
    user.username|startswith: 'system:serviceaccount:'
    k8s.tool: null
    requestURI|re: '[?&](resourceVersion|allowWatchBookmarks|timeoutSeconds|continue)='
  informer_relists:
    user.username|startswith: 'system:serviceaccount:'
    k8s.tool: null
    userAgent|exists: true
    requestURI|re: '[?&]limit=500(&|$)'
  condition: request and not control_plane and not helm
