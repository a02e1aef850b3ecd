title: Role aggregation changed
id: dc121654-1dd4-463f-9a99-5cafd506a08a
name: role-aggregation
description: >
  A controller copies rules between ClusterRoles by their labels. One selector or one label can so
  give a role all rights of cluster-admin, although no request of its author shows a rule.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1098.006]
level: medium
alert-baseline: {routine-by: [namespace, name]}
alert-message: >
  {k8s.caller} [let|tried to let] rules be copied into or out of the ClusterRole {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  role:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: clusterroles
  selects:
    - k8s.object.aggregationRule.clusterRoleSelectors|exists: true
    # A JSON patch can change or remove a part of a selector.
    - requestObject.path|startswith: /aggregationRule/
  labelled:
    - k8s.object.metadata.labels[rbac.authorization.k8s.io/aggregate-to-admin]: 'true'
    - k8s.object.metadata.labels[rbac.authorization.k8s.io/aggregate-to-edit]: 'true'
    - k8s.object.metadata.labels[rbac.authorization.k8s.io/aggregate-to-view]: 'true'
  # Operators install roles with these labels. Their rules are in the request, where others judge them.
  rules_are_unseen:
    - verb: patch
      requestObject.rules: null
    # The server ignores unknown keys in the operations of a JSON patch, so `rules` means nothing there.
    - requestObject.op|exists: true
  condition: role and (selects or (labelled and rules_are_unseen))
