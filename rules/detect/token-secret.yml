title: Token Secret
id: 3b8a66bf-fdf9-475d-ae47-0378a8696f3b
name: token-secret
description: >
  The control plane fills such a Secret with a token that never expires.
author: audit-proc
tags: [attack.credential-access, attack.persistence, attack.t1528]
level: medium
alert-baseline:
  only-if: filled-with-token
  routine-by: [namespace, name]
alert-message: >
  {k8s.caller} [wrote|tried to write] the token Secret {k8s.name}< for
  {k8s.object.metadata.annotations.kubernetes.io/service-account.name}>
logsource: {product: kubernetes, service: audit}
detection:
  request:
    stage|neq: RequestReceived
    verb: [create, update, patch]
    objectRef.resource: secrets
  typed:
    k8s.object.type: kubernetes.io/service-account-token
  # Without a body, a new Secret shows its type only when the token controller fills it in.
  unseen:
    verb: create
    level: Metadata
    responseStatus.code: 201
  # It fills in the token, and before 1.24 made one such Secret for each service account.
  token_controller:
    user.username|cased: system:kube-controller-manager
  # It notes when a token was last used.
  tracking:
    verb: patch
    user.username|cased: system:apiserver
  condition: request and (typed or unseen) and not token_controller and not tracking
