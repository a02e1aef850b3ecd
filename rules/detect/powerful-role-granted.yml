title: Grant of a powerful role
id: 4ad056a9-dbe7-47de-b2b5-61081ad79153
name: powerful-role-granted
description: >
  A controller's role, or one that reads all Secrets, is as good as cluster-admin and draws less
  attention. So does one more subject in a binding that has always been there.
author: audit-proc
tags: [attack.persistence, attack.privilege-escalation, attack.t1098.006]
level: high
alert-levels: {in_one_namespace: medium}
alert-baseline:
  only-if: powerful-role
  routine-by: [namespace, name, k8s.subjects]
alert-message: >
  {k8s.caller} [granted|tried to grant] a powerful role< ({k8s.object.roleRef.name})>< to
  {k8s.subjects}> through the {k8s.kind} {k8s.name}
logsource: {product: kubernetes, service: audit}
detection:
  binding:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.apiGroup: rbac.authorization.k8s.io
    objectRef.resource: [clusterrolebindings, rolebindings]
  in_one_namespace:
    objectRef.resource: rolebindings
    namespace|neq: kube-system
  # cluster-admin-granted has these.
  cluster_admin:
    - k8s.object.roleRef.name: cluster-admin
    - responseObject.roleRef.name: cluster-admin
    - verb: [update, patch]
      objectRef.resource: clusterrolebindings
      objectRef.name: [cluster-admin, 'kubeadm:cluster-admins']
  condition: binding and not cluster_admin
