title: The default roles and bindings
id: 51c95b00-b701-4e19-9002-536e2cff8aac
description: >
  The API server writes its default roles and bindings when it starts, and a controller copies rules
  into the aggregated roles. Any other grant by these two raises its alert.
author: audit-proc
logsource: {product: kubernetes, service: audit}
filter:
  rules: [cluster-admin-granted, grant-to-everyone, wildcard-role, escalating-role, role-aggregation,
    dangerous-role, powerful-role-granted]
  bootstrap:
    user.username|cased: system:apiserver
    objectRef.name: [cluster-admin, admin, edit, view, 'system:*']
  labelled_or_unseen:
    - requestObject.metadata.labels[kubernetes.io/bootstrapping]: rbac-defaults
    - requestObject: null
  aggregation:
    verb: [update, patch]
    objectRef.resource: clusterroles
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:clusterrole-aggregation-controller
    k8s.tool: null
  condition: not (bootstrap and labelled_or_unseen) and not aggregation
