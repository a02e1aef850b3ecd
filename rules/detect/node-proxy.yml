title: Kubelet reached through nodes/proxy
id: 1f17cd2f-bdac-4cdf-99c2-e6e58e246acf
name: node-proxy
description: >
  The kubelet's own API runs commands in any pod of its node, past admission control, and even with
  the verb get.
author: audit-proc
tags: [attack.execution, attack.t1609]
level: high
alert-baseline: {routine-by: [k8s.kubeletPath]}
alert-message: >
  {k8s.caller} [reached|tried to reach] the kubelet of {k8s.name}: {requestURI}
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    objectRef.resource: nodes
    objectRef.subresource: proxy
  # Monitoring reads these all day.
  scrape:
    verb: get
    user.username|startswith: 'system:serviceaccount:'
    requestURI|re: '^/api/v1/nodes/[a-z0-9.:-]+/proxy/(metrics(/[a-z0-9]+)*|stats/summary|healthz(/[a-z]+)?|configz|spec)/?(\?|$)'
  condition: request and not scrape
