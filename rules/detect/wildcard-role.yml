title: Role with a wildcard
id: 63399788-0ad1-4d0a-af0a-badf68e1a2b6
name: wildcard-role
description: >
  A wildcard grants all that exists and all that will be added, and often amounts to cluster-admin
  under another name.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1098.006]
level: medium
alert-baseline: {routine-by: [namespace, name, k8s.powers]}
alert-message: >
  {k8s.caller} [put|tried to put] a wildcard into the {k8s.kind} {k8s.name}<:
  {k8s.object.rules.verbs} on {k8s.object.rules.resources}>
logsource: {product: kubernetes, service: audit}
detection:
  role:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: [clusterroles, roles]
  wildcard:
    - k8s.object.rules.verbs: '\*'
    - k8s.object.rules.resources|startswith: '\*'
    - k8s.object.rules.apiGroups: '\*'
    # An empty selector takes in the rules of every ClusterRole.
    - k8s.object.aggregationRule.clusterRoleSelectors: ['{}', '{"matchLabels":{}}']
  condition: role and wildcard
