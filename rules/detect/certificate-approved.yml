title: Client certificate approved by hand
id: 35675666-326c-4cbf-9521-e50d7f6e6db7
name: certificate-approved
description: >
  A client certificate cannot be revoked. It names its own user and groups, and the approver may not
  have read them.
author: audit-proc
tags: [attack.credential-access, attack.persistence, attack.t1649]
level: medium
alert-levels: {privileged and not for_node: high}
alert-baseline: {routine-by: [k8s.certificate.groups]}
alert-message: >
  {k8s.caller} [approved|tried to approve] the certificate request {k8s.name}< for
  {k8s.certificate.user}>< in {k8s.certificate.groups}>
logsource: {product: kubernetes, service: audit}
detection:
  approval:
    stage|neq: RequestReceived
    verb: [update, patch]
    objectRef.resource: certificatesigningrequests
    objectRef.subresource: approval
  # A patch can say what it likes in fields that the server ignores, so only an update is believed.
  harmless_denial:
    verb: update
    requestObject.status.conditions.type: Denied
  harmless_serving:
    responseObject.spec.signerName: kubernetes.io/kubelet-serving
  controller:
    user.username|cased:
      - system:kube-controller-manager
      - system:serviceaccount:kube-system:certificate-controller
    k8s.tool: null
  other_than_kubelet:
    requestObject.spec.signerName: kubernetes.io/kube-apiserver-client
  privileged:
    - k8s.privileged|exists: true
    - k8s.certificate.user: (undecodable)
  # Only the answer shows who really asked for it.
  for_node:
    responseObject.spec.signerName: kubernetes.io/kube-apiserver-client-kubelet
    responseObject.spec.username|startswith: ['system:node:', 'system:bootstrap:']
  condition: approval and not 1 of harmless_* and (not controller or other_than_kubelet)
