title: Role that leads to further rights
id: 860c63f5-1300-433a-953a-3f886f62d6bf
name: dangerous-role
description: >
  With all Secrets, a shell in any pod, a kubelet or the tokens of any account, a holder can become
  nearly anyone.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1098.006]
level: medium
alert-baseline: {routine-by: [namespace, name, k8s.powers]}
alert-message: >
  {k8s.caller} [let|tried to let] the {k8s.kind} {k8s.name} {k8s.powers}
logsource: {product: kubernetes, service: audit}
detection:
  role:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    k8s.powers: [read all Secrets, enter pods, reach kubelets, mint tokens]
  wide:
    - objectRef.resource: clusterroles
    - objectRef.resource: roles
      namespace: kube-system
  condition: role and wide
