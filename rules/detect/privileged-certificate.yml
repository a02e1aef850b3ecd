title: Certificate requested for a privileged identity
id: a75693ce-7847-4838-95fe-f2e1cc71371e
name: privileged-certificate
description: >
  Once it is approved, its holder is an administrator or a node, and that cannot be revoked.
author: audit-proc
tags: [attack.credential-access, attack.privilege-escalation, attack.t1649]
level: high
alert-baseline: {only-if: powerful-identity}
alert-message: >
  {k8s.caller} [requested|tried to request] a certificate for {k8s.certificate.user}< in
  {k8s.certificate.groups}> ({k8s.name})
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: create
    objectRef.resource: certificatesigningrequests
    requestObject.spec.signerName:
      - kubernetes.io/kube-apiserver-client
      - kubernetes.io/kube-apiserver-client-kubelet
  # This signer gives out nothing but the identities of nodes.
  node_joins:
    requestObject.spec.signerName: kubernetes.io/kube-apiserver-client-kubelet
    k8s.callerKind: controller
  # On GKE a node joins under this name.
  node_joins_gke:
    requestObject.spec.signerName: kubernetes.io/kube-apiserver-client-kubelet
    user.username: [kubelet-bootstrap, kubelet-nodepool-bootstrap]
  condition: request and not 1 of node_joins*
