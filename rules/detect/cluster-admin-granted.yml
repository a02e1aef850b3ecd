title: Grant of cluster-admin
id: e745df4f-1254-4f84-b349-abd2208f7b7a
name: cluster-admin-granted
description: >
  Whoever is bound to cluster-admin can do anything, and keeps that right after the way in has been
  closed.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1098.006]
level: high
alert-baseline: {routine-by: [namespace, name, k8s.subjects]}
alert-message: >
  {k8s.caller} [bound|tried to bind] cluster-admin< to {k8s.subjects}> ({k8s.name})
logsource: {product: kubernetes, service: audit}
detection:
  binding:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: [clusterrolebindings, rolebindings]
  role_in_request:
    k8s.object.roleRef.name: cluster-admin
  # A patch that adds a subject does not name the role.
  role_in_response:
    k8s.object.subjects.name|exists: true
    responseObject.roleRef.name: cluster-admin
  role_by_name:
    verb: [update, patch]
    objectRef.resource: clusterrolebindings
    objectRef.name: [cluster-admin, 'kubeadm:cluster-admins']
  condition: binding and 1 of role_*
