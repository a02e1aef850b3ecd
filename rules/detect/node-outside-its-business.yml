title: Node outside its business
id: 2315df39-db8c-472e-894a-4f82048f8585
name: node-outside-its-business
description: >
  A kubelet needs its own node, its own pods and what those name. Anything else is somebody who has
  taken the node's credential.
author: audit-proc
tags: [attack.lateral-movement, attack.privilege-escalation, attack.t1078]
level: medium
alert-levels: {by_hand: high}
alert-baseline: {routine-by: [verb, resource, namespace]}
alert-message: >
  {k8s.caller} [called|tried] {verb} {k8s.resource}< {k8s.name}>, which no kubelet does
logsource: {product: kubernetes, service: audit}
detection:
  node:
    stage|neq: RequestReceived
    user.username|cased|startswith: 'system:node:'
    objectRef.resource|exists: true
  outside:
    - objectRef.resource|neq: [nodes, leases, pods, events, secrets, configmaps, serviceaccounts, services,
        endpoints, persistentvolumeclaims, persistentvolumes, volumeattachments, csidrivers, csinodes,
        runtimeclasses, resourceclaims, resourceslices, certificatesigningrequests, clustertrustbundles,
        podcertificaterequests, tokenreviews, subjectaccessreviews]
    - objectRef.subresource: [exec, attach, portforward, proxy, log, ephemeralcontainers, binding, approval]
    - objectRef.resource: [secrets, configmaps, serviceaccounts]
      verb: [list, watch]
      objectRef.name: null
    - objectRef.resource: [secrets, configmaps, services, endpoints]
      verb: [create, update, patch, delete, deletecollection]
    - objectRef.resource: [nodes, leases, csinodes]
      k8s.otherNode|exists: true
    # A kubelet watches the Secrets of its pods, and loses the right to one only when the pod is gone.
    - objectRef.resource: secrets
      verb: get
      responseStatus.code: 403
    - objectRef.resource: pods
      objectRef.subresource: [null, '']
      verb: [create, update, patch]
      responseStatus.code: 403
  pods_listed:
    objectRef.resource: pods
    verb: [list, watch]
    objectRef.name: null
  of_one_node:
    requestURI|contains: spec.nodeName
  by_hand:
    k8s.tool|exists: true
  condition: node and (outside or (pods_listed and not of_one_node))
