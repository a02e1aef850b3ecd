title: Role with escalate, bind or impersonate
id: 37c321b0-8394-4494-a201-3714815b2123
name: escalating-role
description: >
  Each of these verbs lets its holder take rights that nobody gave it.
author: audit-proc
tags: [attack.privilege-escalation, attack.t1098.006]
level: high
alert-baseline: {routine-by: [namespace, name, k8s.powers]}
alert-message: >
  {k8s.caller} [put|tried to put] the verbs {k8s.object.rules.verbs} into the {k8s.kind} {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  role:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: [clusterroles, roles]
    # To impersonate only some ordinary users by name is how Rancher and others proxy for them.
    k8s.powers: [escalate, impersonate]
  condition: role
