title: Pod Security label changed
id: ee823367-3a0c-45b0-a667-fecacd503d72
name: pod-security-changed
description: >
  These labels decide whether a namespace admits privileged pods.
author: audit-proc
tags: [attack.defense-evasion, attack.t1562.001]
level: medium
alert-baseline: {routine-by: [namespace, 'k8s.object.metadata.labels[pod-security.kubernetes.io/enforce]']}
alert-message: >
  {k8s.caller} [changed|tried to change] the Pod Security labels of the namespace {k8s.name}<
  (enforce={k8s.object.metadata.labels[pod-security.kubernetes.io/enforce]})>
logsource: {product: kubernetes, service: audit}
detection:
  namespace:
    stage|neq: RequestReceived
    objectRef.resource: namespaces
  created_open:
    verb: create
    k8s.object.metadata.labels[pod-security.kubernetes.io/enforce]: privileged
  edit:
    verb: [update, patch]
  label:
    - k8s.object.metadata.labels[pod-security.kubernetes.io/enforce]|exists: true
    - k8s.object.metadata.labels[pod-security.kubernetes.io/enforce-version]|exists: true
    - k8s.object.metadata.labels[pod-security.kubernetes.io/audit]|exists: true
    - k8s.object.metadata.labels[pod-security.kubernetes.io/warn]|exists: true
    # A JSON patch that removes one label, or a patch that takes all of them away.
    - requestObject.path|contains: pod-security.kubernetes.io
    - requestObject.op: [remove, replace]
      requestObject.path: [/metadata/labels, /metadata]
    - requestObject.metadata.labels|exists: true
      requestObject.metadata.labels: null
  # It sends the whole namespace when it reports on a deletion.
  controller:
    objectRef.subresource: [status, finalize]
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:namespace-controller
  condition: namespace and (created_open or (edit and label)) and not controller
