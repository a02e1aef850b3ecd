title: Writes of a pod spec
id: efadb665-6b57-46d4-81de-1fc357e0f4b1
description: >
  The rules on pod specs look at any resource that has one, custom workloads too. They leave out the
  copies that controllers make of a template, since the template has raised its own alert.
author: audit-proc
logsource: {product: kubernetes, service: audit}
filter:
  rules: [privileged-container, host-namespace, host-path, dangerous-capability]
  write:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.subresource: [null, '', ephemeralcontainers]
  # These are written often and have no pod spec, so their bodies need not be read.
  other_core:
    objectRef.apiGroup: [null, '']
    objectRef.resource|neq: [pods, podtemplates, replicationcontrollers]
  other_group:
    objectRef.apiGroup:
      - authentication.k8s.io
      - authorization.k8s.io
      - coordination.k8s.io
      - discovery.k8s.io
      - events.k8s.io
      - rbac.authorization.k8s.io
  owned:
    requestObject.metadata.ownerReferences.controller: true
  copy_pod:
    verb: create
    objectRef.resource: pods
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:daemon-set-controller
      - system:serviceaccount:kube-system:job-controller
      - system:serviceaccount:kube-system:replicaset-controller
      - system:serviceaccount:kube-system:replication-controller
      - system:serviceaccount:kube-system:statefulset-controller
  copy_stateful_pod:
    verb: update
    objectRef.resource: pods
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:statefulset-controller
  copy_replica_set:
    objectRef.resource: replicasets
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:deployment-controller
  copy_job:
    verb: create
    objectRef.resource: jobs
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:cronjob-controller
  mirror_pod:
    verb: create
    objectRef.resource: pods
    user.username|cased|startswith: 'system:node:'
    requestObject.metadata.annotations[kubernetes.io/config.mirror]|exists: true
  condition: write and not (1 of other_* or (owned and 1 of copy_*) or mirror_pod)
