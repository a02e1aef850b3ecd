title: Writes of a pod spec
id: efadb665-6b57-46d4-81de-1fc357e0f4b1
description: >
  The rules on pod specs look at any resource that has one, custom workloads too. They leave out the
  pods by which a kubelet mirrors its own files.
author: audit-proc
logsource: {product: kubernetes, service: audit}
filter:
  rules: [privileged-container, host-namespace, host-path, dangerous-capability,
    controller-account-workload, powerful-account-workload]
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
  mirror_pod:
    verb: create
    objectRef.resource: pods
    user.username|cased|startswith: 'system:node:'
    k8s.tool: null
    requestObject.metadata.annotations[kubernetes.io/config.mirror]|exists: true
  condition: write and not (1 of other_* or mirror_pod)
